//! How a running engine is told to stop, to end a call, or that an answer has come.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Halt, SharedBudget};
use crate::base::error::Result;
use crate::exec::Cancellation;
use crate::git;
use crate::model::{Answer, CallId, CancelReason, Event, StepKey, UnitPath};
use crate::store::Journal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The running calls finish, and no other starts.
    AfterCalls,
    /// The running calls are ended too.
    Now,
}

/// The state that an engine shares with whatever runs beside it, such as a signal handler.
#[derive(Default)]
pub struct Control {
    stopping: CancellationToken,
    stop_reason: RefCell<String>,
    open_calls: RefCell<HashMap<CallId, OpenCall>>,
    /// The units whose work has passed or failed. A moment goes by before the journal says so, and
    /// a note that was accepted for them in that moment would be lost.
    decided_work: RefCell<HashSet<UnitPath>>,
    answer_count: Cell<u64>,
    /// How many units are waiting before they try something again.
    backoff_count: Cell<usize>,
    /// Is held while a resolver works, so that no conflict is resolved twice at once.
    pub(super) resolver_lock: tokio::sync::Mutex<()>,
    /// Whether the engine waits for answers when it has nothing else to do. It does so on a
    /// terminal and when it is detached, since someone may then answer later.
    pub stays_for_answers: Cell<bool>,
    /// Whether the engine leaves even a question that has a `wait`, as it does in `flow test`.
    pub leaves_timed_questions: Cell<bool>,
    /// A budget that holds besides the run's own.
    pub shared_budget: RefCell<Option<Rc<SharedBudget>>>,
}

/// A call that this engine is making, or is waiting to make.
#[derive(Default)]
struct OpenCall {
    cancellation: Rc<Cancellation>,
    has_started: bool,
    is_ended_for_note: bool,
}

impl Control {
    /// Stops the run. The first reason stands, unless a later stop is [`Stop::Now`].
    pub fn stop(&self, how: Stop, reason: &str) {
        if !self.stopping.is_cancelled() || how == Stop::Now {
            self.stop_reason.replace(reason.to_owned());
        }
        self.stopping.cancel();
        if how == Stop::Now {
            git::interrupt();
        }
        for call in self.open_calls.borrow().values() {
            if how == Stop::Now || !call.has_started {
                call.cancellation.cancel(CancelReason::WithRun);
            }
        }
    }

    /// Ends one call. It does nothing if the call has already ended.
    pub fn cancel_call(&self, id: CallId, why: CancelReason) {
        if let Some(call) = self.open_calls.borrow().get(&id) {
            call.cancellation.cancel(why);
        }
    }

    /// Records an answer, unless the question already has one.
    pub fn answer(&self, journal: &Journal, step: StepKey, answer: Answer) -> Result<()> {
        if !journal.state().is_asking(&step) {
            return Ok(());
        }
        self.answer_count.update(|count| count + 1);
        journal.append(Event::QuestionAnswered {
            step,
            answer: answer.value,
            note: answer.note,
        })
    }

    /// Waits until the run is told to stop, and gives the reason.
    pub async fn stopping(&self) -> String {
        self.stopping.cancelled().await;
        self.reason()
    }

    /// Does `work`, but drops it if the run is told to stop.
    pub async fn unless_stopped(&self, work: impl Future<Output = ()>) {
        self.stopping.run_until_cancelled(work).await;
    }

    /// As [`unless_stopped`](Self::unless_stopped), for work that has a result.
    pub(super) async fn finish_unless_stopped<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, Halt> {
        let ended = self.stopping.run_until_cancelled(work).await;
        ended.ok_or(Halt::Stopped)
    }

    /// How many answers this engine has recorded.
    pub(super) fn answer_count(&self) -> u64 {
        self.answer_count.get()
    }

    /// Why the run was told to stop.
    pub(super) fn reason(&self) -> String {
        self.stop_reason.borrow().clone()
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    pub(super) fn ensure_not_stopping(&self) -> Result<(), Halt> {
        if self.is_stopping() {
            Err(Halt::Stopped)
        } else {
            Ok(())
        }
    }

    /// Sleeps, unless the run is told to stop.
    pub(super) async fn sleep_unless_stopped(&self, length: Duration) -> Result<(), Halt> {
        self.finish_unless_stopped(tokio::time::sleep(length)).await
    }

    /// Pauses before another try. The run does not count as idle meanwhile.
    pub(super) async fn back_off(&self, length: Duration) -> Result<(), Halt> {
        self.backoff_count.update(|count| count + 1);
        let paused = self.sleep_unless_stopped(length).await;
        self.backoff_count.update(|count| count - 1);
        paused
    }

    /// Whether no call, no wait for another try and no git command is under way.
    pub(super) fn is_idle(&self) -> bool {
        self.backoff_count.get() == 0 && self.open_calls.borrow().is_empty() && !git::is_busy()
    }

    /// Registers a call, and gives the signal by which it is told to end.
    pub(super) fn open_call(&self, id: CallId) -> Rc<Cancellation> {
        let mut calls = self.open_calls.borrow_mut();
        calls.entry(id).or_default().cancellation.clone()
    }

    /// Notes that a call has started, so that [`Stop::AfterCalls`] lets it finish.
    pub(super) fn start_call(&self, id: CallId) {
        self.open_calls
            .borrow_mut()
            .entry(id)
            .or_default()
            .has_started = true;
    }

    /// Ends a call so that its agent can go on with a note. Its keeper ends it as it does when the
    /// run is killed, and so keeps its files and its session.
    pub(super) fn end_call_for_note(&self, id: CallId) {
        if let Some(call) = self.open_calls.borrow_mut().get_mut(&id) {
            call.is_ended_for_note = true;
            call.cancellation.cancel(CancelReason::WithRun);
        }
    }

    pub(super) fn is_ended_for_note(&self, id: CallId) -> bool {
        let calls = self.open_calls.borrow();
        calls.get(&id).is_some_and(|call| call.is_ended_for_note)
    }

    pub(super) fn decided_work(&self) -> Ref<'_, HashSet<UnitPath>> {
        self.decided_work.borrow()
    }

    pub(super) fn set_decided(&self, path: &UnitPath, is_decided: bool) {
        let mut decided = self.decided_work.borrow_mut();
        if is_decided {
            decided.insert(path.clone());
        } else {
            decided.remove(path);
        }
    }

    pub(super) fn close_call(&self, id: CallId) {
        self.open_calls.borrow_mut().remove(&id);
    }

    pub(super) fn has_open_call(&self, id: CallId) -> bool {
        self.open_calls.borrow().contains_key(&id)
    }
}
