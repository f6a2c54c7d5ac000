//! Removes worktrees, and forgets runs, where no work would be lost.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::eval::EvalFolder;
use super::worktrees::{
    WorktreeSafety, has_live_process, last_run_of, repo_of, safety_of_idle_worktree,
    safety_of_warm_worktree,
};
use super::{Runs, runners};
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::{disk_usage, remove_all};
use crate::exec::IdleWorktree;
use crate::git::{self, Repo, SCRATCH, Worktree};
use crate::machine::warm::WarmWorktrees;
use crate::machine::{Home, trash};
use crate::model::CommitId;
use crate::store::{RunRow, RunState};

pub struct CleanupRequest {
    pub scope: CleanupScope,
    /// Whether to remove even the only copy of some work. A live run is still left alone.
    pub is_forced: bool,
    /// Whether to only report what would be removed.
    pub is_dry_run: bool,
}

pub enum CleanupScope {
    /// The worktrees of every run. No run is forgotten.
    AllWorktrees,
    /// The run or the eval with this id: its worktrees, logs, events and refs. Its branch stays.
    Run(String),
    /// The same, for each run that ended longer ago than this.
    RunsOlderThan(Duration),
    /// The warm worktrees that no run has borrowed.
    WarmWorktrees,
}

#[derive(Default)]
pub struct CleanupReport {
    pub removed: Vec<CleanupItem>,
    pub kept: Vec<CleanupItem>,
    /// Why runners, or their git remote, still hold something of a run that was forgotten.
    pub runner_errors: Vec<Error>,
}

impl CleanupReport {
    fn add(&mut self, run: &str, path: &Path, is_worktree: bool, reason: Option<KeptBecause>) {
        let item = CleanupItem {
            run: run.to_owned(),
            path: path.to_owned(),
            is_worktree,
            bytes: disk_usage(path),
            reason,
        };
        match reason {
            None => self.removed.push(item),
            Some(_) => self.kept.push(item),
        }
    }
}

/// A worktree, or the record of a run. `flow cleanup --json` prints it as it is.
#[derive(Serialize)]
pub struct CleanupItem {
    pub run: String,
    /// The worktree, or the run's folder in the state folder.
    pub path: PathBuf,
    pub is_worktree: bool,
    pub bytes: u64,
    /// Why it is kept. None if it is removed.
    pub reason: Option<KeptBecause>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(into = "&'static str")]
pub enum KeptBecause {
    Worktree(WorktreeSafety),
    RunIsNeeded,
    RunIsUnfinished,
    RunHasUnlandedWork,
}

impl From<KeptBecause> for &'static str {
    fn from(reason: KeptBecause) -> Self {
        match reason {
            KeptBecause::Worktree(safety) => safety.description(),
            KeptBecause::RunIsNeeded => "it is live, or a worktree of it stays",
            KeptBecause::RunIsUnfinished => "it has not finished",
            KeptBecause::RunHasUnlandedWork => "its refs hold work that is on no branch",
        }
    }
}

pub async fn clean_up(runs: &Runs, request: &CleanupRequest) -> Result<CleanupReport> {
    let rows = runs.store.runs(None, None)?.into_iter();
    let rows: BTreeMap<_, _> = rows.map(|row| (row.id.clone(), row)).collect();
    let forgets_runs = !matches!(request.scope, CleanupScope::AllWorktrees);
    let mut worktrees_by_run = BTreeMap::<String, Vec<PathBuf>>::new();
    if forgets_runs {
        worktrees_by_run.extend(rows.keys().map(|run| (run.clone(), Vec::new())));
    }
    for (run, number) in runs.home.list_worktrees() {
        let path = runs.home.worktree(&run, number);
        worktrees_by_run.entry(run).or_default().push(path);
    }
    let mut report = CleanupReport::default();
    for (run, worktrees) in &worktrees_by_run {
        let row = rows.get(run);
        let is_in_scope = match &request.scope {
            CleanupScope::AllWorktrees => true,
            CleanupScope::WarmWorktrees => false,
            CleanupScope::Run(id) => id == run,
            CleanupScope::RunsOlderThan(age) => is_older(row, worktrees.first(), *age),
        };
        if is_in_scope {
            let mut cleaner = RunCleaner {
                runs,
                request,
                run,
                report: &mut report,
            };
            cleaner.clean(row, worktrees, forgets_runs).await?;
        }
    }
    for folder in EvalFolder::all(&runs.home) {
        clean_eval(&folder, request, &mut report)?;
    }
    if matches!(request.scope, CleanupScope::WarmWorktrees) {
        clean_warm_worktrees(&runs.home, request, &mut report).await?;
    }
    if !request.is_dry_run {
        WarmWorktrees(&runs.home).end_loans_of_removed_folders();
        remove_abandoned_scratch_folders(runs);
        trash::sweep(&runs.home);
    }
    Ok(report)
}

async fn clean_warm_worktrees(
    home: &Home,
    request: &CleanupRequest,
    report: &mut CleanupReport,
) -> Result<()> {
    let lock = WarmWorktrees(home).lock().await?;
    for idle in IdleWorktree::all(home).await {
        let safety = safety_of_warm_worktree(&idle);
        let is_kept = safety != WorktreeSafety::Saved && !request.is_forced;
        let reason = is_kept.then_some(KeptBecause::Worktree(safety));
        report.add(last_run_of(&idle), &idle.path, true, reason);
        if !is_kept && !request.is_dry_run {
            idle.remove(home, &lock).await?;
        }
    }
    Ok(())
}

/// An eval goes as a whole, and is as old as its last start or resume.
fn clean_eval(
    folder: &EvalFolder,
    request: &CleanupRequest,
    report: &mut CleanupReport,
) -> Result<()> {
    let eval = LazyCell::new(|| folder.load().ok());
    let is_in_scope = match &request.scope {
        CleanupScope::AllWorktrees | CleanupScope::WarmWorktrees => false,
        CleanupScope::Run(id) => *id == folder.id,
        CleanupScope::RunsOlderThan(age) => eval
            .as_ref()
            .is_some_and(|it| has_passed(*age, it.taken_up_at)),
    };
    if !is_in_scope {
        return Ok(());
    }
    let reason = if folder.has_processes() {
        Some(KeptBecause::RunIsNeeded)
    } else if request.is_forced || eval.as_ref().is_some_and(|eval| eval.is_finished()) {
        None
    } else {
        Some(KeptBecause::RunIsUnfinished)
    };
    report.add(&folder.id, &folder.home.dir, false, reason);
    if reason.is_none() && !request.is_dry_run {
        folder.remove()?;
    }
    Ok(())
}

fn has_passed(age: Duration, since: Timestamp) -> bool {
    Duration::try_from(Timestamp::now().duration_since(since)).is_ok_and(|passed| passed >= age)
}

/// A run that the journal has lost is as old as its worktree.
fn is_older(row: Option<&RunRow>, worktree: Option<&PathBuf>, age: Duration) -> bool {
    let modified_at = || {
        let modified = worktree?.symlink_metadata().ok()?.modified().ok()?;
        Timestamp::try_from(modified).ok()
    };
    let last_active = match row.and_then(|row| row.summary.as_ref()) {
        Some(summary) => Some(summary.ended_at.unwrap_or(summary.started_at)),
        None => modified_at(),
    };
    last_active.is_some_and(|then| has_passed(age, then))
}

/// Removes the half-made and half-removed worktrees, named `<run>-<number>.scratch`, that dead
/// engines left.
fn remove_abandoned_scratch_folders(runs: &Runs) {
    let Ok(entries) = runs.home.worktrees().read_dir() else {
        return;
    };
    for path in entries.flatten().map(|entry| entry.path()) {
        let is_scratch = path.extension().is_some_and(|ending| ending == SCRATCH);
        let name = path.file_stem().and_then(|name| name.to_str());
        if is_scratch
            && let Some((run, _)) = name.and_then(|name| name.rsplit_once('-'))
            && !runs.is_live(run)
        {
            let _ = remove_all(&path);
        }
    }
}

/// Cleans up after one run.
struct RunCleaner<'a> {
    runs: &'a Runs,
    request: &'a CleanupRequest,
    run: &'a str,
    report: &'a mut CleanupReport,
}

impl RunCleaner<'_> {
    /// `row` is None for worktrees whose run is no longer in the journal.
    async fn clean(
        &mut self,
        row: Option<&RunRow>,
        worktrees: &[PathBuf],
        forgets_run: bool,
    ) -> Result<()> {
        let mut is_in_use = has_live_process(self.runs, self.run);
        // Holding the run's lock keeps a resume from starting in the middle.
        let mut _lock = None;
        if row.is_some() && !is_in_use {
            _lock = self.runs.lock(self.run).await?;
            is_in_use = _lock.is_none();
        }
        let repo = repo_of(row).await;
        let mut is_run_needed = is_in_use;
        for path in worktrees {
            let safety = if is_in_use {
                WorktreeSafety::InUse
            } else {
                safety_of_idle_worktree(self.runs, repo.as_ref(), self.run, path).await
            };
            let is_kept = self.clean_worktree(repo.as_ref(), path, safety).await?;
            is_run_needed |= is_kept;
        }
        match row {
            Some(row) if forgets_run => self.forget_run(row, repo.as_ref(), is_run_needed).await,
            _ => Ok(()),
        }
    }

    /// Says whether the worktree is kept.
    async fn clean_worktree(
        &mut self,
        repo: Option<&Repo>,
        path: &Path,
        safety: WorktreeSafety,
    ) -> Result<bool> {
        let is_kept = match safety {
            WorktreeSafety::InUse => true,
            WorktreeSafety::Saved => false,
            WorktreeSafety::Unsaved | WorktreeSafety::Unknown => !self.request.is_forced,
        };
        let reason = is_kept.then_some(KeptBecause::Worktree(safety));
        self.report.add(self.run, path, true, reason);
        if !is_kept && !self.request.is_dry_run {
            match repo {
                Some(repo) => Worktree::new(repo, path.to_owned()).remove().await?,
                None => remove_all(path).on("remove", path)?,
            }
        }
        Ok(is_kept)
    }

    async fn forget_run(
        &mut self,
        row: &RunRow,
        repo: Option<&Repo>,
        is_needed: bool,
    ) -> Result<()> {
        let runs = self.runs;
        let run = self.run;
        let refs = match repo {
            Some(repo) => repo.refs(&git::run_refs(run)).await?,
            None => Vec::new(),
        };
        let summary = row.summary.as_ref();
        let is_finished = summary.is_some_and(|summary| summary.status.is_finished());
        // Reading a run's events is slow, and they may be damaged.
        let state = LazyCell::new(|| runs.store.load(run).ok());
        let reason = if is_needed {
            Some(KeptBecause::RunIsNeeded)
        } else if self.request.is_forced {
            None
        } else if !is_finished {
            Some(KeptBecause::RunIsUnfinished)
        } else if let Some(repo) = repo
            && has_unlanded_work(repo, &refs, state.as_ref()).await?
        {
            Some(KeptBecause::RunHasUnlandedWork)
        } else {
            None
        };
        let dir = runs.home.run(run);
        self.report.add(self.run, &dir, false, reason);
        if reason.is_some() || self.request.is_dry_run {
            return Ok(());
        }
        if let Some(repo) = repo {
            if state.as_ref().is_some_and(has_used_runners)
                && let Err(error) = runners::forget_run(&runs.home, repo, run).await
            {
                self.report.runner_errors.push(error);
            }
            repo.delete_refs(refs.iter().map(|(name, _)| name.as_str()))
                .await?;
        }
        runs.store.forget(run)?;
        remove_all(&dir).on("remove", &dir)
    }
}

fn has_used_runners(state: &RunState) -> bool {
    let mut calls = state.calls.values();
    calls.any(|call| call.request.queue.is_some())
}

/// Whether the run's refs lead to a commit that is on no branch.
///
/// A result whose history was rewritten is on no branch itself. It counts as landed if the commit
/// in its place is on one.
async fn has_unlanded_work(
    repo: &Repo,
    refs: &[(String, CommitId)],
    state: Option<&RunState>,
) -> Result<bool> {
    let mut landed_results = Vec::new();
    let landings = state.iter().flat_map(|state| &state.prepared_landings);
    for (result, landed_as) in landings.chain(state.iter().flat_map(|state| &state.rewrites)) {
        if let Ok(false) = repo.has_unlanded(&[landed_as], &[]).await {
            landed_results.push(result);
        }
    }
    let tips: Vec<_> = refs.iter().map(|(_, commit)| commit).collect();
    repo.has_unlanded(&tips, &landed_results).await
}
