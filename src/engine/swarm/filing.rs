//! Follows a swarm's folder, and keeps each file in the tray that its task's status calls for.

use std::collections::HashSet;

use super::{Coordinator, Halt};
use crate::digest::Digest;
use crate::queue::{self, Folder, Tray};
use crate::store::swarm::{
    EarlierTask, NewTask, SwarmEvent, SwarmState, TaskSource, TaskState, TaskStatus,
};
use crate::store::{Landing, RunState};
use crate::text;
use crate::workflow::paths::short_name;
use crate::workflow::task::Task;

/// How many of the project's runs are searched for the one that completed a task.
const EARLIER_RUNS: u32 = 10;

impl Coordinator<'_> {
    /// A mocked run only reads the folder: its work is made up, so its tasks are still to be done.
    fn folder_to_change(&self) -> Option<&Folder> {
        self.folder
            .as_ref()
            .filter(|_| self.engine.journal.state().recipe.mock.is_none())
    }

    /// When a swarm starts over, the work that it had merged is left behind, so its tasks are to be done again.
    pub(super) fn put_back_abandoned_files(&self, basis: &Digest) -> Result<(), Halt> {
        let (Some(folder), run, path) = (
            self.folder_to_change(),
            self.engine.journal.state(),
            &self.context.path,
        ) else {
            return Ok(());
        };
        let basis_of =
            |state: &SwarmState| state.opening.as_ref().map(|opening| opening.basis.clone());
        if run.swarms.get(path).and_then(basis_of).as_ref() == Some(basis) {
            return Ok(());
        }
        let abandoned = run
            .swarms
            .iter()
            .filter(|(other, _)| other.is_rival_of(path))
            .flat_map(|(_, state)| state.live_tasks());
        let mut files = abandoned
            .filter_map(|task| task.file.as_deref())
            .filter(|file| !folder.holds(Tray::Pending, file));
        Ok(files.try_for_each(|file| {
            folder.shift(
                file,
                &[Tray::Current, Tray::Complete, Tray::Failed],
                Tray::Pending,
            )
        })?)
    }

    /// Finishes the moves that a crash cut short, and reads what other runs have left.
    pub(super) fn open_folder(&self) -> Result<(), Halt> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        let ids: Vec<String> = self.state().tasks.keys().cloned().collect();
        ids.iter().try_for_each(|id| self.file_away(id))?;
        let mut earlier = indexmap::IndexMap::new();
        for (tray, is_complete) in [(Tray::Failed, false), (Tray::Complete, true)] {
            let read = folder
                .files(tray)
                .into_iter()
                .filter_map(|(file, _)| queue::read_file(&folder.path(tray, &file)).ok());
            // What is known of this swarm's own tasks is in its state.
            let others = read.filter(|task| self.state().task(&task.id).is_none());
            earlier.extend(others.map(|Task { id, group, .. }| {
                (
                    id.clone(),
                    EarlierTask {
                        id,
                        group,
                        is_complete,
                    },
                )
            }));
        }
        let tasks: Vec<_> = earlier.into_values().collect();
        if self.state().earlier != tasks {
            self.record(SwarmEvent::EarlierTasks { tasks })?;
        }
        let own: HashSet<String> = self
            .state()
            .live_tasks()
            .filter_map(|task| task.file.clone())
            .collect();
        let stranded: Vec<_> = folder
            .files(Tray::Current)
            .into_iter()
            .map(|(file, _)| file)
            .filter(|file| !own.contains(file))
            .collect();
        if !stranded.is_empty() {
            self.notice(&format!(
                "another run left {} in {}; resume that run, or use `flow tasks requeue ID`",
                text::list(stranded, 5),
                short_name(&folder.path(Tray::Current, ""))
            ))?;
        }
        self.read_folder()
    }

    /// A task in `complete/` counts as done, though the run that did it may never have landed.
    pub(super) async fn warn_of_unlanded_dependencies(&self) -> Result<(), Halt> {
        let mut wanted: HashSet<String> = {
            let state = self.state();
            let names: HashSet<_> = state
                .pending()
                .flat_map(|task| &task.task.depends_on)
                .collect();
            let is_named = |task: &&EarlierTask| {
                names.contains(&task.id) || task.group.iter().any(|group| names.contains(group))
            };
            state
                .earlier
                .iter()
                .filter(|task| task.is_complete)
                .filter(is_named)
                .map(|task| task.id.clone())
                .collect()
        };
        let (store, project) = (
            &self.engine.journal.store,
            self.engine.journal.state().origin.project.clone(),
        );
        for row in store.runs(Some(&project), Some(EARLIER_RUNS))? {
            let Some(run) = (!wanted.is_empty())
                .then(|| store.load(&row.id).ok())
                .flatten()
            else {
                continue;
            };
            for (id, commit) in self.merged_by(&run, &mut wanted) {
                let is_landed = matches!(run.landing, Some(Landing::Merged { .. }));
                if !is_landed
                    && !self
                        .engine
                        .isolated()?
                        .contains(self.start, &commit)
                        .await
                        .unwrap_or(true)
                {
                    self.notice(&format!(
                        "tasks depend on {id}, whose work from run {} is not in this run's history; unless it was squashed in, stop and merge that run first",
                        run.id
                    ))?;
                }
            }
        }
        Ok(())
    }

    /// Takes out of `wanted` the tasks that a run completed in this folder, and gives the commits of those that merged.
    fn merged_by(
        &self,
        run: &RunState,
        wanted: &mut HashSet<String>,
    ) -> Vec<(String, crate::git::CommitId)> {
        let is_here = |swarm: &&SwarmState| {
            swarm
                .opening
                .as_ref()
                .is_some_and(|opening| opening.dir == self.swarm.dir)
        };
        let swarms = run
            .swarms
            .values()
            .filter(|_| run.recipe.mock.is_none())
            .filter(is_here);
        let complete = swarms.flat_map(|swarm| {
            swarm
                .live_tasks()
                .filter(|task| task.status == TaskStatus::Complete)
                .map(move |task| (swarm, task))
        });
        let commit = |(swarm, task): (&SwarmState, &TaskState)| {
            Some((
                task.task.id.clone(),
                swarm.last_attempt(task)?.end()?.commit.clone()?,
            ))
        };
        complete
            .filter(|(_, task)| wanted.remove(&task.task.id))
            .filter_map(commit)
            .collect()
    }

    /// Moves a task's file, if it has one, to where its status says.
    pub(super) fn file_away(&self, id: &str) -> Result<(), Halt> {
        let filed = self
            .state()
            .task(id)
            .and_then(|task| Some((task.file.clone()?, task.status)));
        let (Some(folder), Some((file, status))) = (self.folder_to_change(), filed) else {
            return Ok(());
        };
        let moved = match status {
            // It has been saved again while it was worked on, and the newer text is the task.
            TaskStatus::Pending if folder.holds(Tray::Pending, &file) => {
                folder.set_aside(Tray::Current, &file)
            }
            TaskStatus::Pending => {
                folder.shift(&file, &[Tray::Current, Tray::Failed], Tray::Pending)
            }
            TaskStatus::Current if !folder.holds(Tray::Current, &file) => {
                folder.shift(&file, &[Tray::Pending], Tray::Current)
            }
            TaskStatus::Complete => folder.shift(&file, &[Tray::Current], Tray::Complete),
            TaskStatus::Failed => folder.shift(&file, &[Tray::Current], Tray::Failed),
            TaskStatus::Current | TaskStatus::Withdrawn => Ok(()),
        };
        moved.map_err(|error| self.engine.break_down(error))
    }

    /// Whether a pending task's file has been taken away. One that has been tried stays, or a failure could vanish.
    pub(super) fn is_withdrawn(&self, task: &TaskState) -> bool {
        let filed = self.folder.as_ref().zip(task.file.as_ref());
        task.tried_by.is_empty()
            && filed.is_some_and(|(folder, file)| !folder.holds(Tray::Pending, file))
    }

    /// Brings the queue in line with `pending/`. A file that is not a task stays there, and is read again if it changes.
    pub(super) fn read_folder(&self) -> Result<(), Halt> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        let is_mocked = self.folder_to_change().is_none();
        let (gone, new, complaints): (Vec<_>, Vec<_>, _) = {
            let state = self.state();
            let scan = self.scanner.borrow_mut().scan(folder, |task, file| {
                let known = state.task(&task.id)?;
                match (known.status, known.file.as_deref()) {
                    (_, None) => Some(queue::id_is_taken(task)),
                    (TaskStatus::Current | TaskStatus::Complete, Some(other)) if other != file => {
                        Some(queue::id_is_taken(task))
                    }
                    // `git checkout` and `git stash` bring a tracked file back.
                    (TaskStatus::Complete, _)
                        if *known.task == *task && folder.holds(Tray::Complete, file) =>
                    {
                        Some("this run has done that very task; remove the file".to_owned())
                    }
                    _ => None,
                }
            });
            let gone = state
                .pending()
                .filter(|known| known.file.is_some() && known.tried_by.is_empty());
            let gone = gone
                .map(|known| known.task.id.clone())
                .filter(|id| !scan.tasks.contains_key(id))
                .collect();
            let is_new = |new: &NewTask| {
                state
                    .task(&new.task.id)
                    .is_none_or(|known| match known.status {
                        TaskStatus::Current => false,
                        TaskStatus::Complete | TaskStatus::Failed if !is_mocked => true,
                        _ => (&known.task, &known.file) != (&new.task, &new.file),
                    })
            };
            let found = scan.tasks.into_values().map(|(task, file)| NewTask {
                task,
                file: Some(file),
            });
            (gone, found.filter(is_new).collect(), scan.complaints)
        };
        if *self.complaints.borrow() != complaints {
            complaints
                .iter()
                .take(100)
                .try_for_each(|complaint| self.notice(&format!("skipping {complaint}")))?;
            self.complaints.replace(complaints);
        }
        gone.into_iter()
            .try_for_each(|id| self.record(SwarmEvent::TaskWithdrawn { id }))?;
        self.add(new, TaskSource::Folder)
    }
}
