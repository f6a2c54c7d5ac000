//! One run's events, as its engine writes them.

use std::cell::{Cell, Ref, RefCell};

use jiff::Timestamp;
use tokio::sync::Notify;

use super::database::{Store, Summary};
use super::event::{Event, Record};
use super::state::RunState;
use crate::error::Result;

/// Tests set this to N to have the engine die, as by `kill -9`, right after its Nth write.
const CRASH_AFTER: &str = "__FLOW_CRASH_AFTER";

type Observer = Box<dyn Fn(&RunState, &Event)>;

pub struct Journal {
    pub store: Store,
    state: RefCell<RunState>,
    stored_summary: RefCell<Option<Summary>>,
    observer: Option<Observer>,
    appended: Notify,
    writes_until_crash: Cell<Option<u64>>,
}

impl Journal {
    pub fn new(store: Store, state: RunState) -> Self {
        Self {
            store,
            state: state.into(),
            stored_summary: RefCell::default(),
            observer: None,
            appended: Notify::new(),
            writes_until_crash: std::env::var(CRASH_AFTER)
                .ok()
                .and_then(|writes| writes.parse().ok())
                .into(),
        }
    }

    pub fn observe(&mut self, observer: impl Fn(&RunState, &Event) + 'static) {
        self.observer = Some(Box::new(observer));
    }

    /// Never hold this across an `await` or an [`append`](Self::append).
    pub fn state(&self) -> Ref<'_, RunState> {
        self.state.borrow()
    }

    /// The event outlives this process when this returns.
    pub fn append(&self, event: Event) -> Result<()> {
        let record = Record {
            seq: self.state().seq + 1,
            at: Timestamp::now(),
            event,
        };
        self.state.borrow_mut().apply(&record);
        let summary = Some(Summary::of(&self.state()));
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
        self.writes_until_crash
            .update(|writes| writes.map(|writes| writes.saturating_sub(1)));
        if self.writes_until_crash.get() == Some(0) {
            let _ = rustix::process::kill_process(
                rustix::process::getpid(),
                rustix::process::Signal::KILL,
            );
        }
        self.observer
            .iter()
            .for_each(|observer| observer(&self.state(), &record.event));
        self.appended.notify_waiters();
        Ok(())
    }

    pub fn notice(&self, message: impl Into<String>) -> Result<()> {
        self.append(Event::Notice {
            message: message.into(),
        })
    }

    /// Waits until `look` finds what it is after.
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
