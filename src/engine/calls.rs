//! Journals calls around the runner, and settles those that an earlier engine left open.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;

use super::context::Context;
use super::items::gather;
use super::{Abort, Engine, Halt};
use crate::compile::plan::Limits;
use crate::git::CommitId;
use crate::harness::FailureKind;
use crate::keeper::Cancel;
use crate::runner::{Call, CallId, Keep, Outcome, Request, Role, Venue, Work};
use crate::store::{CallState, Event, StepKey};

impl Context {
    pub(super) fn request(
        &self,
        role: Role,
        work: Work,
        start: Option<&CommitId>,
        limits: Limits,
    ) -> Request {
        Request {
            phase: self.path.of_phase(),
            role,
            round: 1,
            start: start.cloned(),
            work,
            env: Vec::clone(&self.env),
            limits,
            keep: Keep::Nothing,
            near: self.near,
            holder: None,
            is_follow_up: self.is_follow_up,
            task: self.task.clone(),
            venue: Venue::Pooled,
            workflow: self.workflow,
            queue: self.queue.clone(),
        }
    }
}

impl Engine<'_> {
    /// A command's outcome, from the journal or else by running it.
    pub(super) async fn call_once(
        &self,
        context: &Context,
        name: &str,
        after: &impl Serialize,
        request: Request,
    ) -> Result<Rc<Outcome>, Halt> {
        let step = context.step(name, &(&request.start, &request.work, &request.env, after));
        self.call_as(context, &step, request).await
    }

    pub(super) async fn call_as(
        &self,
        context: &Context,
        step: &StepKey,
        request: Request,
    ) -> Result<Rc<Outcome>, Halt> {
        loop {
            if let Some(outcome) = self
                .attempts(context, step)
                .await?
                .pop()
                .and_then(|call| call.outcome)
            {
                return Ok(outcome);
            }
            self.make_call(context, step, request.clone()).await?;
        }
    }

    /// The calls made for a step that count, once all have ended.
    ///
    /// An interrupted call never counts. Nor does one that failed before the unit's definition or inputs changed.
    pub(super) async fn attempts(
        &self,
        context: &Context,
        step: &StepKey,
    ) -> Result<Vec<CallState>, Halt> {
        let ids = self
            .journal
            .state()
            .attempts
            .get(step)
            .cloned()
            .unwrap_or_default();
        for id in &ids {
            let has_ended = || !self.journal.state().open_calls.contains(id);
            while !has_ended() {
                if !self.control.is_making(*id) {
                    return Err(Halt::Stopped);
                }
                let ended = self
                    .journal
                    .until(|state| (!state.open_calls.contains(id)).then_some(()));
                let _ = tokio::time::timeout(Duration::from_secs(1), ended).await;
            }
        }
        let state = self.journal.state();
        let counts = |call: &&CallState| match call.failure_kind() {
            Some(FailureKind::Interrupted) => false,
            // The next round was built on what the check printed.
            Some(_) if call.request.role == Role::Check => true,
            Some(_) => call.seq > context.started_seq,
            None => true,
        };
        Ok(ids
            .iter()
            .filter_map(|id| state.calls.get(id))
            .filter(counts)
            .cloned()
            .collect())
    }

    /// The call is journaled before this first waits, so no other can come between choosing it and opening it.
    pub(super) async fn make_call(
        &self,
        context: &Context,
        step: &StepKey,
        request: Request,
    ) -> Result<(), Halt> {
        self.control.may_go_on()?;
        self.afford(&request)?;
        let id = CallId(self.journal.state().calls.len() as u32 + 1);
        let request = Rc::new(request);
        self.record(Event::CallOpened {
            id,
            path: context.path.clone(),
            step: step.clone(),
            request: request.clone(),
        })?;
        // A harness that is not there, or is cooling down, takes no slot. What one runner lacks, another may have.
        let obstacle = request
            .work
            .model()
            .and_then(|model| self.runner.obstacle(model, request.queue.as_deref()));
        if let Some(obstacle) = obstacle
            .filter(|obstacle| request.queue.is_none() || obstacle.kind != FailureKind::Setup)
        {
            return self.end_call(id, Ok(Outcome::not_run(obstacle)));
        }
        let cancellation = self.control.open_call(id);
        let on_start = |site| {
            // The budget may have run out while this call was queued.
            if self
                .control
                .may_go_on()
                .and_then(|()| self.afford(&request))
                .is_err()
            {
                return Ok(false);
            }
            self.control.start_call(id);
            self.journal
                .append(Event::CallStarted { id, site })
                .map(|()| true)
        };
        let call = Call {
            id,
            request: &request,
            cancellation: &cancellation,
            on_placed: &self.placer(id),
        };
        let outcome = self.runner.call(call, &on_start).await;
        let was_interrupted = outcome.as_ref().is_ok_and(|outcome| {
            outcome
                .failure
                .as_ref()
                .is_some_and(|failure| failure.kind == FailureKind::Interrupted)
        });
        self.end_call(id, outcome)?;
        if was_interrupted && self.control.may_go_on().is_ok() {
            // Its keeper got a signal from elsewhere, as when the machine shuts down.
            self.control.stop(
                super::Stop::AfterCalls,
                &format!("call {id} was ended by a signal"),
            );
        }
        Ok(())
    }

    fn placer(&self, id: CallId) -> impl Fn(&str) {
        move |runner| {
            if self
                .journal
                .state()
                .calls
                .get(&id)
                .is_some_and(|call| call.runner.as_deref() != Some(runner))
            {
                // A journal that cannot be written stops the run when the call ends.
                let _ = self.journal.append(Event::CallPlaced {
                    id,
                    runner: runner.to_owned(),
                });
            }
        }
    }

    fn end_call(&self, id: CallId, outcome: crate::error::Result<Outcome>) -> Result<(), Halt> {
        self.control.close_call(id);
        let outcome = Rc::new(outcome.map_err(|error| self.break_down(error))?);
        self.record(Event::CallEnded { id, outcome })?;
        self.runner
            .take_notices()
            .into_iter()
            .try_for_each(|message| self.record(Event::Notice { message }))
    }

    /// Poll this before anything else, so that the calls' worktrees and slots are claimed first.
    pub(super) async fn settle_open_calls(&self) -> Result<(), Abort> {
        let open: Vec<_> = {
            let state = self.journal.state();
            state
                .open_calls
                .iter()
                .filter_map(|id| state.calls.get(id))
                .map(|call| {
                    (
                        call.clone(),
                        self.control.open_call(call.id),
                        self.placer(call.id),
                    )
                })
                .collect()
        };
        let settling = open.iter().map(|(call, cancellation, on_placed)| {
            let id = call.id;
            let adopted = call.started_at.map(|_| {
                self.control.start_call(id);
                self.runner.settle(
                    Call {
                        id,
                        request: &call.request,
                        cancellation,
                        on_placed,
                    },
                    call.site,
                )
            });
            async move {
                match adopted {
                    Some(adopted) => self.end_call(id, adopted.await),
                    None => self.end_call(id, Ok(Outcome::not_run(Cancel::WithRun.failure()))),
                }
            }
        });
        gather(join_all(settling).await)?;
        Ok(())
    }
}
