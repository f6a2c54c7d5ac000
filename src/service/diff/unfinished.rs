//! Puts together the work of a run or a phase that has not ended.
//!
//! In this file, `root` is the phase whose work is wanted, or None for the whole run.

use indexmap::{IndexMap, IndexSet};

use crate::base::error::Result;
use crate::exec::keeper::{self, CallDir};
use crate::git::{History, Repo};
use crate::machine::Home;
use crate::model::{CommitId, KeepChanges, Range, UnitPath};
use crate::store::{CallState, RunState};

pub struct UnfinishedWork<'a> {
    pub state: &'a RunState,
    pub repo: &'a Repo,
    pub home: &'a Home,
}

pub struct WorkSoFar {
    pub range: Range,
    /// The files of any work that is left out because it conflicts with the rest.
    pub left_out_conflicts: Option<Vec<String>>,
}

impl WorkSoFar {
    pub fn between(from: &CommitId, to: &CommitId) -> Self {
        let range = Range {
            from: from.clone(),
            to: to.clone(),
        };
        Self {
            range,
            left_out_conflicts: None,
        }
    }
}

impl UnfinishedWork<'_> {
    /// What the run's result would be if it ended now.
    pub async fn of_run(&self, base: &CommitId) -> Result<WorkSoFar> {
        self.join(base, self.finished_commits(None)).await
    }

    /// All that a phase has done, with the edits of calls that are still running. Gives None if it
    /// has made no call.
    pub async fn of_phase(&self, root: &UnitPath) -> Result<Option<WorkSoFar>> {
        let calls = self.calls_since_last_redo(root);
        let Some(start) = self.start_of(root, &calls) else {
            return Ok(None);
        };
        let mut commits = self.finished_commits(Some(root));
        commits.extend(self.unfinished_commits(Some(root), &calls).await?);
        self.join(start, commits).await.map(Some)
    }

    /// The run's finished work together with all that is under way. None if nothing is.
    pub async fn with_work_under_way(&self, finished: &Range) -> Result<Option<WorkSoFar>> {
        let mut calls = Vec::new();
        for phase in &self.state.phases {
            calls.extend(self.calls_since_last_redo(&UnitPath::default().phase(phase)));
        }
        let under_way = self.unfinished_commits(None, &calls).await?;
        if under_way.is_empty() {
            return Ok(None);
        }
        let commits = [finished.to.clone()].into_iter().chain(under_way);
        self.join(&finished.from, commits.collect()).await.map(Some)
    }

    /// The latest commit of `root` itself, and of each part of it that has not ended.
    async fn unfinished_commits(
        &self,
        root: Option<&UnitPath>,
        calls: &[&CallState],
    ) -> Result<Vec<CommitId>> {
        let attempts = self.state.swarms.values().flat_map(|swarm| &swarm.attempts);
        let ended_attempts: IndexSet<_> = attempts
            .filter(|attempt| attempt.end().is_some())
            .map(|attempt| &attempt.path)
            .collect();
        let latest_writing_calls: IndexMap<_, _> = calls
            .iter()
            .filter(|call| call.request.keep != KeepChanges::Nothing)
            .map(|call| (&call.path, call))
            .collect();

        let mut commits = Vec::new();
        for (part, call) in latest_writing_calls {
            let has_ended = self.state.conclusion(part).is_some() || ended_attempts.contains(part);
            let counts = || self.counts_towards(part, root) && !self.is_discarded(part, root);
            if Some(part) == root || (!has_ended && counts()) {
                commits.extend(self.latest_commit_of(call).await?);
            }
        }
        Ok(commits)
    }

    /// The calls inside a phase, less those that `resume --from` has thrown away.
    fn calls_since_last_redo(&self, root: &UnitPath) -> Vec<&CallState> {
        let redone_at = root
            .and_ancestors()
            .filter_map(|path| Some(self.state.units.get(&path)?.redone_seq))
            .max();
        let is_inside = |call: &CallState| call.path.and_ancestors().any(|path| path == *root);
        let calls = self.state.calls.values();
        calls
            .filter(|call| Some(call.seq) > redone_at && is_inside(call))
            .collect()
    }

    /// The commit at which a phase's own changes begin.
    fn start_of<'a>(&'a self, root: &UnitPath, calls: &[&'a CallState]) -> Option<&'a CommitId> {
        let swarm = self.state.swarms.get(root);
        if let Some(opening) = swarm.and_then(|swarm| swarm.opening.as_ref()) {
            return Some(&opening.start);
        }
        // A worker may have merged the swarm's newer commits into its own. Starting at its latest
        // base leaves those out.
        let mut attempts = self.state.swarms.values().flat_map(|swarm| &swarm.attempts);
        if let Some(attempt) = attempts.rfind(|attempt| attempt.path == *root) {
            return Some(&attempt.base);
        }
        calls.iter().find_map(|call| call.request.start.as_ref())
    }

    /// The heads of the open swarms in `root`, and then the commits of its ended units, latest
    /// first.
    fn finished_commits(&self, root: Option<&UnitPath>) -> IndexSet<CommitId> {
        let state = self.state;
        let mut commits = IndexSet::new();
        for (path, swarm) in state.current_swarms() {
            let counts = Some(path) == root
                || (!self.is_discarded(path, root) && self.counts_towards(path, root));
            if counts && !swarm.is_closed {
                commits.extend(swarm.head.clone());
            }
        }
        for (path, unit) in state.units.iter().rev() {
            let Some(conclusion) = &unit.ended else {
                continue;
            };
            // A try that failed is thrown away by the next one.
            let is_thrown_away = conclusion.has_failed() && path.is_repetition();
            // A phase around the unit has since started again with other inputs, so the unit may be
            // redone.
            let is_outdated = path
                .and_ancestors()
                .filter_map(|ancestor| state.units.get(&ancestor))
                .any(|ancestor| {
                    ancestor.has_changed
                        && ancestor.ended.is_none()
                        && ancestor.started_seq > unit.started_seq
                });
            if !is_thrown_away && !is_outdated && self.counts_towards(path, root) {
                commits.extend(conclusion.passed_on.iter().cloned());
            }
        }
        commits
    }

    /// Whether `part` lies inside `root`, with no unit between them that has ended or that has
    /// `propagate: false`.
    ///
    /// A unit that has ended gives its own commits, which take the place of its parts'.
    fn counts_towards(&self, part: &UnitPath, root: Option<&UnitPath>) -> bool {
        let ancestors = || part.and_ancestors().skip(1);
        let is_inside = match root {
            Some(root) => ancestors().any(|ancestor| ancestor == *root),
            None => part
                .and_ancestors()
                .last()
                .is_some_and(|top| self.state.phases.iter().any(|id| id == top.as_str())),
        };
        let mut between = ancestors().take_while(|ancestor| Some(ancestor) != root);
        is_inside
            && between.all(|unit| {
                self.state.conclusion(&unit).is_none() && !self.is_discarded(&unit, root)
            })
    }

    /// Whether the unit's phase has `propagate: false`, and is not the very phase whose work is
    /// wanted.
    fn is_discarded(&self, path: &UnitPath, root: Option<&UnitPath>) -> bool {
        let definition = path.definition();
        let mut phases = self.state.outline.iter();
        root.is_none_or(|root| root.definition() != definition)
            && phases.any(|phase| phase.is_discarded && phase.path == definition)
    }

    /// The commit at which a call ended, or a commit of its edits so far. Gives None for a call
    /// with no isolation.
    async fn latest_commit_of(&self, call: &CallState) -> Result<Option<CommitId>> {
        let Some(start) = &call.request.start else {
            return Ok(None);
        };
        let commit = match &call.outcome {
            Some(outcome) => outcome.commit.clone(),
            None => self.commit_edits_so_far(call, start).await?,
        };
        Ok(Some(commit.unwrap_or_else(|| start.clone())))
    }

    /// Makes a commit of a running call's worktree, without touching it. Gives None if that cannot
    /// be done safely.
    async fn commit_edits_so_far(
        &self,
        call: &CallState,
        start: &CommitId,
    ) -> Result<Option<CommitId>> {
        let is_on_this_machine = call.request.queue.is_none();
        let Some(worktree_id) = call.worktree_id.filter(|_| is_on_this_machine) else {
            return Ok(None);
        };
        // An engine of the first release did not record `workspace.copy`, so those files could not
        // be kept out.
        let Some(copy_entries) = &self.state.copied_paths else {
            return Ok(None);
        };
        // Until the call's program starts, its worktree may hold another call's files.
        if !self.has_program_started(call) {
            return Ok(None);
        }
        let mut copied_files = Vec::new();
        for entry in copy_entries {
            copied_files.extend(self.repo.untracked(entry).await?);
            // The user may have removed the original since it was copied.
            if self.repo.read(start, entry, 1).await?.is_none() && !entry.ends_with('/') {
                copied_files.push(entry.clone());
            }
        }
        let worktree = self.home.worktree(&self.state.id, worktree_id.0);
        let snapshot = self.repo.snapshot_worktree(&worktree, &copied_files);
        let Some(tree) = snapshot.await? else {
            return Ok(None);
        };
        let message = "The edits so far";
        Ok(Some(self.repo.commit(&tree, &[start], message).await?))
    }

    fn has_program_started(&self, call: &CallState) -> bool {
        let dir = CallDir(self.home.call(&self.state.id, call.id));
        dir.input().exists()
            || keeper::is_running(&dir)
            || dir.report().is_ok_and(|report| report.is_some())
    }

    async fn join(&self, start: &CommitId, commits: IndexSet<CommitId>) -> Result<WorkSoFar> {
        let commits = Vec::from_iter(commits);
        let join = self.repo.join(start, &commits, "The work so far").await?;
        let mut work = WorkSoFar::between(start, &join.commit);
        if !join.conflicts.is_empty() {
            let files: IndexSet<_> = join.conflicts.iter().flat_map(|(_, files)| files).collect();
            work.left_out_conflicts = Some(files.into_iter().cloned().collect());
        }
        Ok(work)
    }
}
