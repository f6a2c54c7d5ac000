//! The engine's side: sends the calls that have a queue, and makes the others on this machine.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::carriage::{persistently, public, unusable};
use super::delivery::Delivery;
use super::kit::Kit;
use super::link::Link;
use super::queues::Queue;
use super::record::{REFS_IN_A_PUSH, bid_farewell, remove_refs};
use super::wire::{ORDER_FILE, OUTCOME_FILE, Order, Returns, Ticket, refs_of};
use super::{logs, unreachable};
use crate::compile::Plan;
use crate::error::{Error, OnPath, Result};
use crate::git::{self, CommitId, Packed, Repo};
use crate::harness::{Failure, Model};
use crate::keeper::Cancel;
use crate::runner::limiter::{Class, Slot};
use crate::runner::{Call, Local, Outcome, Request, Runner, Session, Site, Work};

/// As JSON, the largest output may be six times its size.
const MOST_OUTCOME_BYTES: usize = 128 << 20;
const OUTAGE_IS_RECENT: Duration = Duration::from_secs(60);
/// How long the git remote may still take, once a call or the run is ending.
const LAST_PATIENCE: Duration = Duration::from_secs(20);

pub struct Remote {
    pub(super) local: Local,
    pub(super) link: Link,
    git_remote: String,
    address: OnceCell<Result<String>>,
    queues: HashMap<String, Queue>,
    /// The default cap on commands is about this machine's cores.
    caps_commands: bool,
    named_files: Vec<(PathBuf, String)>,
    copied: Vec<String>,
    kit: OnceCell<Kit>,
    holders: RefCell<BTreeSet<String>>,
    /// The refs of calls that have been journaled. They leave with the next push, which they still make smaller.
    spent: RefCell<Vec<String>>,
    last_outage: Cell<Option<Instant>>,
}

/// A remote that hangs must not hold up the end of a call.
async fn unless_hung<T>(call: Call<'_>, reach: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        reached = reach => reached,
        _ = call.cancellation.cancelled().then(|_| tokio::time::sleep(LAST_PATIENCE)) => {
            Err(unreachable("the git remote does not answer"))
        }
    }
}

impl Remote {
    /// `more_queues` are those of calls in flight, which a reloaded plan may no longer have.
    pub fn new(
        local: Local,
        (link, git_remote): (Link, String),
        plan: &Plan,
        more_queues: &[&str],
    ) -> Self {
        let queues = plan
            .queues()
            .into_values()
            .chain(more_queues.iter().copied());
        Self {
            local,
            link,
            git_remote,
            address: OnceCell::new(),
            queues: queues
                .map(|name| (name.to_owned(), Queue::new(name)))
                .collect(),
            caps_commands: plan.concurrency.commands.is_some(),
            named_files: plan.named_files.clone(),
            copied: plan.workspace.copy.clone(),
            kit: OnceCell::new(),
            holders: RefCell::default(),
            spent: RefCell::default(),
            last_outage: None.into(),
        }
    }

    pub(super) fn run(&self) -> &str {
        &self.local.settings.run
    }

    fn repo(&self) -> Result<(&Repo, &CommitId)> {
        let settings = &self.local.settings;
        settings
            .repo
            .as_deref()
            .zip(settings.base.as_ref())
            .ok_or_else(|| Error::new("`runs_on` needs commits"))
    }

    async fn address(&self) -> Result<String> {
        let find = async || self.repo()?.0.address_of(&self.git_remote).await;
        let found = self.address.get_or_init(find).await.clone();
        found.map_err(|error| {
            unreachable(error.message).help("change `temporal.git_remote` in the config file")
        })
    }

    pub(super) fn tell(&self, notice: String) {
        self.local.notices.borrow_mut().push(notice);
    }

    pub(super) fn has_had_outage(&self) -> bool {
        self.last_outage
            .get()
            .is_some_and(|at| at.elapsed() < OUTAGE_IS_RECENT)
    }

    pub(super) fn note_outage(&self, error: &Error, is_borne: bool) {
        if is_borne && !self.has_had_outage() {
            self.tell(format!("{error}. The run waits up to 5 minutes for that"));
        }
        self.last_outage.set(Some(Instant::now()));
    }

    fn queue_of(&self, request: &Request) -> Option<&Queue> {
        self.queues.get(request.queue.as_ref()?)
    }

    /// The class under the run's own caps, if any applies.
    fn class_of(&self, request: &Request) -> Option<Class> {
        Some(self.local.class_of(request))
            .filter(|class| *class != Class::Command || self.caps_commands)
    }

    async fn push_order(&self, call: Call<'_>) -> Result<()> {
        let ((repo, _), address, request) = (self.repo()?, self.address().await?, call.request);
        let kit = self
            .kit
            .get_or_try_init(|| Kit::gather(&self.local, repo, &self.named_files, &self.copied))
            .await?;
        self.holders.borrow_mut().extend(request.holder.clone());
        let order = Order {
            request: request.clone(),
            kit: kit.clone(),
            holders: self.holders.borrow().iter().cloned().collect(),
        };
        let mut contents = vec![(
            ORDER_FILE.to_owned(),
            Packed::File(serde_json::to_vec(&order).unwrap_or_default()),
        )];
        contents.extend(
            kit.trees()
                .into_iter()
                .map(|(name, tree)| (name, Packed::Tree(tree))),
        );
        let mut about = Vec::from_iter(&request.start);
        if let Work::Agent {
            attached_diff: Some(range),
            ..
        } = &request.work
        {
            about.extend([&range.from, &range.to]);
        }
        let order = format!(
            "+{}:{}order",
            repo.pack(contents, &about).await?,
            refs_of(self.run(), call.id)
        );
        // Whatever becomes of these, the run's end removes them.
        let spent = self
            .spent
            .take()
            .into_iter()
            .take(REFS_IN_A_PUSH)
            .map(|name| format!(":{name}"));
        let with_spent: Vec<_> = spent.chain([order.clone()]).collect();
        if with_spent.len() > 1 && repo.send(&address, &with_spent).await.is_ok() {
            return Ok(());
        }
        let pushed =
            persistently(async || repo.send(&address, std::slice::from_ref(&order)).await).await;
        pushed.map_err(|error| unusable("push to", &address, error))
    }

    async fn make(
        &self,
        queue: &Queue,
        call: Call<'_>,
        on_start: &dyn Fn(Option<Site>) -> Result<bool>,
    ) -> Result<Outcome> {
        let request = call.request;
        let ready = async {
            let slot = match self.class_of(request) {
                Some(class) => Some(
                    self.local
                        .door
                        .limiter
                        .acquire(class, request.is_follow_up)
                        .await,
                ),
                None => None,
            };
            if !queue.was_ever_served.get() {
                queue.check_served(&self.link).await?;
            }
            let place = match request.work.session() {
                None => Some(queue.place_in_backlog(request.is_follow_up).await),
                Some(_) => None,
            };
            self.push_order(call).await.map(|()| (slot, place))
        };
        let (_slot, place) = tokio::select! {
            biased;
            why = call.cancellation.cancelled() => return Ok(Outcome::not_run(why.failure())),
            ready = ready => ready?,
        };
        if !on_start(None)? {
            return Ok(Outcome::not_run(Cancel::WithRun.failure()));
        }
        self.deliver(queue, call, place).await
    }

    async fn deliver(&self, queue: &Queue, call: Call<'_>, place: Option<Slot>) -> Result<Outcome> {
        let dir = self.local.dir(call);
        dir.create()?;
        if let Work::Agent { prompt, .. } = &call.request.work {
            std::fs::write(dir.input(), prompt).on("write in", &dir.0)?;
        }
        let ticket = Ticket {
            run: self.run().to_owned(),
            call: call.id,
            delivery: 0,
            base: self.repo()?.1.clone(),
            git_remote: public(&self.address().await?),
            model: call.request.work.model().cloned(),
            cancel: None,
        };
        Delivery::of(self, queue, call, ticket, place)
            .follow()
            .await
    }

    /// For a runner that is gone, but may have finished first.
    pub(super) async fn collect_if_pushed(&self, call: Call<'_>) -> Result<Option<Outcome>> {
        let (address, results) = (
            self.address().await?,
            format!("{}result.*", refs_of(self.run(), call.id)),
        );
        let found = unless_hung(call, self.repo()?.0.refs_at(&address, results)).await;
        match found
            .map_err(|error| unusable("fetch from", &address, error))?
            .pop()
        {
            Some((name, result)) => self.collect(call, &result, &name).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn collect(
        &self,
        call: Call<'_>,
        result: &CommitId,
        name: &str,
    ) -> Result<Outcome> {
        let ((repo, _), address, refs) = (
            self.repo()?,
            self.address().await?,
            refs_of(self.run(), call.id),
        );
        let damaged = || {
            unreachable(format!(
                "the result of call {} is not one that flow can read",
                call.id
            ))
        };
        name.strip_prefix(&refs)
            .filter(|rest| !rest.contains([':', '*']))
            .ok_or_else(damaged)?;
        let fetched = unless_hung(
            call,
            persistently(async || repo.receive(&address, name.to_owned()).await),
        )
        .await;
        fetched.map_err(|error| unusable("fetch from", &address, error))?;
        let result = repo.resolve(result.as_str()).await?.ok_or_else(damaged)?;
        let json = repo
            .read(&result, OUTCOME_FILE, MOST_OUTCOME_BYTES)
            .await?
            .unwrap_or_default();
        let Returns { outcome, notices } = serde_json::from_slice(&json).map_err(|_| damaged())?;
        if let Some(commit) = outcome
            .commit
            .as_ref()
            .filter(|commit| Some(*commit) != call.request.start.as_ref())
        {
            repo.resolve(&format!("{result}^"))
                .await?
                .filter(|parent| parent == commit)
                .ok_or_else(damaged)?;
            repo.keep(
                &git::call_ref(self.run(), &call.request.phase, call.id),
                commit,
            )
            .await?;
        }
        logs::unpack(repo, &result, &self.local.dir(call)).await?;
        notices
            .iter()
            .for_each(|notice| self.tell(format!("the runner of call {} says: {notice}", call.id)));
        self.spent
            .borrow_mut()
            .extend([format!("{refs}order"), name.to_owned()]);
        Ok(outcome)
    }
}

impl Runner for Remote {
    fn open(&self) -> LocalBoxFuture<'_, ()> {
        // What is wrong stops the run at its first call that needs the queue.
        join_all(
            self.queues
                .values()
                .map(|queue| queue.check_served(&self.link)),
        )
        .map(drop)
        .boxed_local()
    }

    fn obstacle(&self, model: &Model, queue: Option<&str>) -> Option<Failure> {
        let Some(queue) = queue.and_then(|name| self.queues.get(name)) else {
            return self.local.obstacle(model, None);
        };
        let harness = self.local.settings.harnesses.get(&model.harness);
        queue.obstacle(
            model,
            harness.is_some_and(|harness| !harness.layers.is_empty()),
        )
    }

    fn call<'a>(
        &'a self,
        call: Call<'a>,
        on_start: &'a dyn Fn(Option<Site>) -> Result<bool>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        match self.queue_of(call.request) {
            Some(queue) => self.make(queue, call, on_start).boxed_local(),
            None => self.local.call(call, on_start),
        }
    }

    fn settle<'a>(
        &'a self,
        call: Call<'a>,
        site: Option<Site>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        let Some(queue) = self.queue_of(call.request) else {
            return self.local.settle(call, site);
        };
        let slot = self
            .class_of(call.request)
            .map(|class| self.local.door.limiter.occupy(class));
        Box::pin(async move {
            let _slot = slot;
            // The order may have been removed from the remote since.
            unless_hung(call, self.push_order(call)).await?;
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
        site: Option<Site>,
    ) -> LocalBoxFuture<'a, Result<String, String>> {
        self.local.read_file(path, commit, site)
    }

    fn clean_up(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async {
            bid_farewell(&self.link, &self.local.settings.home, self.run()).await;
            self.local.clean_up().await
        })
    }

    fn close(&self, is_settled: bool) -> LocalBoxFuture<'_, ()> {
        Box::pin(async move {
            let (spent, Some(Ok(address)), Ok((repo, _))) =
                (self.spent.take(), self.address.get(), self.repo())
            else {
                return;
            };
            let removing = remove_refs(repo, address, self.run(), |name| {
                is_settled || spent.iter().any(|spent| spent == name)
            });
            let removed = tokio::time::timeout(LAST_PATIENCE, removing).await;
            if let Err(why) =
                removed.unwrap_or_else(|_| Err(Error::new("the git remote does not answer")))
            {
                self.tell(format!(
                    "{}; `flow cleanup {}` tries again",
                    crate::text::headline(&why.message, 400),
                    self.run()
                ));
            }
        })
    }

    fn take_notices(&self) -> Vec<String> {
        self.local.take_notices()
    }
}
