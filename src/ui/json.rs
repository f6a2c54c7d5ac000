//! What `--json` prints of runs and calls. These fields are kept for good.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::store::{CallState, PhaseResult, Question, RunRow, RunState, RunStatus, UnitPath};

/// The status of each unit that has not ended and has something going on in it. The others are `pending`.
pub fn activity(state: &RunState, status: RunStatus) -> HashMap<UnitPath, &'static str> {
    let open = || state.open_calls.iter().filter_map(|id| state.calls.get(id));
    let is_live =
        status == RunStatus::Running || (status == RunStatus::Waiting && state.ending.is_none());
    let begun = state
        .units
        .iter()
        .filter(|(_, unit)| is_live && unit.ended.is_none())
        .map(|(path, _)| (path, "running"));
    let waiting = state
        .questions
        .iter()
        .filter(|_| status != RunStatus::Stopped)
        .map(|question| (&question.path, "waiting"));
    let queued = open()
        .filter(|call| is_live && call.started_at.is_none())
        .map(|call| (&call.path, "queued"));
    let running = state.running_calls().map(|call| (&call.path, "running"));
    // Later entries win.
    let all = begun.chain(waiting).chain(queued).chain(running);
    all.flat_map(|(path, word)| path.and_ancestors().map(move |path| (path, word)))
        .collect()
}

pub fn run(state: &RunState, status: RunStatus) -> Value {
    let activity = activity(state, status);
    let phase = |id: &String| {
        let path = UnitPath::default().phase(id);
        let unit = state.units.get(&path);
        let result = unit
            .and_then(|unit| unit.ended.as_ref())
            .map(|ended| ended.result.public())
            .unwrap_or_else(|| {
                let (started_at, cost_usd) = unit
                    .map(|unit| (unit.started_at, unit.cost_usd))
                    .unwrap_or_default();
                let mut result = PhaseResult {
                    started_at,
                    cost_usd,
                    ..PhaseResult::default()
                }
                .public();
                result["status"] = activity.get(&path).copied().unwrap_or("pending").into();
                result
            });
        (id.clone(), result)
    };
    let ending = state.ending.clone().unwrap_or_default();
    json!({
        "id": state.id,
        "workflow": state.origin.workflow,
        "status": status,
        "reason": super::summary::reason(state, status),
        "pid": state.pid.filter(|_| state.ending.is_none() && status != RunStatus::Crashed),
        "started_at": state.started_at,
        "ended_at": state.ended_at,
        "base": state.origin.base,
        "branch": ending.branch,
        "commit": ending.commit,
        "pr_url": state.pr_url(),
        "calls": state.agent_calls,
        "cost_usd": state.usage.cost_usd,
        "unpriced_calls": state.unpriced_calls,
        "outputs": ending.outputs,
        "phases": state.phases.iter().map(phase).collect::<Map<_, _>>(),
    })
}

/// `status` is None for a run whose record cannot be read.
pub fn row(row: &RunRow, status: Option<RunStatus>) -> Value {
    let summary = row.summary.as_ref();
    json!({
        "id": row.id,
        "workflow": summary.map(|summary| &summary.workflow),
        "project": row.project.to_string_lossy(),
        "status": status.map_or_else(|| "damaged".to_owned(), |status| status.to_string()),
        "reason": summary.and_then(|summary| summary.reason.as_ref()),
        "pid": summary.filter(|summary| summary.ended_at.is_none() && status != Some(RunStatus::Crashed)).and_then(|summary| summary.pid),
        "started_at": summary.map(|summary| summary.started_at),
        "ended_at": summary.and_then(|summary| summary.ended_at),
        "branch": summary.and_then(|summary| summary.branch.as_ref()),
        "calls": summary.map(|summary| summary.calls),
        "cost_usd": summary.and_then(|summary| summary.cost_usd),
        "unpriced_calls": summary.map(|summary| summary.unpriced_calls),
    })
}

pub fn call(call: &CallState) -> Value {
    let outcome = call.outcome.as_deref();
    let failure = outcome.and_then(|outcome| outcome.failure.as_ref());
    json!({
        "id": call.id,
        "phase": call.request.phase,
        "task": call.request.task,
        "role": call.request.role,
        "round": call.request.round,
        "model": call.request.work.model(),
        "status": call.status(),
        "failure": failure.map(|failure| failure.kind),
        "error": failure.map(|failure| &failure.message),
        "started_at": call.started_at,
        "ended_at": call.ended_at,
        "input_tokens": outcome.map(|outcome| outcome.usage.input_tokens),
        "output_tokens": outcome.map(|outcome| outcome.usage.output_tokens),
        "cost_usd": outcome.and_then(|outcome| outcome.usage.cost_usd),
    })
}

pub fn question(question: &Question) -> Value {
    json!({ "phase": question.path.public(), "text": question.text, "answers": question.placeholder() })
}
