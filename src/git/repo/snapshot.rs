//! Stores the files on disk as a tree. It works through a copy of the index, so that whoever works
//! in that checkout or worktree is not disturbed.

use std::path::Path;

use super::Repo;
use crate::base::error::Result;
use crate::git::Worktree;
use crate::git::command::Git;
use crate::git::index::ScratchIndex;
use crate::model::TreeId;

/// How often to try to read a worktree. git gives up on a file that vanishes as it is read, which
/// an agent at work may well cause.
const TRIES_ON_A_LIVE_WORKTREE: usize = 3;

impl Repo {
    /// The user's checkout as a tree, without the files in `without`.
    pub async fn snapshot(&self, without: &[String]) -> Result<TreeId> {
        let index = ScratchIndex::copied_from(&self.git_dir)?;
        let git = || Git::in_work_tree(&self.root, &self.git_dir).with_scratch_index(&index.file());
        git().args(["add", "--all"]).run().await?;
        write_tree_without(git, without).await
    }

    /// A worktree as a tree, without the files in `without`. A call may be at work in it. None if
    /// there is no worktree at `path`.
    pub async fn snapshot_worktree(
        &self,
        path: &Path,
        without: &[String],
    ) -> Result<Option<TreeId>> {
        let git_dir = Worktree::new(self, path.to_owned()).admin;
        if !path.is_dir() || !git_dir.join("index").exists() {
            return Ok(None);
        }
        let index = ScratchIndex::copied_from(&git_dir)?;
        let git = || Git::in_work_tree(path, &git_dir).with_scratch_index(&index.file());
        for try_number in 1.. {
            let add = git().setting("core.sparseCheckout=false").args([
                "add",
                "--all",
                "--ignore-errors",
            ]);
            // git exits with 1 when it skips something, such as a nested repository with no commit.
            match add.run_allowing(&[0, 1]).await {
                Ok(_) => break,
                Err(error) if try_number == TRIES_ON_A_LIVE_WORKTREE => return Err(error),
                Err(_) => {}
            }
        }
        write_tree_without(git, without).await.map(Some)
    }
}

async fn write_tree_without(git: impl Fn() -> Git, without: &[String]) -> Result<TreeId> {
    if !without.is_empty() {
        git().remove_from_index(without).await?;
    }
    git().write_tree().await
}
