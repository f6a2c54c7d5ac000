//! A queue of tasks, and how its present state is read.

use std::fmt;
use std::rc::Rc;

use crate::base::error::Result;
use crate::base::paths::short_name;
use crate::model::UnitPath;
use crate::model::task::Task;
use crate::service::Runs;
use crate::store::RunState;
use crate::store::swarm::{SwarmState, TaskStatus};
use crate::store::task_folder::{self, Folder, Scanner, StatusFolder};

/// The tasks of a swarm, of a task folder, or of a swarm together with its folder.
pub struct TaskQueue {
    pub(super) runs: Runs,
    pub(super) swarm: Option<SwarmOfRun>,
    pub(super) folder: Option<Folder>,
    /// Whether some workflow is known to take its tasks from this queue.
    pub(super) has_known_reader: bool,
}

pub(super) struct SwarmOfRun {
    pub run: String,
    pub path: UnitPath,
}

pub struct LoadedQueue {
    pub swarm: SwarmState,
    /// None for a folder alone.
    pub run: Option<RunState>,
}

/// The queue's name in messages.
impl fmt::Display for TaskQueue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(folder) = &self.folder {
            write!(
                formatter,
                "{}/",
                short_name(&folder.0).trim_end_matches('/')
            )
        } else if let Some(swarm) = &self.swarm {
            write!(formatter, "`{}` of run {}", swarm.path.public(), swarm.run)
        } else {
            Ok(())
        }
    }
}

impl TaskQueue {
    /// The swarm as its run has it, brought up to date with the folder, which people and other runs
    /// change too.
    pub fn load(&self) -> Result<LoadedQueue> {
        let mut loaded = LoadedQueue {
            swarm: SwarmState::default(),
            run: None,
        };
        if let Some(swarm) = &self.swarm {
            let run = self.runs.store.load(&swarm.run)?;
            loaded.swarm = run.swarms.get(&swarm.path).cloned().unwrap_or_default();
            loaded.run = Some(run);
        }
        if let Some(folder) = &self.folder {
            update_from_folder(&mut loaded.swarm, folder);
        }
        Ok(loaded)
    }

    /// Whether a task file of this name is in any of the status folders.
    pub(super) fn has_file(&self, name: &str) -> bool {
        let folder = self.folder.as_ref();
        folder.is_some_and(|folder| folder.holds_anywhere(name))
    }

    /// Says, for each file in `pending/` that is not a task, why it is skipped.
    pub fn skipped_files(&self) -> Vec<String> {
        match &self.folder {
            Some(folder) => Scanner::default().scan(folder, |_, _| None).skipped_files,
            None => Vec::new(),
        }
    }
}

/// Gives each task file's task the status of the folder that it is in, and drops the tasks whose
/// files are gone.
pub fn update_from_folder(swarm: &mut SwarmState, folder: &Folder) {
    let tasks = &mut swarm.tasks;
    tasks.retain(|_, task| {
        task.file
            .as_ref()
            .is_none_or(|file| folder.holds_anywhere(file))
    });
    // Where two status folders hold one id, the later in this list wins.
    let statuses = [
        (StatusFolder::Failed, TaskStatus::Failed),
        (StatusFolder::Complete, TaskStatus::Complete),
        (StatusFolder::Pending, TaskStatus::Pending),
        (StatusFolder::Current, TaskStatus::Current),
    ];
    for (status_folder, status) in statuses {
        for (task, file) in tasks_in(folder, status_folder) {
            let is_done = status == TaskStatus::Pending && task.is_marked_done();
            let status = if is_done {
                TaskStatus::Complete
            } else {
                status
            };
            // A task that failed in this run is not made complete by an earlier run's file with the
            // same id.
            let has_failed_in_this_run = swarm.task(&task.id).is_some_and(|known| {
                known.status == TaskStatus::Failed && !known.attempts.is_empty()
            });
            if !(has_failed_in_this_run && status_folder == StatusFolder::Complete) {
                swarm.put(task, Some(file), status);
            }
        }
    }
}

/// The tasks of one status folder, each with the name of its file.
fn tasks_in(folder: &Folder, status_folder: StatusFolder) -> Vec<(Rc<Task>, String)> {
    if status_folder == StatusFolder::Pending {
        let scan = Scanner::default().scan(folder, |_, _| None);
        return scan.tasks.into_values().collect();
    }
    let read = |(file, _): (String, _)| {
        let task = task_folder::read_file(&folder.path(status_folder, &file)).ok()?;
        Some((Rc::new(task), file))
    };
    folder
        .files(status_folder)
        .into_iter()
        .filter_map(read)
        .collect()
}
