//! Decides what the state of a run means for its attempt in an eval.

use crate::base::text;
use crate::model::{RunStatus, Spent};
use crate::store::{FailedUnit, RunState};

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// The run has succeeded, and its result is to be judged.
    Succeeded,
    /// The workflow had its chance, and has not solved the task. The text says why.
    Failed(String),
    /// The run is no fair trial of its workflow, and no resume can make it one.
    LeftOut(String),
    /// The run has failed by outages, at these paths. Nothing else is tried again, since that would
    /// be a second chance which other attempts do not get.
    Outage { why: String, paths: Vec<String> },
    /// The run was stopped or has crashed, or flow itself could not go on with it.
    Unfinished(String),
}

pub fn standing_of(state: &RunState) -> Standing {
    let ending = state.ending.as_ref();
    let reason = ending.and_then(|it| it.reason.clone()).unwrap_or_default();
    let failures = state.failed_units();
    let (outages, own_failures): (Vec<_>, Vec<_>) =
        failures.iter().partition(|it| it.diagnosis.is_outage);
    let has_ended = state.status().is_finished();
    if let Some(passed) = outages.iter().find(|it| it.is_allowed && has_ended) {
        return Standing::LeftOut(format!("it went on past an outage: {}", headline(passed)));
    }
    // A run that flow could not go on with ends before its phases have, and so with no commit.
    let has_commit = ending.is_some_and(|it| it.commit.is_some());
    match state.status() {
        RunStatus::Succeeded => Standing::Succeeded,
        RunStatus::Failed if !has_commit => Standing::Unfinished(reason),
        RunStatus::Failed => after_failure(&outages, &own_failures, reason),
        RunStatus::Waiting if ending.is_some() => Standing::Failed(reason),
        RunStatus::Stopped => after_stop(state, reason),
        _ => Standing::Unfinished(reason),
    }
}

fn after_failure(
    outages: &[&FailedUnit],
    own_failures: &[&FailedUnit],
    reason: String,
) -> Standing {
    // A swarm with a task that has failed would fail even with all of its workers.
    let holds_own_failure =
        |outage: &&FailedUnit| own_failures.iter().any(|it| it.path.is_in(&outage.path));
    match outages.first() {
        Some(first) if !outages.iter().any(holds_own_failure) => Standing::Outage {
            why: headline(first),
            paths: outages.iter().map(|it| it.path.public()).collect(),
        },
        _ => {
            let first_cause = own_failures.iter().find(|it| !it.is_allowed);
            Standing::Failed(first_cause.map_or(reason, |it| headline(it)))
        }
    }
}

fn after_stop(state: &RunState, reason: String) -> Standing {
    let spent = state.spent_until(state.last_event_at);
    let spent_without_waiting = Spent {
        time: state.time_running(),
        ..spent
    };
    if let Some(why) = state.budget().why_exceeded(&spent_without_waiting, true) {
        return Standing::Failed(why.split(';').next().unwrap_or_default().to_owned());
    }
    if state.budget().why_exceeded(&spent, true).is_some() {
        let why = "its `budget.time` ran out only because it waited for the eval's other runs";
        return Standing::LeftOut(why.to_owned());
    }
    Standing::Unfinished(reason)
}

fn headline(failure: &FailedUnit) -> String {
    text::headline(&failure.error, 300)
}
