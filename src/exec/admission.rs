//! Makes a call wait for a slot: under the run's own caps, and for an agent's CLI also under the
//! caps that all runs on the machine share.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;

use super::limiter::{CallClass, Caps, Limiter, Slot};
use super::local::Local;
use crate::base::error::Result;
use crate::language::compile::UserSettings;
use crate::loading::diagnostic::Diagnostics;
use crate::machine::{Admission, MachineCaps, Ticket};
use crate::model::Request;

/// How often the first call in the machine's queue looks for a free slot. Each call behind it adds
/// as much to its own interval, up to the maximum.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The caps that one run's calls wait under.
pub struct AdmissionControl {
    /// Enforces the run's own caps.
    pub run_limiter: Limiter,
    /// Lets one call of each harness at a time wait in the machine's queue, so that runs take turns
    /// and few calls poll.
    machine_queue_limiter: Limiter,
    config_path: PathBuf,
    machine_caps: RefCell<MachineCaps>,
    /// When the user's config was last modified, as of the last time that it was read.
    config_modified_at: Cell<Option<SystemTime>>,
    has_announced_wait: Cell<bool>,
}

/// A call's permission to run. Dropping it frees its slots.
pub struct Permit {
    _run_slot: Slot,
    /// None for commands and HTTP calls, which the machine's caps do not count.
    pub machine_slot: Option<Ticket>,
}

impl AdmissionControl {
    pub fn new(run_caps: Caps, machine_caps: MachineCaps, config_path: PathBuf) -> Self {
        let one_of_each_harness = Caps {
            any_harness: 1,
            ..Caps::unlimited()
        };
        Self {
            run_limiter: Limiter::new(run_caps),
            machine_queue_limiter: Limiter::new(one_of_each_harness),
            config_path,
            machine_caps: machine_caps.into(),
            config_modified_at: None.into(),
            has_announced_wait: false.into(),
        }
    }

    /// The machine's caps, read again if the user's config has changed, so that a new cap applies
    /// to the calls that start afterwards. A config with mistakes changes nothing.
    fn current_machine_caps(&self) -> MachineCaps {
        let metadata = self.config_path.metadata();
        let modified_at = metadata.and_then(|config| config.modified()).ok();
        if self.config_modified_at.replace(modified_at) != modified_at {
            let config_if_any = modified_at.map(|_| self.config_path.as_path());
            let mut diagnostics = Diagnostics::default();
            let user = UserSettings::load(config_if_any, &mut diagnostics);
            if !diagnostics.has_errors() {
                self.machine_caps.replace(user.machine_caps());
            }
        }
        self.machine_caps.borrow().clone()
    }
}

impl Local {
    /// Which of the run's caps a request counts against.
    pub(super) fn class_of(&self, request: &Request) -> CallClass {
        let Some(model) = request.work.model() else {
            return CallClass::Command;
        };
        match self.harness_of(request) {
            Some(harness) if !harness.has_tools() => CallClass::Http(model.harness.clone()),
            // The plan may know a called workflow's harness by another name, but the cap that
            // applies is that of the harness's own name.
            Some(harness) => CallClass::Agent(harness.name.clone()),
            None => CallClass::Agent(model.harness.clone()),
        }
    }

    /// Counts a call that is already running against the run's caps. Its keeper still holds its
    /// slot on the machine.
    pub(super) fn occupy_run_slot(&self, request: &Request) -> Slot {
        self.admission.run_limiter.occupy(self.class_of(request))
    }

    /// Waits until the caps have room for the request.
    pub(super) async fn admit(&self, request: &Request) -> Result<Permit> {
        let control = &self.admission;
        let class = self.class_of(request);
        let acquire_from =
            async |limiter: &Limiter| limiter.acquire(class.clone(), request.is_follow_up).await;
        let CallClass::Agent(harness) = &class else {
            return Ok(Permit {
                _run_slot: acquire_from(&control.run_limiter).await,
                machine_slot: None,
            });
        };
        let _turn_to_queue = acquire_from(&control.machine_queue_limiter).await;
        // A call never holds a slot of the run's while it waits in the machine's queue, nor a place
        // in that queue while it waits for a slot of the run's.
        let mut place_in_queue = None;
        loop {
            let run_slot = match acquire_from(&control.run_limiter).now_or_never() {
                Some(slot) => slot,
                None => {
                    place_in_queue = None;
                    acquire_from(&control.run_limiter).await
                }
            };
            let mut ticket = match place_in_queue.take() {
                Some(ticket) => ticket,
                None => Ticket::join(&self.settings.home.queue(), harness).await?,
            };
            let admission = ticket.try_enter(&control.current_machine_caps()).await?;
            let Admission::Waiting { ahead, cap } = admission else {
                return Ok(Permit {
                    _run_slot: run_slot,
                    machine_slot: Some(ticket),
                });
            };
            drop(run_slot);
            place_in_queue = Some(ticket);
            if !control.has_announced_wait.replace(true) {
                let config = control.config_path.display();
                self.queue_notice(format!(
                    "waiting for this machine's cap on agents, {cap}; \
                     `concurrency` in {config} sets it"
                ));
            }
            let position = 1 + ahead.min(100) as u32;
            tokio::time::sleep(MAX_POLL_INTERVAL.min(POLL_INTERVAL * position)).await;
        }
    }
}
