//! One run's events, as its engine writes them.

use std::cell::{Cell, Ref, RefCell};

use jiff::Timestamp;
use tokio::sync::Notify;

use super::database::Store;
use super::state::RunState;
use crate::base::clock::{Clock, SystemClock};
use crate::base::error::Result;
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
    stored_summary: RefCell<Option<RunSummary>>,
    observer: Option<Observer>,
    appended: Notify,
    effects_until_crash: Cell<Option<u64>>,
}

impl Journal {
    pub fn new(store: Store, state: RunState) -> Self {
        Self::with_clock(store, state, Box::new(SystemClock))
    }

    pub fn with_clock(store: Store, state: RunState, clock: Box<dyn Clock>) -> Self {
        Self {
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

    /// Has `observer` called after each event is stored.
    pub fn observe(&mut self, observer: impl Fn(&RunState, &Event) + 'static) {
        self.observer = Some(Box::new(observer));
    }

    /// The run's state. Never hold it across an `await` or an [`append`](Self::append).
    pub fn state(&self) -> Ref<'_, RunState> {
        self.state.borrow()
    }

    /// Stores an event and applies it to the state. Once this returns, a crash cannot lose it.
    pub fn append(&self, event: Event) -> Result<()> {
        let record = Record {
            seq: self.state().seq + 1,
            at: self.now(),
            event,
        };
        self.state.borrow_mut().apply(&record);
        let summary = Some(RunSummary::of(&self.state()));
        let has_changed = *self.stored_summary.borrow() != summary;
        let stored = self.store.append(&self.state(), &record, has_changed);
        if let Err(error) = stored {
            // The state must not run ahead of the disk.
            let id = self.state().id.clone();
            self.state
                .replace(self.store.load(&id).map_err(|_| error.clone())?);
            return Err(error);
        }
        self.stored_summary.replace(summary);
        self.count_effect();
        self.observer
            .iter()
            .for_each(|observer| observer(&self.state(), &record.event));
        self.appended.notify_waiters();
        Ok(())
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
