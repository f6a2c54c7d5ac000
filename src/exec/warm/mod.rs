//! Borrows warm worktrees for a run, and gives them back. `machine/warm.rs` keeps the records.

mod idle;
mod preparing;
mod stale_files;

use super::copied_files;
use super::local::Local;
use super::setup::has_succeeded_in;
use super::worktree_pool::{WorktreeContents, WorktreeLease};
use crate::base::error::Result;
use crate::git::Worktree;
use crate::language::plan::Plan;
use crate::machine::warm::{self, WarmRecord, WarmWorktrees};
use crate::model::{CallLocation, Request, WarmName, WorktreeId, WorktreeKind};
pub use idle::IdleWorktree;

/// What `workspace.keep_warm` means for one run. The default keeps nothing.
#[derive(Clone, Copy, Default)]
pub struct KeepWarm {
    count: u32,
    has_sandbox: bool,
    has_agents: bool,
    has_clean_checks: bool,
    runs_commands_in_agents_worktrees: bool,
}

impl KeepWarm {
    pub fn of(plan: &Plan) -> Self {
        Self {
            count: plan.workspace.keep_warm,
            has_sandbox: plan.has_sandbox(),
            has_agents: !plan.agent_uses().is_empty(),
            has_clean_checks: plan.has_clean_checks(),
            runs_commands_in_agents_worktrees: plan.runs_commands_in_agents_worktrees(),
        }
    }
}

impl Local {
    fn warm_worktrees(&self) -> WarmWorktrees<'_> {
        WarmWorktrees(&self.settings.home)
    }

    /// None unless the run has borrowed a warm worktree under this id.
    pub(super) fn warm_name(&self, id: WorktreeId) -> Option<WarmName> {
        warm::name_of(&self.settings.home.worktree(&self.settings.run, id.0))
    }

    /// Borrows a warm worktree for a lease that has no folder yet, if one is free.
    pub(super) async fn borrow_warm_worktree(
        &self,
        lease: &mut WorktreeLease<'_>,
        request: &Request,
    ) -> Result<()> {
        let id = lease.worktree_id;
        let (Some(repo), Some(start)) = (&self.settings.repo, &request.start) else {
            return Ok(());
        };
        let warm = self.warm_worktrees();
        let names = self.names_to_borrow(request);
        let own_folder = self.settings.home.worktree(&self.settings.run, id.0);
        let has_no_folder =
            || own_folder.symlink_metadata().is_err() && self.warm_name(id).is_none();
        if !names.is_empty() && has_no_folder() {
            let lock = warm.lock().await?;
            warm.lend(&lock, &names, &self.settings.run, id).await?;
        }
        // The record is removed last. If this engine dies first, the next one finds the record and
        // takes the worktree over again.
        if let Some(name) = self.warm_name(id)
            && let Some(record) = warm.record(&name)
        {
            let worktree = Worktree::new(repo, warm.folder(&name));
            if warm.has_been_edited(&name).await {
                // Someone has worked here between runs. That is saved, and nothing else is trusted.
                lease.contents = WorktreeContents::Unknown;
                if self.rescue(lease).await? {
                    lease.contents = self.move_to_trash(&worktree).await?;
                }
            } else {
                lease.contents = self.take_over(&worktree, &record, id.kind(), start).await?;
            }
            warm.remove_record(&name)?;
        }
        Ok(())
    }

    fn names_to_borrow(&self, request: &Request) -> Vec<WarmName> {
        let settings = &self.settings;
        let KeepWarm {
            count, has_sandbox, ..
        } = settings.keep_warm;
        if count == 0 || request.location == CallLocation::Fresh {
            return Vec::new();
        }
        let kind = request.worktree_kind();
        let mut names = warm::names(&settings.home, &settings.project, has_sandbox, kind, count);
        if let Some(session) = request.work.session() {
            // A CLI can go on with a session only in the folder where that began.
            names.retain(|name| session.warm_worktree.as_deref() == Some(name));
        }
        names
    }

    /// Gives a borrowed worktree back for later runs. False if it is not one, or is not fit to be
    /// kept.
    pub(super) fn give_back(&self, lease: &WorktreeLease<'_>, worktree: &Worktree<'_>) -> bool {
        let id = lease.worktree_id;
        let (Some(name), WorktreeContents::Clean(commit)) = (self.warm_name(id), &lease.contents)
        else {
            return false;
        };
        let settings = &self.settings;
        let record = WarmRecord {
            project: settings.project.clone(),
            run: settings.run.clone(),
            commit: commit.clone(),
            may_have_agents_files: id.kind() == WorktreeKind::Working
                && settings.keep_warm.has_agents,
        };
        let give_back = || -> Result<bool> {
            let is_set_up = settings.setup.is_none() || has_succeeded_in(worktree);
            let is_fit = is_set_up
                && self.is_prepared_as_now(worktree)
                && !worktree.forget_missing_prepared()?;
            if settings.keep_warm.count == 0 || !is_fit {
                return Ok(false);
            }
            copied_files::remove(&settings.copied_files, &worktree.path)?;
            worktree.forget_missing_prepared()?;
            self.warm_worktrees().write_record(&name, &record)?;
            self.warm_worktrees().end_loan(&settings.run, id)?;
            Ok(true)
        };
        // A worktree that cannot be kept, as on a full disk, is removed like any other.
        give_back().unwrap_or(false)
    }
}
