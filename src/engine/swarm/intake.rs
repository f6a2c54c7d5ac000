//! Takes tasks in from the workflow and the folder, and keeps each file in the tray that its task's status calls for.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::{Abort, Coordinator, Halt};
use crate::digest::Digest;
use crate::queue::{self, Stamp, Tray};
use crate::store::swarm::{EarlierTask, NewTask, SwarmEvent, SwarmState, TaskSource, TaskState, TaskStatus};
use crate::text;
use crate::workflow::source::short_name;
use crate::workflow::task::{MAX_TASKS, Task};

/// `pending/` as last read.
#[derive(Default)]
pub struct Seen {
    files: HashMap<String, (Stamp, Result<Rc<Task>, String>)>,
    /// Why each file that was skipped is not a task.
    pub complaints: Vec<String>,
}

/// Gives an id to each task that has none.
pub fn name_tasks(state: &SwarmState, mut tasks: Vec<Task>) -> Vec<NewTask> {
    let taken: HashSet<String> = tasks.iter().map(|task| task.id.clone()).collect();
    let free = state.free_ids().filter(|id| !taken.contains(id));
    tasks.iter_mut().filter(|task| task.id.is_empty()).zip(free).for_each(|(task, id)| task.id = id);
    tasks.into_iter().map(|task| NewTask { task: Rc::new(task), file: None }).collect()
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
        let ids: Vec<String> = tasks.iter().map(|new| new.task.id.clone()).collect();
        self.record(SwarmEvent::TasksAdded { tasks, source })?;
        let warnings: Vec<_> = {
            let state = self.state();
            let blocked = state.blocked();
            ids.iter().filter_map(|id| Some(format!("the task {id} cannot start: {}", blocked.get(&**id)?))).collect()
        };
        warnings.iter().take(20).try_for_each(|warning| self.notice(warning))
    }

    /// After a reload, tasks that are as they were keep their state, and unfinished ones that are gone are withdrawn.
    pub(super) async fn take_listed_tasks(&self) -> Result<(), Abort> {
        let values = match &self.swarm.tasks {
            Some(tasks) => self.engine.list_items(self.context, tasks, "queue.tasks").await?,
            None => Vec::new(),
        };
        let (mut tasks, mut ids) = (Vec::new(), HashSet::new());
        for (index, value) in values.iter().enumerate() {
            match Task::read(value) {
                Ok(task) if task.id.is_empty() || ids.insert(task.id.clone()) => tasks.push(task),
                Ok(task) => {
                    return Err(Abort::Fail(format!("`queue.tasks` gives two tasks with the id `{}`", task.id)));
                }
                Err(flaws) => {
                    return Err(Abort::Fail(format!("item {index} of `queue.tasks` is not a task: {}", flaws[0])));
                }
            }
        }
        let (added, gone) = {
            let state = self.state();
            let mut before: Vec<_> = state.live_tasks().filter(|known| known.is_listed).collect();
            tasks.retain(|task| {
                let is_it = |known: &Task| match task.id.is_empty() {
                    true => known.says_the_same_as(task) && !ids.contains(&known.id),
                    false => known.id == task.id,
                };
                let known = before.iter().position(|known| is_it(&known.task)).map(|index| before.remove(index));
                known.is_none_or(|known| match known.status {
                    TaskStatus::Complete => !known.task.says_the_same_as(task),
                    _ => *known.task != Task { id: known.task.id.clone(), ..task.clone() },
                })
            });
            let gone = before.iter().filter(|known| matches!(known.status, TaskStatus::Pending | TaskStatus::Failed));
            (name_tasks(&state, tasks), gone.map(|known| known.task.id.clone()).collect::<Vec<_>>())
        };
        gone.into_iter().try_for_each(|id| self.record(SwarmEvent::TaskWithdrawn { id }))?;
        Ok(self.add(added, TaskSource::Workflow)?)
    }

    /// When a swarm starts over, the work that it had merged is left behind, so its tasks are to be done again.
    pub(super) fn put_back_abandoned_files(&self, basis: &Digest) -> Result<(), Halt> {
        let (Some(folder), run, path) = (&self.folder, self.engine.journal.state(), &self.context.path) else {
            return Ok(());
        };
        let basis_of = |state: &SwarmState| state.opening.as_ref().map(|opening| opening.basis.clone());
        if run.swarms.get(path).and_then(basis_of).as_ref() == Some(basis) {
            return Ok(());
        }
        let abandoned =
            run.swarms.iter().filter(|(other, _)| other.is_rival_of(path)).flat_map(|(_, state)| state.live_tasks());
        let mut files =
            abandoned.filter_map(|task| task.file.as_deref()).filter(|file| !folder.holds(Tray::Pending, file));
        Ok(files
            .try_for_each(|file| folder.shift(file, &[Tray::Current, Tray::Complete, Tray::Failed], Tray::Pending))?)
    }

    /// Finishes the moves that a crash cut short, and reads what other runs have left.
    pub(super) fn open_folder(&self) -> Result<(), Halt> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let ids: Vec<String> = self.state().tasks.keys().cloned().collect();
        ids.iter().try_for_each(|id| self.file_away(id))?;
        let own: HashSet<String> = self.state().live_tasks().filter_map(|task| task.file.clone()).collect();
        let others = |tray| folder.files(tray).into_iter().map(|(file, _)| file);
        let mut tasks = Vec::new();
        for tray in [Tray::Failed, Tray::Complete] {
            let read = others(tray).filter_map(|file| queue::read_file(&folder.path(tray, &file)).ok());
            tasks.extend(read.map(|task| EarlierTask {
                id: task.id,
                group: task.group,
                is_complete: tray == Tray::Complete,
            }));
        }
        // What is known of this swarm's own tasks is in its state.
        tasks.retain(|task| self.state().task(&task.id).is_none_or(|known| known.status == TaskStatus::Pending));
        let complete: HashSet<String> =
            tasks.iter().filter(|task| task.is_complete).map(|task| task.id.clone()).collect();
        tasks.retain(|task| task.is_complete || !complete.contains(&task.id));
        if self.state().earlier != tasks {
            self.record(SwarmEvent::EarlierTasks { tasks })?;
        }
        let stranded: Vec<_> = others(Tray::Current).filter(|file| !own.contains(file)).collect();
        if !stranded.is_empty() {
            self.notice(&format!(
                "another run left {} in {}; resume that run, or use `flow tasks requeue ID`",
                text::list(stranded, 5),
                short_name(&folder.path(Tray::Current, ""))
            ))?;
        }
        self.read_folder()
    }

    /// Moves a task's file, if it has one, to where its status says.
    pub(super) fn file_away(&self, id: &str) -> Result<(), Halt> {
        let filed = self.state().task(id).and_then(|task| Some((task.file.clone()?, task.status)));
        let (Some(folder), Some((file, status))) = (&self.folder, filed) else { return Ok(()) };
        let (from, to): (&[Tray], _) = match status {
            TaskStatus::Pending if folder.holds(Tray::Pending, &file) && !folder.holds(Tray::Current, &file) => {
                return Ok(());
            }
            TaskStatus::Current if folder.holds(Tray::Current, &file) && !folder.holds(Tray::Pending, &file) => {
                return Ok(());
            }
            TaskStatus::Pending => (&[Tray::Current, Tray::Failed], Tray::Pending),
            TaskStatus::Current => (&[Tray::Pending], Tray::Current),
            TaskStatus::Complete => (&[Tray::Current], Tray::Complete),
            TaskStatus::Failed => (&[Tray::Current], Tray::Failed),
            TaskStatus::Withdrawn => return Ok(()),
        };
        folder.shift(&file, from, to).map_err(|error| self.engine.break_down(error))
    }

    pub(super) fn has_left(&self, id: &str, tray: Tray) -> bool {
        let file = self.state().task(id).and_then(|task| task.file.clone());
        self.folder.as_ref().zip(file).is_some_and(|(folder, file)| !folder.holds(tray, &file))
    }

    /// Brings the queue in line with `pending/`. A file that is not a task stays there, and is read again if it changes.
    pub(super) fn read_folder(&self) -> Result<(), Halt> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let (mut before, mut seen) = (self.seen.take(), Seen::default());
        let mut found = indexmap::IndexMap::<String, NewTask>::new();
        for (file, stamp) in folder.files(Tray::Pending) {
            let path = folder.path(Tray::Pending, &file);
            let read = || {
                queue::read_file(&path)
                    .map(Rc::new)
                    .map_err(|mistakes| text::list(mistakes.iter().map(ToString::to_string), 3))
            };
            let task =
                before.files.remove(&file).filter(|(then, _)| *then == stamp).map_or_else(read, |(_, task)| task);
            let is_taken = |id: &String| {
                let is_another = |known: &TaskState| {
                    known.file.as_ref().is_none_or(|other| {
                        *other != file && matches!(known.status, TaskStatus::Current | TaskStatus::Complete)
                    })
                };
                found.contains_key(id) || self.state().task(id).is_some_and(is_another)
            };
            match &task {
                Ok(task) if is_taken(&task.id) => {
                    seen.complaints.push(format!(
                        "{}: another task has the id `{}`; rename one",
                        short_name(&path),
                        task.id
                    ));
                }
                Ok(task) => _ = found.insert(task.id.clone(), NewTask { task: task.clone(), file: Some(file.clone()) }),
                Err(complaint) => seen.complaints.push(complaint.clone()),
            }
            seen.files.insert(file, (stamp, task));
        }
        if seen.complaints != before.complaints {
            seen.complaints.iter().take(100).try_for_each(|complaint| self.notice(&format!("skipping {complaint}")))?;
        }
        self.seen.replace(seen);
        let (gone, new): (Vec<_>, Vec<_>) = {
            let state = self.state();
            let gone = state.pending().filter(|known| known.file.is_some() && !found.contains_key(&known.task.id));
            let gone = gone.map(|known| known.task.id.clone()).collect();
            let is_new = |new: &NewTask| {
                state.task(&new.task.id).is_none_or(|known| match known.status {
                    TaskStatus::Pending => (&known.task, &known.file) != (&new.task, &new.file),
                    status => status != TaskStatus::Current,
                })
            };
            (gone, found.into_values().filter(is_new).collect())
        };
        gone.into_iter().try_for_each(|id| self.record(SwarmEvent::TaskWithdrawn { id }))?;
        self.add(new, TaskSource::Folder)
    }
}
