//! Gets a worktree for a call, and makes it hold the commit that the call starts from.

use std::time::Duration;

use tokio::sync::SemaphorePermit;

use super::Call;
use super::copied_files::BackgroundCopy;
use super::local::Local;
use super::worktree_pool::{WorktreeContents, WorktreeLease};
use crate::base::error::{Category, Result};
use crate::base::text;
use crate::git::Worktree;
use crate::machine::warm;
use crate::model::{CommitId, Failure, FailureKind, Range, Request, Role};

/// A checkout may take as long as its call's `timeout`, but always gets this long, since a short
/// `timeout` is meant for the program.
const MIN_CHECKOUT_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a checkout may go on after its call is cancelled. An ordinary one ends within this, and
/// is better finished than cut short.
const GRACE_AFTER_CANCELLATION: Duration = Duration::from_secs(2);
/// How long a checkout waits for others to end. They may be waiting for the network, and so be
/// using no core.
const MAX_WAIT_FOR_CORE: Duration = Duration::from_secs(5);
/// The most by which the time that a file is given can lag behind the clock.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

/// Sorts an error in preparing a worktree. A full disk or an interrupt stays an error, and stops
/// the run. Any other becomes the inner failure, and fails only the call.
pub fn or_workspace_failure<T>(result: Result<T>) -> Result<Result<T, Failure>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) if matches!(error.category, Category::DiskFull | Category::Resumable) => {
            Err(error)
        }
        Err(error) => Ok(Err(Failure::new(FailureKind::Workspace, error.to_string()))),
    }
}

impl Local {
    /// Leases a worktree that can be reset without losing work: that of the call's conversation if
    /// it has one, or else the best in the pool. Gives None for a call without isolation.
    pub(super) async fn lease_safe_worktree<'a>(
        &'a self,
        conversations_lease: Option<WorktreeLease<'a>>,
        request: &Request,
    ) -> Result<Result<Option<WorktreeLease<'a>>, Failure>> {
        if let Some(mut lease) = conversations_lease {
            self.borrow_warm_worktree(&mut lease, request).await?;
            let began_in = request
                .work
                .session()
                .and_then(|it| it.warm_worktree.as_deref());
            if began_in != self.warm_name(lease.worktree_id).as_ref() {
                let message = "the worktree in which it began is not free";
                return Ok(Err(Failure::new(FailureKind::ConversationGone, message)));
            }
            if self.rescue(&mut lease).await? {
                return Ok(Ok(Some(lease)));
            }
            let message = "its worktree holds unsaved work";
            return Ok(Err(Failure::new(FailureKind::ConversationGone, message)));
        }
        if request.start.is_none() {
            return Ok(Ok(None));
        }
        // The pool does not offer a worktree again once its rescue has failed.
        loop {
            let mut lease = self.pool.lease_best(request);
            self.borrow_warm_worktree(&mut lease, request).await?;
            if self.rescue(&mut lease).await? {
                return Ok(Ok(Some(lease)));
            }
        }
    }

    /// Makes the worktree hold `start` and the files of `workspace.copy`. The inner error fails the
    /// call: git failed or took too long, or the call was cancelled.
    pub(super) async fn check_out(
        &self,
        call: Call<'_>,
        lease: &mut WorktreeLease<'_>,
        worktree: &Worktree<'_>,
        start: &CommitId,
    ) -> Result<Result<(), Failure>> {
        let removed = self
            .remove_builds_of_gone_files(call.request, lease, worktree, start)
            .await;
        if let Err(failure) = or_workspace_failure(removed)? {
            return Ok(Err(failure));
        }
        let existed = worktree.path.exists();
        let is_at_start =
            lease.contents == WorktreeContents::Clean(start.clone()) && worktree.is_linked();
        if let WorktreeContents::Clean(earlier) = &lease.contents
            && call.request.role == Role::Check
        {
            self.outwait_python_caches(earlier, start).await?;
        }
        let _core = match is_at_start {
            true => None,
            false => self.wait_for_core(call).await,
        };
        lease.contents = WorktreeContents::Nothing;

        let mut copy = BackgroundCopy::default();
        let prepare = async {
            let mut is_new = !existed;
            if !is_at_start {
                is_new = self.reset_or_replace(worktree, start, is_new).await?;
            }
            if is_new && warm::name_of(&worktree.path).is_some() {
                worktree.mark_as_prepared_with(&self.preparation_digest())?;
            }
            let files = &self.settings.copied_files;
            if !files.is_empty() {
                copy.run(files, &self.settings.project, &worktree.path)
                    .await?;
                if is_new {
                    worktree.record_prepared(&[]).await?;
                }
            }
            Ok(())
        };
        let cancelled = async {
            let reason = call.cancellation.cancelled().await;
            tokio::time::sleep(GRACE_AFTER_CANCELLATION).await;
            reason
        };
        let timeout = call.request.limits.total.max(MIN_CHECKOUT_TIMEOUT);
        let result = tokio::select! {
            biased;
            prepared = prepare => or_workspace_failure(prepared)?,
            reason = cancelled => Err(reason.failure()),
            () = tokio::time::sleep(timeout) => Err(checkout_timed_out(timeout)),
        };
        copy.stop().await;

        if result.is_ok() {
            lease.contents = WorktreeContents::Unknown;
        } else if !existed {
            // The files that a half-made worktree lacks would later look like deletions to save.
            worktree.move_to(&self.settings.home.trash()).await?;
        }
        Ok(result)
    }

    /// Allows one checkout at a time for each core. If all of a swarm's workers checked out at once,
    /// they would start their tasks together, and would compete for the cores after every task.
    async fn wait_for_core(&self, call: Call<'_>) -> Option<SemaphorePermit<'_>> {
        tokio::select! {
            biased;
            permit = self.cores_for_checkouts.acquire() => permit.ok(),
            _ = call.cancellation.cancelled() => None,
            () = tokio::time::sleep(MAX_WAIT_FOR_CORE) => None,
        }
    }

    /// Waits for the next second if a Python file is about to be replaced.
    ///
    /// Python reuses a module's compiled form while the source has the same size and was written in
    /// the same second. A check could then test the code of the worktree's previous commit.
    async fn outwait_python_caches(&self, earlier: &CommitId, start: &CommitId) -> Result<()> {
        let Some(repo) = &self.settings.repo else {
            return Ok(());
        };
        let changed = repo.changed(&Range::between(earlier, start)).await?;
        if changed.iter().any(|path| path.ends_with(".py")) {
            let into_second = jiff::Timestamp::now().subsec_millisecond().unsigned_abs();
            let wait = Duration::from_millis(1000 - u64::from(into_second));
            tokio::time::sleep(wait + FILE_CLOCK_LAG).await;
        }
        Ok(())
    }

    /// Resets the worktree to `start`, and makes it afresh if that fails. Says whether it is new.
    async fn reset_or_replace(
        &self,
        worktree: &Worktree<'_>,
        start: &CommitId,
        is_new: bool,
    ) -> Result<bool> {
        let Err(error) = worktree.reset(start).await else {
            return Ok(is_new);
        };
        // A new worktree that is still linked to its repository would only fail again. One that is
        // not has been pruned by another git, so a second try can work.
        if error.category != Category::Other || (is_new && worktree.is_linked()) {
            return Err(error);
        }
        worktree.move_to(&self.settings.home.trash()).await?;
        worktree.reset(start).await?;
        Ok(true)
    }
}

fn checkout_timed_out(timeout: Duration) -> Failure {
    let message = format!(
        "git did not check out the worktree in {}. \
         A filter, such as Git LFS's, may be slow; `timeout` gives it longer",
        text::duration(timeout)
    );
    Failure::new(FailureKind::Workspace, message)
}
