//! A queue of tasks, and how its present state is read.

use std::collections::HashSet;
use std::fmt;

use crate::base::error::Result;
use crate::base::paths::short_name;
use crate::model::UnitPath;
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
            let tasks = &mut loaded.swarm.tasks;
            tasks.retain(|_, task| task.file.as_ref().is_none_or(|file| self.has_file(file)));
            add_tasks_of_folder(&mut loaded.swarm, folder);
        }
        Ok(loaded)
    }

    /// Whether a task file of this name is in any of the status folders.
    pub(super) fn has_file(&self, name: &str) -> bool {
        self.folder.as_ref().is_some_and(|folder| {
            let mut status_folders = StatusFolder::ALL.into_iter();
            status_folders.any(|status_folder| folder.holds(status_folder, name))
        })
    }

    /// Says, for each file in `pending/` that is not a task, why it is skipped.
    pub fn skipped_files(&self) -> Vec<String> {
        match &self.folder {
            Some(folder) => Scanner::default().scan(folder, |_, _| None).skipped_files,
            None => Vec::new(),
        }
    }
}

/// Gives each task file's task the status of the folder that it is in.
fn add_tasks_of_folder(swarm: &mut SwarmState, folder: &Folder) {
    // Of two pending files with one id, the scan takes only the first.
    let pending_tasks = Scanner::default().scan(folder, |_, _| None).tasks;
    let pending_files: HashSet<_> = pending_tasks.into_values().map(|(_, file)| file).collect();
    // Where two status folders hold one id, the later in this list wins.
    let statuses = [
        (StatusFolder::Failed, TaskStatus::Failed),
        (StatusFolder::Complete, TaskStatus::Complete),
        (StatusFolder::Pending, TaskStatus::Pending),
        (StatusFolder::Current, TaskStatus::Current),
    ];
    for (status_folder, status) in statuses {
        for (file, _) in folder.files(status_folder) {
            if status_folder == StatusFolder::Pending && !pending_files.contains(&file) {
                continue;
            }
            let Ok(task) = task_folder::read_file(&folder.path(status_folder, &file)) else {
                continue;
            };
            // A task that failed in this run is not made complete by an earlier run's file with the
            // same id.
            let has_failed_in_this_run = swarm.task(&task.id).is_some_and(|known| {
                known.status == TaskStatus::Failed && !known.attempts.is_empty()
            });
            if !(has_failed_in_this_run && status_folder == StatusFolder::Complete) {
                swarm.put(task.into(), Some(file), status);
            }
        }
    }
}
