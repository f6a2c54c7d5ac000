//! One run's events, as its engine writes them.

use std::cell::{Cell, Ref, RefCell};

use jiff::Timestamp;
use tokio::sync::Notify;

use super::database::Store;
use super::state::RunState;
use crate::base::clock::{Clock, SystemClock};
use crate::base::error::Result;
use crate::base::masking::{Masker, Secret};
use crate::model::{Event, Record, RunSummary};

/// Tests set this variable to N to have the engine die, as by `kill -9`, right after its Nth write
/// or outside effect.
const CRASH_AFTER: &str = "__FLOW_CRASH_AFTER";

type Observer = Box<dyn Fn(&RunState, &Event)>;

/// Stores a run's events, and keeps the state that they add up to.
pub struct Journal {
    pub store: Store,
    clock: Box<dyn Clock>,
    state: RefCell<RunState>,
    /// Knows the run's secrets, and those that its events held under earlier engines.
    masker: RefCell<Masker>,
    /// The state with its secrets masked. None while no event holds one.
    masked_state: RefCell<Option<RunState>>,
    stored_summary: RefCell<Option<RunSummary>>,
    observer: Option<Observer>,
    appended: Notify,
    effects_until_crash: Cell<Option<u64>>,
}

impl Journal {
    /// `state` must be whole, as [`Store::load_whole`] gives it.
    pub fn new(store: Store, state: RunState) -> Self {
        Self::with_clock(store, state, Box::new(SystemClock))
    }

    pub fn with_clock(store: Store, state: RunState, clock: Box<dyn Clock>) -> Self {
        // A journal that cannot be read fails the first event that is appended.
        let secrets = store.secrets_of(&state.id).unwrap_or_default();
        let masked_state = (!secrets.is_empty()).then(|| store.load(&state.id).ok());
        Self {
            masker: Masker::new(secrets).into(),
            masked_state: masked_state.flatten().into(),
            store,
            clock,
            state: state.into(),
            stored_summary: RefCell::default(),
            observer: None,
            appended: Notify::new(),
            effects_until_crash: std::env::var(CRASH_AFTER)
                .ok()
                .and_then(|count| count.parse().ok())
                .into(),
        }
    }

    /// The time that an event would get now. The engine compares it with the times of earlier
    /// events, so it reads no other clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Has `observer` called after each event is stored. It sees no secret.
    pub fn observe(&mut self, observer: impl Fn(&RunState, &Event) + 'static) {
        self.observer = Some(Box::new(observer));
    }

    /// The run's state. Never hold it across an `await` or an [`append`](Self::append).
    pub fn state(&self) -> Ref<'_, RunState> {
        self.state.borrow()
    }

    /// The run's state as people may see it, with its secrets masked.
    pub fn shown_state(&self) -> Ref<'_, RunState> {
        Ref::filter_map(self.masked_state.borrow(), Option::as_ref).unwrap_or_else(|_| self.state())
    }

    pub fn masker(&self) -> Ref<'_, Masker> {
        self.masker.borrow()
    }

    /// Has these secrets masked from now on, besides those that are known.
    pub fn add_secrets(&self, mut secrets: Vec<Secret>) {
        secrets.retain(|secret| !self.masker().secrets().contains(secret));
        if !secrets.is_empty() {
            secrets.extend_from_slice(self.masker().secrets());
            self.masker.replace(Masker::for_shortened_text(secrets));
        }
    }

    /// Stores an event and applies it to the state. Once this returns, a crash cannot lose it.
    pub fn append(&self, event: Event) -> Result<()> {
        let record = Record {
            seq: self.state().seq + 1,
            at: self.now(),
            event,
        };
        self.state.borrow_mut().apply(&record);
        let mut summary = RunSummary::of(&self.state());
        summary.reason = summary
            .reason
            .map(|it| self.masker().mask(&it).into_owned());
        let has_changed = self.stored_summary.borrow().as_ref() != Some(&summary);
        let new_summary = has_changed.then_some(&summary);
        let stored = self
            .store
            .append(&self.state(), &record, new_summary, &self.masker());
        let id = self.state().id.clone();
        let holds_secret = match stored {
            Ok(holds_secret) => holds_secret,
            Err(error) => {
                // The state must not run ahead of the disk.
                let stored_state = self.store.load_whole(&id).map_err(|_| error.clone())?;
                self.state.replace(stored_state);
                return Err(error);
            }
        };
        if holds_secret {
            self.masked_state
                .borrow_mut()
                .get_or_insert(RunState::new(&id));
        }
        self.stored_summary.replace(Some(summary));
        self.count_effect();
        self.appended.notify_waiters();
        let shown = self.catch_up_masked_state()?.unwrap_or(record);
        if let Some(observer) = &self.observer {
            observer(&self.shown_state(), &shown.event);
        }
        Ok(())
    }

    /// Gives the latest event with its secrets masked. None if no event has held one.
    fn catch_up_masked_state(&self) -> Result<Option<Record>> {
        let mut latest = None;
        if let Some(masked) = &mut *self.masked_state.borrow_mut() {
            self.store.read(&masked.id.clone(), masked.seq, |record| {
                masked.apply(&record);
                latest = Some(record);
            })?;
        }
        Ok(latest)
    }

    /// Marks a point at which the crash tests kill the engine. Call it after any change outside the
    /// journal, such as a push.
    pub fn count_effect(&self) {
        self.effects_until_crash
            .update(|effects| effects.map(|effects| effects.saturating_sub(1)));
        if self.effects_until_crash.get() == Some(0) {
            let _ = rustix::process::kill_process(
                rustix::process::getpid(),
                rustix::process::Signal::KILL,
            );
        }
    }

    pub fn notice(&self, message: impl Into<String>) -> Result<()> {
        self.append(Event::Notice {
            message: message.into(),
        })
    }

    /// Waits until `look` gives a value. It is asked now, and again after each event.
    pub async fn until<T>(&self, look: impl Fn(&RunState) -> Option<T>) -> T {
        loop {
            let appended = self.appended.notified();
            if let Some(found) = look(&self.state()) {
                return found;
            }
            appended.await;
        }
    }
}
