//! The messages for a call that has ended, and for a panel that has reached its verdict.

use super::Message;
use crate::base::text;
use crate::engine::without_blocks;
use crate::model::{Failure, FailureKind, Outcome, ReviewResult, Role, TestVersion, Verdict};
use crate::store::CallState;
use crate::view::format::readable;
use crate::view::format::with_detail;
use crate::view::{call_label, coloured_status, elapsed, model_or_role};

const MAX_DENIALS: usize = 5;
const MAX_FINDINGS: usize = 5;

/// What the agent was denied, and then how the call ended.
pub(super) fn call_ended(call: &CallState, outcome: &Outcome) -> Vec<Message> {
    let mut messages = Vec::new();
    for denial in outcome.denials.iter().take(MAX_DENIALS) {
        let agent = model_or_role(call);
        let text = format!("{agent} was denied {}", text::printable(denial));
        messages.push(Message::about_unit(&call.path, text));
    }
    let ending = match &outcome.failure {
        Some(failure) => describe_failure(call, outcome, failure),
        None => describe_success(call, outcome),
    };
    if let Some(text) = ending {
        messages.push(Message::about_unit(&call.path, text));
    }
    messages
}

fn describe_failure(call: &CallState, outcome: &Outcome, failure: &Failure) -> Option<String> {
    let label = call_label(call);
    if failure.kind == FailureKind::Interrupted {
        let had_started = call.started_at.is_some();
        return had_started.then(|| format!("{label} was interrupted"));
    }
    match call.request.role {
        // The message for the command's phase says how it ended.
        Role::Command => None,
        Role::Check if call.request.tests == Some(TestVersion::New) => {
            Some(format!("{label} failed, as it should"))
        }
        Role::Check => {
            let why = text::headline(&failure.to_string(), 200);
            let mut text = format!("{label} failed, {why}");
            let output = console::strip_ansi_codes(&outcome.output);
            if let Some(last_line) = output.lines().rfind(|line| !line.trim().is_empty()) {
                text += &format!(": {}", text::headline(&readable(last_line), 120));
            }
            Some(text)
        }
        _ => {
            let why = text::headline(&failure.to_string(), 400);
            Some(format!("{label} failed, {why}"))
        }
    }
}

fn describe_success(call: &CallState, outcome: &Outcome) -> Option<String> {
    let label = call_label(call);
    let figures = time_and_cost(call, outcome);
    match call.request.role {
        // The message for the command's phase, or for the reviewer's panel, covers these.
        Role::Command | Role::Reviewer => None,
        Role::Check => Some(format!("{label} passed in {figures}")),
        Role::Planner => Some(format!("{label} answered in {figures}")),
        _ => {
            let reply = text::headline(
                &readable(text::head(&without_blocks(&outcome.output), 4000)),
                120,
            );
            Some(format!("{label} answered in {figures}: {reply}"))
        }
    }
}

/// Such as `12s, $0.42`.
fn time_and_cost(call: &CallState, outcome: &Outcome) -> String {
    let mut figures = Vec::new();
    if let Some(started_at) = call.started_at {
        figures.push(elapsed(started_at, call.ended_at));
    }
    if let Some(cost) = outcome.usage.cost_usd {
        figures.push(text::dollars(cost));
    }
    figures.join(", ")
}

/// The panel's verdict, and below it a line for each seat and for each of the first findings.
pub(super) fn review_ended(round: u32, review: &ReviewResult) -> String {
    let verdict = coloured_status(review.verdict).for_stderr();
    let mut lines = vec![format!("review (round {round}) {verdict}")];
    for seat in &review.seats {
        let answer = match seat.verdict {
            Some(Verdict::Approve) => "approves",
            Some(Verdict::RequestChanges) => "asks for changes",
            None => "gave no answer",
        };
        let summary = text::headline(&seat.summary, 160);
        let line = with_detail(format!("{} {answer}", seat.model), &summary);
        lines.push(text::headline(&line, 240));
    }
    for finding in review.findings.iter().take(MAX_FINDINGS) {
        lines.push(format!("- {}", text::headline(&finding.to_string(), 200)));
    }
    let left_out = review.findings.len().saturating_sub(MAX_FINDINGS);
    if left_out > 0 {
        lines.push(format!("- … and {left_out} more"));
    }
    lines.join("\n    ")
}
