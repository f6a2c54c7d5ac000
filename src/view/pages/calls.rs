//! The list of a run's calls, and the page of one call.

use jiff::Timestamp;
use serde::Serialize;

use super::{MAX_TEXT_BYTES, Page};
use crate::base::text;
use crate::model::{CallId, Role, UnitPath, Work};
use crate::store::CallState;
use crate::view::board::RunView;
use crate::view::call_label::{model_name, runner_name};
use crate::view::format::{cost_fields, printable_excerpt, readable};
use crate::view::status::CallStatus;
use crate::view::unit::distinct_label;

const CALLS_ON_A_PAGE: usize = 200;

#[derive(Serialize)]
pub struct CallRow {
    id: CallId,
    phase: String,
    /// The very unit that made the call, with its try and its pass.
    path: UnitPath,
    label: String,
    role: Role,
    round: u32,
    model: Option<String>,
    runner: Option<String>,
    status: CallStatus,
    error: Option<String>,
    opened_at: Timestamp,
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    #[serde(flatten, serialize_with = "cost_fields")]
    cost_usd: Option<f64>,
    input_tokens: u64,
    output_tokens: u64,
}

impl CallRow {
    pub(super) fn of(run: &RunView, call: &CallState) -> Self {
        let outcome = call.outcome.as_deref();
        let usage = outcome.map(|outcome| outcome.usage).unwrap_or_default();
        let status = run.call_status(call);
        let error = match status {
            CallStatus::Ended => uncollected_failure(run, call),
            _ => call.failure().map(|failure| readable(&failure.to_string())),
        };
        Self {
            id: call.id,
            phase: call.path.public(),
            path: call.path.clone(),
            label: distinct_label(run.state, &call.path),
            role: call.request.role,
            round: call.request.round,
            model: model_name(call),
            runner: runner_name(call),
            status,
            error: error.map(|error| text::headline(&error, 400)),
            opened_at: call.opened_at,
            started_at: call.started_at,
            ended_at: call.ended_at,
            cost_usd: usage.cost_usd,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
        }
    }
}

/// How a call failed, by its keeper's report, which no engine has read yet. The report's message is
/// left out, because its secrets are not masked.
fn uncollected_failure(run: &RunView, call: &CallState) -> Option<String> {
    let failure = run.call_dir(call).report().ok()??.failure?;
    Some(format!("it failed ({})", failure.kind))
}

/// One page of a run's calls, or of those within one phase. Page 0 holds the latest.
pub fn calls(run: &RunView, phase: Option<&str>, page: usize) -> Page<CallRow> {
    let calls = run
        .state
        .calls
        .values()
        .filter(|call| phase.is_none_or(|phase| call.path.is_within(phase)))
        .collect();
    Page::from_end(calls, CALLS_ON_A_PAGE, page).map(|call| CallRow::of(run, call))
}

#[derive(Serialize)]
pub struct CallPage {
    #[serde(flatten)]
    row: CallRow,
    /// An agent's prompt, or the command that was run.
    prompt: String,
    /// What the call wrote to standard error, if it failed.
    stderr: Option<String>,
}

pub fn call(run: &RunView, call: &CallState) -> CallPage {
    let prompt = match &call.request.work {
        Work::Agent { prompt, .. } => printable_excerpt(prompt, MAX_TEXT_BYTES),
        Work::Command { program, .. } => printable_excerpt(&program.to_string(), MAX_TEXT_BYTES),
    };
    let stderr = match &call.outcome {
        Some(outcome) if outcome.failure.is_some() && !outcome.stderr.trim().is_empty() => {
            Some(printable_excerpt(&outcome.stderr, MAX_TEXT_BYTES))
        }
        _ => None,
    };
    CallPage {
        row: CallRow::of(run, call),
        prompt,
        stderr,
    }
}
