//! A runner whose calls are a function of the test's, and take a random stretch of paused time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use jiff::Timestamp;

use super::fake_history::{FakeHistory, Files};
use super::simulation::PausedClock;
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::exec::{Call, Runner};
use crate::model::{
    CallId, CancelReason, CommitId, Failure, FailureKind, KeepChanges, Model, Outcome, Request,
    Session, WorktreeId,
};

/// Plays every agent and command. It may change the files, and gives the output or the failure.
pub type Behaviour<'a> = &'a dyn Fn(&Request, &mut Files) -> Result<String, Failure>;

/// A call whose program was started.
pub struct MadeCall {
    pub request: Request,
    pub started_at: Timestamp,
    pub starting_files: Rc<Files>,
    pub outcome: Outcome,
}

/// Like real keepers, it outlives an engine that crashes, and still has the outcomes of its calls.
pub struct FakeRunner<'a> {
    pub history: &'a FakeHistory,
    pub behaviour: Behaviour<'a>,
    pub clock: PausedClock,
    pub random: RefCell<fastrand::Rng>,
    pub made: RefCell<BTreeMap<CallId, MadeCall>>,
}

impl FakeRunner<'_> {
    /// Sleeps for up to a tenth of a second, so that calls start and end in many orders.
    async fn take_some_time(&self) {
        let milliseconds = self.random.borrow_mut().u64(..100);
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }

    fn run_program(&self, id: CallId, request: &Request) -> MadeCall {
        let start = request.start.as_ref().unwrap();
        let starting_files = self.history.files(start);
        let mut files = Files::clone(&starting_files);
        let mut outcome = Outcome {
            commit: Some(start.clone()),
            ran: true,
            session: request.work.model().map(|_| Session {
                call: id,
                id: request
                    .work
                    .session()
                    .map_or(id.to_string(), |it| it.id.clone()),
                worktree_id: None,
                warm_worktree: None,
                totals: Default::default(),
                runner: None,
            }),
            ..Outcome::default()
        };
        match (self.behaviour)(request, &mut files) {
            Ok(output) => outcome.output = output,
            Err(failure) => outcome.failure = Some(failure),
        }
        if request.keep != KeepChanges::Nothing && files != *starting_files {
            outcome.commit = Some(self.history.add_commit(files, &[start]));
        }
        MadeCall {
            request: request.clone(),
            started_at: self.clock.now(),
            starting_files,
            outcome,
        }
    }
}

impl Runner for FakeRunner<'_> {
    /// A model that has met a usage limit cools down until the limit resets.
    fn obstacle(&self, model: &Model, _queue: Option<&str>) -> Option<Failure> {
        let made = self.made.borrow();
        let last_call = made
            .values()
            .rfind(|call| call.request.work.model() == Some(model))?;
        let failure = last_call.outcome.failure.clone()?;
        let is_cooling_down =
            failure.kind == FailureKind::Quota && failure.resets_at? > self.clock.now();
        is_cooling_down.then_some(failure)
    }

    fn call<'a>(
        &'a self,
        call: Call<'a>,
        on_start: &'a dyn Fn(Option<WorktreeId>) -> Result<bool>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            self.take_some_time().await;
            if call.cancellation.reason().is_some() || !on_start(None)? {
                return Ok(Outcome::not_run(CancelReason::WithRun.failure()));
            }
            let made = self.run_program(call.id, call.request);
            let earlier = self.made.borrow_mut().insert(call.id, made);
            assert!(earlier.is_none(), "call {} was made twice", call.id);
            self.settle(call, None).await
        })
    }

    fn settle<'a>(
        &'a self,
        call: Call<'a>,
        _: Option<WorktreeId>,
    ) -> LocalBoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            self.take_some_time().await;
            let mut made = self.made.borrow_mut();
            let outcome = &mut made.get_mut(&call.id).unwrap().outcome;
            // A program may have finished just before the signal to end it came.
            if let Some(reason) = call.cancellation.reason()
                && self.random.borrow_mut().u8(..4) > 0
            {
                outcome.failure = Some(reason.failure());
            }
            Ok(outcome.clone())
        })
    }

    // There are no worktrees to reserve, release or remove.
    fn hold(&self, _session: &Session, _holder: &str) {}

    fn release(&self, _holder: &str) {}

    fn clean_up(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn read_file<'a>(
        &'a self,
        path: &'a str,
        commit: Option<&'a CommitId>,
        _: Option<WorktreeId>,
    ) -> LocalBoxFuture<'a, Result<String, String>> {
        let text = self.history.files(commit.unwrap()).get(path).cloned();
        Box::pin(async { text.ok_or_else(|| "there is no such file".to_owned()) })
    }

    fn take_notices(&self) -> Vec<String> {
        Vec::new()
    }
}
