//! What workers and the planner are told.

use indexmap::IndexSet;
use serde_json::Value;

use super::{Abort, Context, Coordinator, Halt};
use crate::base::text::{self, show};
use crate::language::plan::{Bound, Planner, Worker};
use crate::model::CommitId;
use crate::model::swarm::AttemptEnd;
use crate::prompts::{self, PlannerBrief, Situation, WorkerBrief};
use crate::store::swarm::{Attempt, SwarmState, TaskState, TaskStatus};
use crate::template::Template;

/// How many tasks of each status are listed. A worker needs only an idea of the queue, while the
/// planner needs every outcome that a prompt can hold.
const TASKS_FOR_WORKERS: usize = 15;
const TASKS_FOR_PLANNER: usize = 500;
const RECENT_FILES: usize = 30;

const QUEUE_SECTIONS: [(&str, TaskStatus); 4] = [
    ("Being worked on", TaskStatus::Current),
    ("Pending", TaskStatus::Pending),
    ("Complete", TaskStatus::Complete),
    ("Failed", TaskStatus::Failed),
];

/// What is asked of a worker, as its reviewers see it too.
pub struct Assignment {
    /// It goes into the keys of the worker's turns, so it holds nothing that could differ on a
    /// resume.
    pub text: String,
    /// The start of `text`, where that is the same for every task and the task follows it.
    pub background: String,
}

/// Who a description of the swarm is for.
#[derive(Clone, Copy)]
enum Reader<'a> {
    Worker { own_task: Option<&'a str> },
    Planner,
}

impl Coordinator<'_> {
    /// What the swarm is for. That is `prompt`, or else the input `goal`, or else the phase's
    /// description.
    pub(super) async fn goal(
        &self,
        context: &Context,
        prompt: &[Bound<Template>],
    ) -> Result<String, Abort> {
        if !prompt.is_empty() {
            return self
                .engine
                .render_prompt(context, prompt, Some(self.start))
                .await;
        }
        let callee_inputs = context.scope.callee_inputs.as_deref();
        let inputs = callee_inputs.unwrap_or(&self.engine.plan.inputs);
        let goal = inputs.get("goal").map(|goal| show(goal).into_owned());
        let goal = goal.filter(|goal| !goal.trim().is_empty());
        Ok(goal.or(self.phase.description.clone()).unwrap_or_default())
    }

    pub(super) async fn assignment(
        &self,
        context: &Context,
        worker: &Worker,
        attempt: &Attempt,
    ) -> Result<Assignment, Abort> {
        let prompt = &worker.action.prompt;
        let mut goal = None;
        if attempt.task.is_none() {
            let planner = self.swarm.planner.as_ref();
            let planners_prompt = planner.map_or(&[][..], |planner| &planner.action.prompt);
            goal = Some(self.goal(context, planners_prompt).await?);
        }
        let mut instructions = self
            .engine
            .render_prompt(context, prompt, Some(&attempt.base))
            .await?;
        if let Some(goal) = goal
            && !instructions.contains(goal.trim())
        {
            instructions = prompts::join([goal, instructions]);
        }
        let names_task = prompt.iter().any(|part| part.uses.reads_root("task"));
        let added_task = attempt.task.as_deref().filter(|_| !names_task);
        let mut parts = vec![instructions.clone()];
        parts.extend(added_task.map(prompts::task));
        parts.retain(|part| !part.trim().is_empty());
        Ok(Assignment {
            text: prompts::join(parts),
            background: added_task.map(|_| instructions).unwrap_or_default(),
        })
    }

    /// The first prompt of an attempt: its assignment, and how the swarm stands.
    pub(super) async fn worker_prompt(
        &self,
        worker: &Worker,
        attempt: &Attempt,
        assignment: &str,
    ) -> Result<String, Halt> {
        let own_task = attempt.task.as_ref().map(|task| &*task.id);
        let situation = self.situation(Reader::Worker { own_task }).await?;
        let state = self.state();
        let task = own_task.and_then(|id| state.task(id));
        let ends = task.into_iter().flat_map(|task| ends_of(&state, task));
        Ok(prompts::worker(&WorkerBrief {
            assignment,
            has_task: attempt.task.is_some(),
            can_plan: worker.can_plan,
            can_ask: worker.action.can_ask,
            may_continue: worker.max_resumes > 0,
            is_reviewed: worker.action.review.is_some(),
            failures: ends.filter_map(describe_failure).collect(),
            situation,
        }))
    }

    pub(super) async fn planner_prompt(
        &self,
        planner: &Planner,
        goal: &str,
    ) -> Result<String, Halt> {
        let situation = self.situation(Reader::Planner).await?;
        let roles: IndexSet<_> = self
            .swarm
            .worker_kinds()
            .flat_map(|kind| &kind.roles)
            .collect();
        let state = self.state();
        let room = (planner.max_pending as usize).saturating_sub(state.waiting());
        Ok(prompts::planner(&PlannerBrief {
            goal,
            workers: self.swarm.workers.len(),
            roles: text::list(roles, 50),
            room: room.max(1),
            is_last: state.planning.counted_calls >= planner.max_calls,
            has_outcomes: state.has_begun_its_tasks(),
            situation,
        }))
    }

    async fn situation(&self, reader: Reader<'_>) -> Result<Situation, Halt> {
        let head = self.head();
        let recent = self.recently_changed_files(&head).await?;
        let check = self.check_command(&head).await;
        let state = self.state();
        Ok(Situation {
            branch: self.engine.journal.state().origin.branch.clone(),
            head: head.to_string(),
            check,
            red: state.red.clone(),
            recent: text::list(recent, RECENT_FILES),
            queue: describe_queue(&state, reader),
        })
    }

    async fn recently_changed_files(&self, head: &CommitId) -> Result<Vec<String>, Halt> {
        if let Some((commit, files)) = &*self.recently_changed.borrow()
            && commit == head
        {
            return Ok(files.clone());
        }
        let files = self.engine.history()?.recently_changed(head).await?;
        self.recently_changed
            .replace(Some((head.clone(), files.clone())));
        Ok(files)
    }

    /// The swarm's check, to be shown in a prompt. One that cannot be rendered is left out here,
    /// and fails when it is run.
    async fn check_command(&self, head: &CommitId) -> Option<String> {
        let path = self.context.path.clone();
        let context = self.part_context(path, 0, Value::Null).await.ok()?;
        let check = self.swarm.check.as_deref();
        let program = self.engine.check_program(&context, check, Some(head)).await;
        Some(program.ok()??.to_string())
    }
}

/// How each of a task's attempts ended, oldest first.
fn ends_of<'a>(state: &'a SwarmState, task: &'a TaskState) -> impl Iterator<Item = &'a AttemptEnd> {
    task.attempts
        .iter()
        .filter_map(|id| state.attempt(*id).end())
}

/// Tells a worker why an earlier attempt at its task failed. None if that was not about the task.
fn describe_failure(end: &AttemptEnd) -> Option<String> {
    if end.is_breakdown {
        return None;
    }
    let error = text::abridge(end.error.as_ref()?, 3000);
    Some(match &end.commit {
        Some(commit) => format!("{} (its work is commit {commit}): {error}", end.outcome),
        None => format!("{}: {error}", end.outcome),
    })
}

/// The heading and the entries of each section of the queue that has any task.
fn describe_queue(state: &SwarmState, reader: Reader) -> Vec<(&'static str, Vec<String>)> {
    let (limit, own_task, blocked) = match reader {
        Reader::Worker { own_task } => (TASKS_FOR_WORKERS, own_task, Default::default()),
        Reader::Planner => (TASKS_FOR_PLANNER, None, state.blocked()),
    };
    let describe_task = |known: &&TaskState| {
        let task = &known.task;
        let mut entry = format!("{}: {}", task.id, text::headline(&task.summary, 160));
        if let Reader::Planner = reader {
            for end in ends_of(state, known) {
                let words = end.error.as_ref().unwrap_or(&end.reply).replace('\n', " ");
                entry += &format!("\n  - {}: {}", end.outcome, text::headline(&words, 500));
            }
        }
        if let Some(why) = blocked.get(&*task.id) {
            entry += &format!("\n  - blocked: {why}");
        }
        entry
    };
    let mut sections = Vec::new();
    for (heading, status) in QUEUE_SECTIONS {
        let belongs =
            |known: &&TaskState| known.status == status && Some(&*known.task.id) != own_task;
        let tasks: Vec<_> = state.tasks.values().filter(belongs).collect();
        let left_out = tasks.len().saturating_sub(limit);
        // Of complete tasks the latest matter most, and of the others the first.
        let listed = match status {
            TaskStatus::Complete => &tasks[left_out..],
            _ => &tasks[..tasks.len() - left_out],
        };
        let mut entries: Vec<_> = listed.iter().map(describe_task).collect();
        if left_out > 0 {
            entries.push(format!("and {left_out} more"));
        }
        if !entries.is_empty() {
            sections.push((heading, entries));
        }
    }
    sections
}
