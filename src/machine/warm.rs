//! The worktrees that are kept between runs, and which run has borrowed each.
//!
//! A warm worktree is a folder such as `worktrees/warm_1a2b3c4d5e6f_agent1`. Its path never changes,
//! since builds and virtual environments remember theirs. A run borrows it by making its own
//! `worktrees/<run>-<number>` a link to that folder. So it stays the run's through a crash.
//!
//! A run that gives one back first writes a [`WarmRecord`], and then removes its link. A folder with
//! neither a link nor a record is in an unknown state, and is left alone.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Home;
use crate::base::blocking::run_blocking;
use crate::base::digest::Digest;
use crate::base::error::{OnPath, Result};
use crate::base::files::{change_time, latest_change_time, remove_all, replace_file};
use crate::base::lock::Lock;
use crate::base::text;
use crate::model::{CommitId, WarmName, WorktreeId, WorktreeKind};

const PREFIX: &str = "warm_";

/// What is known of a warm worktree that a run has given back.
#[derive(Clone, Serialize, Deserialize)]
pub struct WarmRecord {
    pub project: PathBuf,
    /// The run that used it last.
    pub run: String,
    /// The worktree holds exactly this commit, and ignored files.
    pub commit: CommitId,
    /// Whether some of its ignored files may be an agent's.
    pub may_have_agents_files: bool,
}

/// The warm worktrees of one state folder.
pub struct WarmWorktrees<'a>(pub &'a Home);

/// While this is held, no other process borrows or removes a warm worktree.
pub struct LendingLock(#[expect(dead_code, reason = "it is only held")] Lock);

/// The names of the first `count` warm worktrees of one kind. Runs share them only if they have the
/// same state folder and project, and agree on whether there is a sandbox.
pub fn names(
    home: &Home,
    project: &Path,
    has_sandbox: bool,
    kind: WorktreeKind,
    count: u32,
) -> Vec<WarmName> {
    let kind = match kind {
        WorktreeKind::Working => "agent",
        WorktreeKind::Clean => "clean",
        // A reviewer's worktree has no setup and no build, so there is little to keep.
        WorktreeKind::Review => return Vec::new(),
    };
    let paths = [&home.dir, project].map(Path::to_string_lossy);
    let digest = Digest::of(&(paths, has_sandbox));
    let group = text::head(digest.as_str(), 12);
    let name = |number| WarmName(format!("{PREFIX}{group}_{kind}{number}"));
    (1..=count).map(name).collect()
}

/// None unless this is the path of a warm worktree.
pub fn name_of(folder: &Path) -> Option<WarmName> {
    let name = folder.file_name()?.to_str()?;
    let is_warm = name.starts_with(PREFIX) && !name.contains(['.', '-']);
    is_warm.then(|| WarmName(name.to_owned()))
}

/// The warm worktree that a run's link leads to. None if the path is no such link.
pub(super) fn borrowed_through(link: &Path) -> Option<WarmName> {
    let target = fs::read_link(link).ok()?;
    name_of(&target).filter(|name| target == Path::new(&name.0))
}

impl WarmWorktrees<'_> {
    pub async fn lock(&self) -> Result<LendingLock> {
        let dir = self.0.warm_records();
        fs::create_dir_all(&dir).on("make", &dir)?;
        Ok(LendingLock(Lock::wait(&dir).await?))
    }

    pub fn folder(&self, name: &WarmName) -> PathBuf {
        self.0.worktrees().join(&name.0)
    }

    fn record_file(&self, name: &WarmName) -> PathBuf {
        self.0.warm_records().join(format!("{}.json", name.0))
    }

    /// None if the worktree is in use, or if its record is lost or damaged.
    pub fn record(&self, name: &WarmName) -> Option<WarmRecord> {
        serde_json::from_slice(&fs::read(self.record_file(name)).ok()?).ok()
    }

    pub fn remove_record(&self, name: &WarmName) -> Result<()> {
        let file = self.record_file(name);
        remove_all(&file).on("remove", &file)
    }

    /// The time since the worktree was given back. None if it has no record.
    pub fn idle_time(&self, name: &WarmName) -> Option<Duration> {
        let given_back_at = self.record_file(name).metadata().ok()?.modified().ok()?;
        Some(given_back_at.elapsed().unwrap_or_default())
    }

    /// Whether any of its files has changed since it was given back. With no record, one may have.
    pub async fn has_been_edited(&self, name: &WarmName) -> bool {
        let folder = self.folder(name);
        match self.record_file(name).metadata() {
            Ok(record) => {
                run_blocking(move || latest_change_time(&folder)).await > change_time(&record)
            }
            Err(_) => folder.exists(),
        }
    }

    /// The run that has borrowed a warm worktree, if one has.
    pub fn borrower(&self, name: &WarmName) -> Option<String> {
        let loan = self.loans().into_iter().find(|loan| loan.name == *name)?;
        Some(loan.run)
    }

    /// The warm worktrees on disk that no run has borrowed.
    pub fn idle(&self) -> Vec<WarmName> {
        let borrowed = self.borrowed();
        let all = self.entries().filter_map(|path| name_of(&path));
        let idle: BTreeSet<_> = all.filter(|name| !borrowed.contains(name)).collect();
        idle.into_iter().collect()
    }

    /// Lends a run the first of `names` that is free, and prefers one that is ready for use.
    pub async fn lend(
        &self,
        _lock: &LendingLock,
        names: &[WarmName],
        run: &str,
        id: WorktreeId,
    ) -> Result<Option<WarmName>> {
        self.end_loans_of_removed_folders();
        let borrowed = self.borrowed();
        let mut free = Vec::from_iter(names.iter().filter(|name| !borrowed.contains(name)));
        free.sort_by_cached_key(|name| self.record(name).is_none());
        for name in free {
            if self.record(name).is_none() {
                if self.has_been_edited(name).await {
                    continue;
                }
                super::trash::put(&self.folder(name), &self.0.trash())?;
            }
            let link = self.link(run, id);
            symlink(&name.0, &link).on("make", &link)?;
            return Ok(Some(name.clone()));
        }
        Ok(None)
    }

    pub fn write_record(&self, name: &WarmName, record: &WarmRecord) -> Result<()> {
        let file = self.record_file(name);
        let json = serde_json::to_vec(record).map_err(std::io::Error::from);
        let written = json.and_then(|json| replace_file(&file, &json, false));
        written.on("write", &file)
    }

    /// Does nothing unless that worktree of the run is a borrowed one.
    pub fn end_loan(&self, run: &str, id: WorktreeId) -> Result<()> {
        let link = self.link(run, id);
        match borrowed_through(&link) {
            Some(_) => fs::remove_file(&link).on("remove", &link),
            None => Ok(()),
        }
    }

    /// Ends the loans whose folders have been removed. A live run may be about to make its own.
    pub fn end_loans_of_removed_folders(&self) {
        for loan in self.loans() {
            let is_live = Lock::is_held(&self.0.engine_lock(&loan.run));
            if !is_live && !self.folder(&loan.name).exists() {
                let _ = fs::remove_file(&loan.link);
            }
        }
    }

    /// Whether the run's worktree is a borrowed one, and had this file before it was borrowed.
    pub fn is_from_before_loan(&self, run: &str, id: WorktreeId, file: &str) -> bool {
        let link = self.link(run, id);
        match (link.symlink_metadata(), link.join(file).metadata()) {
            (Ok(loan), Ok(file)) if loan.is_symlink() => change_time(&file) < change_time(&loan),
            _ => false,
        }
    }

    fn link(&self, run: &str, id: WorktreeId) -> PathBuf {
        self.0.worktrees().join(format!("{run}-{}", id.0))
    }

    fn borrowed(&self) -> BTreeSet<WarmName> {
        self.loans().into_iter().map(|loan| loan.name).collect()
    }

    fn loans(&self) -> Vec<Loan> {
        let loan = |link: PathBuf| {
            let (run, _) = super::home::parse_worktree_name(link.file_name()?)?;
            let name = borrowed_through(&link)?;
            Some(Loan { run, name, link })
        };
        self.entries().filter_map(loan).collect()
    }

    fn entries(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.0.worktrees().read_dir().into_iter().flatten();
        entries.flatten().map(|entry| entry.path())
    }
}

struct Loan {
    run: String,
    name: WarmName,
    link: PathBuf,
}
