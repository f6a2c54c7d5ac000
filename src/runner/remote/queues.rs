//! What an engine knows of a queue: whether anyone serves it, and with what.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use tokio::time::Instant;

use super::link::{Link, Standing, fresh_id};
use super::unreachable;
use super::wire::{Answer, Message, Reply, roll_call_queue};
use crate::error::{Error, Result};
use crate::harness::{Failure, FailureKind, Model};
use crate::runner::call::RunnerId;
use crate::runner::limiter::{Caps, Class, Limiter, Slot};
use crate::text;

const ROLL_CALL_PATIENCE: Duration = Duration::from_secs(5);
/// How long the answer to a roll call holds.
const ROLL_CALL_EVERY: Duration = Duration::from_secs(10);
/// Several go at once, since a runner that is asleep or of another version may take some.
const ROLL_CALLS: u32 = 6;
/// A runner that has not been heard of for this long is not waited for.
const HEARD_LATELY: Duration = Duration::from_secs(15);
/// So many calls wait in Temporal, where the budget and a stop no longer hold them back. The rest wait in the engine.
const BACKLOG: u32 = 4;

pub fn refusal(runner: &RunnerId, why: &str) -> Error {
    unreachable(format!(
        "the runner {} refuses: {}",
        text::headline(&runner.name, 40),
        text::headline(why, 600)
    ))
}

/// One runner of the queue, and the harnesses that it has.
pub async fn roll_call(link: &Link, queue: &str) -> Result<(RunnerId, Vec<String>)> {
    let mut error = unreachable(format!(
        "no runner serves the queue `{queue}` of Temporal at {}",
        link.address()
    ))
    .help(format!("start one with `flow runner --queue {queue}`"));
    let ask = async || {
        let id = fresh_id("flow-roll-call");
        link.send(
            &roll_call_queue(queue),
            &id,
            &Message::RollCall,
            ROLL_CALL_PATIENCE,
        )
        .await?;
        let _ = tokio::time::timeout(ROLL_CALL_PATIENCE, link.ended(&id)).await;
        link.standing(&id).await
    };
    let mut asked: FuturesUnordered<_> = (0..ROLL_CALLS).map(|_| ask()).collect();
    while let Some(standing) = asked.next().await {
        match standing? {
            Standing::Answered(Reply {
                runner,
                answer: Answer::Present(harnesses),
            }) => return Ok((runner, harnesses)),
            Standing::Answered(Reply {
                runner,
                answer: Answer::Refused(why),
            }) => error = refusal(&runner, &why),
            _ => {}
        }
    }
    Err(error)
}

pub struct Queue {
    name: String,
    backlog: Limiter,
    /// The latest roll call, and when it was.
    served: tokio::sync::Mutex<Option<(Instant, Result<()>)>>,
    pub was_ever_served: Cell<bool>,
    installed: RefCell<Option<Vec<String>>>,
    cooling: RefCell<HashMap<Model, Failure>>,
    heard: RefCell<HashMap<String, Instant>>,
}

impl Queue {
    pub fn new(name: &str) -> Self {
        let caps = Caps {
            agents: 0,
            per_harness: Default::default(),
            any_harness: 0,
            commands: BACKLOG,
        };
        Self {
            name: name.to_owned(),
            backlog: Limiter::new(caps),
            served: None.into(),
            was_ever_served: false.into(),
            installed: None.into(),
            cooling: RefCell::default(),
            heard: RefCell::default(),
        }
    }

    pub async fn check_served(&self, link: &Link) -> Result<()> {
        let mut served = self.served.lock().await;
        if let Some((_, known)) = served
            .as_ref()
            .filter(|(at, _)| at.elapsed() < ROLL_CALL_EVERY)
        {
            return known.clone();
        }
        let found = roll_call(link, &self.name).await.map(|(_, harnesses)| {
            self.installed.replace(Some(harnesses));
            self.was_ever_served.set(true);
        });
        served.insert((Instant::now(), found)).1.clone()
    }

    pub async fn place_in_backlog(&self, is_follow_up: bool) -> Slot {
        self.backlog.acquire(Class::Command, is_follow_up).await
    }

    pub fn hear(&self, runner: &RunnerId) {
        self.heard
            .borrow_mut()
            .insert(runner.inbox.clone(), Instant::now());
    }

    pub fn has_runner_besides(&self, runners: &[RunnerId]) -> bool {
        let is_other = |inbox: &String| runners.iter().all(|runner| runner.inbox != *inbox);
        self.heard
            .borrow()
            .iter()
            .any(|(inbox, at)| at.elapsed() < HEARD_LATELY && is_other(inbox))
    }

    /// After every offer of a call has met it.
    pub fn note(&self, model: &Model, failure: &Failure) {
        self.cooling
            .borrow_mut()
            .extend(failure.resets_at.map(|_| (model.clone(), failure.clone())));
    }

    /// `travels` says that a workflow defines the harness, so that no runner lists it.
    pub fn obstacle(&self, model: &Model, travels: bool) -> Option<Failure> {
        let lacks_it = self
            .installed
            .borrow()
            .as_ref()
            .is_some_and(|installed| !installed.contains(&model.harness));
        let missing = || {
            Failure::new(
                FailureKind::Setup,
                format!("the runners of `{}` lack {}", self.name, model.harness),
            )
        };
        let cooling = self
            .cooling
            .borrow()
            .get(model)
            .filter(|failure| failure.resets_at > Some(Timestamp::now()))
            .cloned();
        cooling.or_else(|| (lacks_it && !travels).then(missing))
    }
}
