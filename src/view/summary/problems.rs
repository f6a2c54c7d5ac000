//! The part of the summary that lists what went wrong, or did not go as the workflow intended.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::{MAX_LISTED, ended_units, failures};
use crate::base::text;
use crate::model::{PhaseStatus, RunStatus, UnitPath};
use crate::store::RunState;
use crate::store::swarm::{SwarmState, TaskStatus};
use crate::view::notice::{Level, Notice};
use crate::view::{follow_ups, indent, notes, status, swarm};

/// Failures, the reason that the run ended, blocked phases, swapped models, denials and caveats.
pub fn problems(state: &RunState, status: RunStatus) -> Vec<String> {
    let mut lines = Vec::new();
    let failures = failures::root_failures(state);
    for &failure in failures.iter().take(MAX_LISTED) {
        lines.extend(failures::describe(state, failure));
    }
    lines.extend(overflow_line(failures.len(), "more"));
    for (_, swarm) in state.current_swarms() {
        lines.extend(swarm_problems(state, swarm));
    }
    if let Some(reason) = status::reason(state, status) {
        let repeats_failures = !failures.is_empty() && only_sums_up_failures(&reason);
        if !repeats_failures && status != RunStatus::Waiting {
            lines.push(indent(&reason, "  "));
        }
    }
    lines.extend(blocked_phases(state));
    lines.extend(model_swaps(state));
    lines.extend(denials(state));
    lines.extend(caveats(state));
    lines.extend(follow_ups::lack_of_change(state));
    lines.extend(notes::opened_work(state));
    for note in notes::missed(state, status).take(MAX_LISTED) {
        lines.push(format!(
            "  No agent came to read this. {}",
            notes::headline(note)
        ));
    }
    lines
}

/// Whether a run's reason says nothing that its list of failures does not. Such a reason starts
/// with a phase's name.
pub fn only_sums_up_failures(reason: &str) -> bool {
    reason.starts_with('`') && reason.contains(" failed")
}

/// The line `… and 3 <words>`, for a list that has more entries than are shown.
fn overflow_line(length: usize, words: &str) -> Option<String> {
    (length > MAX_LISTED).then(|| format!("  … and {} {words}", length - MAX_LISTED))
}

fn swarm_problems(state: &RunState, swarm: &SwarmState) -> Vec<String> {
    let mut lines = swarm::problems(&state.figures(swarm), swarm.is_closed, MAX_LISTED);
    let withdrawn: Vec<_> = swarm
        .tasks
        .iter()
        .filter(|(_, task)| task.status == TaskStatus::Withdrawn)
        .map(|(id, _)| id)
        .collect();
    if !withdrawn.is_empty() {
        let ids = text::list(withdrawn, MAX_LISTED);
        lines.push(format!("  Withdrawn: {ids}"));
    }
    for why in swarm.skipped_files.iter().take(MAX_LISTED) {
        lines.push(indent(&format!("Skipped {why}"), "  "));
    }
    lines
}

fn blocked_phases(state: &RunState) -> Option<String> {
    // The failure that blocked a phase may have been tried again since, and not have ended yet.
    if !ended_units(state).any(|unit| unit.conclusion.has_failed()) {
        return None;
    }
    let blocked = blocked_paths(state);
    if blocked.is_empty() {
        return None;
    }
    let paths = text::list(blocked, MAX_LISTED);
    Some(format!("  Not run as a result: {paths}"))
}

pub fn blocked_paths(state: &RunState) -> IndexSet<String> {
    ended_units(state)
        .filter(|unit| unit.conclusion.result.status == PhaseStatus::Blocked)
        .map(|unit| unit.path.public())
        .collect()
}

fn model_swaps(state: &RunState) -> Vec<String> {
    let swaps: IndexSet<_> = state.swaps.iter().collect();
    let mut lines = Vec::new();
    for swap in swaps.iter().take(MAX_LISTED) {
        lines.push(indent(swap, "  "));
    }
    lines.extend(overflow_line(swaps.len(), "more swaps"));
    lines
}

/// A line for each unit whose agent was denied something by its harness. Reviewers are left out.
fn denials(state: &RunState) -> Vec<String> {
    let mut denials_by_unit = BTreeMap::<&UnitPath, Vec<&String>>::new();
    for call in state.calls.values() {
        if let Some(outcome) = &call.outcome
            && call.request.role.is_author()
        {
            for denial in &outcome.denials {
                denials_by_unit.entry(&call.path).or_default().push(denial);
            }
        }
    }
    let mut lines = Vec::new();
    for (path, denials) in denials_by_unit.into_iter().take(MAX_LISTED) {
        let denied = text::list(denials, 3);
        let denied = text::printable(&denied);
        let mut line = format!("  {}: the agent was denied {denied}", path.public());
        if let Some(conclusion) = state.conclusion(path)
            && let Some(changed_files) = &conclusion.result.changed
            && changed_files.is_empty()
        {
            line += "; it changed nothing";
        }
        lines.push(line);
    }
    lines
}

fn caveats(state: &RunState) -> Vec<String> {
    let caveats = state.caveats();
    let mut lines = Vec::new();
    for caveat in caveats.iter().take(MAX_LISTED) {
        let caveat = text::headline(&caveat.to_string(), 1000);
        lines.push(format!("  Caveat, {caveat}"));
    }
    let words = "more caveats, which `flow view --json` lists";
    lines.extend(overflow_line(caveats.len(), words));
    lines
}

/// The run's warnings. The lines of progress gave them already, but nobody may have been watching.
pub(super) fn warnings(state: &RunState) -> Vec<String> {
    let warnings = distinct_warnings(state);
    let mut lines = Vec::new();
    for warning in warnings.iter().take(MAX_LISTED) {
        lines.push(format!("  Warning: {}", text::headline(warning, 1000)));
    }
    let words = "more warnings, which `flow view` lists";
    lines.extend(overflow_line(warnings.len(), words));
    lines
}

pub fn distinct_warnings(state: &RunState) -> Vec<String> {
    let warnings: IndexSet<_> = state
        .notices
        .iter()
        .map(|stored| Notice::parse(stored))
        .filter(|notice| notice.level == Level::Warning)
        .map(|notice| notice.text)
        .collect();
    warnings.into_iter().map(str::to_owned).collect()
}
