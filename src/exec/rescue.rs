//! Saves work that is found in a worktree, so that none is reset or removed while it holds the only
//! copy of some work.

use super::Call;
use super::checkout::or_workspace_failure;
use super::local::Local;
use super::worktree_pool::{PERSON, WorktreeContents, WorktreeLease};
use crate::base::error::Result;
use crate::git::{self, Author, CaptureRequest, Repo, Worktree};
use crate::model::keeper::Report;
use crate::model::{CommitId, KeepChanges, WorktreeId};

impl Local {
    /// Commits whatever a worktree of unknown contents holds. Says whether the worktree can then be
    /// reset or removed without loss.
    pub(super) async fn rescue(&self, lease: &mut WorktreeLease<'_>) -> Result<bool> {
        if lease.contents == WorktreeContents::Unknown
            && let Some(repo) = &self.settings.repo
            && let Some(base) = &self.settings.base
            && let Some(worktree) = self.worktree(lease.worktree_id)
        {
            let id = lease.worktree_id;
            lease.contents = self.save_found_work(repo, base, &worktree, id).await?;
        }
        Ok(lease.contents != WorktreeContents::Unsaved)
    }

    /// Puts what a worktree holds under a ref of its own, unless the run's refs lead to it already.
    async fn save_found_work(
        &self,
        repo: &Repo,
        base: &CommitId,
        worktree: &Worktree<'_>,
        worktree_id: WorktreeId,
    ) -> Result<WorktreeContents> {
        let run = &self.settings.run;
        let path = worktree.path.display();
        let was_a_persons = self.pool.release_one(worktree_id, PERSON);
        worktree.wait_for_earlier_git().await?;
        let head = worktree.head().await?.unwrap_or_else(|| base.clone());
        let now = jiff::Timestamp::now().as_millisecond();
        let ref_name = git::run_ref(run, &format!("rescued-{}-{now}", worktree_id.0));
        let request = CaptureRequest {
            start: &head,
            author: Author::Command,
            message: "Work found in a worktree",
            copied_files: &self.settings.copied_files,
            keep_as: &ref_name,
        };
        let commit = match or_workspace_failure(worktree.capture(&request).await)? {
            Ok(capture) if capture.nested.is_empty() && !worktree.holds_nested_work() => {
                capture.commit
            }
            _ => {
                self.queue_notice(format!(
                    "kept {path}: it holds work that flow cannot commit"
                ));
                return Ok(WorktreeContents::Unsaved);
            }
        };
        if commit != head || !repo.is_kept(&git::run_refs(run), &head).await? {
            repo.keep(&ref_name, &commit).await?;
            if was_a_persons {
                self.warn(&format!(
                    "files in {path} were changed after flow had taken your edits. \
                     Those changes are not in the result, and are saved as {ref_name}"
                ));
            } else {
                self.queue_notice(format!("found work in {path} and saved it as {ref_name}"));
            }
        }
        Ok(WorktreeContents::Clean(commit))
    }

    /// Brings back a worktree that was removed after its call's work had been committed. It gives
    /// true if the work is lost, because the worktree was removed before that.
    pub(super) async fn is_lost_after_restoring(
        &self,
        call: Call<'_>,
        report: &Report,
        worktree: &Worktree<'_>,
    ) -> Result<bool> {
        let Some(repo) = &self.settings.repo else {
            return Ok(false);
        };
        let may_have_work = report.ran && call.request.keep != KeepChanges::Nothing;
        if !may_have_work || worktree.path.exists() {
            return Ok(false);
        }
        let Some(commit) = repo.resolve(&self.call_ref(call)).await? else {
            return Ok(true);
        };
        worktree.reset(&commit).await?;
        Ok(false)
    }
}
