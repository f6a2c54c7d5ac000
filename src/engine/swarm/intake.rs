//! Takes tasks into the queue.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Abort, Coordinator, Halt};
use crate::store::swarm::{NewTask, SwarmEvent, SwarmState, TaskSource, TaskState, TaskStatus};
use crate::workflow::task::{MAX_TASKS, Task};

/// Gives an id to each task that has none, and another to one whose id belongs to a task that it may not replace.
pub fn name_tasks(
    state: &SwarmState,
    mut tasks: Vec<Task>,
    may_replace: impl Fn(&TaskState) -> bool,
) -> Vec<NewTask> {
    let taken: HashSet<String> = tasks.iter().map(|task| task.id.clone()).collect();
    let free_ids = |prefix| state.free_ids(prefix).filter(|id| !taken.contains(id));
    for index in 0..tasks.len() {
        let old = tasks[index].id.clone();
        if let Some(new) = state
            .task(&old)
            .filter(|known| !may_replace(known))
            .and_then(|_| free_ids(format!("{old}-")).next())
        {
            let mentions = tasks
                .iter_mut()
                .flat_map(|task| task.depends_on.iter_mut().chain([&mut task.id]));
            mentions
                .filter(|name| **name == old)
                .for_each(|name| name.clone_from(&new));
        }
    }
    tasks
        .iter_mut()
        .filter(|task| task.id.is_empty())
        .zip(free_ids("t".to_owned()))
        .for_each(|(task, id)| task.id = id);
    tasks
        .into_iter()
        .map(|task| NewTask {
            task: Rc::new(task),
            file: None,
        })
        .collect()
}

impl Coordinator<'_> {
    pub(super) fn add(&self, mut tasks: Vec<NewTask>, source: TaskSource) -> Result<(), Halt> {
        let room = MAX_TASKS.saturating_sub(self.state().tasks.len());
        if tasks.len() > room {
            tasks.truncate(room);
            self.notice("the swarm is at its limit of 10,000 tasks, and takes no more")?;
        }
        // A planner's answer and a worker's proposal are on record even when they add nothing.
        if tasks.is_empty() && matches!(source, TaskSource::Workflow | TaskSource::Folder) {
            return Ok(());
        }
        let added: Vec<_> = tasks.iter().map(|new| new.task.clone()).collect();
        self.record(SwarmEvent::TasksAdded { tasks, source })?;
        let warnings: Vec<_> = {
            let state = self.state();
            let blocked = state.blocked();
            let cannot_start = |task: &Task| {
                Some(format!(
                    "the task {} cannot start: {}",
                    task.id,
                    blocked.get(&*task.id)?
                ))
            };
            added
                .iter()
                .flat_map(|task| task.slips().into_iter().chain(cannot_start(task)))
                .collect()
        };
        warnings
            .iter()
            .take(20)
            .try_for_each(|warning| self.notice(warning))
    }

    /// After a reload, tasks that are as they were keep their state, and unfinished ones that are gone are withdrawn.
    pub(super) async fn take_listed_tasks(&self) -> Result<(), Abort> {
        let values = match &self.swarm.tasks {
            Some(tasks) => {
                self.engine
                    .list_items(self.context, tasks, "queue.tasks")
                    .await?
            }
            None => Vec::new(),
        };
        let (mut tasks, mut ids) = (Vec::new(), HashSet::new());
        for (index, value) in values.iter().enumerate() {
            match Task::read(value) {
                Ok(task) if task.id.is_empty() || ids.insert(task.id.clone()) => tasks.push(task),
                Ok(task) => {
                    return Err(Abort::Fail(format!(
                        "`queue.tasks` gives two tasks with the id `{}`",
                        task.id
                    )));
                }
                Err(flaws) => {
                    return Err(Abort::Fail(format!(
                        "item {index} of `queue.tasks` is not a task: {}",
                        flaws[0]
                    )));
                }
            }
        }
        let (added, gone) = {
            let state = self.state();
            let mut before: Vec<_> = state
                .live_tasks()
                .filter(|known| known.is_listed())
                .collect();
            tasks.retain(|task| {
                let is_it = |known: &Task| match task.id.is_empty() {
                    true => known.says_the_same_as(task) && !ids.contains(&known.id),
                    false => known.id == task.id,
                };
                let known = before
                    .iter()
                    .position(|known| is_it(&known.task))
                    .map(|index| before.remove(index));
                known.is_none_or(|known| match known.status {
                    TaskStatus::Complete => !known.task.says_the_same_as(task),
                    _ => {
                        *known.task
                            != Task {
                                id: known.task.id.clone(),
                                ..task.clone()
                            }
                    }
                })
            });
            let gone = before
                .iter()
                .filter(|known| matches!(known.status, TaskStatus::Pending | TaskStatus::Failed));
            (
                name_tasks(&state, tasks, TaskState::is_listed),
                gone.map(|known| known.task.id.clone()).collect::<Vec<_>>(),
            )
        };
        gone.into_iter()
            .try_for_each(|id| self.record(SwarmEvent::TaskWithdrawn { id }))?;
        Ok(self.add(added, TaskSource::Workflow)?)
    }

    /// A later try of the phase starts with nothing, but what people added to an earlier one is still wanted.
    pub(super) fn inherit_added_tasks(&self) -> Result<(), Halt> {
        let tasks: Vec<_> = {
            let (run, state) = (self.engine.journal.state(), self.state());
            let rival = run.swarms.iter().rfind(|(path, _)| {
                **path != self.context.path && path.is_rival_of(&self.context.path)
            });
            let added = rival
                .into_iter()
                .flat_map(|(_, rival)| rival.added_by_people());
            added
                .filter(|task| state.task(&task.id).is_none())
                .map(|task| NewTask { task, file: None })
                .collect()
        };
        if tasks.is_empty() {
            Ok(())
        } else {
            self.add(tasks, TaskSource::Person)
        }
    }
}
