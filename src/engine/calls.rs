//! Journals each call around the runner, and settles those that an earlier engine left open.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;

use super::context::Context;
use super::halt::all_or_halt;
use super::{Abort, Engine, Halt, Stop};
use crate::base::error::Result;
use crate::exec::Call;
use crate::model::{
    CallId, CancelReason, Event, Failure, FailureKind, NoteId, Outcome, Request, Role, StepKey,
    WorktreeId,
};
use crate::store::CallState;

/// How often a wait for a call looks whether the call was given up, which journals no event.
const GIVEN_UP_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Whether a call that has ended still counts for its step, in a unit that started at
/// `started_seq`.
fn still_counts(call: &CallState, started_seq: u64) -> bool {
    match call.failure_kind() {
        None => true,
        Some(FailureKind::Interrupted) => false,
        // The round after a failed check was built on what the check printed.
        Some(_) if call.request.role == Role::Check => true,
        // The unit has started again since an older failure, perhaps with its cause removed.
        Some(_) => call.seq > started_seq,
    }
}

impl Engine<'_> {
    /// The outcome of a step's one call. It comes from the journal, or else from making the call.
    pub(super) async fn call_once(
        &self,
        context: &Context,
        step: &StepKey,
        request: Request,
    ) -> Result<Rc<Outcome>, Halt> {
        loop {
            let last_call = self.calls_of_step(context, step).await?.pop();
            if let Some(outcome) = last_call.and_then(|call| call.outcome) {
                return Ok(outcome);
            }
            self.make_call(context, step, request.clone(), Vec::new())
                .await?;
        }
    }

    /// Waits until the calls made for a step have ended, and gives those that still count, in
    /// order.
    pub(super) async fn calls_of_step(
        &self,
        context: &Context,
        step: &StepKey,
    ) -> Result<Vec<CallState>, Halt> {
        let ids = self.journal.state().calls_by_step.get(step).cloned();
        let mut calls = Vec::new();
        for id in ids.unwrap_or_default() {
            self.wait_for_call(id).await?;
            calls.extend(self.journal.state().calls.get(&id).cloned());
        }
        calls.retain(|call| still_counts(call, context.unit.started_seq));
        Ok(calls)
    }

    async fn wait_for_call(&self, id: CallId) -> Result<(), Halt> {
        while self.journal.state().open_calls.contains(&id) {
            // After an error of flow's own, a call stays open in the journal with nobody making it.
            if !self.control.has_open_call(id) {
                return Err(Halt::Stopped);
            }
            let ended = self
                .journal
                .until(|state| (!state.open_calls.contains(&id)).then_some(()));
            let _ = tokio::time::timeout(GIVEN_UP_POLL_INTERVAL, ended).await;
        }
        Ok(())
    }

    /// Makes a call for a step, and journals its outcome.
    ///
    /// The call is journaled before the first `await`. So when a seat has chosen a model, no other
    /// seat can choose before it sees that choice.
    pub(super) async fn make_call(
        &self,
        context: &Context,
        step: &StepKey,
        request: Request,
        notes: Vec<NoteId>,
    ) -> Result<(), Halt> {
        self.ensure_call_may_start(&request)?;
        let id = CallId(self.journal.state().calls.len() as u32 + 1);
        let over_budget = self.over_unit_budget(context, &request);
        let request = Rc::new(request);
        self.record(Event::CallOpened {
            id,
            path: context.path.clone(),
            step: step.clone(),
            request: request.clone(),
            notes,
        })?;
        if let Some(failure) = over_budget.or_else(|| self.failure_known_in_advance(&request)) {
            return self.end_call(id, Ok(Outcome::not_run(failure)));
        }
        let call = Call {
            id,
            request: &request,
            cancellation: &self.control.open_call(id),
            on_placed: &|runner| self.record_runner(id, runner),
        };
        let on_start = |worktree_id| self.start_call(id, &request, worktree_id);
        let outcome = self.runner.call(call, &on_start).await;
        let failure_kind = outcome.as_ref().ok().and_then(Outcome::failure_kind);
        let was_ended_on_purpose = self.control.is_stopping() || self.control.is_ended_for_note(id);
        self.end_call(id, outcome)?;
        if failure_kind == Some(FailureKind::Interrupted) && !was_ended_on_purpose {
            // The call's keeper got a signal from elsewhere, as when the machine shuts down.
            let reason = format!("call {id} was ended by a signal");
            self.control.stop(Stop::AfterCalls, &reason);
        }
        Ok(())
    }

    fn ensure_call_may_start(&self, request: &Request) -> Result<(), Halt> {
        self.control.ensure_not_stopping()?;
        self.ensure_within_budget(request)
    }

    /// The failure of a call whose harness is missing or cooling down. Such a call takes no slot.
    fn failure_known_in_advance(&self, request: &Request) -> Option<Failure> {
        let queue = request.queue.as_deref();
        let failure = self.runner.obstacle(request.work.model()?, queue)?;
        // A harness that one of a queue's runners lacks may be installed on another.
        let may_run_elsewhere = queue.is_some() && failure.kind == FailureKind::Setup;
        (!may_run_elsewhere).then_some(failure)
    }

    /// Journals the start of a call that has got its slot. It gives false if the run has stopped,
    /// or its budget has run out, while the call was waiting.
    fn start_call(
        &self,
        id: CallId,
        request: &Request,
        worktree_id: Option<WorktreeId>,
    ) -> Result<bool> {
        if self.ensure_call_may_start(request).is_err() {
            return Ok(false);
        }
        self.control.start_call(id);
        self.journal
            .append(Event::CallStarted { id, worktree_id })?;
        Ok(true)
    }

    /// Journals which remote runner has a call, if that is news.
    fn record_runner(&self, id: CallId, runner: &str) {
        let is_elsewhere = |call: &CallState| call.runner.as_deref() != Some(runner);
        if self
            .journal
            .state()
            .calls
            .get(&id)
            .is_some_and(is_elsewhere)
        {
            let runner = runner.to_owned();
            // A journal that cannot be written stops the run when the call ends.
            let _ = self.journal.append(Event::CallPlaced { id, runner });
        }
    }

    /// Journals a call's outcome. After an error the call stays open, and a resume settles it.
    fn end_call(&self, id: CallId, outcome: Result<Outcome>) -> Result<(), Halt> {
        let is_ended_for_note = self.control.is_ended_for_note(id);
        self.control.close_call(id);
        let mut outcome = outcome.map_err(|error| self.stop_for_error(error))?;
        if is_ended_for_note && outcome.failure_kind() == Some(FailureKind::Interrupted) {
            let message = "it was ended to give its agent a note";
            outcome.failure = Some(Failure::new(FailureKind::Interrupted, message));
        }
        let outcome = Rc::new(outcome);
        self.record(Event::CallEnded { id, outcome })?;
        self.warn_if_unpriced(id)?;
        for message in self.runner.take_notices() {
            self.notice(message)?;
        }
        Ok(())
    }

    /// Waits for the calls that an earlier engine started, and ends those that it had only queued.
    ///
    /// Poll this before anything else, so that it claims their worktrees and slots first.
    pub(super) async fn settle_open_calls(&self) -> Result<(), Abort> {
        let mut open_calls = Vec::new();
        for &id in &self.journal.state().open_calls {
            if let Some(call) = self.journal.state().calls.get(&id) {
                let on_placed = move |runner: &str| self.record_runner(id, runner);
                open_calls.push((call.clone(), self.control.open_call(id), on_placed));
            }
        }
        self.control.end_calls_for_notes(&self.journal.state());

        let mut endings = Vec::new();
        for (state, cancellation, on_placed) in &open_calls {
            let id = state.id;
            let mut settling = None;
            if state.started_at.is_some() {
                self.control.start_call(id);
                let request = &state.request;
                let call = Call {
                    id,
                    request,
                    cancellation,
                    on_placed,
                };
                settling = Some(self.runner.settle(call, state.worktree_id));
            }
            endings.push(async move {
                let outcome = match settling {
                    Some(settling) => settling.await,
                    None => Ok(Outcome::not_run(CancelReason::WithRun.failure())),
                };
                self.end_call(id, outcome)
            });
        }
        all_or_halt(join_all(endings).await)?;
        Ok(())
    }
}
