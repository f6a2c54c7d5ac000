//! Finishes a call whose program has ended: turns the keeper's report into an outcome, and saves
//! the work.

use super::Call;
use super::local::Local;
use super::worktree_pool::WorktreeLease;
use crate::base::blocking::run_blocking;
use crate::base::error::Result;
use crate::base::files::remove_all;
use crate::harness::{Harness, client};
use crate::model::keeper::Report;
use crate::model::{FailureKind, Model, Outcome, Session, WorktreeId};

impl Local {
    pub(super) async fn finish(
        &self,
        call: Call<'_>,
        mut report: Report,
        lease: Option<WorktreeLease<'_>>,
    ) -> Result<Outcome> {
        let request = call.request;
        let worktree_id = lease.as_ref().map(|lease| lease.worktree_id);
        if self.is_in_tmux(request) {
            self.remove_tmux_files(call, worktree_id).await;
        }
        if report.ran
            && let Some(model) = request.work.model()
            && let Some(harness) = self.harness_of(request)
        {
            self.complete_agents_report(harness, model, &mut report);
        }
        let mut outcome = Outcome {
            session: self.resumable_session(call, &report, worktree_id),
            leftovers: self.recorded_leftovers(call)?,
            failure: report.failure,
            output: report.output,
            exit_code: report.exit_code,
            stderr: report.stderr,
            usage: report.usage,
            denials: report.denials,
            ran: report.ran,
            is_mocked: report.is_mocked,
            worktree_id,
            ..Outcome::default()
        };
        if let Some(mut lease) = lease {
            self.save(call, &mut outcome, &mut lease).await?;
            self.warn_of_changed_git_settings(call).await;
        }
        Ok(outcome)
    }

    /// Removes a tmux call's socket, and the folder that held its prompt and its answer.
    async fn remove_tmux_files(&self, call: Call<'_>, worktree_id: Option<WorktreeId>) {
        let worktree = worktree_id.and_then(|id| self.worktree(id));
        let call_dir = self.call_dir(call).0;
        let exchange_dir = client::exchange_dir(&call_dir, self.working_dir(worktree.as_ref()));
        run_blocking(move || {
            let _ = remove_all(&exchange_dir);
            let _ = remove_all(&client::socket(&call_dir));
        })
        .await;
    }

    /// Adds what the keeper could not know: the cost by the harness's prices, how to fix a failure,
    /// and the cool-down that a usage limit starts.
    fn complete_agents_report(&self, harness: &Harness, model: &Model, report: &mut Report) {
        if report.usage.cost_usd.is_none() {
            report.usage.cost_usd = harness.price(model, report.usage);
        }
        let Some(failure) = report.failure.take() else {
            return;
        };
        let mut failure = failure.with_fix(harness);
        // A mock's report has no time, so a mocked limit starts no cool-down on the machine.
        if failure.kind == FailureKind::Quota
            && let Some(failed_at) = report.ended_at
        {
            self.begin_cool_down(harness, model, &mut failure, failed_at);
        }
        report.failure = Some(failure);
    }

    /// The conversation that the call leaves, if its harness can go on with it.
    fn resumable_session(
        &self,
        call: Call<'_>,
        report: &Report,
        worktree_id: Option<WorktreeId>,
    ) -> Option<Session> {
        let id = report.session.as_ref()?;
        // The id becomes an argument of the CLI, which would take a leading dash for a flag.
        if id.starts_with('-') || !self.harness_of(call.request)?.can_resume() {
            return None;
        }
        let totals_before = call.request.work.session().map(|session| session.totals);
        Some(Session {
            call: call.id,
            id: id.clone(),
            worktree_id,
            warm_worktree: worktree_id.and_then(|id| self.warm_name(id)).map(Box::new),
            totals: report.totals.or(totals_before).unwrap_or_default(),
            runner: None,
        })
    }

    /// Warns if the git settings that all worktrees share have changed. flow cannot tell a call's
    /// change from one that the user made meanwhile, so it undoes nothing.
    async fn warn_of_changed_git_settings(&self, call: Call<'_>) {
        let Some(repo) = &self.settings.repo else {
            return;
        };
        let Ok(now) = repo.shared_settings() else {
            return;
        };
        let Some(before) = self.last_git_settings.replace(Some(now.clone())) else {
            return;
        };
        if before == now {
            return;
        }
        let worktrees_dir = self.settings.home.worktrees();
        let changes = repo.describe_changes(&before, &now, &worktrees_dir).await;
        let changes = changes.unwrap_or_else(|_| vec!["its config".to_owned()]);
        if !changes.is_empty() {
            let phase = &call.request.phase;
            let changes = changes.join("; ");
            self.warn(&format!(
                "your repository changed while `{phase}` ran, and stays so: {changes}"
            ));
        }
    }
}
