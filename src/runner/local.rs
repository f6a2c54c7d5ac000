//! Makes calls on this machine.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::admission::{Door, Pass};
use super::call::{Outcome, Session, Site, Work};
use super::custody::or_workspace_failure;
use super::limiter::Caps;
use super::mock::Mock;
use super::pool::{Contents, Lease, Pool};
use super::setup::Setup;
use super::{Call, Runner, process};
use crate::error::{OnPath, Result};
use crate::git::{CommitId, Repo, Worktree};
use crate::harness::{Failure, FailureKind, Model, Registry};
use crate::keeper::{CallDir, Cancel, Keeper, Report};
use crate::machine::{Home, LENDER, MachineCaps, Ticket};
use crate::prompts;

/// Inside the worktree, since some CLIs read nothing outside it. It is discarded with the rest of a review.
const ATTACHED_DIFF: &str = "flow-review.diff";

pub struct LocalSettings {
    pub run: String,
    pub home: Home,
    pub project: PathBuf,
    pub workflow_dirs: Vec<PathBuf>,
    pub repo: Option<Rc<Repo>>,
    /// None without isolation.
    pub base: Option<CommitId>,
    pub harnesses: Registry,
    pub caps: Caps,
    pub machine_caps: MachineCaps,
    /// The files of `workspace.copy`.
    pub private: BTreeSet<String>,
    pub setup: Option<Setup>,
    pub mock: Option<Mock>,
}

pub struct Local {
    pub(super) settings: LocalSettings,
    pub(super) door: Door,
    pub(super) pool: Pool,
    /// Without isolation, setup runs once, and the calls that need it wait.
    pub(super) project_is_set_up: tokio::sync::Mutex<bool>,
    pub(super) has_warned_of_setup: Cell<bool>,
    pub(super) notices: RefCell<Vec<String>>,
}

impl Local {
    pub fn new(settings: LocalSettings) -> Self {
        let existing = settings
            .home
            .list_worktrees()
            .into_iter()
            .filter(|(run, _)| *run == settings.run);
        Self {
            pool: Pool::with_existing(existing.map(|(_, number)| Site(number))),
            door: Door::new(
                settings.caps.clone(),
                settings.machine_caps.clone(),
                settings.home.config_path.clone(),
            ),
            project_is_set_up: false.into(),
            has_warned_of_setup: false.into(),
            notices: RefCell::default(),
            settings,
        }
    }

    pub(super) fn dir(&self, call: Call) -> CallDir {
        CallDir(self.settings.home.call(&self.settings.run, call.id))
    }

    pub(super) fn worktree(&self, site: Site) -> Option<Worktree<'_>> {
        Some(Worktree::new(
            self.settings.repo.as_deref()?,
            self.settings.home.worktree(&self.settings.run, site.0),
        ))
    }

    async fn make(
        &self,
        call: Call<'_>,
        on_start: &dyn Fn(Option<Site>) -> Result<bool>,
    ) -> Result<Outcome> {
        let request = call.request;
        let admitted = async {
            // Its own worktree comes before its slot, so that no slot is held while waiting.
            let own = match request.work.session().and_then(|session| session.site) {
                Some(site) => Some(self.pool.wait_for(site, request.holder.as_deref()).await),
                None => None,
            };
            (own, self.admit(request).await)
        };
        let (own, pass) = tokio::select! {
            biased;
            why = call.cancellation.cancelled() => return Ok(Outcome::not_run(why.failure())),
            admitted = admitted => admitted,
        };
        // Thousands of calls may wait above, and should not each hold room for what follows.
        Box::pin(self.make_admitted(call, on_start, own, pass?)).await
    }

    async fn make_admitted(
        &self,
        call: Call<'_>,
        on_start: &dyn Fn(Option<Site>) -> Result<bool>,
        own: Option<Lease<'_>>,
        pass: Pass,
    ) -> Result<Outcome> {
        let request = call.request;
        // Another call may have found the limit while this one was queued.
        if let Some(cooling) = request.work.model().and_then(|model| self.cooling(model)) {
            return Ok(Outcome::not_run(cooling));
        }
        let mut lease =
            match or_workspace_failure(self.safe_worktree(own, request).await)?.flatten() {
                Ok(lease) => lease,
                Err(failure) => return Ok(Outcome::not_run(failure)),
            };
        let site = lease.as_ref().map(|lease| lease.site);
        if !on_start(site)? {
            return Ok(Outcome::not_run(Cancel::WithRun.failure()));
        }
        self.dir(call).create()?;
        let worktree = site.and_then(|site| self.worktree(site));
        if let (Some(lease), Some(worktree), Some(start)) = (&mut lease, &worktree, &request.start)
            && let Err(failure) =
                or_workspace_failure(self.check_out(lease, worktree, start).await)?
        {
            return Ok(Outcome::not_run(failure));
        }
        let cwd = worktree
            .as_ref()
            .map_or(&self.settings.project, |worktree| &worktree.path);
        // In a later round it is the agent that has broken setup, and it must be let in to mend that.
        let may_mend = |failure: &Failure| {
            failure.kind == FailureKind::WorkspaceSetup
                && request.role.is_author()
                && request.round > 1
        };
        let mut report = match self.set_up(call, worktree.as_ref()).await? {
            Some(failure) if !may_mend(&failure) => Report {
                failure: Some(failure),
                ..Report::default()
            },
            _ => self.run(call, cwd, pass.ticket.as_ref()).await?,
        };
        if let Some(worktree) = &worktree
            && self.has_lost_work(call, &report, worktree).await?
        {
            report.failure = Some(Failure::new(
                FailureKind::Workspace,
                "its worktree was removed while it ran",
            ));
        }
        self.finish(call, report, lease).await
    }

    async fn run(&self, call: Call<'_>, cwd: &Path, ticket: Option<&Ticket>) -> Result<Report> {
        let dir = self.dir(call);
        let mut afterword = String::new();
        if let Work::Agent { attached_diff, .. } = &call.request.work {
            let harness = call
                .request
                .work
                .model()
                .and_then(|model| self.settings.harnesses.get(&model.harness));
            if attached_diff.is_some() && harness.is_some_and(|harness| !harness.has_tools()) {
                return Ok(Report::not_run(
                    FailureKind::NoAnswer,
                    "the diff is too long for a prompt, and it has no tools to read a file with",
                ));
            }
            if let (Some(range), Some(repo), None) =
                (attached_diff, &self.settings.repo, &self.settings.mock)
            {
                let file = if call.request.start.is_some() {
                    cwd
                } else {
                    &dir.0
                }
                .join(ATTACHED_DIFF);
                crate::machine::remove_all(&file).on("replace", &file)?;
                repo.write_diff(range, &file, false).await?;
                afterword = prompts::attached_diff(&file.to_string_lossy());
            }
        }
        if let Some(mock) = self
            .settings
            .mock
            .as_ref()
            .filter(|mock| mock.stands_in_for(call))
        {
            return mock.answer(call, &dir, cwd).await;
        }
        if process::is_in_tmux(&self.settings, call.request) {
            let socket = crate::bridge::socket(&dir.0).to_string_lossy().into_owned();
            let socket = crate::text::shell_word(&socket);
            self.notices.borrow_mut().push(format!(
                "watch `{}` with: tmux -S {socket} attach",
                call.request.phase
            ));
        }
        self.supervise(call, &dir, cwd, &afterword, ticket).await
    }

    pub(super) async fn supervise(
        &self,
        call: Call<'_>,
        dir: &CallDir,
        cwd: &Path,
        afterword: &str,
        ticket: Option<&Ticket>,
    ) -> Result<Report> {
        if let Some(why) = call.cancellation.cancelled().now_or_never() {
            return Ok(Report {
                failure: Some(why.failure()),
                ..Report::default()
            });
        }
        match process::spec(&self.settings, call.request, dir, cwd, afterword)? {
            Ok(mut spec) => {
                spec.env
                    .extend(ticket.map(|ticket| (LENDER.to_owned(), ticket.id().to_string())));
                Keeper::start(dir, &spec, ticket.and_then(Ticket::share))
                    .await?
                    .finish(call.cancellation.cancelled())
                    .await
            }
            Err(failure) => Ok(Report {
                failure: Some(failure),
                ..Report::default()
            }),
        }
    }

    async fn finish(
        &self,
        call: Call<'_>,
        report: Report,
        lease: Option<Lease<'_>>,
    ) -> Result<Outcome> {
        let Report {
            mut failure,
            exit_code,
            output,
            stderr,
            session,
            mut usage,
            totals,
            denials,
            ended_at,
            ran,
        } = report;
        let (request, site) = (call.request, lease.as_ref().map(|lease| lease.site));
        if process::is_in_tmux(&self.settings, request) {
            let cwd = site
                .and_then(|site| self.worktree(site))
                .map_or_else(|| self.settings.project.clone(), |worktree| worktree.path);
            let dir = self.dir(call).0;
            [
                crate::bridge::exchange_dir(&dir, &cwd),
                crate::bridge::socket(&dir),
            ]
            .iter()
            .for_each(|path| _ = crate::machine::remove_all(path));
        }
        let harness = request
            .work
            .model()
            .and_then(|model| self.settings.harnesses.get(&model.harness));
        if let Some((harness, model)) = harness.zip(request.work.model()).filter(|_| ran) {
            failure = failure.map(|failure| failure.with_fix(harness));
            usage.cost_usd = usage.cost_usd.or_else(|| harness.price(model, usage));
            // A mock's report has no time, and its limits are not the machine's.
            if let Some((failure, at)) = failure
                .as_mut()
                .filter(|failure| failure.kind == FailureKind::Quota)
                .zip(ended_at)
            {
                self.cool_down(model, failure, at);
            }
        }
        let totals = totals
            .or(request.work.session().map(|session| session.totals))
            .unwrap_or_default();
        let session = session.filter(|id| {
            !id.starts_with('-') && harness.is_some_and(|harness| harness.can_resume())
        });
        let session = session.map(|id| Session {
            call: call.id,
            id,
            site,
            totals,
            runner: None,
        });
        let mut outcome = Outcome {
            failure,
            commit: None,
            output,
            exit_code,
            stderr,
            usage,
            session,
            denials,
            site,
            ran,
        };
        if let Some(mut lease) = lease
            && let Err(failure) =
                or_workspace_failure(self.save(call, &mut outcome, &mut lease).await)?
        {
            let path = self
                .settings
                .home
                .worktree(&self.settings.run, lease.site.0);
            lease.contents = Contents::Unsaved;
            outcome.failure = Some(Failure {
                message: format!("{failure}. The worktree is kept at {}", path.display()),
                ..failure
            });
        }
        Ok(outcome)
    }
}

impl Runner for Local {
    fn obstacle(&self, model: &Model, _queue: Option<&str>) -> Option<Failure> {
        let missing = match self.settings.harnesses.get(&model.harness) {
            _ if self.settings.mock.is_some() => None,
            Some(harness) => harness.why_missing(),
            None => Some(format!(
                "the harness `{}` is no longer defined",
                model.harness
            )),
        };
        missing
            .map(|why| Failure::new(FailureKind::Setup, why))
            .or_else(|| self.cooling(model))
    }

    fn call<'a>(
        &'a self,
        call: Call<'a>,
        on_start: &'a dyn Fn(Option<Site>) -> Result<bool>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        self.make(call, on_start).boxed_local()
    }

    fn settle<'a>(
        &'a self,
        call: Call<'a>,
        site: Option<Site>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        let slot = self.occupy(call.request);
        let lease = site.map(|site| self.pool.take(site, call.request.holder.as_deref()));
        Box::pin(async move {
            let dir = self.dir(call);
            if dir.setup().0.exists() {
                Keeper::adopt(&dir.setup())
                    .finish(call.cancellation.cancelled())
                    .await?;
            }
            let mut report = Keeper::adopt(&dir)
                .finish(call.cancellation.cancelled())
                .await?;
            if let Some(worktree) = site.and_then(|site| self.worktree(site)) {
                worktree.outwait_git().await;
                if self.has_lost_work(call, &report, &worktree).await? {
                    report.failure = Some(Failure::new(
                        FailureKind::Interrupted,
                        "its worktree was removed before its work was saved",
                    ));
                }
            }
            let outcome = self.finish(call, report, lease).await;
            drop(slot);
            outcome
        })
    }

    fn hold(&self, session: &Session, holder: &str) {
        session
            .site
            .filter(|_| session.runner.is_none())
            .inspect(|site| self.pool.hold(*site, holder));
    }

    fn release(&self, holder: &str) {
        self.pool.release(holder);
    }

    fn read_file<'a>(
        &'a self,
        path: &'a str,
        commit: Option<&'a CommitId>,
        site: Option<Site>,
    ) -> LocalBoxFuture<'a, Result<String, String>> {
        self.read(path, commit, site).boxed_local()
    }

    fn clean_up(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async {
            for site in self.pool.sites() {
                let mut lease = self.pool.take(site, None);
                if let (true, Some(worktree)) =
                    (self.rescue(&mut lease).await?, self.worktree(site))
                {
                    worktree.move_to(&self.settings.home.trash()).await?;
                    lease.contents = Contents::Absent;
                }
            }
            if !self.pool.sites().is_empty() {
                crate::machine::trash::sweep_in_background(&self.settings.home).await;
            }
            Ok(())
        })
    }

    fn take_notices(&self) -> Vec<String> {
        self.notices.take()
    }
}
