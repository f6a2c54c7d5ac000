//! The runner that makes calls on this machine. Each stage of a call has a file of its own.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::Semaphore;

use super::admission::{AdmissionControl, Permit};
use super::checkout::or_workspace_failure;
use super::keeper::{CallDir, Keeper};
use super::launch::SearchPaths;
use super::limiter::Caps;
use super::mock::Mock;
use super::sandbox::{RunSandbox, Sandbox};
use super::setup::Setup;
use super::warm::{IdleWorktree, KeepWarm};
use super::worktree_pool::{PERSON, WorktreeContents, WorktreeLease, WorktreePool};
use super::{Call, OnStart, Runner};
use crate::base::error::Result;
use crate::base::text;
use crate::git::{self, Repo, SharedSettings, Worktree};
use crate::harness::{Harness, Registry};
use crate::machine::warm::WarmWorktrees;
use crate::machine::{Home, MachineCaps, trash};
use crate::model::keeper::Report;
use crate::model::{
    CancelReason, CommitId, Failure, FailureKind, Model, Outcome, Request, SecretSources, Session,
    WorktreeId, WorktreeKind,
};

/// What all of one run's calls have in common.
pub struct LocalSettings {
    /// The id of the run.
    pub run: String,
    pub home: Home,
    /// The user's checkout.
    pub project: PathBuf,
    /// The folder of each of the run's workflows, indexed by `Request::workflow`.
    pub workflow_dirs: Vec<PathBuf>,
    /// None if the project is not in a git repository.
    pub repo: Option<Rc<Repo>>,
    /// The commit that the run started from. None without isolation.
    pub base: Option<CommitId>,
    pub harnesses: Registry,
    /// The run's own caps.
    pub caps: Caps,
    pub machine_caps: MachineCaps,
    /// The files of `workspace.copy`, which are copied into each worktree and never committed.
    pub copied_files: BTreeSet<String>,
    pub setup: Option<Setup>,
    pub keep_warm: KeepWarm,
    pub search_paths: SearchPaths,
    pub secrets: SecretSources,
    /// The variables that hold a forge's token. Only flow's own `gh` inherits them.
    pub forge_tokens: Vec<String>,
    pub mock: Option<Mock>,
    pub sandbox: RunSandbox,
}

/// Makes one run's calls on this machine.
pub struct Local {
    pub(super) settings: LocalSettings,
    pub(super) admission: AdmissionControl,
    pub(super) pool: WorktreePool,
    pub(super) cores_for_checkouts: Semaphore,
    /// Whether setup has succeeded in the project's own folder, for a run without isolation.
    pub(super) project_is_set_up: tokio::sync::Mutex<bool>,
    /// Whether the user has been told that setup changes files which git does not ignore.
    pub(super) has_warned_of_setup: Cell<bool>,
    /// Whether the user has been told that a change to a source file makes setup run again.
    pub(super) has_told_of_setup_sources: Cell<bool>,
    /// Whether the user has been told that the sandbox disables nested repositories.
    pub(super) has_warned_of_repositories: Cell<bool>,
    /// The git settings that all worktrees share, as they were after the last call.
    pub(super) last_git_settings: RefCell<Option<SharedSettings>>,
    pub(super) sandbox: OnceCell<Sandbox>,
    notices: RefCell<Vec<String>>,
}

impl Local {
    pub fn new(settings: LocalSettings) -> Self {
        let mut existing_worktrees = Vec::new();
        for (run, number) in settings.home.list_worktrees() {
            if run == settings.run {
                existing_worktrees.push(WorktreeId(number));
            }
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let repo = settings.repo.as_ref();
        let git_settings = repo.and_then(|repo| repo.shared_settings().ok());
        Self {
            admission: AdmissionControl::new(
                settings.caps.clone(),
                settings.machine_caps.clone(),
                settings.home.config_path.clone(),
            ),
            pool: WorktreePool::with_existing(existing_worktrees),
            cores_for_checkouts: Semaphore::new(cores),
            project_is_set_up: false.into(),
            has_warned_of_setup: false.into(),
            has_told_of_setup_sources: false.into(),
            has_warned_of_repositories: false.into(),
            last_git_settings: git_settings.into(),
            sandbox: OnceCell::new(),
            notices: RefCell::default(),
            settings,
        }
    }

    /// Keeps every call out of a worktree that is open to a person, and keeps it from being removed.
    pub fn leave_alone(&self, worktree_id: WorktreeId) {
        self.pool.lease(worktree_id, None).contents = WorktreeContents::Unsaved;
    }

    /// Keeps checks and reviews out of a worktree in which a person's editor may still be open.
    /// They would discard whatever it saves. Only a conversation that began there may return.
    pub fn avoid_persons_worktree(&self, worktree_id: WorktreeId) {
        self.pool.hold(worktree_id, PERSON);
    }

    pub(super) fn call_dir(&self, call: Call) -> CallDir {
        CallDir(self.settings.home.call(&self.settings.run, call.id))
    }

    /// The name of the ref that keeps a call's commit.
    pub(super) fn call_ref(&self, call: Call) -> String {
        git::call_ref(&self.settings.run, &call.request.phase, call.id)
    }

    /// The run's worktree with this id, which need not exist yet. None outside a repository.
    pub(super) fn worktree(&self, worktree_id: WorktreeId) -> Option<Worktree<'_>> {
        let settings = &self.settings;
        let repo = settings.repo.as_deref()?;
        let path = settings.home.worktree(&settings.run, worktree_id.0);
        Some(Worktree::new(repo, path))
    }

    /// The folder in which a call runs: its worktree, or without one the project's own folder.
    pub(super) fn working_dir<'a>(&'a self, worktree: Option<&'a Worktree>) -> &'a Path {
        match worktree {
            Some(worktree) => &worktree.path,
            None => &self.settings.project,
        }
    }

    /// The harness of an agent's request. None for a command, and if it is no longer defined.
    pub(super) fn harness_of(&self, request: &Request) -> Option<&Harness> {
        self.defined_harness(request.work.model()?).ok()
    }

    /// A model's harness, which a resumed run may find removed from the config.
    pub(super) fn defined_harness(&self, model: &Model) -> Result<&Harness, Failure> {
        match self.settings.harnesses.get(&model.harness) {
            Some(harness) => Ok(harness),
            None => {
                let message = format!("the harness `{}` is no longer defined", model.harness);
                Err(Failure::new(FailureKind::Setup, message))
            }
        }
    }

    /// The run's mock, if it answers this request in place of a real program.
    pub(super) fn mock_for(&self, request: &Request) -> Option<&Mock> {
        let mock = self.settings.mock.as_ref()?;
        mock.stands_in_for(request).then_some(mock)
    }

    /// Queues a message for the user.
    pub(super) fn queue_notice(&self, notice: String) {
        self.notices.borrow_mut().push(notice);
    }

    /// Queues a message for the user that the run's summary repeats.
    pub(super) fn warn(&self, warning: &str) {
        self.queue_notice(format!("{}{warning}", text::WARNING));
    }

    async fn make_call(&self, call: Call<'_>, on_start: OnStart<'_>) -> Result<Outcome> {
        let request = call.request;
        let admitted = async {
            // The wait for a conversation's worktree comes first, so that no slot is held during
            // it.
            let lease = self.lease_conversations_worktree(request).await;
            let permit = self.admit(request).await;
            (lease, permit)
        };
        let (lease, permit) = tokio::select! {
            biased;
            reason = call.cancellation.cancelled() => return Ok(Outcome::not_run(reason.failure())),
            admitted = admitted => admitted,
        };
        // The rest is boxed because thousands of calls may wait above, and each would otherwise
        // hold the memory for all of it.
        Box::pin(self.make_admitted_call(call, on_start, lease, permit?)).await
    }

    /// Waits for the worktree of the conversation that a request continues, if it continues one.
    async fn lease_conversations_worktree(&self, request: &Request) -> Option<WorktreeLease<'_>> {
        let worktree_id = request.work.session()?.worktree_id?;
        let holder = request.holder.as_deref();
        Some(self.pool.lease_when_free(worktree_id, holder).await)
    }

    async fn make_admitted_call(
        &self,
        call: Call<'_>,
        on_start: OnStart<'_>,
        conversations_lease: Option<WorktreeLease<'_>>,
        permit: Permit,
    ) -> Result<Outcome> {
        let request = call.request;
        // Another call may have met a usage limit while this one was queued.
        if let Some(model) = request.work.model()
            && let Some(failure) = self.cool_down_failure(model)
        {
            return Ok(Outcome::not_run(failure));
        }
        let leased = self.lease_safe_worktree(conversations_lease, request).await;
        let mut lease = match or_workspace_failure(leased)?.flatten() {
            Ok(lease) => lease,
            Err(failure) => return Ok(Outcome::not_run(failure)),
        };
        let worktree_id = lease.as_ref().map(|lease| lease.worktree_id);
        if !on_start(worktree_id)? {
            return Ok(Outcome::not_run(CancelReason::WithRun.failure()));
        }
        self.call_dir(call).create()?;
        let worktree = worktree_id.and_then(|id| self.worktree(id));
        if let Some(lease) = &mut lease
            && let Some(worktree) = &worktree
            && let Some(start) = &request.start
            && let Err(failure) = self.check_out(call, lease, worktree, start).await?
        {
            return Ok(Outcome::not_run(failure));
        }
        let (mut report, ()) = tokio::try_join!(
            self.set_up_and_run(call, worktree.as_ref(), &permit),
            self.prepare_clean_worktree_during(call),
        )?;
        if let Some(worktree) = &worktree
            && self
                .is_lost_after_restoring(call, &report, worktree)
                .await?
        {
            let message = "its worktree was removed while it ran";
            report.failure = Some(Failure::new(FailureKind::Workspace, message));
        }
        self.finish(call, report, lease).await
    }

    async fn set_up_and_run(
        &self,
        call: Call<'_>,
        worktree: Option<&Worktree<'_>>,
        permit: &Permit,
    ) -> Result<Report> {
        let request = call.request;
        if let Some(failure) = self
            .set_up(call, worktree, self.call_dir(call).setup())
            .await?
        {
            // After the first round, it is the agent's own work that has broken setup, so the agent
            // runs all the same in order to mend it.
            let agent_can_mend_it = failure.kind == FailureKind::WorkspaceSetup
                && request.role.is_author()
                && request.round > 1;
            if !agent_can_mend_it {
                return Ok(Report::failed_before_start(failure));
            }
        }
        if let Some(worktree) = worktree {
            self.record_leftovers_before_check(call, worktree).await?;
        }
        let machine_slot = permit.machine_slot.as_ref();
        self.run_program(call, self.working_dir(worktree), machine_slot)
            .await
    }

    /// Waits for the keepers that an earlier engine started for a call, and then finishes it.
    async fn settle_call(
        &self,
        call: Call<'_>,
        lease: Option<WorktreeLease<'_>>,
    ) -> Result<Outcome> {
        let wait_for = async |dir: &CallDir| {
            let cancelled = call.cancellation.cancelled();
            Keeper::adopt(dir).finish(cancelled).await
        };
        let dir = self.call_dir(call);
        for setup_dir in [dir.setup(), dir.setup_of_clean_worktree()] {
            if setup_dir.0.exists() {
                wait_for(&setup_dir).await?;
            }
        }
        let mut report = wait_for(&dir).await?;
        self.tell_of_disabled_repositories(&report);
        if let Some(lease) = &lease
            && let Some(worktree) = self.worktree(lease.worktree_id)
        {
            worktree.wait_for_earlier_git().await?;
            if self
                .is_lost_after_restoring(call, &report, &worktree)
                .await?
            {
                let message = "its worktree was removed before its work was saved";
                report.failure = Some(Failure::new(FailureKind::Interrupted, message));
            }
        }
        let ended_at = report.ended_at;
        let outcome = self.finish(call, report, lease).await?;
        Ok(Outcome {
            ended_at,
            ..outcome
        })
    }

    /// Gives back the warm worktrees, and moves the others to the trash. One that holds work which
    /// cannot be committed stays.
    async fn remove_worktrees(&self) -> Result<()> {
        let home = &self.settings.home;
        for worktree_id in self.pool.worktree_ids() {
            let mut lease = self.pool.lease(worktree_id, None);
            if self.rescue(&mut lease).await?
                && let Some(worktree) = self.worktree(worktree_id)
            {
                let here = std::env::current_dir().ok();
                let path = worktree.path.canonicalize().ok();
                if here
                    .zip(path)
                    .is_some_and(|(here, path)| here.starts_with(path))
                {
                    self.warn(&format!(
                        "kept {}, since you are in it; go back to {} before you merge",
                        worktree.path.display(),
                        self.settings.project.display()
                    ));
                    continue;
                }
                if !self.give_back(&lease, &worktree) {
                    worktree.move_to(&home.trash()).await?;
                    WarmWorktrees(home).end_loan(&self.settings.run, worktree_id)?;
                }
                lease.contents = WorktreeContents::Nothing;
            }
        }
        IdleWorktree::remove_expired(home).await?;
        if home
            .trash()
            .read_dir()
            .is_ok_and(|mut all| all.next().is_some())
        {
            trash::sweep_in_background(home).await;
        }
        Ok(())
    }
}

impl Runner for Local {
    fn obstacle(&self, model: &Model, _queue: Option<&str>) -> Option<Failure> {
        if self.settings.mock.is_some() {
            return None;
        }
        let harness = match self.defined_harness(model) {
            Ok(harness) => harness,
            Err(failure) => return Some(failure),
        };
        match harness.why_missing() {
            Some(reason) => Some(Failure::new(FailureKind::Setup, reason)),
            None => self.cool_down_failure(model),
        }
    }

    fn is_mocked(&self, request: &Request) -> bool {
        self.mock_for(request).is_some()
    }

    fn call<'a>(
        &'a self,
        call: Call<'a>,
        on_start: OnStart<'a>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        self.make_call(call, on_start).boxed_local()
    }

    fn settle<'a>(
        &'a self,
        call: Call<'a>,
        worktree_id: Option<WorktreeId>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        let slot = self.occupy_run_slot(call.request);
        let holder = call.request.holder.as_deref();
        let lease = worktree_id.map(|id| self.pool.lease(id, holder));
        // The setup of the first clean worktree may still be running beside the call.
        let has_prepared_one = self.call_dir(call).setup_of_clean_worktree().0.exists();
        let clean_lease =
            has_prepared_one.then(|| self.pool.lease(WorktreeKind::Clean.first_id(), None));
        Box::pin(async move {
            let outcome = self.settle_call(call, lease).await;
            drop((slot, clean_lease));
            outcome
        })
    }

    fn hold(&self, session: &Session, holder: &str) {
        // The worktree of a conversation on a remote runner is not in this pool.
        if session.runner.is_none()
            && let Some(worktree_id) = session.worktree_id
        {
            self.pool.hold(worktree_id, holder);
        }
    }

    fn release(&self, holder: &str) {
        self.pool.release(holder);
    }

    fn read_file<'a>(
        &'a self,
        path: &'a str,
        commit: Option<&'a CommitId>,
        worktree_id: Option<WorktreeId>,
    ) -> LocalBoxFuture<'a, Result<String, String>> {
        self.read_project_file(path, commit, worktree_id)
            .boxed_local()
    }

    fn clean_up(&self) -> LocalBoxFuture<'_, Result<()>> {
        self.remove_worktrees().boxed_local()
    }

    fn take_notices(&self) -> Vec<String> {
        self.notices.take()
    }
}
