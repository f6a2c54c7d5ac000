//! Lists the worktrees on disk, and tells which of them can be removed without losing work.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Runs;
use crate::base::error::Result;
use crate::base::files::disk_usage;
use crate::exec::IdleWorktree;
use crate::git::{self, Repo, Worktree};
use crate::model::RunStatus;
use crate::store::{CallState, RunRow};

/// Whether removing a worktree would lose anything.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WorktreeSafety {
    InUse,
    /// All of its work is in commits that a ref of its run leads to.
    Saved,
    /// It holds work that is nowhere else.
    Unsaved,
    /// Its run or its repository is gone, so there is no way to tell.
    Unknown,
}

impl WorktreeSafety {
    pub fn description(self) -> &'static str {
        match self {
            Self::InUse => "in use",
            Self::Saved => "safe to remove",
            Self::Unsaved => "holds the only copy of some work",
            Self::Unknown => {
                "its run or repository is gone, so it may hold the only copy of some work"
            }
        }
    }
}

/// One worktree. `flow worktrees --json` prints it as it is.
#[derive(Serialize)]
pub struct WorktreeReport {
    pub path: PathBuf,
    pub run: String,
    /// None if the run is gone or damaged, and for a warm worktree.
    pub status: Option<RunStatus>,
    pub project: Option<PathBuf>,
    pub bytes: u64,
    #[serde(rename = "standing")]
    pub safety: WorktreeSafety,
    /// Whether it is kept for later runs, and no run has it now. `run` is then the last that had it.
    pub is_warm: bool,
}

pub async fn list(runs: &Runs) -> Result<Vec<WorktreeReport>> {
    let mut reports = Vec::new();
    for (run, number) in runs.home.list_worktrees() {
        let path = runs.home.worktree(&run, number);
        let (row, status) = match runs.store.runs_starting_with(&run)?.pop() {
            Some(row) => runs
                .with_status(row)
                .map(|(row, status)| (Some(row), status))?,
            None => (None, None),
        };
        let safety = if has_live_process(runs, &run) {
            WorktreeSafety::InUse
        } else {
            let repo = repo_of(row.as_ref()).await;
            safety_of_idle_worktree(runs, repo.as_ref(), &run, &path).await
        };
        reports.push(WorktreeReport {
            bytes: disk_usage(&path),
            path,
            run,
            status,
            project: row.map(|row| row.project),
            safety,
            is_warm: false,
        });
    }
    for idle in IdleWorktree::all(&runs.home).await {
        reports.push(WorktreeReport {
            bytes: disk_usage(&idle.path),
            run: last_run_of(&idle).to_owned(),
            status: None,
            safety: safety_of_warm_worktree(&idle),
            project: idle.record.map(|record| record.project),
            path: idle.path,
            is_warm: true,
        });
    }
    Ok(reports)
}

/// Empty if the worktree's record is lost.
pub(super) fn last_run_of(idle: &IdleWorktree) -> &str {
    idle.record.as_ref().map_or("", |record| &record.run)
}

pub(super) fn safety_of_warm_worktree(idle: &IdleWorktree) -> WorktreeSafety {
    match idle.is_edited {
        true => WorktreeSafety::Unsaved,
        false => WorktreeSafety::Saved,
    }
}

/// Whether the run has an engine, or a call that has outlived its engine.
pub(super) fn has_live_process(runs: &Runs, run: &str) -> bool {
    runs.is_live(run) || runs.has_keepers(run)
}

/// The run's repository, if it is still where it was.
pub(super) async fn repo_of(row: Option<&RunRow>) -> Option<Repo> {
    Repo::with_root(&row?.project).await
}

/// The run must have no live process.
pub(super) async fn safety_of_idle_worktree(
    runs: &Runs,
    repo: Option<&Repo>,
    run: &str,
    path: &Path,
) -> WorktreeSafety {
    let Some(repo) = repo else {
        return WorktreeSafety::Unknown;
    };
    // A resume takes the result of a call that was left open from that call's worktree.
    let ran_here = |call: &CallState| {
        call.worktree_id
            .is_some_and(|id| runs.home.worktree(run, id.0) == path)
    };
    let state = runs.store.load(run);
    if state.is_ok_and(|state| state.running_calls().any(ran_here)) {
        return WorktreeSafety::Unsaved;
    }
    let safety = safety_by_git(repo, run, path).await;
    safety.unwrap_or(WorktreeSafety::Unknown)
}

async fn safety_by_git(repo: &Repo, run: &str, path: &Path) -> Result<WorktreeSafety> {
    let worktree = Worktree::new(repo, path.to_owned());
    let Some(head) = worktree.head().await? else {
        return Ok(WorktreeSafety::Unknown);
    };
    if !worktree.is_dirty().await? && repo.is_kept(&git::run_refs(run), &head).await? {
        Ok(WorktreeSafety::Saved)
    } else {
        Ok(WorktreeSafety::Unsaved)
    }
}
