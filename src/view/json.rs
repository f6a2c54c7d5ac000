//! What `--json` prints of runs, calls and questions. Scripts read these fields, so none may go.

use serde_json::{Map, Value, json};

use super::status::{self, ActiveUnits, DAMAGED, UnitStatus};
use crate::model::{Caveat, PhaseResult, Question, Recipient, RunStatus, UnitPath};
use crate::store::{CallState, FollowUpState, NoteState, RunRow, RunState};

/// One run in full, with the result of each top-level phase.
pub fn run(state: &RunState, status: RunStatus) -> Value {
    let active_units = ActiveUnits::of(state, status);
    let phases: Map<_, _> = state
        .phases
        .iter()
        .map(|id| (id.clone(), phase(state, &active_units, id)))
        .collect();
    let caveats: Value = state.caveats().iter().map(Caveat::public).collect();
    let ending = state.ending.clone().unwrap_or_default();
    json!({
        "id": state.id,
        "workflow": state.origin.workflow,
        "status": status,
        "reason": status::reason(state, status),
        "pid": state.pid.filter(|_| status::has_engine(state, status)),
        "started_at": state.started_at,
        "ended_at": state.ended_at,
        "base": state.origin.base,
        "branch": ending.branch,
        "commit": ending.commit,
        "pr_url": state.pr_url(),
        "calls": state.agent_calls,
        "cost_usd": state.usage.cost_usd,
        "unpriced_calls": state.unpriced_calls,
        "caveats": caveats,
        "notes": state.notes.iter().map(note).collect::<Value>(),
        "follow_ups": state.follow_ups.iter().map(follow_up).collect::<Value>(),
        "outputs": ending.outputs,
        "phases": phases,
    })
}

/// The result of a follow-up is under `phases`, by its `path`.
fn follow_up(own: &FollowUpState) -> Value {
    json!({
        "path": own.path,
        "text": own.follow_up.text,
        "phase": own.follow_up.source.public(),
    })
}

/// The result of a top-level phase. One that has not ended has the same fields, mostly null.
fn phase(state: &RunState, active_units: &ActiveUnits, id: &str) -> Value {
    let path = UnitPath::default().phase(id);
    if let Some(conclusion) = state.conclusion(&path) {
        return conclusion.result.public();
    }
    let unit = state.units.get(&path);
    let so_far = PhaseResult {
        started_at: unit.and_then(|unit| unit.started_at),
        cost_usd: unit.and_then(|unit| unit.cost_usd),
        ..PhaseResult::default()
    };
    let mut fields = so_far.public();
    fields["status"] = json!(active_units.status(&path).unwrap_or(UnitStatus::Pending));
    fields
}

/// One run in a list of runs. `status` is None for a run whose record cannot be read.
pub fn row(row: &RunRow, status: Option<RunStatus>) -> Value {
    let summary = row.summary.as_ref();
    let ended_at = summary.and_then(|summary| summary.ended_at);
    let has_engine = ended_at.is_none() && status != Some(RunStatus::Crashed);
    let pid = summary.and_then(|summary| summary.pid);
    json!({
        "id": row.id,
        "workflow": summary.map(|summary| &summary.workflow),
        "project": row.project.to_string_lossy(),
        "status": status.map_or_else(|| DAMAGED.to_owned(), |status| status.to_string()),
        "reason": summary.and_then(|summary| summary.reason.as_ref()),
        "pid": pid.filter(|_| has_engine),
        "started_at": summary.map(|summary| summary.started_at),
        "ended_at": ended_at,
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

pub fn note(note: &NoteState) -> Value {
    let recipient = |it: &Recipient| json!({ "phase": it.phase, "when": it.delivery });
    json!({
        "id": note.id,
        "text": note.note.text,
        "phase": note.note.phase,
        "recipients": note.recipients.iter().map(recipient).collect::<Value>(),
        "read_by": Vec::from_iter(super::notes::heard_by(note)),
    })
}

pub fn question(question: &Question) -> Value {
    json!({
        "phase": question.path.public(),
        "text": question.text,
        "answers": question.placeholder(),
        "default": question.default.as_ref().map(|it| json!({ "answer": it.answer, "at": it.at })),
    })
}
