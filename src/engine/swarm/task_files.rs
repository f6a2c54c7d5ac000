//! Follows a swarm's task folder, and keeps each file in the subfolder for its task's status.

use super::{Coordinator, Halt};
use crate::base::digest::Digest;
use crate::model::swarm::{NewTask, SwarmEvent, TaskSource};
use crate::model::task::Task;
use crate::store::swarm::{SwarmState, TaskStatus};
use crate::store::task_folder::StatusFolder::{Complete, Current, Failed, Pending};
use crate::store::task_folder::{self, Folder};

const MAX_NOTICES_OF_SKIPPED_FILES: usize = 100;

/// How `pending/` differs from the swarm's queue.
struct FolderChanges {
    new_or_changed: Vec<NewTask>,
    /// The ids of the tasks whose files are gone.
    removed: Vec<String>,
    /// Why each file that is not a task was skipped.
    skipped_files: Vec<String>,
}

/// Why the task in a file of `pending/` cannot be taken in. None if it can.
fn why_refused(state: &SwarmState, folder: &Folder, task: &Task, file: &str) -> Option<String> {
    let known = state.task(&task.id)?;
    match (known.status, known.file.as_deref()) {
        (_, None) => Some(task_folder::id_is_taken(task)),
        (TaskStatus::Current | TaskStatus::Complete, Some(other)) if other != file => {
            Some(task_folder::id_is_taken(task))
        }
        // `git checkout` and `git stash` bring a tracked file back.
        (TaskStatus::Complete, _) if *known.task == *task && folder.holds(Complete, file) => {
            Some("this run has done that very task; remove the file".to_owned())
        }
        _ => None,
    }
}

impl Coordinator<'_> {
    /// A mocked run only reads the folder. Its work is made up, so its tasks are still to be done.
    fn folder_to_change(&self) -> Option<&Folder> {
        if self.engine.journal.state().run_spec.mock.is_some() {
            return None;
        }
        self.folder.as_ref()
    }

    /// When a swarm starts over, the work that it had merged is left behind. Its tasks are then to
    /// be done again, so their files go back to `pending/`.
    pub(super) fn put_back_abandoned_files(&self, basis: &Digest) -> Result<(), Halt> {
        let Some(folder) = self.folder_to_change() else {
            return Ok(());
        };
        let run = self.engine.journal.state();
        let own_path = &self.context.path;
        let opening = run.swarms.get(own_path).and_then(|it| it.opening.as_ref());
        if opening.is_some_and(|opening| opening.basis == *basis) {
            return Ok(());
        }
        let all_tries = run
            .swarms
            .iter()
            .filter(|(path, _)| path.is_same_work_as(own_path));
        for task in all_tries.flat_map(|(_, state)| state.live_tasks()) {
            if let Some(file) = &task.file
                && !folder.holds(Pending, file)
            {
                folder.shift(file, &[Current, Complete, Failed], Pending)?;
                self.engine.journal.count_effect();
            }
        }
        Ok(())
    }

    /// Finishes the moves that a crash cut short, and then reads the whole folder.
    pub(super) fn open_folder(&self) -> Result<(), Halt> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        // The moves need to know which tasks come from lists.
        self.scanner.borrow_mut().scan(folder, |_, _| None);
        let ids: Vec<String> = self.state().tasks.keys().cloned().collect();
        for id in ids {
            self.move_task_file(&id)?;
        }
        self.record_earlier_tasks(folder)?;
        self.warn_of_unfinished_files(folder)?;
        self.read_folder()
    }

    /// Moves a task's file, if it has one, to where its status says.
    pub(super) fn move_task_file(&self, id: &str) -> Result<(), Halt> {
        let state = self.state();
        let (Some(folder), Some(task)) = (self.folder_to_change(), state.task(id)) else {
            return Ok(());
        };
        let Some(file) = &task.file else {
            return Ok(());
        };
        let moved = match task.status {
            // The task was saved again while it was worked on, and the newer text is the one to do.
            TaskStatus::Pending if folder.holds(Pending, file) => folder.set_aside(Current, file),
            TaskStatus::Pending => folder.shift(file, &[Current, Failed], Pending),
            // A task of a list gets its own file now.
            TaskStatus::Current if self.is_only_in_a_list(folder, file) => folder
                .add(file, &task.task)
                .and_then(|_| folder.shift(file, &[Pending], Current)),
            TaskStatus::Current if !folder.holds(Current, file) => {
                folder.shift(file, &[Pending], Current)
            }
            TaskStatus::Complete => folder.shift(file, &[Current], Complete),
            TaskStatus::Failed => folder.shift(file, &[Current], Failed),
            TaskStatus::Current | TaskStatus::Withdrawn => Ok(()),
        };
        moved.map_err(|error| self.engine.stop_for_error(error))?;
        self.engine.journal.count_effect();
        Ok(())
    }

    fn is_only_in_a_list(&self, folder: &Folder, file: &str) -> bool {
        !folder.holds_anywhere(file) && self.scanner.borrow().has_listed(file)
    }

    /// Whether a pending task is to be withdrawn because its file is gone. A task that has been
    /// tried is never withdrawn, or its failure could vanish.
    pub(super) fn has_file_been_removed(&self, id: &str) -> bool {
        let state = self.state();
        let (Some(folder), Some(task)) = (&self.folder, state.task(id)) else {
            return false;
        };
        let is_gone =
            |file: &String| !folder.holds(Pending, file) && !self.is_only_in_a_list(folder, file);
        task.tried_by.is_empty() && task.file.as_ref().is_some_and(is_gone)
    }

    /// Brings the queue in line with `pending/`. A file that is not a task stays there, and is read
    /// again if it changes.
    pub(super) fn read_folder(&self) -> Result<(), Halt> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        let changes = self.scan(folder);
        if *self.skipped_files.borrow() != changes.skipped_files {
            for why in changes
                .skipped_files
                .iter()
                .take(MAX_NOTICES_OF_SKIPPED_FILES)
            {
                self.notice(&format!("skipping {why}"))?;
            }
            self.skipped_files.replace(changes.skipped_files);
        }
        for id in changes.removed {
            self.record(SwarmEvent::TaskWithdrawn { id })?;
        }
        self.add_tasks(changes.new_or_changed, TaskSource::Folder)
    }

    fn scan(&self, folder: &Folder) -> FolderChanges {
        let state = self.state();
        let mut scanner = self.scanner.borrow_mut();
        let scan = scanner.scan(folder, |task, file| why_refused(&state, folder, task, file));
        let mut removed = Vec::new();
        for known in state.pending() {
            let id = &known.task.id;
            if known.file.is_some() && known.tried_by.is_empty() && !scan.tasks.contains_key(id) {
                removed.push(id.clone());
            }
        }
        let moves_files = self.folder_to_change().is_some();
        let is_new_or_changed = |found: &NewTask| {
            let Some(known) = state.task(&found.task.id) else {
                return true;
            };
            match known.status {
                TaskStatus::Current => false,
                TaskStatus::Complete if found.task.is_marked_done() => false,
                // The file was moved out when the task ended, so someone has put it back.
                TaskStatus::Complete | TaskStatus::Failed if moves_files => true,
                _ => known.task != found.task || known.file != found.file,
            }
        };
        let found = scan.tasks.into_values().map(|(task, file)| NewTask {
            task,
            file: Some(file),
        });
        FolderChanges {
            new_or_changed: found.filter(is_new_or_changed).collect(),
            removed,
            skipped_files: scan.skipped_files,
        }
    }
}
