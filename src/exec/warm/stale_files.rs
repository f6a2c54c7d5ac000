//! Keeps a warm worktree from changing a result, by removing what a command must not depend on.

use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::files::change_stamp;
use crate::exec::local::Local;
use crate::exec::setup::Setup;
use crate::exec::worktree_pool::{WorktreeContents, WorktreeLease};
use crate::git::Worktree;
use crate::machine::trash;
use crate::machine::warm::{self, WarmRecord};
use crate::model::{CommitId, Request, WorktreeKind};

impl Local {
    /// A digest of the setup command and of the files of `workspace.copy`, which setup may read.
    pub(in crate::exec) fn preparation_digest(&self) -> Digest {
        let settings = &self.settings;
        let stamp = |file| change_stamp(&settings.project.join(file));
        let copies: Vec<u64> = settings.copied_files.iter().map(stamp).collect();
        Digest::of(&(settings.setup.as_ref().map(Setup::command_digest), copies))
    }

    /// False too if the repository has been cloned anew, or has pruned the worktree.
    pub(in crate::exec) fn is_prepared_as_now(&self, worktree: &Worktree) -> bool {
        worktree.is_linked() && worktree.is_prepared_with(&self.preparation_digest())
    }

    /// Makes a worktree that another run has used fit for this one, and says what it then holds.
    pub(super) async fn take_over(
        &self,
        worktree: &Worktree<'_>,
        record: &WarmRecord,
        kind: WorktreeKind,
        start: &CommitId,
    ) -> Result<WorktreeContents> {
        let is_at_commit = worktree.head().await.ok().flatten().as_ref() == Some(&record.commit);
        if !is_at_commit || !self.is_prepared_as_now(worktree) {
            return self.move_to_trash(worktree).await;
        }
        // A clean worktree needs nothing here, since `remove_builds_of_gone_files` runs before each check.
        let runs_commands = self.settings.keep_warm.runs_commands_in_agents_worktrees;
        if kind == WorktreeKind::Working
            && runs_commands
            && (record.may_have_agents_files || worktree.note_move(&record.commit, start).await?)
        {
            return self.remove_ignored_files(worktree, &record.commit).await;
        }
        Ok(WorktreeContents::Clean(record.commit.clone()))
    }

    /// Before a checkout in a warm clean worktree, this removes its builds if a file is about to go.
    /// Build tools rebuild what has changed, but few remove the output of a file that is gone.
    pub(in crate::exec) async fn remove_builds_of_gone_files(
        &self,
        request: &Request,
        lease: &mut WorktreeLease<'_>,
        worktree: &Worktree<'_>,
        start: &CommitId,
    ) -> Result<()> {
        let is_warm = warm::name_of(&worktree.path).is_some() && worktree.path.exists();
        if !is_warm || lease.worktree_id.kind() != WorktreeKind::Clean {
            return Ok(());
        }
        lease.contents = match lease.contents.clone() {
            WorktreeContents::Clean(earlier) if worktree.is_linked() => {
                let has_gone_files = worktree.note_move(&earlier, start).await?;
                // To compare old and new tests, files are taken away only for a moment. The
                // builds stay, since the next check would otherwise have to make them all again.
                if !has_gone_files || request.tests.is_some() {
                    return Ok(());
                }
                self.remove_ignored_files(worktree, &earlier).await?
            }
            _ => self.move_to_trash(worktree).await?,
        };
        Ok(())
    }

    /// Leaves only `commit` and what setup made. Where that cannot be done, nothing is left.
    async fn remove_ignored_files(
        &self,
        worktree: &Worktree<'_>,
        commit: &CommitId,
    ) -> Result<WorktreeContents> {
        if worktree.has_submodules() || worktree.has_changed_prepared().await {
            return self.move_to_trash(worktree).await;
        }
        for path in worktree.unprepared().await? {
            let path = worktree.path.join(path.trim_end_matches('/'));
            // flow reads git's names as text, so it cannot find a file whose name is not UTF-8.
            if path.symlink_metadata().is_err() {
                return self.move_to_trash(worktree).await;
            }
            trash::put(&path, &self.settings.home.trash())?;
        }
        worktree.forget_gone_files()?;
        Ok(WorktreeContents::Clean(commit.clone()))
    }

    /// The next checkout then makes the worktree anew.
    pub(super) async fn move_to_trash(&self, worktree: &Worktree<'_>) -> Result<WorktreeContents> {
        worktree.move_to(&self.settings.home.trash()).await?;
        Ok(WorktreeContents::Nothing)
    }
}
