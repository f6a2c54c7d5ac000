//! What other runs have left in a swarm's task folder.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Coordinator, Halt};
use crate::base::paths::short_name;
use crate::base::text;
use crate::model::swarm::{EarlierTask, SwarmEvent};
use crate::model::{CommitId, Landing};
use crate::store::RunState;
use crate::store::swarm::{SwarmState, TaskStatus};
use crate::store::task_folder::{self, Folder, StatusFolder};

/// How many of the project's runs are searched for the one that completed a task.
const SEARCHED_RUNS: u32 = 10;

/// The ids of the tasks that other runs completed, and that this swarm's pending tasks depend on.
fn dependencies_from_other_runs(state: &SwarmState) -> HashSet<String> {
    let names: HashSet<_> = state.pending().flat_map(|it| &it.task.depends_on).collect();
    let is_needed = |task: &&EarlierTask| {
        let is_named = names.contains(&task.id) || task.group.iter().any(|it| names.contains(it));
        task.is_complete && is_named
    };
    state
        .earlier
        .iter()
        .filter(is_needed)
        .map(|task| task.id.clone())
        .collect()
}

impl Coordinator<'_> {
    /// Journals the tasks that other runs completed or failed, since new tasks may depend on them.
    pub(super) fn record_earlier_tasks(&self, folder: &Folder) -> Result<(), Halt> {
        let mut by_id = IndexMap::new();
        // A task that is in both folders counts as complete.
        for status in [StatusFolder::Failed, StatusFolder::Complete] {
            for (file, _) in folder.files(status) {
                let Ok(task) = task_folder::read_file(&folder.path(status, &file)) else {
                    continue;
                };
                let is_own = self.state().task(&task.id).is_some();
                if !is_own {
                    let is_complete = matches!(status, StatusFolder::Complete);
                    let earlier = EarlierTask {
                        id: task.id.clone(),
                        group: task.group,
                        is_complete,
                    };
                    by_id.insert(task.id, earlier);
                }
            }
        }
        let tasks: Vec<_> = by_id.into_values().collect();
        if self.state().earlier == tasks {
            return Ok(());
        }
        self.record(SwarmEvent::EarlierTasks { tasks })
    }

    /// Warns of files in `current/` that belong to no task of this swarm, which nobody will finish.
    pub(super) fn warn_of_unfinished_files(&self, folder: &Folder) -> Result<(), Halt> {
        let own: HashSet<String> = self
            .state()
            .live_tasks()
            .filter_map(|task| task.file.clone())
            .collect();
        let files = folder
            .files(StatusFolder::Current)
            .into_iter()
            .map(|(file, _)| file);
        let others: Vec<_> = files.filter(|file| !own.contains(file)).collect();
        if others.is_empty() {
            return Ok(());
        }
        self.notice(&format!(
            "another run left {} in {}; resume that run, or use `flow tasks requeue ID`",
            text::list(others, 5),
            short_name(&folder.path(StatusFolder::Current, ""))
        ))
    }

    /// A task in `complete/` counts as done, though the run that did it may never have landed. This
    /// warns if a pending task depends on such work.
    pub(super) async fn warn_of_unlanded_dependencies(&self) -> Result<(), Halt> {
        let mut sought = dependencies_from_other_runs(&self.state());
        let store = &self.engine.journal.store;
        let project = self.engine.journal.state().origin.project.clone();
        for row in store.runs(Some(&project), Some(SEARCHED_RUNS))? {
            if sought.is_empty() {
                break;
            }
            // A long journal takes a while to load, so Ctrl-C gets its chance between two.
            tokio::task::yield_now().await;
            let Ok(run) = store.load(&row.id) else {
                continue;
            };
            let merged = self.take_tasks_completed_by(&run, &mut sought);
            if let Some(Landing::Merged { .. }) = run.landing {
                continue;
            }
            for (id, commit) in merged {
                // If git no longer has the commit, there is nothing that the user could merge.
                let is_in_history = self.engine.history()?.contains(self.start, &commit).await;
                if !is_in_history.unwrap_or(true) {
                    self.notice(&format!(
                        "tasks depend on {id}, whose work from run {} is not in this run's history; \
                         unless it was squashed in, stop and merge that run first",
                        run.id
                    ))?;
                }
            }
        }
        Ok(())
    }

    /// Removes from `sought` the tasks that `run` completed in this folder. It gives the id and the
    /// commit of each that changed anything.
    fn take_tasks_completed_by(
        &self,
        run: &RunState,
        sought: &mut HashSet<String>,
    ) -> Vec<(String, CommitId)> {
        let mut merged = Vec::new();
        if run.run_spec.mock.is_some() {
            return merged;
        }
        for swarm in run.swarms.values() {
            let opening = swarm.opening.as_ref();
            if opening.is_none_or(|opening| opening.dir != self.swarm.dir) {
                continue;
            }
            for task in swarm.live_tasks() {
                let id = &task.task.id;
                if task.status == TaskStatus::Complete && sought.remove(id) {
                    let end = swarm.last_attempt(task).and_then(|attempt| attempt.end());
                    let commit = end.and_then(|end| end.commit.clone());
                    merged.extend(commit.map(|commit| (id.clone(), commit)));
                }
            }
        }
        merged
    }
}
