//! What an engine knows of a queue: whether any runner serves it, and which models they can call.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use tokio::time::Instant;

use super::protocol::{Answer, Message, Reply, queue_for_pings};
use super::temporal::{ActivityState, TemporalClient, random_id};
use super::unreachable;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::exec::limiter::{CallClass, Caps, Limiter, Slot};
use crate::model::{Failure, FailureKind, Model, RunnerId};

const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the result of a ping is reused.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// How many pings are sent at once. A runner that is asleep or of another version may take some.
const PARALLEL_PINGS: u32 = 6;
/// How long after it was last seen a runner is still worth waiting for.
const RECENTLY_SEEN: Duration = Duration::from_secs(15);
/// How many calls may wait in Temporal, where neither the budget nor a stop holds them back any
/// more. The rest wait in the engine.
const MAX_BACKLOG: u32 = 4;

/// A runner's name, made safe and short enough for a message.
pub fn display_name(runner: &RunnerId) -> String {
    text::headline(&runner.name, 40)
}

/// The error for a runner that refuses a message.
pub fn refusal_error(runner: &RunnerId, reason: &str) -> Error {
    let name = display_name(runner);
    let reason = text::headline(reason, 600);
    unreachable(format!("the runner {name} refuses: {reason}"))
}

/// Finds one runner that serves the queue, and the names of the harnesses that it has installed.
pub async fn ping_queue(temporal: &TemporalClient, queue: &str) -> Result<(RunnerId, Vec<String>)> {
    let address = temporal.address();
    let message = format!("no runner serves the queue `{queue}` of Temporal at {address}");
    let help = format!("start one with `flow runner --queue {queue}`");
    let mut error = unreachable(message).help(help);
    let ping = async || {
        let id = random_id("flow-roll-call");
        temporal
            .send(&queue_for_pings(queue), &id, &Message::Ping, PING_TIMEOUT)
            .await?;
        temporal.state_after_waiting(&id, PING_TIMEOUT).await
    };
    let mut pings: FuturesUnordered<_> = (0..PARALLEL_PINGS).map(|_| ping()).collect();
    while let Some(state) = pings.next().await {
        let ActivityState::Answered(Reply { runner, answer }) = state? else {
            continue;
        };
        match answer {
            Answer::Serving(harnesses) => return Ok((runner, harnesses)),
            Answer::Refused(reason) => error = refusal_error(&runner, &reason),
            _ => {}
        }
    }
    Err(error)
}

struct PingResult {
    at: Instant,
    result: Result<()>,
}

/// One of the queues that a run sends calls to.
pub struct Queue {
    name: String,
    /// Limits the calls that have been sent and that no runner has taken yet.
    backlog: Limiter,
    last_ping: tokio::sync::Mutex<Option<PingResult>>,
    pub was_ever_served: Cell<bool>,
    /// The harnesses of the runner that last answered a ping. None until one has.
    installed_harnesses: RefCell<Option<Vec<String>>>,
    /// The failure of each model that the queue's runners have in a cool-down.
    cool_downs: RefCell<HashMap<Model, Failure>>,
    /// When each runner was last seen, by the name of its inbox.
    last_seen: RefCell<HashMap<String, Instant>>,
}

impl Queue {
    pub fn new(name: &str) -> Self {
        // The backlog counts every call as a command, so that one cap covers them all.
        let caps = Caps {
            agents: 0,
            per_harness: Default::default(),
            any_harness: 0,
            commands: MAX_BACKLOG,
        };
        Self {
            name: name.to_owned(),
            backlog: Limiter::new(caps),
            last_ping: None.into(),
            was_ever_served: false.into(),
            installed_harnesses: None.into(),
            cool_downs: RefCell::default(),
            last_seen: RefCell::default(),
        }
    }

    /// Fails unless a runner serves the queue.
    pub async fn check_served(&self, temporal: &TemporalClient) -> Result<()> {
        let mut last_ping = self.last_ping.lock().await;
        if let Some(ping) = &*last_ping
            && ping.at.elapsed() < PING_INTERVAL
        {
            return ping.result.clone();
        }
        let result = self.ping(temporal).await;
        *last_ping = Some(PingResult {
            at: Instant::now(),
            result: result.clone(),
        });
        result
    }

    async fn ping(&self, temporal: &TemporalClient) -> Result<()> {
        let (_, harnesses) = ping_queue(temporal, &self.name).await?;
        self.installed_harnesses.replace(Some(harnesses));
        self.was_ever_served.set(true);
        Ok(())
    }

    pub async fn acquire_backlog_slot(&self, is_follow_up: bool) -> Slot {
        self.backlog.acquire(CallClass::Command, is_follow_up).await
    }

    pub fn mark_seen(&self, runner: &RunnerId) {
        let mut last_seen = self.last_seen.borrow_mut();
        last_seen.insert(runner.inbox.clone(), Instant::now());
    }

    /// Whether some runner other than these has been seen recently.
    pub fn has_runner_besides(&self, runners: &[RunnerId]) -> bool {
        let is_other = |inbox: &String| runners.iter().all(|runner| runner.inbox != *inbox);
        let last_seen = self.last_seen.borrow();
        last_seen
            .iter()
            .any(|(inbox, at)| at.elapsed() < RECENTLY_SEEN && is_other(inbox))
    }

    /// Remembers a failure that every offer of a call has met, if it says when it ends.
    pub fn record_cool_down(&self, model: &Model, failure: &Failure) {
        if failure.resets_at.is_some() {
            let mut cool_downs = self.cool_downs.borrow_mut();
            cool_downs.insert(model.clone(), failure.clone());
        }
    }

    /// Why the queue's runners cannot call this model now. None if they can, as far as is known.
    ///
    /// `is_bundled` says that a workflow defines the harness. Its definition is then sent with each
    /// call, and no runner lists it as installed.
    pub fn obstacle(&self, model: &Model, is_bundled: bool) -> Option<Failure> {
        if let Some(failure) = self.cool_downs.borrow().get(model)
            && failure.resets_at > Some(Timestamp::now())
        {
            return Some(failure.clone());
        }
        if !is_bundled
            && let Some(installed) = &*self.installed_harnesses.borrow()
            && !installed.contains(&model.harness)
        {
            let message = format!("the runners of `{}` lack {}", self.name, model.harness);
            return Some(Failure::new(FailureKind::Setup, message));
        }
        None
    }
}
