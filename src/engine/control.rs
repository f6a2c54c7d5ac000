//! How a running engine is told to stop, to end a call, or that an answer has come.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Halt;
use crate::error::Result;
use crate::keeper::Cancel;
use crate::runner::{CallId, Cancellation};
use crate::store::{Event, Journal, StepKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Running calls finish; no other starts.
    AfterCalls,
    Now,
}

#[derive(Default)]
pub struct Control {
    stopping: CancellationToken,
    reason: RefCell<String>,
    /// The open calls, and whether each has started.
    calls: RefCell<HashMap<CallId, (Rc<Cancellation>, bool)>>,
    answers: Cell<u64>,
    backoffs: Cell<usize>,
    /// Held while a resolver works, so that no conflict is resolved twice at once.
    pub(super) resolving: tokio::sync::Mutex<()>,
    /// Someone may yet answer: the run is on a terminal, or detached.
    pub stays_for_answers: Cell<bool>,
}

impl Control {
    pub fn stop(&self, how: Stop, reason: &str) {
        if !self.stopping.is_cancelled() || how == Stop::Now {
            self.reason.replace(reason.to_owned());
        }
        self.stopping.cancel();
        for (cancellation, has_started) in self.calls.borrow().values() {
            if how == Stop::Now || !has_started {
                cancellation.cancel(Cancel::WithRun);
            }
        }
    }

    pub fn cancel_call(&self, id: CallId, why: Cancel) {
        self.calls
            .borrow()
            .get(&id)
            .inspect(|(cancellation, _)| cancellation.cancel(why));
    }

    /// Records an answer, unless the question already has one.
    pub fn answer(&self, journal: &Journal, step: StepKey, answer: Value) -> Result<()> {
        if journal
            .state()
            .questions
            .iter()
            .all(|question| question.step != step)
        {
            return Ok(());
        }
        self.answers.update(|answers| answers + 1);
        journal.append(Event::QuestionAnswered { step, answer })
    }

    pub(super) fn answers(&self) -> u64 {
        self.answers.get()
    }

    /// Waits until the run is told to stop, and says why.
    pub async fn stopping(&self) -> String {
        self.stopping.cancelled().await;
        self.reason()
    }

    pub async fn unless_stopped(&self, work: impl Future<Output = ()>) {
        self.stopping.run_until_cancelled(work).await;
    }

    pub(super) fn reason(&self) -> String {
        self.reason.borrow().clone()
    }

    pub(super) fn may_go_on(&self) -> Result<(), Halt> {
        if self.stopping.is_cancelled() {
            Err(Halt::Stopped)
        } else {
            Ok(())
        }
    }

    pub(super) async fn pause(&self, length: Duration) -> Result<(), Halt> {
        self.stopping
            .run_until_cancelled(tokio::time::sleep(length))
            .await
            .ok_or(Halt::Stopped)
    }

    /// A pause after which there is more work to do.
    pub(super) async fn back_off(&self, length: Duration) -> Result<(), Halt> {
        self.backoffs.update(|backoffs| backoffs + 1);
        let paused = self.pause(length).await;
        self.backoffs.update(|backoffs| backoffs - 1);
        paused
    }

    pub(super) fn is_idle(&self) -> bool {
        self.backoffs.get() == 0 && self.calls.borrow().is_empty() && !crate::git::is_busy()
    }

    pub(super) fn open_call(&self, id: CallId) -> Rc<Cancellation> {
        self.calls.borrow_mut().entry(id).or_default().0.clone()
    }

    pub(super) fn start_call(&self, id: CallId) {
        self.calls.borrow_mut().entry(id).or_default().1 = true;
    }

    pub(super) fn close_call(&self, id: CallId) {
        self.calls.borrow_mut().remove(&id);
    }

    pub(super) fn is_making(&self, id: CallId) -> bool {
        self.calls.borrow().contains_key(&id)
    }
}
