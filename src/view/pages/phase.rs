//! The page of one phase, item, try or pass.

use serde::Serialize;
use serde_json::Value;

use super::MAX_TEXT_BYTES;
use super::tasks::{TaskCard, task_at};
use crate::model::{KeepChanges, UnitPath};
use crate::store::swarm::SwarmState;
use crate::store::{CallState, RunState};
use crate::view::board::{PhaseCard, RunView};
use crate::view::format::printable_excerpt;
use crate::view::markdown::{self, Node};
use crate::view::unit::made_a_commit;

#[derive(Serialize)]
pub struct PhasePage {
    phase: PhaseCard,
    /// For a swarm's task, or an attempt at it. A task has no result of its own for `phase` to show.
    task: Option<TaskCard>,
    children: Vec<PhaseCard>,
    error: Option<String>,
    output: Option<String>,
    /// The output again, if an agent wrote it and it is not too long.
    rendered_output: Option<Vec<Node>>,
    /// The path to give a resume that is to try just this unit again. None if none can.
    retry_path: Option<String>,
    /// Whether there may be a diff to link to.
    has_changes: bool,
}

/// The page of the unit at a path as the user wrote it. None if the run can have no such unit.
pub fn phase(
    run: &RunView,
    swarms: &[(UnitPath, SwarmState)],
    written_path: &str,
) -> Option<PhasePage> {
    let state = run.state;
    let path = find_unit(state, written_path)?;
    let result = state.conclusion(&path).map(|conclusion| &conclusion.result);
    let error = result.and_then(|result| result.error.as_deref());
    let has_changes = match result {
        Some(result) => result.changed.as_ref().is_some_and(|it| !it.is_empty()),
        None => {
            let mut calls = state.calls.values();
            calls.any(|call| call.path.is_within(path.as_str()) && may_have_changes(call))
        }
    };
    let output = result.and_then(|result| output_text(&result.output));
    let is_short = output.as_ref().is_some_and(|it| it.len() < MAX_TEXT_BYTES);
    let agents_result = result.filter(|result| result.rounds.is_some() && is_short);
    let failures = if run.has_engine() {
        Vec::new()
    } else {
        state.retryable_failures()
    };
    let public_path = path.public();
    let task = path
        .and_ancestors()
        .find_map(|path| task_at(state, swarms, &path));
    let can_be_retried = failures.iter().any(|it| it.public() == public_path);
    Some(PhasePage {
        rendered_output: agents_result.map(|result| markdown::of_output(&result.output)),
        retry_path: can_be_retried.then_some(public_path),
        task,
        children: run.child_cards(&path),
        phase: run.phase_card(path, &[]),
        error: error.map(|error| printable_excerpt(error, MAX_TEXT_BYTES)),
        output,
        has_changes,
    })
}

/// The unit that a written path names. A path without its tries and passes names the latest of
/// them.
fn find_unit(state: &RunState, written_path: &str) -> Option<UnitPath> {
    let exact = UnitPath::default().phase(written_path);
    if state.units.contains_key(&exact) {
        return Some(exact);
    }
    let is_named = |path: &&UnitPath| {
        **path == exact || (!path.is_repetition() && path.public() == written_path)
    };
    let paths_of_calls = state.calls.values().map(|call| &call.path);
    if let Some(latest) = state.units.keys().chain(paths_of_calls).rfind(is_named) {
        return Some(latest.clone());
    }
    // A phase that has not begun has a page too.
    let definition = exact.definition();
    let is_defined = state.outline.iter().any(|phase| phase.path == definition)
        || state.phases.iter().any(|id| id == written_path);
    is_defined.then_some(exact)
}

/// A phase's output as text: a string as it is, and anything else as indented JSON.
pub(super) fn output_text(output: &Value) -> Option<String> {
    match output {
        Value::Null => None,
        Value::String(text) => Some(printable_excerpt(text, MAX_TEXT_BYTES)),
        data => Some(printable_excerpt(&format!("{data:#}"), MAX_TEXT_BYTES)),
    }
}

/// Whether a call made a commit, or is still running and may have edited its worktree.
pub(super) fn may_have_changes(call: &CallState) -> bool {
    if call.outcome.is_some() {
        return made_a_commit(call);
    }
    let can_write = call.request.keep != KeepChanges::Nothing && call.request.start.is_some();
    can_write && call.started_at.is_some()
}
