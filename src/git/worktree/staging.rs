//! Makes the index hold what is on disk, without what must never be committed.

use std::collections::BTreeSet;

use super::Worktree;
use super::status::Status;
use crate::base::error::Result;
use crate::git::command::nul_terminated;
use crate::git::index::ScratchIndex;
use crate::git::raw_diff::Change;
use crate::model::{CommitId, TreeId, Treeish};

/// What the index holds once a call's files have been staged.
pub(super) struct Staged {
    /// How the index differs from the call's starting commit.
    pub changes: Vec<Change>,
    /// The paths that were taken out of the index again: copied files and ignored links.
    pub left_out: BTreeSet<String>,
    /// Submodules and nested repositories with changes.
    pub nested: Vec<String>,
}

impl Worktree<'_> {
    /// Stages the files on disk, except for those in `copied_files` and for ignored links.
    pub(super) async fn stage(
        &self,
        status: &Status,
        start: &CommitId,
        copied_files: &BTreeSet<String>,
    ) -> Result<Staged> {
        if !self.try_to_stage_by_name(status).await {
            let mut add = self.git().args(["add", "--all", "--", "."]);
            for path in &status.nested {
                add = add.arg(format!(":(exclude,literal){path}"));
            }
            add.run().await?;
        }
        let mut changes = self.staged_since(start).await?;

        let new_links: Vec<String> = changes
            .iter()
            .filter(|change| change.old.is_none() && change.is_now_link())
            .map(Change::path_text)
            .collect();
        let mut left_out = self.find_ignored_links(&new_links).await?;
        let changed_paths = changes.iter().map(Change::path_text);
        left_out.extend(changed_paths.filter(|path| copied_files.contains(path)));
        if !left_out.is_empty() {
            self.git().remove_from_index(&left_out).await?;
            changes.retain(|change| !left_out.contains(&change.path_text()));
        }

        let mut nested = status.nested.clone();
        for change in &changes {
            if change.is_now_submodule() && !nested.contains(&change.path_text()) {
                nested.push(change.path_text());
            }
        }
        Ok(Staged {
            changes,
            left_out,
            nested,
        })
    }

    /// Stages just the paths that `status` names, which saves a second scan of the worktree.
    /// Returns whether that staged everything.
    async fn try_to_stage_by_name(&self, status: &Status) -> bool {
        let was_not_utf8 = |path: &String| path.contains(char::REPLACEMENT_CHARACTER);
        if status.has_other_changes
            || !status.nested.is_empty()
            || status.unstaged.iter().any(was_not_utf8)
        {
            return false;
        }
        let result = self
            .git()
            .args(["update-index", "--add", "--remove", "-z", "--stdin"])
            .input(nul_terminated(&status.unstaged))
            .run()
            .await;
        // git fails where a path has changed its kind, but only warns of a name that it refuses.
        result.is_ok_and(|output| output.stderr.is_empty())
    }

    /// How the index differs from `commit`.
    pub(super) async fn staged_since(&self, commit: &CommitId) -> Result<Vec<Change>> {
        self.git()
            .args(["diff-index", "--cached", "--raw", "-z"])
            .args(["--ignore-submodules=none", commit.as_str(), "--"])
            .changes()
            .await
    }

    pub(super) async fn changes_between(
        &self,
        from: &CommitId,
        to: &impl Treeish,
    ) -> Result<Vec<Change>> {
        self.git()
            .args(["diff-tree", "-r", "--raw", "-z"])
            .args([from.as_str(), to.revision(), "--"])
            .changes()
            .await
    }

    /// The tree of `commit` without `paths`.
    pub(super) async fn tree_without(
        &self,
        commit: &CommitId,
        paths: &BTreeSet<String>,
    ) -> Result<TreeId> {
        let index = ScratchIndex::empty()?;
        let git = || self.git().with_scratch_index(&index.file());
        git().args(["read-tree", commit.as_str()]).run().await?;
        git().remove_from_index(paths).await?;
        git().write_tree().await
    }
}
