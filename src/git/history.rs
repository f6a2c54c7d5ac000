//! What the engine needs of a repository to run phases: reading, merging and making commits.

use async_trait::async_trait;

use super::{Diff, Repo, TreeMerge};
use crate::base::error::Result;
use crate::model::{CommitId, CommitOrTree, Conflict, Join, Range, TreeId, Treeish};

/// The commits of a repository, apart from its checkouts, branches and remotes.
///
/// It is a trait so that the engine can be tested on commits that exist only in memory. Each
/// required method is the [`Repo`] method of the same name.
#[async_trait(?Send)]
pub trait History {
    async fn resolve(&self, revision: &str) -> Result<Option<CommitId>>;

    async fn contains(&self, tip: &CommitId, commit: &CommitId) -> Result<bool>;

    async fn merge_base(&self, one: &CommitId, other: &CommitId) -> Result<Option<CommitId>>;

    async fn changed(&self, from: &dyn Treeish, to: &dyn Treeish) -> Result<Vec<String>>;

    async fn recently_changed(&self, commit: &CommitId) -> Result<Vec<String>>;

    async fn diff(&self, range: &Range, limit: usize) -> Result<Diff>;

    async fn diff_for_review(&self, range: &Range<CommitOrTree>, limit: usize) -> Result<String>;

    async fn merge_trees(&self, ours: &CommitId, theirs: &CommitId) -> Result<TreeMerge>;

    async fn files_with_more_markers(
        &self,
        files: &[String],
        sides: &[&CommitId],
        commit: &CommitId,
    ) -> Result<Vec<String>>;

    async fn commit(&self, tree: &TreeId, parents: &[&CommitId], message: &str)
    -> Result<CommitId>;

    async fn keep(&self, name: &str, commit: &CommitId) -> Result<()>;

    async fn ref_at(&self, prefix: &str, commit: &CommitId) -> Result<Option<String>>;

    /// Whether any file differs between two commits.
    async fn differ(&self, one: &CommitId, other: &CommitId) -> Result<bool> {
        Ok(!self.changed(one, other).await?.is_empty())
    }

    /// Merges each of `others` into `first` in turn, and leaves out those that conflict. It makes a
    /// merge commit only where neither side already holds the other.
    async fn join(&self, first: &CommitId, others: &[CommitId], message: &str) -> Result<Join> {
        let mut commit = first.clone();
        let mut conflicts = Vec::new();
        for other in others {
            let base = self.merge_base(&commit, other).await?;
            if base.as_ref() == Some(other) {
                continue;
            }
            if base.as_ref() == Some(&commit) {
                commit = other.clone();
                continue;
            }
            let merge = self.merge_trees(&commit, other).await?;
            match merge.conflict {
                None => commit = self.commit(&merge.tree, &[&commit, other], message).await?,
                Some(conflict) => conflicts.push((other.clone(), conflict.files)),
            }
        }
        Ok(Join { commit, conflicts })
    }

    /// The files of a conflict that still have its markers in `commit`.
    async fn unresolved(&self, conflict: &Conflict, commit: &CommitId) -> Result<Vec<String>> {
        let sides = [&conflict.ours, &conflict.theirs];
        self.files_with_more_markers(&conflict.files, &sides, commit)
            .await
    }
}

#[async_trait(?Send)]
impl History for Repo {
    async fn resolve(&self, revision: &str) -> Result<Option<CommitId>> {
        Repo::resolve(self, revision).await
    }

    async fn contains(&self, tip: &CommitId, commit: &CommitId) -> Result<bool> {
        Repo::contains(self, tip, commit).await
    }

    async fn merge_base(&self, one: &CommitId, other: &CommitId) -> Result<Option<CommitId>> {
        Repo::merge_base(self, one, other).await
    }

    async fn changed(&self, from: &dyn Treeish, to: &dyn Treeish) -> Result<Vec<String>> {
        Repo::changed(self, &Range::between(from, to)).await
    }

    async fn recently_changed(&self, commit: &CommitId) -> Result<Vec<String>> {
        Repo::recently_changed(self, commit).await
    }

    async fn diff(&self, range: &Range, limit: usize) -> Result<Diff> {
        Repo::diff(self, range, limit).await
    }

    async fn diff_for_review(&self, range: &Range<CommitOrTree>, limit: usize) -> Result<String> {
        Repo::diff_for_review(self, range, limit).await
    }

    async fn merge_trees(&self, ours: &CommitId, theirs: &CommitId) -> Result<TreeMerge> {
        Repo::merge_trees(self, ours, theirs).await
    }

    async fn files_with_more_markers(
        &self,
        files: &[String],
        sides: &[&CommitId],
        commit: &CommitId,
    ) -> Result<Vec<String>> {
        Repo::files_with_more_markers(self, files, sides, commit).await
    }

    async fn commit(
        &self,
        tree: &TreeId,
        parents: &[&CommitId],
        message: &str,
    ) -> Result<CommitId> {
        Repo::commit(self, tree, parents, message).await
    }

    async fn keep(&self, name: &str, commit: &CommitId) -> Result<()> {
        Repo::keep(self, name, commit).await
    }

    async fn ref_at(&self, prefix: &str, commit: &CommitId) -> Result<Option<String>> {
        Repo::ref_at(self, prefix, commit).await
    }
}
