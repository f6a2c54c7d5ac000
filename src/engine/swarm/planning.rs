//! Asks the planner, and validates the tasks that it and workers propose.

use std::collections::HashSet;

use serde_json::Value;

use super::intake::name_tasks;
use super::{Abort, Coordinator, Halt};
use crate::engine::agent::job::{Job, JobSpec, ReplyOutcome};
use crate::engine::agent::rounds;
use crate::engine::agent::turn::Reply;
use crate::engine::reply::output::find_json;
use crate::language::plan::Planner;
use crate::model::swarm::{NewTask, SwarmEvent, TaskSource};
use crate::model::task::{MAX_TASKS, Task};
use crate::model::{KeepChanges, Role, Segment};
use crate::prompts;
use crate::store::swarm::{SwarmState, TaskState, TaskStatus};

const MAX_ERRORS: usize = 20;

/// The tasks that an agent has proposed.
pub struct Proposal {
    /// Those that are valid and new.
    pub tasks: Vec<NewTask>,
    /// What is wrong with the others.
    pub errors: Vec<String>,
}

/// Validates proposed tasks. For the planner, `asked_seq` is the event with which it was asked.
///
/// A task that repeats a known one adds nothing. The planner may replace a pending or failed task
/// that it was shown. Any other task whose id is taken gets a new id.
pub fn validate_proposed(
    state: &SwarmState,
    proposed: &[Value],
    asked_seq: Option<u64>,
) -> Proposal {
    let was_shown = |known: &TaskState| asked_seq.is_some_and(|seq| known.status_at(seq).is_some());
    let mut tasks = Vec::new();
    let mut errors = Vec::new();
    let mut ids = HashSet::new();
    if proposed.len() > MAX_TASKS {
        errors.push("there are more than 10,000 tasks".to_owned());
    }
    for (index, value) in proposed.iter().enumerate().take(MAX_TASKS) {
        let mut report = |error: String| errors.push(format!("tasks[{index}]: {error}"));
        let task = match Task::read(value) {
            Ok(task) => task,
            Err(flaws) => {
                flaws.iter().for_each(|flaw| report(flaw.to_string()));
                continue;
            }
        };
        let id = &task.id;
        if !id.is_empty() && !ids.insert(id.clone()) {
            report(format!("the id `{id}` is used twice"));
            continue;
        }
        let says_the_same = |known: &TaskState| known.task.says_the_same_as(&task);
        match state.task(id) {
            None if id.is_empty() && state.live_tasks().any(says_the_same) => {}
            Some(known) if is_repeat_of(known, &task, was_shown(known)) => {}
            Some(known) if was_shown(known) && !is_replaceable(known) => {
                report(format!(
                    "the id `{id}` belongs to another task; choose a new one"
                ));
            }
            _ => tasks.push(task),
        }
    }
    Proposal {
        tasks: name_tasks(state, tasks, was_shown),
        errors,
    }
}

/// Whether a proposed task only repeats the known one with its id. A planner that gives the same
/// text for a pending task that it was shown may still mean to change, say, its priority.
fn is_repeat_of(known: &TaskState, proposed: &Task, was_shown: bool) -> bool {
    let is_revision = was_shown && known.status == TaskStatus::Pending && *known.task != *proposed;
    known.task.says_the_same_as(proposed) && !is_revision
}

/// Whether the planner may replace a task. One that has a file is a person's.
fn is_replaceable(task: &TaskState) -> bool {
    task.file.is_none() && !matches!(task.status, TaskStatus::Current | TaskStatus::Complete)
}

/// The tasks of a planner's reply. A plan is taken whole or not at all, since its tasks depend on
/// each other.
fn read_plan(state: &SwarmState, reply: &str) -> Result<Vec<NewTask>, Vec<String>> {
    let proposed = list_of_tasks(reply).map_err(|error| vec![error])?;
    let Proposal { tasks, mut errors } = validate_proposed(state, &proposed, state.planning.asked);
    if errors.is_empty() {
        errors = why_blocked(state.clone(), &tasks);
    }
    errors.truncate(MAX_ERRORS);
    if errors.is_empty() {
        Ok(tasks)
    } else {
        Err(errors)
    }
}

/// The list under `tasks` in a reply's JSON, or that JSON itself if it is a list.
fn list_of_tasks(reply: &str) -> Result<Vec<Value>, String> {
    let plan: Value = serde_json::from_str(find_json(reply)?)
        .map_err(|error| format!("it does not end with valid JSON ({error})"))?;
    let list = plan.get("tasks").unwrap_or(&plan).as_array();
    list.cloned()
        .ok_or_else(|| r#"it has no list called "tasks""#.to_owned())
}

/// An error for each of `tasks` that could never start, if they were added.
fn why_blocked(mut state: SwarmState, tasks: &[NewTask]) -> Vec<String> {
    for new in tasks {
        state.put(new.task.clone(), None, TaskStatus::Pending);
    }
    let blocked = state.blocked();
    let error = |new: &NewTask| {
        let why = blocked.get(&*new.task.id)?;
        Some(format!("`{}`: {why}", new.task.id))
    };
    tasks.iter().filter_map(error).collect()
}

impl Coordinator<'_> {
    /// Asks the planner, and journals its tasks or its failure.
    pub(super) async fn plan(&self) -> Result<(), Halt> {
        // A reload may have taken the planner away.
        let Some(planner) = &self.swarm.planner else {
            return self.add_tasks(Vec::new(), TaskSource::Planner);
        };
        match self.ask_planner(planner).await {
            Ok(tasks) => self.add_tasks(tasks, TaskSource::Planner),
            Err(Abort::Fail(error)) => self.record(SwarmEvent::PlannerFailed { error }),
            Err(Abort::Halt(halt)) => Err(halt),
        }
    }

    async fn ask_planner(&self, planner: &Planner) -> Result<Vec<NewTask>, Abort> {
        let planning = self.state().planning.clone();
        let head = self.head();
        let path = self.context.path.join(Segment::Planner(planning.calls));
        let asked_seq = planning.asked.unwrap_or_default();
        let context = &self.part_context(path, asked_seq, Value::Null).await?;
        let goal = self.goal(context, &planner.action.prompt).await?;
        let prompt = self.planner_prompt(planner, &goal).await?;
        let rounds = rounds::begin(context, &planner.action, &prompt, Some(&head));
        let read_reply = |reply: &Reply, earlier_replies| {
            let Err(errors) = read_plan(&self.state(), &reply.outcome.output) else {
                return Ok(ReplyOutcome::Done(None));
            };
            let prompt = prompts::plan_again(&errors);
            Ok(ReplyOutcome::malformed(
                "its plan is malformed",
                &errors,
                prompt,
                earlier_replies,
            ))
        };
        let spec = JobSpec {
            role: Role::Planner,
            action: &planner.action,
            timeouts: self.phase.timeouts,
            task: goal,
            start: Some(&head),
            keep: KeepChanges::Nothing,
            read_reply: &read_reply,
            may_do_nothing: false,
        };
        let mut job = Job::new(self.engine, context, spec, rounds);
        if let Some(failure) = job.run().await? {
            return Err(Abort::Fail(failure.error));
        }
        read_plan(&self.state(), &job.rounds.reply).map_err(|errors| Abort::Fail(errors.join("; ")))
    }
}
