//! Takes tasks into the queue.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;

use super::{Abort, Coordinator, Halt};
use crate::model::swarm::{NewTask, SwarmEvent, TaskSource};
use crate::model::task::{MAX_TASKS, Task};
use crate::store::swarm::{SwarmState, TaskState, TaskStatus};

const MAX_WARNINGS: usize = 20;

/// Gives an id to each task that has none. A task whose id belongs to one that it may not replace
/// gets a new id, and the tasks that depend on it follow.
pub fn name_tasks(
    state: &SwarmState,
    mut tasks: Vec<Task>,
    may_replace: impl Fn(&TaskState) -> bool,
) -> Vec<NewTask> {
    let taken: HashSet<String> = tasks.iter().map(|task| task.id.clone()).collect();
    let free_ids = |prefix| state.free_ids(prefix).filter(|id| !taken.contains(id));
    for index in 0..tasks.len() {
        let old_id = tasks[index].id.clone();
        let clashes = state.task(&old_id).is_some_and(|known| !may_replace(known));
        if clashes && let Some(new_id) = free_ids(format!("{old_id}-")).next() {
            rename_task(&mut tasks, &old_id, &new_id);
        }
    }
    let unnamed = tasks.iter_mut().filter(|task| task.id.is_empty());
    for (task, id) in unnamed.zip(free_ids("t".to_owned())) {
        task.id = id;
    }
    let without_file = |task| NewTask {
        task: Rc::new(task),
        file: None,
    };
    tasks.into_iter().map(without_file).collect()
}

fn rename_task(tasks: &mut [Task], old_id: &str, new_id: &str) {
    for task in tasks {
        for id in task.depends_on.iter_mut().chain([&mut task.id]) {
            if id == old_id {
                *id = new_id.to_owned();
            }
        }
    }
}

/// Reads the items of `queue.tasks`.
fn read_listed_tasks(values: &[Value]) -> Result<Vec<Task>, String> {
    let mut tasks = Vec::new();
    let mut ids = HashSet::new();
    for (index, value) in values.iter().enumerate() {
        let task = Task::read(value).map_err(|flaws| {
            format!("item {index} of `queue.tasks` is not a task: {}", flaws[0])
        })?;
        if !task.id.is_empty() && !ids.insert(task.id.clone()) {
            return Err(format!(
                "`queue.tasks` gives two tasks with the id `{}`",
                task.id
            ));
        }
        tasks.push(task);
    }
    Ok(tasks)
}

/// How `queue.tasks` differs from what the swarm took from it before a reload.
struct ListChanges {
    new_or_changed: Vec<NewTask>,
    /// The ids of the unfinished tasks that it no longer lists.
    removed: Vec<String>,
}

fn compare_with_known(state: &SwarmState, listed: Vec<Task>) -> ListChanges {
    let listed_ids: HashSet<String> = listed.iter().map(|task| task.id.clone()).collect();
    let mut unmatched: Vec<_> = state.live_tasks().filter(|it| it.is_listed()).collect();
    let mut new_or_changed = Vec::new();
    for task in listed {
        // A task with no id is recognised by its text.
        let is_same_task = |known: &Task| match task.id.as_str() {
            "" => known.says_the_same_as(&task) && !listed_ids.contains(&known.id),
            id => known.id == id,
        };
        let position = unmatched.iter().position(|it| is_same_task(&it.task));
        let known = position.map(|position| unmatched.remove(position));
        if known.is_none_or(|known| has_changed(known, &task)) {
            new_or_changed.push(task);
        }
    }
    unmatched.retain(|known| matches!(known.status, TaskStatus::Pending | TaskStatus::Failed));
    ListChanges {
        new_or_changed: name_tasks(state, new_or_changed, TaskState::is_listed),
        removed: unmatched
            .iter()
            .map(|known| known.task.id.clone())
            .collect(),
    }
}

fn has_changed(known: &TaskState, listed: &Task) -> bool {
    if known.status == TaskStatus::Complete {
        // A new priority, say, is no reason to do a task again.
        return !known.task.says_the_same_as(listed);
    }
    let id = known.task.id.clone();
    *known.task
        != Task {
            id,
            ..listed.clone()
        }
}

/// What the user should know about tasks that have just been added.
fn warnings_about(state: &SwarmState, added: &[Rc<Task>]) -> Vec<String> {
    let blocked = state.blocked();
    let mut warnings = Vec::new();
    for task in added {
        warnings.extend(task.warnings());
        if let Some(why) = blocked.get(&*task.id) {
            warnings.push(format!("the task {} cannot start: {why}", task.id));
        }
    }
    warnings
}

impl Coordinator<'_> {
    pub(super) fn add_tasks(
        &self,
        mut tasks: Vec<NewTask>,
        source: TaskSource,
    ) -> Result<(), Halt> {
        let room = MAX_TASKS.saturating_sub(self.state().tasks.len());
        if tasks.len() > room {
            tasks.truncate(room);
            self.notice("the swarm is at its limit of 10,000 tasks, and takes no more")?;
        }
        if matches!(source, TaskSource::Workflow | TaskSource::Folder) {
            let done: Vec<_> = tasks
                .extract_if(.., |new| new.task.is_marked_done())
                .collect();
            if !done.is_empty() {
                self.record(SwarmEvent::TasksFoundDone {
                    tasks: done,
                    source,
                })?;
            }
            // A planner's answer and a worker's proposal are journaled even when they add nothing,
            // since that marks them as dealt with.
            if tasks.is_empty() {
                return Ok(());
            }
        }
        let added: Vec<_> = tasks.iter().map(|new| new.task.clone()).collect();
        self.record(SwarmEvent::TasksAdded { tasks, source })?;
        let warnings = warnings_about(&self.state(), &added);
        for warning in warnings.iter().take(MAX_WARNINGS) {
            self.notice(warning)?;
        }
        Ok(())
    }

    /// Takes in `queue.tasks`. After a reload, the tasks that are unchanged keep their state, and
    /// the unfinished ones that are gone are withdrawn.
    pub(super) async fn take_listed_tasks(&self) -> Result<(), Abort> {
        let values = match &self.swarm.tasks {
            Some(tasks) => {
                self.engine
                    .list_items(self.context, tasks, "queue.tasks")
                    .await?
            }
            None => Vec::new(),
        };
        let listed = read_listed_tasks(&values).map_err(Abort::Fail)?;
        let changes = compare_with_known(&self.state(), listed);
        for id in changes.removed {
            self.record(SwarmEvent::TaskWithdrawn { id })?;
        }
        Ok(self.add_tasks(changes.new_or_changed, TaskSource::Workflow)?)
    }

    /// A later try of the phase starts with no tasks, but those that people added to the try before
    /// are still wanted.
    pub(super) fn inherit_added_tasks(&self) -> Result<(), Halt> {
        let tasks = self.tasks_added_to_previous_try();
        if tasks.is_empty() {
            return Ok(());
        }
        self.add_tasks(tasks, TaskSource::Person)
    }

    fn tasks_added_to_previous_try(&self) -> Vec<NewTask> {
        let run = self.engine.journal.state();
        let own_path = &self.context.path;
        let previous_try = run
            .swarms
            .iter()
            .rfind(|(path, _)| *path != own_path && path.is_same_work_as(own_path));
        let Some((_, previous_try)) = previous_try else {
            return Vec::new();
        };
        previous_try
            .added_by_people()
            .filter(|task| self.state().task(&task.id).is_none())
            .map(|task| NewTask { task, file: None })
            .collect()
    }
}
