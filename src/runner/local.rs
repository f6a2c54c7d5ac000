//! Makes calls on this machine.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::call::{Keep, Outcome, Request, Role, Session, Site, Work};
use super::limiter::{Caps, Class, Limiter};
use super::mock::Mock;
use super::pool::{Contents, Lease, Pool};
use super::setup::{Setup, copy_in};
use super::{Call, Runner, process};
use crate::error::{Cause, OnPath, Result};
use crate::git::{self, CommitId, Repo, Worktree};
use crate::harness::{Failure, FailureKind, Registry};
use crate::keeper::{CallDir, Keeper, Report};
use crate::machine::Home;
use crate::workflow::agent::Access;
use crate::workflow::source::{MAX_FILE_BYTES, read_text, read_text_from};
use crate::{prompts, text};

/// Inside the worktree, since some CLIs read nothing outside it. It is discarded with the rest of a review.
const ATTACHED_DIFF: &str = "flow-review.diff";

pub struct LocalSettings {
    pub run: String,
    pub home: Home,
    pub project: PathBuf,
    pub workflow_dir: PathBuf,
    pub repo: Option<Rc<Repo>>,
    /// None without isolation.
    pub base: Option<CommitId>,
    pub harnesses: Registry,
    pub caps: Caps,
    /// The files of `workspace.copy`.
    pub private: BTreeSet<String>,
    pub setup: Option<Setup>,
    pub mock: Option<Mock>,
}

pub struct Local {
    settings: LocalSettings,
    limiter: Limiter,
    pool: Pool,
    /// Without isolation, setup runs once, and the calls that need it wait.
    project_is_set_up: tokio::sync::Mutex<bool>,
    has_warned_of_setup: Cell<bool>,
    notices: RefCell<Vec<String>>,
}

fn class_of(request: &Request) -> Class {
    request.work.model().map_or(Class::Command, |model| Class::Agent(model.harness.clone()))
}

/// A worktree that cannot be prepared fails its call. A full disk stops the run.
fn or_workspace_failure<T>(result: Result<T>) -> Result<Result<T, Failure>> {
    match result {
        Err(error) if error.cause == Cause::DiskFull => Err(error),
        other => Ok(other.map_err(|error| Failure::new(FailureKind::Workspace, error.to_string()))),
    }
}

impl Local {
    pub fn new(settings: LocalSettings) -> Self {
        let existing = settings.home.list_worktrees().into_iter().filter(|(run, _)| *run == settings.run);
        Self {
            pool: Pool::with_existing(existing.map(|(_, number)| Site(number))),
            limiter: Limiter::new(settings.caps.clone()),
            project_is_set_up: false.into(),
            has_warned_of_setup: false.into(),
            notices: RefCell::default(),
            settings,
        }
    }

    fn dir(&self, call: Call) -> CallDir {
        CallDir(self.settings.home.call(&self.settings.run, call.id))
    }

    fn worktree(&self, site: Site) -> Option<Worktree<'_>> {
        Some(Worktree::new(self.settings.repo.as_deref()?, self.settings.home.worktree(&self.settings.run, site.0)))
    }

    async fn make(&self, call: Call<'_>, on_start: &dyn Fn(Option<Site>) -> Result<()>) -> Result<Outcome> {
        let request = call.request;
        let admitted = async {
            // Its own worktree comes before its slot, so that no slot is held while waiting.
            let own = match request.work.session().and_then(|session| session.site) {
                Some(site) => Some(self.pool.wait_for(site, request.holder.as_deref()).await),
                None => None,
            };
            (own, self.limiter.acquire(class_of(request), request.is_follow_up).await)
        };
        let (own, _slot) = tokio::select! {
            biased;
            why = call.cancellation.cancelled() => return Ok(Outcome::not_run(why.failure())),
            admitted = admitted => admitted,
        };
        let mut lease = match or_workspace_failure(self.safe_worktree(own, request).await)?.flatten() {
            Ok(lease) => lease,
            Err(failure) => return Ok(Outcome::not_run(failure)),
        };
        let site = lease.as_ref().map(|lease| lease.site);
        on_start(site)?;
        self.dir(call).create()?;
        let worktree = site.and_then(|site| self.worktree(site));
        if let (Some(lease), Some(worktree), Some(start)) = (&mut lease, &worktree, &request.start)
            && let Err(failure) = or_workspace_failure(self.check_out(lease, worktree, start).await)?
        {
            return Ok(Outcome::not_run(failure));
        }
        let cwd = worktree.as_ref().map_or(&self.settings.project, |worktree| &worktree.path);
        // In a later round it is the agent that has broken setup, and it must be let in to mend that.
        let may_mend = |failure: &Failure| {
            failure.kind == FailureKind::WorkspaceSetup && request.role == Role::Agent && request.round > 1
        };
        let mut report = match self.set_up(call, worktree.as_ref()).await? {
            Some(failure) if !may_mend(&failure) => Report { failure: Some(failure), ..Report::default() },
            _ => self.run(call, cwd).await?,
        };
        if let Some(worktree) = &worktree
            && self.has_lost_work(call, &report, worktree).await?
        {
            report.failure = Some(Failure::new(FailureKind::Workspace, "its worktree was removed while it ran"));
        }
        self.finish(call, report, lease).await
    }

    /// A worktree that holds nothing that would be lost by resetting it. None without isolation.
    async fn safe_worktree<'a>(
        &'a self,
        own: Option<Lease<'a>>,
        request: &Request,
    ) -> Result<Result<Option<Lease<'a>>, Failure>> {
        if let Some(mut lease) = own {
            let is_usable = self.rescue(&mut lease).await?;
            let gone = || Failure::new(FailureKind::ConversationGone, "its worktree holds unsaved work");
            return Ok(is_usable.then_some(Some(lease)).ok_or_else(gone));
        }
        while request.start.is_some() {
            let mut lease = self.pool.take_any(request);
            if self.rescue(&mut lease).await? {
                return Ok(Ok(Some(lease)));
            }
        }
        Ok(Ok(None))
    }

    /// Puts whatever a worktree of unknown contents holds under a ref. Says whether all of it is safe.
    async fn rescue(&self, lease: &mut Lease<'_>) -> Result<bool> {
        let settings = &self.settings;
        let (Contents::Unknown, Some(worktree), Some(repo), Some(base)) =
            (&lease.contents, self.worktree(lease.site), &settings.repo, &settings.base)
        else {
            return Ok(lease.contents != Contents::Unsaved);
        };
        worktree.outwait_git().await;
        let head = worktree.head().await?.unwrap_or_else(|| base.clone());
        let name = git::run_ref(
            &settings.run,
            &format!("rescued-{}-{}", lease.site.0, jiff::Timestamp::now().as_millisecond()),
        );
        let capture =
            or_workspace_failure(worktree.capture(&head, "Work found in a worktree", &settings.private, &name).await)?;
        let mut notices = Vec::new();
        lease.contents = match capture {
            Ok(capture) if capture.nested.is_empty() && !worktree.holds_nested_work() => {
                if capture.commit != head || !repo.is_kept(&format!("refs/flow/{}/", settings.run), &head).await? {
                    repo.keep(&name, &capture.commit).await?;
                    notices.push(format!("found work in {} and saved it as {name}", worktree.path.display()));
                }
                Contents::Clean(capture.commit)
            }
            _ => {
                notices.push(format!("kept {}: it holds work that flow cannot commit", worktree.path.display()));
                Contents::Unsaved
            }
        };
        self.notices.borrow_mut().extend(notices);
        Ok(lease.contents != Contents::Unsaved)
    }

    async fn check_out(&self, lease: &mut Lease<'_>, worktree: &Worktree<'_>, start: &CommitId) -> Result<()> {
        let before = std::mem::replace(&mut lease.contents, Contents::Absent);
        if before != Contents::Clean(start.clone()) || !worktree.is_linked() {
            worktree.reset(start).await?;
        }
        lease.contents = Contents::Unknown;
        copy_in(&self.settings.private, &self.settings.project, &worktree.path)
    }

    async fn set_up(&self, call: Call<'_>, worktree: Option<&Worktree<'_>>) -> Result<Option<Failure>> {
        let only_reads = matches!(call.request.work, Work::Agent { access: Access::Read, .. });
        let Some(setup) = self.settings.setup.as_ref().filter(|_| !only_reads) else { return Ok(None) };
        let (Some(worktree), Some(repo), Some(start)) = (worktree, &self.settings.repo, &call.request.start) else {
            let mut is_done = self.project_is_set_up.lock().await;
            let failure = if *is_done { None } else { self.run_setup(call, setup, &self.settings.project).await? };
            *is_done = failure.is_none();
            return Ok(failure);
        };
        let (record, wanted) = (worktree.admin.join("flow-setup"), setup.fingerprint(repo, start).await?);
        if std::fs::read_to_string(&record).is_ok_and(|done| done == wanted.as_str()) {
            return Ok(None);
        }
        let _ = std::fs::remove_file(&record);
        let failure = self.run_setup(call, setup, &worktree.path).await?;
        if failure.is_none() {
            std::fs::write(&record, wanted.as_str()).on("write", &record)?;
            if !self.has_warned_of_setup.get() && worktree.is_dirty().await.unwrap_or(false) {
                self.has_warned_of_setup.set(true);
                let notice =
                    "`workspace.setup` changed files that git does not ignore, so they count as a phase's work";
                self.notices.borrow_mut().push(notice.to_owned());
            }
        }
        Ok(failure)
    }

    async fn run_setup(&self, call: Call<'_>, setup: &Setup, cwd: &Path) -> Result<Option<Failure>> {
        let work = Work::Command { program: setup.program.clone(), stdin: None };
        let request =
            Request { role: Role::Setup, work, env: setup.env.clone(), limits: setup.limits, ..call.request.clone() };
        let dir = self.dir(call).setup();
        dir.create()?;
        let report = self.supervise(Call { request: &request, ..call }, &dir, cwd, "").await?;
        Ok(report.failure.map(|failure| match failure.kind {
            FailureKind::Interrupted | FailureKind::Killed | FailureKind::Cancelled => failure,
            _ => {
                let message = format!("`workspace.setup` failed: {failure}\n{}", text::tail(&report.output, 2000));
                Failure::new(FailureKind::WorkspaceSetup, message.trim_end())
            }
        }))
    }

    async fn run(&self, call: Call<'_>, cwd: &Path) -> Result<Report> {
        let dir = self.dir(call);
        let mut afterword = String::new();
        if let Work::Agent { attached_diff, .. } = &call.request.work {
            if let Some(mock) = &self.settings.mock {
                return mock.answer(call, &dir, cwd).await;
            }
            if let (Some(range), Some(repo)) = (attached_diff, &self.settings.repo) {
                let file = if call.request.start.is_some() { cwd } else { &dir.0 }.join(ATTACHED_DIFF);
                crate::machine::remove_all(&file).on("replace", &file)?;
                repo.write_diff(range, &file, false).await?;
                afterword = prompts::attached_diff(&file.to_string_lossy());
            }
        }
        self.supervise(call, &dir, cwd, &afterword).await
    }

    async fn supervise(&self, call: Call<'_>, dir: &CallDir, cwd: &Path, afterword: &str) -> Result<Report> {
        if let Some(why) = call.cancellation.cancelled().now_or_never() {
            return Ok(Report { failure: Some(why.failure()), ..Report::default() });
        }
        match process::spec(&self.settings, call.request, dir, cwd, afterword)? {
            Ok(spec) => Keeper::start(dir, &spec).await?.finish(call.cancellation.cancelled()).await,
            Err(failure) => Ok(Report { failure: Some(failure), ..Report::default() }),
        }
    }

    /// If the worktree is gone and its work was committed first, it is brought back.
    async fn has_lost_work(&self, call: Call<'_>, report: &Report, worktree: &Worktree<'_>) -> Result<bool> {
        let Some(repo) = self
            .settings
            .repo
            .as_ref()
            .filter(|_| report.ran && call.request.keep != Keep::Nothing && !worktree.path.exists())
        else {
            return Ok(false);
        };
        match repo.resolve(&git::call_ref(&self.settings.run, &call.request.phase, call.id)).await? {
            Some(commit) => worktree.reset(&commit).await.map(|()| false),
            None => Ok(true),
        }
    }

    async fn finish(&self, call: Call<'_>, report: Report, lease: Option<Lease<'_>>) -> Result<Outcome> {
        let Report { mut failure, exit_code, output, stderr, session, usage, totals, denials, ran } = report;
        let (request, site) = (call.request, lease.as_ref().map(|lease| lease.site));
        let harness = request.work.model().and_then(|model| self.settings.harnesses.get(&model.harness));
        if let Some(harness) = harness.filter(|_| ran) {
            failure = failure.map(|failure| failure.with_fix(harness));
        }
        let totals = totals.or(request.work.session().map(|session| session.totals)).unwrap_or_default();
        let session = session.filter(|id| !id.starts_with('-') && harness.is_some_and(|harness| harness.can_resume()));
        let session = session.map(|id| Session { call: call.id, id, site, totals });
        let mut outcome =
            Outcome { failure, commit: None, output, exit_code, stderr, usage, session, denials, site, ran };
        if let Some(mut lease) = lease
            && let Err(failure) = or_workspace_failure(self.save(call, &mut outcome, &mut lease).await)?
        {
            let path = self.settings.home.worktree(&self.settings.run, lease.site.0);
            lease.contents = Contents::Unsaved;
            outcome.failure =
                Some(Failure { message: format!("{failure}. The worktree is kept at {}", path.display()), ..failure });
        }
        Ok(outcome)
    }

    async fn save(&self, call: Call<'_>, outcome: &mut Outcome, lease: &mut Lease<'_>) -> Result<()> {
        let request = call.request;
        let (Some(worktree), Some(start)) = (self.worktree(lease.site), &request.start) else { return Ok(()) };
        let commit = match &request.keep {
            Keep::Commit { message } if outcome.ran => {
                let message = message.clone().unwrap_or_else(|| default_message(request, outcome));
                let name = git::call_ref(&self.settings.run, &request.phase, call.id);
                let capture = worktree.capture(start, &message, &self.settings.private, &name).await?;
                if !capture.nested.is_empty() {
                    outcome.commit = Some(capture.commit);
                    let names = text::list(capture.nested.iter().map(|path| format!("`{path}`")), 10);
                    return Err(crate::error::Error::new(format!(
                        "changes inside a submodule or nested repository cannot be committed: {names}"
                    )));
                }
                capture.commit
            }
            _ => worktree.discard(start).await.map(|()| start.clone())?,
        };
        (lease.contents, outcome.commit) = (Contents::Clean(commit.clone()), Some(commit));
        Ok(())
    }

    async fn read(&self, path: &str, commit: Option<&CommitId>, site: Option<Site>) -> Result<String, String> {
        let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
        if path.contains('\0') || !parts.clone().all(|part| matches!(part, Component::Normal(_))) {
            return Err("it is not a path inside the project".to_owned());
        }
        let path = parts.collect::<PathBuf>().to_string_lossy().into_owned();
        let mut dir = self.settings.project.clone();
        if let (Some(repo), Some(commit)) = (&self.settings.repo, commit) {
            if let Some(bytes) =
                repo.read(commit, &path, MAX_FILE_BYTES as usize + 1).await.map_err(|error| error.message)?
            {
                return read_text_from(&*bytes);
            }
            // Ignored files are in no commit, but may be where the last need left them.
            if !self.settings.private.contains(&path) {
                dir = self.settings.home.worktree(&self.settings.run, site.ok_or("there is no such file")?.0);
            }
        }
        match dir.join(&path).canonicalize() {
            Ok(real) if !dir.canonicalize().is_ok_and(|dir| real.starts_with(dir)) => {
                Err("it is a link that leads out of the project".to_owned())
            }
            Ok(real) if !real.is_file() => Err("it is not a file".to_owned()),
            _ => read_text(&dir.join(&path)),
        }
    }
}

fn default_message(request: &Request, outcome: &Outcome) -> String {
    let summary = match &request.work {
        _ if outcome.failure.is_some() => "unfinished work".to_owned(),
        Work::Command { program, .. } if outcome.output.trim().is_empty() => text::headline(&program.to_string(), 100),
        _ => text::headline(&outcome.output, 100),
    };
    format!("{}: {summary}", request.phase).trim_end_matches([':', ' ']).to_owned()
}

impl Runner for Local {
    fn obstacle(&self, name: &str) -> Option<String> {
        match self.settings.harnesses.get(name) {
            _ if self.settings.mock.is_some() => None,
            Some(harness) => harness.locate().is_none().then(|| harness.not_installed()),
            None => Some(format!("the harness `{name}` is no longer defined")),
        }
    }

    fn call<'a>(
        &'a self,
        call: Call<'a>,
        on_start: &'a dyn Fn(Option<Site>) -> Result<()>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        self.make(call, on_start).boxed_local()
    }

    fn settle<'a>(&'a self, call: Call<'a>, site: Option<Site>) -> LocalBoxFuture<'a, Result<Outcome>> {
        let slot = self.limiter.occupy(class_of(call.request));
        let lease = site.map(|site| self.pool.take(site, call.request.holder.as_deref()));
        Box::pin(async move {
            let dir = self.dir(call);
            if dir.setup().0.exists() {
                Keeper::adopt(&dir.setup()).finish(call.cancellation.cancelled()).await?;
            }
            let mut report = Keeper::adopt(&dir).finish(call.cancellation.cancelled()).await?;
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
        session.site.inspect(|site| self.pool.hold(*site, holder));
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
                if let (true, Some(worktree)) = (self.rescue(&mut lease).await?, self.worktree(site)) {
                    worktree.remove().await?;
                    lease.contents = Contents::Absent;
                }
            }
            Ok(())
        })
    }

    fn take_notices(&self) -> Vec<String> {
        self.notices.take()
    }
}
