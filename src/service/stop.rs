//! Stops a run, kills it, or cancels one of its calls. Each works whether or not the run's engine
//! is alive.

use super::orders::{self, OrderOutcome, wait_for_effect};
use super::{Runs, Service, runners};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::exec::keeper;
use crate::model::{CallId, CancelReason, Ending, Event, Order, RunStatus};
use crate::store::{Journal, RunState};
use crate::view;

/// Where a run stands after a stop or a kill.
#[derive(Debug)]
pub struct StopResult {
    pub run: String,
    pub outcome: StopOutcome,
    /// The calls that are still running. A resume collects them.
    pub running_calls: usize,
}

#[derive(Debug, PartialEq)]
pub enum StopOutcome {
    /// The engine has accepted the order, and will stop when the running calls have ended.
    Stopping,
    Stopped,
    /// The run stopped, and another process has resumed it since.
    ResumedSince,
    /// The run had already succeeded or failed.
    AlreadyEnded(RunStatus),
}

pub struct CancelRequest {
    /// A run's id, or a unique prefix of it. None means the project's latest run.
    pub run: Option<String>,
    pub call: CallId,
    /// Whether the next model in the call's chain is tried.
    pub allows_fallback: bool,
}

/// A call that has ended because it was cancelled.
#[derive(Debug)]
pub struct CancelledCall {
    pub run: String,
    pub call: CallId,
}

impl Service {
    /// Lets the running calls end, and starts no more. This does not wait for those calls.
    pub async fn stop(&self, run: Option<&str>) -> Result<StopResult> {
        let runs = Runs::open(&self.home)?;
        let (mut state, _) = runs.load(&self.project, run)?;
        let id = state.id.clone();
        if orders::send_with_timeout(&runs, &id, &Order::Stop).await? == OrderOutcome::Accepted {
            runs.refresh(&mut state)?;
            let running_calls = state.running_calls().count();
            if running_calls > 0 {
                return Ok(StopResult {
                    run: id,
                    outcome: StopOutcome::Stopping,
                    running_calls,
                });
            }
            wait_for_effect(&id, || Ok(!runs.is_live(&id))).await?;
        }
        record_stop(runs, id, "stopped by `flow stop`").await
    }

    /// Ends the running calls now, keeping their work, and stops the run.
    pub async fn kill(&self, run: Option<&str>) -> Result<StopResult> {
        let runs = Runs::open(&self.home)?;
        let (mut state, _) = runs.load(&self.project, run)?;
        let id = state.id.clone();
        // The calls must end even if the engine is stuck, so its failure to respond is reported
        // only afterwards.
        let outcome = orders::send_with_timeout(&runs, &id, &Order::Kill).await;
        runs.refresh(&mut state)?;
        end_calls(&runs, &state, |_| true, CancelReason::WithRun).await?;
        if outcome? == OrderOutcome::Accepted {
            wait_for_effect(&id, || Ok(!runs.is_live(&id))).await?;
        }
        record_stop(runs, id, "stopped by `flow kill`").await
    }

    /// Ends one call, and lets the rest of the run go on.
    pub async fn cancel_call(&self, request: &CancelRequest) -> Result<CancelledCall> {
        let runs = Runs::open(&self.home)?;
        let (mut state, _) = runs.load(&self.project, request.run.as_deref())?;
        let id = state.id.clone();
        let call = request.call;
        if !state.open_calls.contains(&call) {
            return Err(call_is_not_running(&state, call));
        }
        let reason = if request.allows_fallback {
            CancelReason::WithFallback
        } else {
            CancelReason::WithoutFallback
        };
        let order = Order::KillCall(call, reason);
        if orders::send_with_timeout(&runs, &id, &order).await? == OrderOutcome::Accepted {
            let has_ended = || {
                let status = runs.refresh(&mut state)?;
                Ok(status == RunStatus::Crashed || !state.open_calls.contains(&call))
            };
            wait_for_effect(&id, has_ended).await?;
        }
        end_calls(&runs, &state, |other| other == call, reason).await?;
        Ok(CancelledCall { run: id, call })
    }
}

fn call_is_not_running(state: &RunState, call: CallId) -> Error {
    let help = if state.open_calls.is_empty() {
        "none of its calls is".to_owned()
    } else {
        let open_calls = state.open_calls.iter().filter_map(|id| state.calls.get(id));
        let described = open_calls.map(|call| {
            format!(
                "{} ({}, {})",
                call.id,
                call.path.public(),
                view::model_or_role(call)
            )
        });
        format!("these are: {}", text::list(described, 20))
    };
    Error::usage(format!("call {call} of run {} is not running", state.id)).help(help)
}

/// Tells the keepers and runners of the chosen calls to end them, without going through the engine.
async fn end_calls(
    runs: &Runs,
    state: &RunState,
    is_chosen: impl Fn(CallId) -> bool,
    reason: CancelReason,
) -> Result<()> {
    let mut keeper_dirs = Vec::new();
    for (call, dir) in runs.calls_with_keepers(state) {
        if is_chosen(call.id) {
            dir.cancel(reason)?;
            keeper_dirs.push(dir);
        }
    }
    let calls_on_runners: Vec<_> = state
        .running_calls()
        .filter(|call| call.request.queue.is_some() && is_chosen(call.id))
        .map(|call| call.id)
        .collect();
    // A live engine cancels its calls on runners itself.
    if !calls_on_runners.is_empty() && !runs.is_live(&state.id) {
        runners::cancel_calls(&runs.home, &state.id, &calls_on_runners, reason).await?;
    }
    let have_ended = || Ok(!keeper_dirs.iter().any(keeper::is_running));
    wait_for_effect(&state.id, have_ended).await
}

/// Writes the ending of a run that has no engine to write it: one that crashed, or that waits for
/// an answer.
async fn record_stop(runs: Runs, id: String, reason: &str) -> Result<StopResult> {
    let lock = runs.lock(&id).await?;
    let state = runs.store.load_whole(&id)?;
    let running_calls = runs.calls_with_keepers(&state).len();
    let outcome = match state.status() {
        RunStatus::Running | RunStatus::Waiting if lock.is_none() => StopOutcome::ResumedSince,
        RunStatus::Running | RunStatus::Waiting => {
            let ending = Ending {
                status: RunStatus::Stopped,
                reason: Some(reason.to_owned()),
                ..Ending::default()
            };
            Journal::new(runs.store, state).append(Event::RunEnded { ending })?;
            StopOutcome::Stopped
        }
        RunStatus::Stopped => StopOutcome::Stopped,
        status => StopOutcome::AlreadyEnded(status),
    };
    Ok(StopResult {
        run: id,
        outcome,
        running_calls,
    })
}
