//! The runner's side: takes messages from Temporal, keeps to its slots, and tells the engine how each call goes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{FutureExt, LocalBoxFuture, Shared, join_all, try_join_all};
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::activities::ActivityContext;
use temporalio_sdk::runtime::PollerBehavior;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::Instant;

use super::job::Job;
use super::link::{Arrival, Letterbox, Link, fresh_id};
use super::logs;
use super::record::remove_refs;
use super::tenant::Tenant;
use super::wire::{Answer, Beat, Envelope, Message, Reply, Ticket, roll_call_queue, version};
use crate::compile::UserSettings;
use crate::error::{Error, OnPath, Result};
use crate::keeper::{CallDir, Cancel};
use crate::machine::{Home, Lock, census, create_file};
use crate::runner::admission::cooling;
use crate::runner::call::RunnerId;
use crate::runner::{CallId, Cancellation};
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::source::is_commit_id;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
/// How long a call waits for room here before it is handed back.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(1);
/// A run that has sent nothing for this long is cleared away. It can still go on, with its conversations retold.
const FORGET_AFTER: Duration = Duration::from_secs(3 * 24 * 3600);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// For the inbox and for roll calls, which must be answered however full the runner is.
const UNCOUNTED_SLOTS: usize = 1000;

/// A call that is being made. It goes on whatever becomes of the delivery that brought it.
#[derive(Clone)]
struct Running {
    cancellation: Rc<Cancellation>,
    answer: Shared<LocalBoxFuture<'static, Answer>>,
}

pub struct Station {
    pub id: RunnerId,
    pub slots: usize,
    home: Home,
    link: Link,
    /// Its own address for the repository, if it has one.
    git_remote: Option<String>,
    say: fn(&str),
    tenants: Mutex<HashMap<String, Rc<Tenant>>>,
    running: RefCell<HashMap<(String, CallId), Running>>,
    room: Semaphore,
    is_draining: Cell<bool>,
    _alone: Lock,
}

fn is_run_id(text: &str) -> bool {
    (1..=32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl Station {
    /// Each runner of a state folder has a folder in it, which it finds again when it is restarted.
    pub fn new(
        home: &Home,
        user: &UserSettings,
        queue: &str,
        name: Option<String>,
        say: fn(&str),
    ) -> Result<Self> {
        let mut number = 1;
        let (dir, _alone) = loop {
            let dir = home.dir.join("runners").join(format!("{queue}.{number}"));
            std::fs::create_dir_all(&dir).on("make", &dir)?;
            match Lock::try_take(&dir)? {
                Some(lock) => break (dir, lock),
                None => number += 1,
            }
        };
        let (file, fresh) = (dir.join("inbox"), fresh_id(queue));
        let inbox = create_file(&file, fresh.as_bytes())
            .and_then(|_| std::fs::read_to_string(&file))
            .on("write", &file)?;
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let name = name.unwrap_or(if number == 1 {
            host
        } else {
            format!("{host}-{number}")
        });
        let is_address = |remote: &String| remote.contains([':', '/']) && !remote.starts_with('.');
        Ok(Self {
            id: RunnerId {
                name,
                queue: queue.to_owned(),
                inbox,
            },
            slots: user.machine_caps().total as usize,
            home: Home {
                dir,
                shared: Some(home.dir.clone()),
                ..home.clone()
            }
            .create()?,
            link: Link::new(user.temporal())?,
            git_remote: user
                .temporal()
                .and_then(|temporal| temporal.git_remote.clone())
                .filter(is_address),
            say,
            tenants: Mutex::default(),
            running: RefCell::default(),
            room: Semaphore::new(0),
            is_draining: false.into(),
            _alone,
        })
    }

    /// Takes calls until `drain` is ready, and then finishes those that it has.
    pub async fn serve(self, drain: impl Future<Output = ()>) -> Result<()> {
        let failed = |error: &dyn std::error::Error| {
            let causes = std::iter::successors(error.source(), |error| error.source());
            Error::new(causes.fold(
                format!("cannot take calls from Temporal: {error}"),
                |all, cause| format!("{all}: {cause}"),
            ))
        };
        let (id, client) = (self.id.clone(), self.link.client().await?.clone());
        self.link.check().await?;
        let runtime =
            Runtime::from_current_tokio(Default::default()).map_err(|error| failed(&error))?;
        let (letterbox, mut arrivals) = mpsc::unbounded_channel();
        let worker = |(queue, slots): (String, usize)| {
            let supply = || FixedSizeSlotSupplier::new(slots);
            let tuner = TunerHolder::builder()
                .activity_task_slot_supplier(supply())
                .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
                .local_activity_task_slot_supplier(supply())
                .nexus_task_slot_supplier(supply());
            let options = WorkerOptions::new(queue)
                .register_activities(Letterbox(letterbox.clone()))
                // The default is a hash of the whole program.
                .deployment_options(WorkerDeploymentOptions::from_build_id(version()))
                .client_identity_override(id.name.clone())
                .tuner(tuner.build())
                .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(2))
                .max_heartbeat_throttle_interval(HEARTBEAT_EVERY);
            Worker::new(&runtime, client.clone(), options.build()).map_err(|error| failed(&error))
        };
        let queues = [
            (id.queue.clone(), self.slots),
            (roll_call_queue(&id.queue), UNCOUNTED_SLOTS),
            (id.inbox, UNCOUNTED_SLOTS),
        ];
        let mut workers = queues.into_iter().map(worker).collect::<Result<Vec<_>>>()?;
        let stops: Vec<_> = workers.iter().map(Worker::shutdown_handle).collect();
        self.room.add_permits(self.slots);
        let station = Rc::new(self);
        (station.say)(&format!(
            "{} serves the queue {} of Temporal at {}, with {}",
            id.name,
            id.queue,
            station.link.address(),
            crate::text::count(station.slots, "slot")
        ));
        let attend = async {
            while let Some(arrival) = arrivals.recv().await {
                spawn_local(station.clone().receive(arrival));
            }
        };
        let wind_down = async {
            drain.await;
            stops[..2].iter().for_each(|stop| stop());
            (station.say)(&format!(
                "draining: {} to finish",
                crate::text::count(station.running.borrow().len(), "call")
            ));
            station.is_draining.set(true);
            // The inbox stays open, for a delivery of a running call that is made again.
            while !station.running.borrow().is_empty() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            stops[2]();
        };
        let work = async {
            tokio::select! {
                ran = try_join_all(workers.iter_mut().map(Worker::run)) => ran.map(drop).map_err(|error| failed(&error)),
                _ = async { tokio::join!(attend, wind_down, station.sweep()) } => Ok(()),
            }
        };
        LocalSet::new().run_until(work).await
    }

    async fn receive(
        self: Rc<Self>,
        Arrival {
            context,
            envelope,
            reply,
        }: Arrival,
    ) {
        let Envelope {
            version: theirs,
            message,
        } = envelope;
        let answer = match serde_json::from_value(message) {
            _ if theirs != version() => Some(Answer::Refused(format!(
                "it is flow {}, and the run's is {theirs}; they must be the same",
                version()
            ))),
            Ok(Message::RollCall) => Some(Answer::Present(self.installed())),
            Ok(Message::Call(ticket))
                if is_run_id(&ticket.run) && is_commit_id(ticket.base.as_str()) =>
            {
                self.take_call(&context, ticket).await
            }
            Ok(Message::Farewell { run, last_call }) if is_run_id(&run) => {
                spawn_local(self.clone().part_from(run, last_call));
                Some(Answer::Goodbye)
            }
            _ => Some(Answer::Refused("it cannot read the message".to_owned())),
        };
        if let Some(answer) = answer {
            if let Answer::Refused(why) | Answer::Unsent(why) = &answer {
                (self.say)(&format!("refused: {why}"));
            }
            let _ = reply.send(Reply {
                runner: self.id.clone(),
                answer,
            });
        }
    }

    fn user(&self) -> UserSettings {
        UserSettings::load(self.home.config(), &mut Diagnostics::default())
    }

    fn installed(&self) -> Vec<String> {
        let user = self.user();
        user.harnesses
            .all()
            .filter(|harness| harness.locate().is_some())
            .map(|harness| harness.name.clone())
            .collect()
    }

    /// Conversations come by the inbox, and other runs use the machine too, so Temporal's own count is not enough.
    fn has_room(&self, machine_cap: Option<usize>) -> bool {
        self.running.borrow().len() < self.slots
            && machine_cap.is_none_or(|cap| census(&self.home.queue()).0.len() < cap)
    }

    /// None if the delivery is over before the call is.
    async fn take_call(
        self: &Rc<Self>,
        context: &ActivityContext,
        ticket: Ticket,
    ) -> Option<Answer> {
        let (key, began) = ((ticket.run.clone(), ticket.call), Instant::now());
        let (dir, cancel) = (
            CallDir(self.home.call(&ticket.run, ticket.call)),
            ticket.cancel,
        );
        let is_new = || !self.running.borrow().contains_key(&key) && !dir.0.exists();
        let machine_cap = ticket
            .model
            .as_ref()
            .map(|_| self.user().machine_caps().total as usize);
        let is_addressed = context.info().task_queue == self.id.inbox;
        match ticket
            .model
            .as_ref()
            .and_then(|model| cooling(&self.home, model))
        {
            _ if !is_new() => {}
            _ if self.is_draining.get() => return Some(Answer::Leaving),
            Some(failure) => return Some(Answer::Unable(failure)),
            None => {}
        }
        while is_new() && !is_addressed && !self.has_room(machine_cap) {
            if began.elapsed() > WAIT_FOR_ROOM {
                return Some(Answer::Busy);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let Running {
            cancellation,
            mut answer,
        } = self
            .running
            .borrow_mut()
            .entry(key.clone())
            .or_insert_with(|| self.start(ticket))
            .clone();
        cancel.inspect(|why| cancellation.cancel(*why));
        let mut is_told_why = false;
        loop {
            let beat = Beat {
                runner: self.id.clone(),
                live: dir.happening(),
                logs: logs::excerpts(&dir),
            };
            let _ = context.record_heartbeat(beat).await;
            tokio::select! {
                answer = &mut answer => return Some(answer),
                () = context.cancelled(), if !context.is_cancelled() => {}
                () = tokio::time::sleep(HEARTBEAT_EVERY / 2) => {}
            }
            if context.is_cancelled()
                && !is_told_why
                && let Ok(why) = self.link.why_cancelled(&context.info().activity_id).await
            {
                why?.inspect(|why| cancellation.cancel(*why));
                is_told_why = true;
            }
        }
    }

    fn start(self: &Rc<Self>, ticket: Ticket) -> Running {
        let (station, cancellation) = (self.clone(), Rc::new(Cancellation::default()));
        let ending = cancellation.clone();
        let work = async move {
            let say = |news: &str| {
                (station.say)(&format!("run {} call {}: {news}", ticket.run, ticket.call))
            };
            let answer = async {
                // Only what comes by the inbox ever waits here.
                let _slot = tokio::select! {
                    slot = station.room.acquire() => slot.ok(),
                    _ = ending.cancelled() => None,
                };
                let (tenant, dir) = (
                    station.tenant(&ticket).await?,
                    CallDir(station.home.call(&ticket.run, ticket.call)),
                );
                Job {
                    tenant: &tenant,
                    ticket: &ticket,
                    dir: &dir,
                    runner: &station.id,
                    cancellation: &ending,
                    say: &say,
                }
                .run()
                .await
            };
            let answer = answer
                .await
                .unwrap_or_else(|error| Answer::Refused(error.to_string()));
            station
                .running
                .borrow_mut()
                .remove(&(ticket.run, ticket.call));
            answer
        };
        let answer = work.boxed_local().shared();
        spawn_local(answer.clone());
        Running {
            cancellation,
            answer,
        }
    }

    async fn tenant(&self, ticket: &Ticket) -> Result<Rc<Tenant>> {
        let mut tenants = self.tenants.lock().await;
        let git_remote = self
            .git_remote
            .clone()
            .unwrap_or_else(|| ticket.git_remote.clone());
        match tenants.remove(&ticket.run) {
            Some(known) if known.git_remote == git_remote => {
                return Ok(tenants.entry(ticket.run.clone()).or_insert(known).clone());
            }
            // The run was resumed with another remote, and so has another cache.
            Some(known) => known.clear().await?,
            None => {}
        }
        let tenant = Rc::new(Tenant::open(&self.home, ticket, git_remote).await?);
        Ok(tenants.entry(ticket.run.clone()).or_insert(tenant).clone())
    }

    /// What is still running was made again elsewhere, so nobody waits for it.
    async fn part_from(self: Rc<Self>, run: String, last_call: CallId) {
        let calls = self
            .home
            .run(&run)
            .join("calls")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let calls = calls.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(CallId));
        let of_run = |((other, call), running): (&(String, CallId), &Running)| {
            (*other == run).then(|| (*call, running.clone()))
        };
        let running: Vec<_> = self.running.borrow().iter().filter_map(of_run).collect();
        if calls
            .chain(running.iter().map(|(call, _)| *call))
            .any(|call| call > last_call)
        {
            return;
        }
        running
            .iter()
            .for_each(|(_, running)| running.cancellation.cancel(Cancel::WithRun));
        join_all(running.into_iter().map(|(_, running)| running.answer)).await;
        let tenant = self.tenants.lock().await.get(&run).cloned();
        if let Some(tenant) = tenant {
            let pushed = tenant.pushed.take();
            let _ = remove_refs(&tenant.repo, &tenant.git_remote, &run, |name| {
                pushed.iter().any(|own| own == name)
            })
            .await;
        }
        self.forget(&run).await;
    }

    async fn forget(&self, run: &str) {
        let cleared = async {
            let mut tenants = self.tenants.lock().await;
            let tenant = match tenants.remove(run) {
                Some(tenant) => Some(tenant),
                None => Tenant::reopen(&self.home, run).await?.map(Rc::new),
            };
            let Some(tenant) = tenant else { return Ok(()) };
            // A resume of the run must wait until its folder is gone.
            tenant.clear().await?;
            drop(tenants);
            tenant.repo.collect_garbage().await
        };
        if let Err(error) = cleared.await {
            (self.say)(&format!("cannot clear up after run {run}: {error}"));
        }
    }

    async fn sweep(&self) {
        loop {
            let runs = self
                .home
                .dir
                .join("runs")
                .read_dir()
                .into_iter()
                .flatten()
                .flatten();
            for run in runs
                .filter_map(|entry| entry.file_name().into_string().ok())
                .collect::<Vec<_>>()
            {
                let dirs = [self.home.run(&run).join("calls"), self.home.run(&run)];
                let age = dirs
                    .iter()
                    .filter_map(|dir| dir.metadata().ok()?.modified().ok()?.elapsed().ok())
                    .min();
                let is_running = self.running.borrow().keys().any(|(other, _)| *other == run);
                if !is_running && age > Some(FORGET_AFTER) {
                    self.forget(&run).await;
                }
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }
}
