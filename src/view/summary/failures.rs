//! Finds the units at which a run's failures began, and describes them.

use indexmap::IndexMap;

use super::{EndedUnit, MAX_LISTED, MAX_SEARCHED, ended_units};
use crate::base::text;
use crate::git;
use crate::model::{PanelVerdict, UnitPath};
use crate::store::RunState;
use crate::view::{indent, unit_label};

/// The failed units that have no failed unit inside them.
///
/// A failure inside a unit that did not fail, such as a first try before a good one, is left out.
/// Of a phase that failed in several tries or passes, only the last failure is given.
pub(super) fn root_failures(state: &RunState) -> Vec<EndedUnit<'_>> {
    let has_failed = |path: UnitPath| {
        let conclusion = state.conclusion(&path);
        conclusion.is_some_and(|conclusion| conclusion.has_failed())
    };
    let failed: Vec<_> = ended_units(state)
        .filter(|unit| !unit.path.is_repetition() && unit.path.and_ancestors().all(has_failed))
        .collect();
    let has_failure_inside = |path: &UnitPath| {
        let mut others = failed.iter().take(MAX_SEARCHED);
        others.any(|other| other.path != path && other.path.is_within(path.as_str()))
    };
    let mut latest_by_phase = IndexMap::new();
    for &unit in &failed {
        if ran_out_of_passes(unit) || !has_failure_inside(unit.path) {
            latest_by_phase.insert(unit.path.public(), unit);
        }
    }
    latest_by_phase.into_values().collect()
}

/// Whether a loop reached `repeat.max`, which is a failure of its own whatever failed inside it.
fn ran_out_of_passes(unit: EndedUnit) -> bool {
    let error = unit.conclusion.result.error.as_deref();
    error.is_some_and(|error| error.ends_with("(`repeat.max`)"))
}

/// The lines for one failure: its error, its reviewers' findings, and where its work is kept.
pub(super) fn describe(state: &RunState, unit: EndedUnit) -> Vec<String> {
    let result = &unit.conclusion.result;
    let error = indent(result.error.as_deref().unwrap_or_default(), "      ");
    let mut error = error.trim_start();
    // A swarm's failed tasks have lines of their own further down, which give the error.
    if state.swarms.contains_key(unit.path) && error.starts_with("the task ") {
        error = "1 task failed";
    }
    let allowed = if unit.conclusion.may_fail {
        ", which is allowed"
    } else {
        ""
    };
    let label = unit_label(state, unit.path);
    let mut lines = vec![format!("  {label} failed{allowed}: {error}")];
    if let Some(review) = &result.review
        && review.verdict != PanelVerdict::Approved
    {
        for finding in review.findings.iter().take(MAX_LISTED) {
            let finding = text::headline(&finding.to_string(), 300);
            lines.push(format!("      - {finding}"));
        }
    }
    if let Some(git_ref) = ref_of_unused_work(state, unit) {
        lines.push(format!("      Its work is kept at {git_ref}"));
    }
    lines
}

/// The ref that holds a failed unit's commit. None if it made none, or passed it on to later
/// phases.
fn ref_of_unused_work(state: &RunState, unit: EndedUnit) -> Option<String> {
    let result = &unit.conclusion.result;
    let commit = result.commit.as_ref()?;
    if result.commit == result.start || unit.conclusion.passed_on.contains(commit) {
        return None;
    }
    let call = state.calls.values().find(|call| {
        let outcome = call.outcome.as_ref();
        call.path.is_within(unit.path.as_str())
            && outcome.is_some_and(|outcome| outcome.commit == result.commit)
    })?;
    Some(git::call_ref(&state.id, &call.request.phase, call.id))
}
