//! The engine's runner for a workflow with `runs_on`. It sends the calls that name a queue, and
//! makes the others on this machine.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::delivery::Delivery;
use super::git_transport::{remove_refs, without_credentials};
use super::protocol::DeliveryHeader;
use super::queue::Queue;
use super::record::announce_end_of_run;
use super::temporal::TemporalClient;
use super::transfer::{GIT_TIMEOUT_WHEN_ENDING, with_timeout_once_cancelled};
use super::unreachable;
use super::workflow_bundle::WorkflowBundle;
use crate::base::error::{Error, OnPath, Result};
use crate::base::text;
use crate::exec::limiter::{CallClass, Slot};
use crate::exec::{Call, Local, OnStart, Runner};
use crate::git::Repo;
use crate::language::plan::Plan;
use crate::model::{
    CancelReason, CommitId, Failure, Model, Outcome, Request, Session, Work, WorktreeId,
};

/// How long an outage counts as recent.
const RECENT_OUTAGE: Duration = Duration::from_secs(60);

/// Makes one run's calls, each on a runner of its queue or else on this machine.
pub struct Remote {
    pub(super) local: Local,
    pub(super) temporal: TemporalClient,
    /// The git remote as the config gives it: a name or an address.
    git_remote: String,
    git_address: OnceCell<Result<String>>,
    queues: HashMap<String, Queue>,
    /// Whether the workflow sets a cap on commands. The default cap follows from this machine's
    /// cores, so it does not apply to commands that run elsewhere.
    has_cap_on_commands: bool,
    /// The files that the workflows name, each with its workflow's folder.
    named_files: Vec<(PathBuf, String)>,
    /// The paths of `workspace.copy`.
    copied_paths: Vec<String>,
    bundle: OnceCell<WorkflowBundle>,
    /// The holders that keep a worktree on some runner.
    pub(super) holders: RefCell<BTreeSet<String>>,
    /// The refs of calls that have been journaled. The next push deletes them from the git remote,
    /// and is smaller for their still being there.
    pub(super) obsolete_refs: RefCell<Vec<String>>,
    last_outage: Cell<Option<Instant>>,
}

impl Remote {
    /// `busy_queues` are those of the calls in flight, which a reloaded plan may no longer have.
    pub fn new(
        local: Local,
        temporal: TemporalClient,
        git_remote: String,
        plan: &Plan,
        busy_queues: &[&str],
    ) -> Self {
        let planned_queues = plan.queues().into_values();
        let mut queues = HashMap::new();
        for name in planned_queues.chain(busy_queues.iter().copied()) {
            queues.insert(name.to_owned(), Queue::new(name));
        }
        Self {
            local,
            temporal,
            git_remote,
            git_address: OnceCell::new(),
            queues,
            has_cap_on_commands: plan.concurrency.commands.is_some(),
            named_files: plan.named_files.clone(),
            copied_paths: plan.workspace.copy.clone(),
            bundle: OnceCell::new(),
            holders: RefCell::default(),
            obsolete_refs: RefCell::default(),
            last_outage: None.into(),
        }
    }

    pub(super) fn run_id(&self) -> &str {
        &self.local.settings.run
    }

    /// The project's repository, and the commit that the run started from.
    pub(super) fn repo_and_base(&self) -> Result<(&Repo, &CommitId)> {
        let settings = &self.local.settings;
        match (&settings.repo, &settings.base) {
            (Some(repo), Some(base)) => Ok((repo, base)),
            _ => Err(Error::new("`runs_on` needs commits")),
        }
    }

    pub(super) async fn git_address(&self) -> Result<String> {
        let look_up = async || {
            let (repo, _) = self.repo_and_base()?;
            repo.address_of(&self.git_remote).await
        };
        let address = self.git_address.get_or_init(look_up).await.clone();
        address.map_err(|error| {
            unreachable(error.message).help("change `temporal.git_remote` in the config file")
        })
    }

    /// The workflow's bundle, which is gathered when the first call needs it.
    pub(super) async fn bundle(&self, repo: &Repo) -> Result<&WorkflowBundle> {
        let gather =
            || WorkflowBundle::gather(&self.local, repo, &self.named_files, &self.copied_paths);
        self.bundle.get_or_try_init(gather).await
    }

    pub(super) fn had_recent_outage(&self) -> bool {
        let last_outage = self.last_outage.get();
        last_outage.is_some_and(|at| at.elapsed() < RECENT_OUTAGE)
    }

    /// Records that Temporal or a queue's runners are away. If the run `will_wait` for them, the
    /// user is told so once for each outage.
    pub(super) fn record_outage(&self, error: &Error, will_wait: bool) {
        if will_wait && !self.had_recent_outage() {
            let notice = format!("{error}. The run waits up to 5 minutes for that");
            self.local.queue_notice(notice);
        }
        self.last_outage.set(Some(Instant::now()));
    }

    fn queue_of(&self, request: &Request) -> Option<&Queue> {
        self.queues.get(request.queue.as_ref()?)
    }

    /// The class in which a request counts against the run's own caps. None if no cap applies.
    fn class_of(&self, request: &Request) -> Option<CallClass> {
        match self.local.class_of(request) {
            CallClass::Command if !self.has_cap_on_commands => None,
            class => Some(class),
        }
    }

    async fn acquire_run_slot(&self, request: &Request) -> Option<Slot> {
        let class = self.class_of(request)?;
        let limiter = &self.local.admission.run_limiter;
        Some(limiter.acquire(class, request.is_follow_up).await)
    }

    async fn make_call(
        &self,
        queue: &Queue,
        call: Call<'_>,
        on_start: OnStart<'_>,
    ) -> Result<Outcome> {
        let request = call.request;
        let prepared = async {
            let run_slot = self.acquire_run_slot(request).await;
            if !queue.was_ever_served.get() {
                queue.check_served(&self.temporal).await?;
            }
            // A conversation goes straight to its own runner, so it does not join the backlog.
            let backlog_slot = match request.work.session() {
                None => Some(queue.acquire_backlog_slot(request.is_follow_up).await),
                Some(_) => None,
            };
            self.push_request(call).await?;
            Ok::<_, Error>((run_slot, backlog_slot))
        };
        let (_run_slot, backlog_slot) = tokio::select! {
            biased;
            reason = call.cancellation.cancelled() => return Ok(Outcome::not_run(reason.failure())),
            prepared = prepared => prepared?,
        };
        if !on_start(None)? {
            return Ok(Outcome::not_run(CancelReason::WithRun.failure()));
        }
        self.deliver(queue, call, backlog_slot).await
    }

    /// Has a runner make a call whose request has been pushed, and waits for the outcome.
    async fn deliver(
        &self,
        queue: &Queue,
        call: Call<'_>,
        backlog_slot: Option<Slot>,
    ) -> Result<Outcome> {
        let dir = self.local.call_dir(call);
        dir.create()?;
        if let Work::Agent { prompt, .. } = &call.request.work {
            std::fs::write(dir.input(), prompt).on("write in", &dir.0)?;
        }
        let (_, base) = self.repo_and_base()?;
        let header = DeliveryHeader {
            run: self.run_id().to_owned(),
            call: call.id,
            delivery: 0,
            base: base.clone(),
            git_remote: without_credentials(&self.git_address().await?),
            model: call.request.work.model().cloned(),
            cancel: None,
        };
        let delivery = Delivery::new(self, queue, call, header, backlog_slot);
        delivery.follow().await
    }

    /// Removes the obsolete refs from the git remote, or all of the run's if it `is_settled`.
    async fn remove_remote_refs(&self, is_settled: bool) {
        let obsolete = self.obsolete_refs.take();
        let Some(Ok(address)) = self.git_address.get() else {
            return;
        };
        let Ok((repo, _)) = self.repo_and_base() else {
            return;
        };
        let run = self.run_id();
        let should_remove = |name: &str| is_settled || obsolete.iter().any(|other| other == name);
        let removal = remove_refs(repo, address, run, should_remove);
        let reason = match tokio::time::timeout(GIT_TIMEOUT_WHEN_ENDING, removal).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => text::headline(&error.message, 400),
            Err(_) => "the git remote does not answer".to_owned(),
        };
        self.local
            .queue_notice(format!("{reason}; `flow cleanup {run}` tries again"));
    }
}

impl Runner for Remote {
    fn open(&self) -> LocalBoxFuture<'_, ()> {
        // Errors are ignored here. They stop the run at its first call that needs the queue.
        let checks = self
            .queues
            .values()
            .map(|queue| queue.check_served(&self.temporal));
        join_all(checks).map(drop).boxed_local()
    }

    fn obstacle(&self, model: &Model, queue: Option<&str>) -> Option<Failure> {
        let Some(queue) = queue.and_then(|name| self.queues.get(name)) else {
            return self.local.obstacle(model, None);
        };
        let harness = self.local.settings.harnesses.get(&model.harness);
        let is_bundled = harness.is_some_and(|harness| !harness.layers.is_empty());
        queue.obstacle(model, is_bundled)
    }

    fn call<'a>(
        &'a self,
        call: Call<'a>,
        on_start: OnStart<'a>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        match self.queue_of(call.request) {
            Some(queue) => self.make_call(queue, call, on_start).boxed_local(),
            None => self.local.call(call, on_start),
        }
    }

    fn settle<'a>(
        &'a self,
        call: Call<'a>,
        worktree_id: Option<WorktreeId>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        let Some(queue) = self.queue_of(call.request) else {
            return self.local.settle(call, worktree_id);
        };
        let limiter = &self.local.admission.run_limiter;
        let slot = self
            .class_of(call.request)
            .map(|class| limiter.occupy(class));
        Box::pin(async move {
            let _slot = slot;
            // The request may have been removed from the git remote since it was first pushed.
            with_timeout_once_cancelled(call, self.push_request(call)).await?;
            self.deliver(queue, call, None).await
        })
    }

    fn hold(&self, session: &Session, holder: &str) {
        self.local.hold(session, holder);
    }

    fn release(&self, holder: &str) {
        self.holders.borrow_mut().remove(holder);
        self.local.release(holder);
    }

    fn read_file<'a>(
        &'a self,
        path: &'a str,
        commit: Option<&'a CommitId>,
        worktree_id: Option<WorktreeId>,
    ) -> LocalBoxFuture<'a, Result<String, String>> {
        self.local.read_file(path, commit, worktree_id)
    }

    fn clean_up(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async {
            announce_end_of_run(&self.temporal, &self.local.settings.home, self.run_id()).await;
            self.local.clean_up().await
        })
    }

    fn close(&self, is_settled: bool) -> LocalBoxFuture<'_, ()> {
        self.remove_remote_refs(is_settled).boxed_local()
    }

    fn take_notices(&self) -> Vec<String> {
        self.local.take_notices()
    }
}
