//! The commits that the engine makes itself, and the refs that keep them.

use indexmap::IndexSet;

use super::context::Context;
use super::{Engine, Halt};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::git::{self, History, Repo};
use crate::model::{CommitId, Conflict, StepKey};

/// Each commit once, in the order first met.
pub fn distinct<'a>(commits: impl Iterator<Item = &'a CommitId>) -> Vec<CommitId> {
    let commits: IndexSet<&CommitId> = commits.collect();
    commits.into_iter().cloned().collect()
}

fn no_repository() -> Error {
    Error::new("the project is no longer a git repository")
}

impl Engine<'_> {
    /// The run's commits, for work that only a run with commits comes to.
    pub(super) fn history(&self) -> Result<&dyn History> {
        self.history.ok_or_else(no_repository)
    }

    /// The user's repository, for work that only a run inside one comes to.
    pub(super) fn repository(&self) -> Result<&Repo> {
        self.repo.ok_or_else(no_repository)
    }

    /// Points one of the run's refs at a commit, so that git does not prune it. The ref's name
    /// starts with `kind`.
    pub(super) async fn keep_commit(&self, kind: &str, commit: &CommitId) -> Result<()> {
        let name = format!("{kind}-{}", commit.short());
        let name = git::run_ref(&self.journal.state().id, &name);
        self.history()?.keep(&name, commit).await
    }

    /// Makes a merge commit. If there is a conflict, its files hold the markers.
    pub(super) async fn merge_with_markers(
        &self,
        context: &Context,
        ours: &CommitId,
        theirs: &CommitId,
    ) -> Result<(CommitId, Option<Conflict>), Halt> {
        let merge = async || {
            let history = self.history()?;
            let merge = history.merge_trees(ours, theirs).await?;
            let message = match merge.conflict {
                Some(_) => "Merge newer work, with its conflicts unresolved",
                None => "Merge newer work",
            };
            let commit = history
                .commit(&merge.tree, &[ours, theirs], message)
                .await?;
            self.keep_commit("merge", &commit).await?;
            Ok((commit, merge.conflict))
        };
        let step = StepKey::merge(context.step_owner(), ours, theirs);
        self.run_step(step, merge).await
    }

    /// Makes one merge commit with the files of `resolved`, so that no commit with conflict markers
    /// stays in the history.
    pub(super) async fn commit_resolved_merge(
        &self,
        context: &Context,
        conflict: &Conflict,
        resolved: &CommitId,
    ) -> Result<CommitId, Halt> {
        let commit = async || {
            let files = text::list(&conflict.files, 3);
            let message = format!("Merge, resolving conflicts in {files}");
            let parents = [&conflict.ours, &conflict.theirs];
            let commit = self
                .history()?
                .commit(&resolved.tree(), &parents, &message)
                .await?;
            self.keep_commit("merge", &commit).await?;
            Ok(commit)
        };
        let step = StepKey::resolved_merge(context.step_owner(), resolved);
        self.run_step(step, commit).await
    }
}
