//! What each of a swarm's workers and tasks has done and cost.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Attempt, AttemptOutcome, SwarmState, TaskState, TaskStatus};
use crate::runner::Role;
use crate::store::{CallState, UnitPath};

pub fn worker_id(index: usize) -> String {
    format!("w{index}")
}

pub struct Figures<'a> {
    pub workers: Vec<WorkerFigures>,
    pub tasks: Vec<TaskFigures<'a>>,
}

/// The sum of the calls of some attempts, checks and reviews too.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    pub review_rounds: u32,
    pub time: Duration,
    pub cost_usd: Option<f64>,
}

impl Effort {
    fn add(&mut self, other: Self) {
        self.review_rounds += other.review_rounds;
        self.time += other.time;
        self.cost_usd = [self.cost_usd, other.cost_usd]
            .into_iter()
            .flatten()
            .reduce(|one, other| one + other);
    }
}

#[derive(Default)]
pub struct WorkerFigures {
    pub id: String,
    /// The one that it last called.
    pub model: String,
    pub merged: u32,
    /// Attempts that were `rejected` or `merge_failed`.
    pub rejected: u32,
    /// Attempts that were `stuck` or ended in an `error`.
    pub errors: u32,
    pub effort: Effort,
}

pub struct TaskFigures<'a> {
    pub state: &'a TaskState,
    pub status: &'static str,
    pub last: Option<&'a Attempt>,
    /// Why it is blocked, or why its last attempt failed.
    pub problem: Option<String>,
    pub effort: Effort,
}

impl TaskFigures<'_> {
    pub fn outcome(&self) -> Option<AttemptOutcome> {
        Some(self.last?.end()?.outcome)
    }

    pub fn public(&self) -> Value {
        json!({
            "id": self.state.task.id,
            "summary": self.state.task.summary,
            "status": self.status,
            "attempts": self.state.attempts.len(),
            "commit": self.last.and_then(|attempt| attempt.end()?.commit.as_ref()),
            "outcome": self.outcome(),
            "error": self.problem,
        })
    }
}

impl SwarmState {
    /// `now` is when the calls that are still running are measured to.
    pub fn figures<'a>(
        &'a self,
        calls: impl Iterator<Item = &'a CallState>,
        now: Timestamp,
    ) -> Figures<'a> {
        let mut by_attempt = HashMap::<&UnitPath, Vec<&CallState>>::new();
        calls.for_each(|call| by_attempt.entry(&call.path).or_default().push(call));
        let models = self
            .opening
            .iter()
            .flat_map(|opening| &opening.workers)
            .map(Some)
            .chain(std::iter::repeat(None));
        let mut workers: Vec<_> = (models.zip(&self.workers).enumerate())
            .map(|(index, (model, _))| WorkerFigures {
                id: worker_id(index),
                model: model.cloned().unwrap_or_default(),
                ..WorkerFigures::default()
            })
            .collect();
        let mut efforts = Vec::new();
        for attempt in &self.attempts {
            let worker = &mut workers[attempt.worker];
            let (mut effort, mut reviewed) = (Effort::default(), None);
            for call in by_attempt
                .get(&attempt.path)
                .into_iter()
                .flatten()
                .filter(|call| call.seq > attempt.seq)
            {
                let request = &call.request;
                let is_new_review = request.role == Role::Reviewer
                    && reviewed.replace(request.round) != Some(request.round);
                let cost_usd = call
                    .outcome
                    .as_ref()
                    .and_then(|outcome| outcome.usage.cost_usd);
                let time = call
                    .started_at
                    .map(|started| call.ended_at.unwrap_or(now).duration_since(started));
                let time = time
                    .and_then(|time| time.try_into().ok())
                    .unwrap_or_default();
                effort.add(Effort {
                    review_rounds: is_new_review.into(),
                    time,
                    cost_usd,
                });
                if let (Role::Worker, Some(model)) = (request.role, request.work.model()) {
                    worker.model = model.to_string();
                }
            }
            match attempt.end().map(|end| end.outcome) {
                Some(AttemptOutcome::Merged) => worker.merged += 1,
                Some(AttemptOutcome::Rejected | AttemptOutcome::MergeFailed) => {
                    worker.rejected += 1
                }
                Some(AttemptOutcome::Stuck | AttemptOutcome::Error) => worker.errors += 1,
                Some(AttemptOutcome::NoChanges) | None => {}
            }
            worker.effort.add(effort);
            efforts.push(effort);
        }
        let mut blocked = self.blocked();
        let tasks = self.live_tasks().map(|state| {
            let (last, obstacle) = (self.last_attempt(state), blocked.remove(&*state.task.id));
            let mut effort = Effort::default();
            state
                .attempts
                .iter()
                .for_each(|id| effort.add(efforts[id.0]));
            let status = match state.status {
                _ if obstacle.is_some() => "blocked",
                TaskStatus::Pending | TaskStatus::Withdrawn => "pending",
                TaskStatus::Current => "current",
                TaskStatus::Complete => "complete",
                TaskStatus::Failed => "failed",
            };
            TaskFigures {
                state,
                status,
                last,
                problem: obstacle.or_else(|| last?.end()?.error.clone()),
                effort,
            }
        });
        Figures {
            workers,
            tasks: tasks.collect(),
        }
    }
}

impl Figures<'_> {
    pub fn with_status(&self, status: &str) -> impl Iterator<Item = &TaskFigures<'_>> {
        self.tasks.iter().filter(move |task| task.status == status)
    }

    /// Each group, with how many of its tasks are complete and how many it has.
    pub fn groups(&self) -> IndexMap<&str, (usize, usize)> {
        let mut groups = IndexMap::<_, (usize, usize)>::new();
        for (group, task) in self
            .tasks
            .iter()
            .filter_map(|task| Some((task.state.task.group.as_deref()?, task)))
        {
            let (complete, all) = groups.entry(group).or_default();
            (*complete, *all) = (*complete + usize::from(task.status == "complete"), *all + 1);
        }
        groups
    }

    /// The phase's `output`.
    pub fn output(&self) -> Value {
        let worker = |worker: &WorkerFigures| {
            let (failed, cost_usd) = (worker.rejected + worker.errors, worker.effort.cost_usd);
            json!({ "id": worker.id, "model": worker.model, "merged": worker.merged, "failed": failed, "cost_usd": cost_usd })
        };
        json!({
            "tasks": self.tasks.iter().map(TaskFigures::public).collect::<Value>(),
            "workers": self.workers.iter().map(worker).collect::<Value>(),
            "merged": self.workers.iter().map(|worker| worker.merged).sum::<u32>(),
            "failed": self.with_status("failed").count(),
        })
    }
}
