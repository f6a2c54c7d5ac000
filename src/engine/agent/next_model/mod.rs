//! Decides which model a turn asks next, and when.
//!
//! These are plain functions of `calls`, the calls that the turn has made so far, in order. So a
//! resume comes to the same choices, and pays for no call twice.

#[cfg(test)]
mod tests;

use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;

use crate::model::{Failure, FailureKind, Model};
use crate::store::CallState;

/// The waits before the second and the third try after a transient failure.
const BACKOFFS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// How many tries a CLI gets while other copies of it hold the lock on its database. They get
/// through by spreading out, which may take more tries than other failures get.
const MAX_CONTENDED_TRIES: usize = 10;
/// How many usage limits one turn may meet. A limit that comes straight back after each reset must
/// not use up the budget.
const MAX_LIMITS_HIT: usize = 10;

/// What a turn does after its latest call has failed.
#[derive(Debug, PartialEq)]
pub enum AfterFailure {
    /// The same model is told why its work was refused, and tries again.
    Explain(Model),
    RetryAfter(Model, Duration),
    NextModel,
    /// No other model would do better.
    GiveUp,
}

/// A wait for one of several models to get over its usage limit.
#[derive(Debug, PartialEq)]
pub struct ResetWait {
    pub models: Vec<Model>,
    /// A reset after this time is not waited for.
    pub deadline: Timestamp,
}

pub fn model_and_failure(call: &CallState) -> Option<(&Model, &Failure)> {
    call.request.work.model().zip(call.failure())
}

pub fn calls_to<'a>(calls: &'a [CallState], model: &Model) -> Vec<&'a CallState> {
    let is_to_model = |call: &&CallState| call.request.work.model() == Some(model);
    calls.iter().filter(is_to_model).collect()
}

/// The latest failure of each model, in the order in which the models were first tried.
pub fn latest_failures(calls: &[CallState]) -> IndexMap<Model, Failure> {
    let failures = calls.iter().filter_map(model_and_failure);
    failures
        .map(|(model, failure)| (model.clone(), failure.clone()))
        .collect()
}

/// With no call yet, this gives [`AfterFailure::NextModel`].
pub fn after_failure(
    calls: &[CallState],
    now: Timestamp,
    random: &mut fastrand::Rng,
) -> AfterFailure {
    let Some((model, failure)) = calls.last().and_then(model_and_failure) else {
        return AfterFailure::NextModel;
    };
    let was_refused = |call: &CallState| {
        let outcome = call.outcome.as_ref();
        outcome.is_some_and(|outcome| outcome.refusal.is_some())
    };
    let is_first_refusal = calls.iter().position(was_refused) == Some(calls.len() - 1);
    match failure.kind {
        FailureKind::Workspace if is_first_refusal => AfterFailure::Explain(model.clone()),
        FailureKind::Workspace
        | FailureKind::WorkspaceSetup
        | FailureKind::Cancelled
        | FailureKind::Budget => AfterFailure::GiveUp,
        _ => match backoff(&calls_to(calls, model), now, random) {
            Some(wait) => AfterFailure::RetryAfter(model.clone(), wait),
            None => AfterFailure::NextModel,
        },
    }
}

/// How long to wait before another try on a model that has had these tries. None if it gets no
/// more.
fn backoff(tries: &[&CallState], now: Timestamp, random: &mut fastrand::Rng) -> Option<Duration> {
    let last = tries.last()?;
    let failure = last.failure()?;
    if failure.kind == FailureKind::ConversationGone {
        // The next try begins a new session, which cannot be gone.
        return last.request.work.session().map(|_| Duration::ZERO);
    }
    if failure.kind != FailureKind::Transient {
        return None;
    }
    let is_transient = |call: &&&CallState| call.failure_kind() == Some(FailureKind::Transient);
    let failures_in_a_row = tries.iter().rev().take_while(is_transient).count();
    if failure.is_contention() && failures_in_a_row < MAX_CONTENDED_TRIES {
        let spread = (failures_in_a_row + 1) as f64;
        return Some(BACKOFFS[0].mul_f64(random.f64() * spread));
    }
    let backoff = BACKOFFS.get(failures_in_a_row - 1)?;
    Some(match failure.resets_at {
        Some(reset) => Duration::try_from(reset.duration_since(now)).unwrap_or_default(),
        None => backoff.mul_f64(1.0 + random.f64() / 4.0),
    })
}

/// The first candidate that the turn has not called, and that is not among `ruled_out`.
pub fn first_untried(
    candidates: impl IntoIterator<Item = Model>,
    calls: &[CallState],
    ruled_out: &[(Model, Failure)],
) -> Option<Model> {
    candidates.into_iter().find(|model| {
        calls_to(calls, model).is_empty() && ruled_out.iter().all(|(other, _)| other != model)
    })
}

/// What to wait for once every model has failed. None if it is not worth waiting.
///
/// A turn waits only if usage limits are all that keep it from an answer. `patience` counts from
/// the first limit that it met.
pub fn reset_wait(calls: &[CallState], patience: Duration) -> Option<ResetWait> {
    let is_limit =
        |failure: &Failure| failure.kind == FailureKind::Quota && failure.resets_at.is_some();
    let mut models = Vec::new();
    for (model, failure) in latest_failures(calls) {
        if is_limit(&failure) {
            models.push(model);
        } else if !matches!(failure.kind, FailureKind::Setup | FailureKind::Auth) {
            return None;
        }
    }
    let limited_calls = || {
        calls
            .iter()
            .filter(|call| call.failure().is_some_and(is_limit))
    };
    let first_limit_at = limited_calls().next()?.ended_at?;
    let deadline = first_limit_at.checked_add(patience).ok()?;
    // A call that met a known cool-down never started, and cost nothing.
    let limits_hit = limited_calls()
        .filter(|call| call.started_at.is_some())
        .count();
    let is_too_late = calls.last()?.ended_at.is_some_and(|ended| ended > deadline);
    if limits_hit >= MAX_LIMITS_HIT || is_too_late {
        return None;
    }
    Some(ResetWait { models, deadline })
}
