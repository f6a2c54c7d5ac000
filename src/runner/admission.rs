//! Lets a call in: under the run's own caps, then the machine's, and only if its model is not cooling down.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use jiff::{SignedDuration, Timestamp};

use super::call::Request;
use super::limiter::{Caps, Class, Limiter, Slot};
use super::local::Local;
use crate::compile::UserSettings;
use crate::error::Result;
use crate::harness::{Failure, FailureKind, Model, reset_time};
use crate::machine::{Admission, CoolDown, Home, MachineCaps, Ticket};
use crate::workflow::diagnostic::Diagnostics;

/// How often the first waiter looks for a free slot. Those behind it look less often.
const LOOK_EVERY: Duration = Duration::from_millis(20);
const LOOK_AT_LEAST_EVERY: Duration = Duration::from_millis(500);
const DEFAULT_COOL_DOWN: SignedDuration = SignedDuration::from_mins(15);

pub struct Door {
    pub limiter: Limiter,
    /// One call of each harness at a time queues for the machine, so runs take turns and few calls poll.
    turnstile: Limiter,
    config: PathBuf,
    machine_caps: RefCell<(Option<SystemTime>, MachineCaps)>,
    has_told_of_cap: Cell<bool>,
}

pub struct Pass {
    _slot: Slot,
    pub ticket: Option<Ticket>,
}

impl Door {
    pub fn new(caps: Caps, machine_caps: MachineCaps, config: PathBuf) -> Self {
        let one_each = Caps {
            agents: u32::MAX,
            per_harness: Default::default(),
            any_harness: 1,
            commands: u32::MAX,
        };
        let machine_caps = RefCell::new((None, machine_caps));
        Self {
            limiter: Limiter::new(caps),
            turnstile: Limiter::new(one_each),
            config,
            machine_caps,
            has_told_of_cap: false.into(),
        }
    }

    /// A changed cap applies to the calls that start afterwards. A config with mistakes changes nothing.
    fn machine_caps(&self) -> MachineCaps {
        let modified = self
            .config
            .metadata()
            .and_then(|config| config.modified())
            .ok();
        let mut known = self.machine_caps.borrow_mut();
        if std::mem::replace(&mut known.0, modified) != modified {
            let mut diagnostics = Diagnostics::default();
            let caps = UserSettings::load(modified.map(|_| &*self.config), &mut diagnostics)
                .machine_caps();
            if !diagnostics.has_errors() {
                known.1 = caps;
            }
        }
        known.1.clone()
    }
}

pub fn cooling(home: &Home, model: &Model) -> Option<Failure> {
    let cool_down = CoolDown::of(home, model)?;
    let message = format!(
        "{} (`flow doctor --reset {}` ends that), after: {}",
        cool_down.describe(),
        model.harness,
        cool_down.message
    );
    Some(Failure {
        resets_at: Some(cool_down.until),
        ..Failure::new(FailureKind::Quota, message)
    })
}

impl Local {
    pub(super) fn class_of(&self, request: &Request) -> Class {
        match request.work.model() {
            Some(model)
                if self
                    .settings
                    .harnesses
                    .get(&model.harness)
                    .is_some_and(|harness| !harness.has_tools()) =>
            {
                Class::Http(model.harness.clone())
            }
            // A called workflow's harness may go by another name, and is still under the cap of its own.
            Some(model) => Class::Agent(
                self.settings
                    .harnesses
                    .get(&model.harness)
                    .map_or(&model.harness, |harness| &harness.name)
                    .clone(),
            ),
            None => Class::Command,
        }
    }

    /// For a call that is already running, whose keeper holds its place on the machine.
    pub(super) fn occupy(&self, request: &Request) -> Slot {
        self.door.limiter.occupy(self.class_of(request))
    }

    pub(super) async fn admit(&self, request: &Request) -> Result<Pass> {
        let (door, class) = (&self.door, self.class_of(request));
        let own_slot = || door.limiter.acquire(class.clone(), request.is_follow_up);
        let Class::Agent(harness) = &class else {
            return Ok(Pass {
                _slot: own_slot().await,
                ticket: None,
            });
        };
        let _turn = door
            .turnstile
            .acquire(class.clone(), request.is_follow_up)
            .await;
        let mut queued = None;
        loop {
            // Neither a place in the machine's queue nor a slot of the run's is held while waiting for the other.
            let slot = match own_slot().now_or_never() {
                Some(slot) => slot,
                None => {
                    queued = None;
                    own_slot().await
                }
            };
            let mut ticket = match queued.take() {
                Some(ticket) => ticket,
                None => Ticket::join(&self.settings.home.queue(), harness).await?,
            };
            let Admission::Waiting { ahead, cap } = ticket.try_enter(&door.machine_caps()).await?
            else {
                return Ok(Pass {
                    _slot: slot,
                    ticket: Some(ticket),
                });
            };
            drop(slot);
            queued = Some(ticket);
            if !door.has_told_of_cap.replace(true) {
                let config = door.config.display();
                self.notices.borrow_mut().push(format!(
                    "waiting for this machine's cap on agents, {cap}; `concurrency` in {config} sets it"
                ));
            }
            tokio::time::sleep((LOOK_EVERY * (1 + ahead.min(100) as u32)).min(LOOK_AT_LEAST_EVERY))
                .await;
        }
    }

    pub(super) fn cooling(&self, model: &Model) -> Option<Failure> {
        cooling(&self.settings.home, model).filter(|_| self.settings.mock.is_none())
    }

    /// Tells every run on the machine of a quota failure.
    pub(super) fn cool_down(&self, model: &Model, failure: &mut Failure, failed_at: Timestamp) {
        let in_message = || reset_time(&failure.message, failed_at, &jiff::tz::TimeZone::system());
        let until = failure
            .resets_at
            .filter(|until| *until > failed_at)
            .or_else(in_message)
            .unwrap_or(failed_at + DEFAULT_COOL_DOWN);
        let message = failure.message.to_lowercase();
        let is_named = |name: &String| {
            message.contains("this model")
                || message
                    .split(|c: char| c.is_whitespace() || ",;:()\"'`".contains(c))
                    .any(|word| word.trim_end_matches('.') == name.to_lowercase())
        };
        let cool_down = CoolDown {
            harness: model.harness.clone(),
            model: model.name.clone().filter(is_named),
            until,
            message: failure.message.clone(),
        };
        // Without a record to wait on, the chain simply moves on.
        failure.resets_at = cool_down
            .begin(&self.settings.home)
            .is_ok()
            .then_some(until);
        failure.message += &format!(" ({})", cool_down.describe());
    }
}
