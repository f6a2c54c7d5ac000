//! Asks the planner, and vets the tasks that it and workers propose.

use std::collections::HashSet;

use serde_json::Value;

use super::intake::name_tasks;
use super::{Abort, Coordinator, Halt};
use crate::compile::plan::Planner;
use crate::engine::chain::Reply;
use crate::engine::output::find_json;
use crate::engine::rounds::{self, Job, Reading};
use crate::prompts;
use crate::runner::{Keep, Role};
use crate::store::swarm::{NewTask, SwarmEvent, SwarmState, TaskSource, TaskState, TaskStatus};
use crate::workflow::task::{MAX_TASKS, Task};

const MAX_ERRORS: usize = 20;

/// The proposed tasks that are sound and new, and what is wrong with the others.
///
/// One that repeats a known task adds nothing. The planner, which was asked at the event `asked`, may replace a pending
/// or failed task that it was shown. Any other task whose id is taken gets a new one.
pub fn vet(
    state: &SwarmState,
    proposed: &[Value],
    asked: Option<u64>,
) -> (Vec<NewTask>, Vec<String>) {
    let was_shown = |known: &TaskState| asked.is_some_and(|asked| known.status_at(asked).is_some());
    let (mut tasks, mut errors, mut ids) = (Vec::new(), Vec::new(), HashSet::new());
    errors.extend(
        (proposed.len() > MAX_TASKS).then(|| "there are more than 10,000 tasks".to_owned()),
    );
    for (index, value) in proposed.iter().enumerate().take(MAX_TASKS) {
        let mut report = |error: String| errors.push(format!("tasks[{index}]: {error}"));
        let Ok(task) = Task::read(value)
            .map_err(|flaws| flaws.iter().for_each(|flaw| report(flaw.to_string())))
        else {
            continue;
        };
        match state.task(&task.id) {
            _ if !task.id.is_empty() && !ids.insert(task.id.clone()) => {
                report(format!("the id `{}` is used twice", task.id))
            }
            None if task.id.is_empty()
                && state
                    .live_tasks()
                    .any(|known| known.task.says_the_same_as(&task)) => {}
            Some(known)
                if known.task.says_the_same_as(&task)
                    && (known.status != TaskStatus::Pending
                        || !was_shown(known)
                        || *known.task == task) => {}
            Some(known)
                if was_shown(known)
                    && (known.file.is_some()
                        || matches!(known.status, TaskStatus::Current | TaskStatus::Complete)) =>
            {
                report(format!(
                    "the id `{}` belongs to another task; choose a new one",
                    task.id
                ));
            }
            _ => tasks.push(task),
        }
    }
    (name_tasks(state, tasks, was_shown), errors)
}

/// A plan is taken whole or not at all, since its tasks lean on each other.
fn read_plan(state: &SwarmState, reply: &str) -> Result<Vec<NewTask>, Vec<String>> {
    let plan: Value = serde_json::from_str(find_json(reply))
        .map_err(|error| vec![format!("it does not end with valid JSON ({error})")])?;
    let proposed = plan.get("tasks").unwrap_or(&plan).as_array();
    let (tasks, mut errors) = vet(
        state,
        proposed.ok_or_else(|| vec![r#"it has no list called "tasks""#.to_owned()])?,
        state.planning.asked,
    );
    if errors.is_empty() {
        let mut trial = state.clone();
        tasks
            .iter()
            .for_each(|new| _ = trial.put(new.task.clone(), None, TaskStatus::Pending));
        let blocked = trial.blocked();
        errors.extend(tasks.iter().filter_map(|NewTask { task, .. }| {
            Some(format!("`{}`: {}", task.id, blocked.get(&*task.id)?))
        }));
    }
    errors.truncate(MAX_ERRORS);
    if errors.is_empty() {
        Ok(tasks)
    } else {
        Err(errors)
    }
}

impl Coordinator<'_> {
    pub(super) async fn plan(&self) -> Result<(), Halt> {
        // A reload may have taken the planner away.
        let Some(planner) = &self.swarm.planner else {
            return self.add(Vec::new(), TaskSource::Planner);
        };
        match self.ask_planner(planner).await {
            Ok(tasks) => self.add(tasks, TaskSource::Planner),
            Err(Abort::Fail(error)) => self.record(SwarmEvent::PlannerFailed { error }),
            Err(Abort::Halt(halt)) => Err(halt),
        }
    }

    async fn ask_planner(&self, planner: &Planner) -> Result<Vec<NewTask>, Abort> {
        let (planning, head) = (self.state().planning.clone(), self.head());
        let path = self.context.path.part("planner", planning.calls);
        let context = &self
            .context_at(path, planning.asked.unwrap_or_default(), Value::Null)
            .await?;
        let goal = self.goal(context, &planner.action.prompt).await?;
        let rounds = rounds::begin(
            context,
            &planner.action,
            &self.brief_planner(planner, &goal).await?,
            Some(&head),
        );
        let read = |reply: &Reply, asked_again| {
            Ok(match read_plan(&self.state(), &reply.outcome.output) {
                Ok(_) => Reading::Done(None),
                Err(errors) => Reading::malformed(
                    "its plan is malformed",
                    &errors,
                    prompts::plan_again(&errors),
                    asked_again,
                ),
            })
        };
        let job = Job::new(
            self.engine,
            context,
            Role::Planner,
            &planner.action,
            self.phase.timeouts,
            goal,
            Some(&head),
            rounds,
        );
        let mut job = Job {
            keep: Keep::Nothing,
            read: &read,
            ..job
        };
        match job.run().await? {
            Some(shortfall) => Err(Abort::Fail(shortfall.error)),
            None => read_plan(&self.state(), &job.rounds.reply)
                .map_err(|errors| Abort::Fail(errors.join("; "))),
        }
    }
}
