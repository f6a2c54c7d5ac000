//! What each of a swarm's workers and tasks has done and cost.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Attempt, SwarmState, TaskState, TaskStatus};
use crate::model::swarm::AttemptOutcome;
use crate::model::{Role, UnitPath};
use crate::store::CallState;

/// What users call the worker at `index`.
pub fn worker_id(index: usize) -> String {
    format!("w{index}")
}

/// A swarm's figures, for each worker and for each task that has not been withdrawn.
pub struct Figures<'a> {
    pub workers: Vec<WorkerFigures>,
    pub tasks: Vec<TaskFigures<'a>>,
}

/// What some attempts took, summed over all their calls, including checks and reviews.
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
        if let Some(cost) = other.cost_usd {
            self.cost_usd = Some(self.cost_usd.map_or(cost, |so_far| so_far + cost));
        }
    }

    /// The effort of the calls of one attempt. Those that still run are measured up to `now`.
    fn of_calls(calls: &[&CallState], now: Timestamp) -> Self {
        let mut effort = Self::default();
        let mut last_reviewed_round = None;
        for call in calls {
            let request = &call.request;
            let mut of_call = Self::default();
            // All the seats of a panel make one round of review.
            if request.role == Role::Reviewer && last_reviewed_round != Some(request.round) {
                last_reviewed_round = Some(request.round);
                of_call.review_rounds = 1;
            }
            if let Some(started_at) = call.started_at {
                let time = call.ended_at.unwrap_or(now).duration_since(started_at);
                of_call.time = time.try_into().unwrap_or_default();
            }
            if let Some(outcome) = &call.outcome {
                of_call.cost_usd = outcome.usage.cost_usd;
            }
            effort.add(of_call);
        }
        effort
    }
}

#[derive(Default)]
pub struct WorkerFigures {
    pub id: String,
    /// The model that the worker last called, or the first of its chain if it has called none.
    pub model: String,
    /// How many of its attempts merged.
    pub merged: u32,
    /// How many of its attempts ended as `rejected` or `merge_failed`.
    pub rejected: u32,
    /// How many of its attempts ended as `stuck` or `error`.
    pub errors: u32,
    pub effort: Effort,
}

impl WorkerFigures {
    /// Counts one of the worker's attempts, given its calls and their effort.
    fn add_attempt(&mut self, attempt: &Attempt, calls: &[&CallState], effort: Effort) {
        let own_calls = calls
            .iter()
            .filter(|call| call.request.role == Role::Worker);
        if let Some(model) = own_calls.rev().find_map(|call| call.request.work.model()) {
            self.model = model.to_string();
        }
        match attempt.end().map(|end| end.outcome) {
            Some(AttemptOutcome::Merged) if attempt.is_repair => {}
            Some(AttemptOutcome::Merged) => self.merged += 1,
            Some(AttemptOutcome::Rejected | AttemptOutcome::MergeFailed) => self.rejected += 1,
            Some(AttemptOutcome::Stuck | AttemptOutcome::Error) => self.errors += 1,
            Some(AttemptOutcome::NoChanges) | None => {}
        }
        self.effort.add(effort);
    }

    /// The worker as the `output` of the swarm's phase lists it.
    fn public(&self) -> Value {
        json!({
            "id": self.id,
            "model": self.model,
            "merged": self.merged,
            "failed": self.rejected + self.errors,
            "cost_usd": self.effort.cost_usd,
        })
    }
}

pub struct TaskFigures<'a> {
    pub state: &'a TaskState,
    /// The status as users see it: `pending`, `blocked`, `current`, `complete` or `failed`.
    pub status: &'static str,
    /// The latest attempt at the task.
    pub last: Option<&'a Attempt>,
    /// Why the task is blocked, or why its last attempt failed.
    pub problem: Option<String>,
    pub effort: Effort,
}

impl TaskFigures<'_> {
    /// How the latest attempt ended, if it has.
    pub fn outcome(&self) -> Option<AttemptOutcome> {
        Some(self.last?.end()?.outcome)
    }

    /// The task as the `output` of the swarm's phase lists it.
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
    /// The swarm's figures, given all the calls of its run. Those that still run are measured up to
    /// `now`.
    pub fn figures<'a>(
        &'a self,
        calls: impl Iterator<Item = &'a CallState>,
        now: Timestamp,
    ) -> Figures<'a> {
        let mut calls_by_path = HashMap::<&UnitPath, Vec<&CallState>>::new();
        for call in calls {
            calls_by_path.entry(&call.path).or_default().push(call);
        }
        let mut workers: Vec<WorkerFigures> = (0..self.workers.len())
            .map(|index| self.figures_before_any_attempt(index))
            .collect();
        let mut effort_by_attempt = Vec::new();
        for attempt in &self.attempts {
            let mut calls = calls_by_path
                .get(&attempt.path)
                .cloned()
                .unwrap_or_default();
            // A swarm that has begun afresh uses the paths of its earlier attempts again.
            calls.retain(|call| call.seq > attempt.seq);
            let effort = Effort::of_calls(&calls, now);
            workers[attempt.worker].add_attempt(attempt, &calls, effort);
            effort_by_attempt.push(effort);
        }
        Figures {
            workers,
            tasks: self.task_figures(&effort_by_attempt),
        }
    }

    fn figures_before_any_attempt(&self, worker: usize) -> WorkerFigures {
        // A worker that a reload has removed is not in the latest opening.
        let first_model = self
            .opening
            .as_ref()
            .and_then(|opening| opening.workers.get(worker));
        WorkerFigures {
            id: worker_id(worker),
            model: first_model.cloned().unwrap_or_default(),
            ..WorkerFigures::default()
        }
    }

    fn task_figures(&self, effort_by_attempt: &[Effort]) -> Vec<TaskFigures<'_>> {
        let mut blocked = self.blocked();
        let mut tasks = Vec::new();
        for state in self.live_tasks() {
            let mut effort = Effort::default();
            for id in &state.attempts {
                effort.add(effort_by_attempt[id.0]);
            }
            let why_blocked = blocked.remove(state.task.id.as_str());
            let status = match state.status {
                _ if why_blocked.is_some() => "blocked",
                TaskStatus::Pending | TaskStatus::Withdrawn => "pending",
                TaskStatus::Current => "current",
                TaskStatus::Complete => "complete",
                TaskStatus::Failed => "failed",
            };
            let last = self.last_attempt(state);
            tasks.push(TaskFigures {
                state,
                status,
                last,
                problem: why_blocked.or_else(|| last?.end()?.error.clone()),
                effort,
            });
        }
        tasks
    }
}

impl Figures<'_> {
    pub fn with_status(&self, status: &str) -> impl Iterator<Item = &TaskFigures<'_>> {
        self.tasks.iter().filter(move |task| task.status == status)
    }

    /// The tasks that fail the swarm. A repair that failed does not, since a later task may mend the
    /// check.
    pub fn failed_tasks(&self) -> impl Iterator<Item = &TaskFigures<'_>> {
        let failed = self.with_status("failed");
        failed.filter(|task| !task.state.is_repair())
    }

    /// Each group, with how many of its tasks are complete and how many it has.
    pub fn groups(&self) -> IndexMap<&str, (usize, usize)> {
        let mut groups = IndexMap::<_, (usize, usize)>::new();
        for task in &self.tasks {
            let Some(group) = task.state.task.group.as_deref() else {
                continue;
            };
            let (complete, all) = groups.entry(group).or_default();
            *all += 1;
            if task.status == "complete" {
                *complete += 1;
            }
        }
        groups
    }

    /// The `output` of the swarm's phase.
    pub fn output(&self) -> Value {
        json!({
            "tasks": self.tasks.iter().map(TaskFigures::public).collect::<Value>(),
            "workers": self.workers.iter().map(WorkerFigures::public).collect::<Value>(),
            "merged": self.workers.iter().map(|worker| worker.merged).sum::<u32>(),
            "failed": self.failed_tasks().count(),
        })
    }
}
