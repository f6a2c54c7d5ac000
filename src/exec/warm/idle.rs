//! The warm worktrees that no run is using, and their removal.

use std::path::PathBuf;
use std::time::Duration;

use crate::base::error::Result;
use crate::git::{Repo, Worktree};
use crate::machine::warm::{LendingLock, WarmRecord, WarmWorktrees};
use crate::machine::{Home, trash};
use crate::model::WarmName;

const MAX_IDLE_TIME: Duration = Duration::from_secs(14 * 24 * 3600);

pub struct IdleWorktree {
    name: WarmName,
    pub path: PathBuf,
    /// None if it is lost or damaged.
    pub record: Option<WarmRecord>,
    /// None if the project is no longer where it was.
    repo: Option<Repo>,
}

impl IdleWorktree {
    pub async fn all(home: &Home) -> Vec<Self> {
        let mut all = Vec::new();
        for name in WarmWorktrees(home).idle() {
            all.push(Self::named(home, name).await);
        }
        all
    }

    pub async fn named(home: &Home, name: WarmName) -> Self {
        let warm = WarmWorktrees(home);
        let record = warm.record(&name);
        let mut repo = None;
        if let Some(record) = &record {
            let found = Repo::discover(&record.project).await.ok().flatten();
            repo = found.filter(|repo| repo.root == record.project);
        }
        Self {
            path: warm.folder(&name),
            name,
            record,
            repo,
        }
    }

    /// Whether someone has changed it since it was given back. Without its repository, nobody can
    /// tell.
    pub async fn has_been_edited(&self) -> bool {
        let (Some(repo), Some(record)) = (&self.repo, &self.record) else {
            return false;
        };
        let worktree = Worktree::new(repo, self.path.clone());
        worktree.is_linked() && has_been_edited(&worktree, record).await
    }

    /// Moves it to the trash.
    pub async fn remove(&self, home: &Home, _lock: &LendingLock) -> Result<()> {
        match &self.repo {
            Some(repo) => {
                let worktree = Worktree::new(repo, self.path.clone());
                worktree.move_to(&home.trash()).await?;
            }
            None => trash::put(&self.path, &home.trash())?,
        }
        WarmWorktrees(home).remove_record(&self.name)
    }

    /// Removes those of every project that have not been used for 14 days, or have no record.
    pub(in crate::exec) async fn remove_expired(home: &Home) -> Result<()> {
        let warm = WarmWorktrees(home);
        let expired = || {
            let is_expired =
                |name: &WarmName| warm.idle_time(name).is_none_or(|it| it > MAX_IDLE_TIME);
            Vec::from_iter(warm.idle().into_iter().filter(is_expired))
        };
        if expired().is_empty() {
            return Ok(());
        }
        let lock = warm.lock().await?;
        for name in expired() {
            let worktree = Self::named(home, name).await;
            if !worktree.has_been_edited().await {
                worktree.remove(home, &lock).await?;
            }
        }
        Ok(())
    }
}

/// A worktree that git cannot read counts as edited.
pub(super) async fn has_been_edited(worktree: &Worktree<'_>, record: &WarmRecord) -> bool {
    !worktree.holds_only(&record.commit).await.unwrap_or(false)
}
