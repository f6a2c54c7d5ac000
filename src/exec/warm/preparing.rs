//! Prepares the first clean worktree while an agent works, so that its check need not wait for that.

use crate::base::error::Result;
use crate::exec::Call;
use crate::exec::checkout::or_workspace_failure;
use crate::exec::local::Local;
use crate::exec::worktree_pool::{WorktreeContents, WorktreeLease};
use crate::model::{CallLocation, KeepChanges, Program, Request, Role, Work, WorktreeKind};

impl Local {
    /// Does nothing unless the call is an agent's, and the run will need a clean worktree and has
    /// none. A failure is left for the check to meet and to report.
    pub(in crate::exec) async fn prepare_clean_worktree_during(
        &self,
        agents_call: Call<'_>,
    ) -> Result<()> {
        let keep_warm = self.settings.keep_warm;
        if keep_warm.count == 0 || !keep_warm.has_clean_checks {
            return Ok(());
        }
        let ids = self.pool.worktree_ids();
        let has_one = ids.iter().any(|id| id.kind() == WorktreeKind::Clean);
        let agents_request = agents_call.request;
        let may_be_checked =
            agents_request.role.is_author() && agents_request.keep != KeepChanges::Nothing;
        if has_one || !may_be_checked {
            return Ok(());
        }
        let request = request_for_clean_worktree(agents_request);
        let call = Call {
            request: &request,
            ..agents_call
        };
        let leased = or_workspace_failure(self.lease_safe_worktree(None, &request).await)?;
        if let Ok(Ok(Some(mut lease))) = leased {
            _ = or_workspace_failure(Box::pin(self.prepare(call, &mut lease)).await)?;
        }
        Ok(())
    }

    async fn prepare(&self, call: Call<'_>, lease: &mut WorktreeLease<'_>) -> Result<()> {
        let (Some(worktree), Some(start)) = (self.worktree(lease.worktree_id), &call.request.start)
        else {
            return Ok(());
        };
        if self
            .check_out(call, lease, &worktree, start)
            .await?
            .is_err()
        {
            return Ok(());
        }
        let setup_dir = self.call_dir(call).setup_of_clean_worktree();
        // Whatever setup leaves is no one's work, so it needs no rescue.
        lease.contents = WorktreeContents::Nothing;
        if self
            .set_up(call, Some(&worktree), setup_dir)
            .await?
            .is_some()
        {
            // A worktree in which setup has failed cannot be kept, so the check gets a new one.
            return worktree.move_to(&self.settings.home.trash()).await;
        }
        if worktree.holds_only(start).await? {
            lease.contents = WorktreeContents::Clean(start.clone());
        }
        Ok(())
    }
}

/// A request for a clean worktree at the commit that an agent starts from. Its program never runs.
fn request_for_clean_worktree(agents_request: &Request) -> Request {
    Request {
        role: Role::Check,
        location: CallLocation::Clean,
        work: Work::Command {
            program: Program::Argv(Vec::new()),
            stdin: None,
        },
        holder: None,
        preferred_worktree: None,
        ..agents_request.clone()
    }
}
