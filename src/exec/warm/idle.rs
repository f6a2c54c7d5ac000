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
    /// Whether someone may have changed it since it was given back.
    pub is_edited: bool,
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
        let repo = match &record {
            Some(record) => Repo::with_root(&record.project).await,
            None => None,
        };
        Self {
            path: warm.folder(&name),
            is_edited: warm.has_been_edited(&name).await,
            name,
            record,
            repo,
        }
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

    /// Removes those of every project that have not been used for 14 days, unless they are edited.
    pub(in crate::exec) async fn remove_expired(home: &Home) -> Result<()> {
        let warm = WarmWorktrees(home);
        let expired = || {
            let is_expired =
                |name: &WarmName| warm.idle_time(name).is_some_and(|it| it > MAX_IDLE_TIME);
            Vec::from_iter(warm.idle().into_iter().filter(is_expired))
        };
        if expired().is_empty() {
            return Ok(());
        }
        let lock = warm.lock().await?;
        for name in expired() {
            let worktree = Self::named(home, name).await;
            if !worktree.is_edited {
                worktree.remove(home, &lock).await?;
            }
        }
        Ok(())
    }
}
