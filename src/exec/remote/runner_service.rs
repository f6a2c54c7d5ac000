//! The service behind `flow runner`, which takes messages from Temporal and answers them.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::try_join_all;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::activities::ActivityContext;
use temporalio_sdk::runtime::PollerBehavior;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;

use super::hosted_run::HostedRun;
use super::protocol::{Answer, Envelope, Message, Reply, queue_for_pings, version};
use super::running_calls::{CallKey, RunningCall};
use super::temporal::{ActivityForwarder, IncomingMessage, TemporalClient, random_id};
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::create_file;
use crate::base::lock::Lock;
use crate::base::text;
use crate::language::compile::UserSettings;
use crate::loading::diagnostic::Diagnostics;
use crate::loading::source::is_commit_id;
use crate::machine::Home;
use crate::model::{RunnerId, SandboxSettings};

pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// The slots for the inbox and for pings, which must be answered however busy the runner is.
const UNCOUNTED_SLOTS: usize = 1000;

/// This machine as a runner of one queue.
pub struct RunnerService {
    pub id: RunnerId,
    /// How many calls it makes at once.
    pub slots: usize,
    /// The sandbox to which it holds every call. None if each call has the one of its run.
    pub required_sandbox: Option<SandboxSettings>,
    pub(super) home: Home,
    pub(super) temporal: TemporalClient,
    /// The runner's own address for the git remote, which overrides the one in each delivery.
    pub(super) git_remote: Option<String>,
    pub(super) log: fn(&str),
    pub(super) hosted_runs: Mutex<HashMap<String, Rc<HostedRun>>>,
    pub(super) running: RefCell<HashMap<CallKey, RunningCall>>,
    pub(super) free_slots: Semaphore,
    pub(super) is_draining: Cell<bool>,
    /// Keeps other runners out of this one's folder.
    _folder_lock: Lock,
}

impl RunnerService {
    /// Takes the first of the queue's folders in `home` that no other runner is using. So a runner
    /// that is restarted finds its folder again.
    pub fn new(
        home: &Home,
        user: &UserSettings,
        queue: &str,
        name: Option<String>,
        log: fn(&str),
    ) -> Result<Self> {
        let mut number = 1;
        let (dir, folder_lock) = loop {
            let dir = home.dir.join("runners").join(format!("{queue}.{number}"));
            std::fs::create_dir_all(&dir).on("make", &dir)?;
            match Lock::try_take(&dir)? {
                Some(lock) => break (dir, lock),
                None => number += 1,
            }
        };
        // The inbox is a queue that only this runner serves. Its name outlasts a restart.
        let inbox_file = dir.join("inbox");
        create_file(&inbox_file, random_id(queue).as_bytes()).on("write", &inbox_file)?;
        let id = RunnerId {
            name: name.unwrap_or_else(|| default_name(number)),
            queue: queue.to_owned(),
            inbox: std::fs::read_to_string(&inbox_file).on("write", &inbox_file)?,
        };
        let own_home = Home {
            dir,
            shared: Some(home.dir.clone()),
            ..home.clone()
        };
        // A remote's name or a relative path would mean nothing without a checkout.
        let is_address = |remote: &String| remote.contains([':', '/']) && !remote.starts_with('.');
        let git_remote = user.temporal().and_then(|config| config.git_remote.clone());
        Ok(Self {
            id,
            slots: user.machine_caps().total as usize,
            required_sandbox: None,
            home: own_home.create()?,
            temporal: TemporalClient::new(user.temporal())?,
            git_remote: git_remote.filter(is_address),
            log,
            hosted_runs: Mutex::default(),
            running: RefCell::default(),
            free_slots: Semaphore::new(0),
            is_draining: false.into(),
            _folder_lock: folder_lock,
        })
    }

    /// Takes calls until `drain` completes, and then finishes those that it has.
    pub async fn serve(self, drain: impl Future<Output = ()>) -> Result<()> {
        let client = self.temporal.client().await?.clone();
        self.temporal.check().await?;
        let runtime = Runtime::from_current_tokio(Default::default())
            .map_err(|error| worker_error(&error))?;
        let (sender, mut messages) = mpsc::unbounded_channel();
        let new_worker = |queue: String, slots: usize| {
            let options = self.worker_options(queue, slots, ActivityForwarder(sender.clone()));
            Worker::new(&runtime, client.clone(), options).map_err(|error| worker_error(&error))
        };
        let mut workers = [
            new_worker(self.id.queue.clone(), self.slots)?,
            new_worker(queue_for_pings(&self.id.queue), UNCOUNTED_SLOTS)?,
            new_worker(self.id.inbox.clone(), UNCOUNTED_SLOTS)?,
        ];
        let [stop_calls, stop_pings, stop_inbox] = workers.each_ref().map(Worker::shutdown_handle);
        self.free_slots.add_permits(self.slots);
        (self.log)(&format!(
            "{} serves the queue {} of Temporal at {}, with {}{}",
            self.id.name,
            self.id.queue,
            self.temporal.address(),
            text::count(self.slots, "slot"),
            self.required_sandbox
                .as_ref()
                .map_or("", |_| ", in the sandbox")
        ));
        let service = Rc::new(self);
        let receive_messages = async {
            while let Some(message) = messages.recv().await {
                spawn_local(service.clone().receive(message));
            }
        };
        let shut_down = async {
            drain.await;
            stop_calls();
            stop_pings();
            // The inbox stays open meanwhile, since a running call may be delivered again.
            service.finish_running_calls().await;
            stop_inbox();
        };
        let own_tasks = async {
            tokio::join!(receive_messages, shut_down, service.forget_idle_runs());
        };
        let work = async {
            tokio::select! {
                result = try_join_all(workers.iter_mut().map(Worker::run)) => {
                    result.map(drop).map_err(|error| worker_error(&error))
                }
                () = own_tasks => Ok(()),
            }
        };
        LocalSet::new().run_until(work).await
    }

    fn worker_options(
        &self,
        queue: String,
        slots: usize,
        forwarder: ActivityForwarder,
    ) -> WorkerOptions {
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(slots));
        WorkerOptions::new(queue)
            .register_activities(forwarder)
            // Without a build id, the SDK would hash the whole program to make one.
            .deployment_options(WorkerDeploymentOptions::from_build_id(version()))
            .client_identity_override(self.id.name.clone())
            .tuner(tuner.build())
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(2))
            .max_heartbeat_throttle_interval(HEARTBEAT_INTERVAL)
            .build()
    }

    async fn finish_running_calls(&self) {
        let calls = text::count(self.running.borrow().len(), "call");
        (self.log)(&format!("draining: {calls} to finish"));
        self.is_draining.set(true);
        while !self.running.borrow().is_empty() {
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn receive(self: Rc<Self>, incoming: IncomingMessage) {
        let Some(answer) = self.answer(&incoming.context, incoming.envelope).await else {
            return;
        };
        if let Answer::Refused(reason) | Answer::PushFailed(reason) = &answer {
            (self.log)(&format!("refused: {reason}"));
        }
        let runner = self.id.clone();
        let _ = incoming.reply.send(Reply { runner, answer });
    }

    /// Acts on a message. None if its activity is over before there is an answer.
    async fn answer(
        self: &Rc<Self>,
        context: &ActivityContext,
        envelope: Envelope,
    ) -> Option<Answer> {
        if envelope.version != version() {
            return Some(Answer::Refused(format!(
                "it is flow {}, and the run's is {}; they must be the same",
                version(),
                envelope.version
            )));
        }
        match serde_json::from_value(envelope.message) {
            Ok(Message::Ping) => Some(Answer::Serving(self.installed_harnesses())),
            Ok(Message::Call(header))
                if is_run_id(&header.run) && is_commit_id(header.base.as_str()) =>
            {
                self.take_call(context, header).await
            }
            Ok(Message::RunEnded { run, last_call }) if is_run_id(&run) => {
                spawn_local(self.clone().end_run(run, last_call));
                Some(Answer::Acknowledged)
            }
            _ => Some(Answer::Refused("it cannot read the message".to_owned())),
        }
    }

    pub(super) fn load_user_settings(&self) -> UserSettings {
        UserSettings::load(self.home.config(), &mut Diagnostics::default())
    }

    fn installed_harnesses(&self) -> Vec<String> {
        let user = self.load_user_settings();
        user.harnesses
            .all()
            .filter(|harness| harness.locate().is_some())
            .map(|harness| harness.name.clone())
            .collect()
    }
}

fn is_run_id(text: &str) -> bool {
    (1..=32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The host's name, with the runner's number unless it is the queue's first on this host.
fn default_name(number: u32) -> String {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    match number {
        1 => host.into_owned(),
        _ => format!("{host}-{number}"),
    }
}

fn worker_error(error: &dyn std::error::Error) -> Error {
    let mut message = format!("cannot take calls from Temporal: {error}");
    for cause in std::iter::successors(error.source(), |error| error.source()) {
        message += &format!(": {cause}");
    }
    Error::new(message)
}
