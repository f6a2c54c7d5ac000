//! The last lines of a run: what happened, where the work is, and the next command.

mod failures;
mod next_steps;
mod problems;
mod work_location;

use super::{coloured_status, elapsed, indent, swarm};
use crate::base::text;
use crate::model::{Conclusion, RunStatus, UnitPath};
use crate::store::RunState;
pub(super) use next_steps::{Suggestion, can_be_followed_up, suggestions};
pub use next_steps::{describe_default, flags_for_a_larger_budget, next_steps};
pub(super) use problems::{blocked_paths, distinct_warnings, only_sums_up_failures, problems};
pub(super) use work_location::where_the_work_is;

/// The most entries that the summary shows of a list of failures, warnings or the like.
const MAX_LISTED: usize = 10;
const MAX_TASKS: usize = 30;
/// The most that the summary shows of a phase's output or of a question.
const MAX_TEXT_BYTES: usize = 8000;
/// The limit of a search that is repeated for each unit, so that a huge run is still quick to sum
/// up.
const MAX_SEARCHED: usize = 1000;

/// The whole summary. `changes` is git's count of what the branch changes, if the caller has it.
pub fn closing(state: &RunState, status: RunStatus, changes: Option<&str>) -> String {
    let mut lines = swarm_sections(state);
    lines.extend(outputs(state, status));
    lines.extend(account(state, status, changes));
    lines.extend(next_steps(state, status));
    lines.join("\n")
}

/// A follow-up's summary leaves out the swarms, which are about the earlier work.
pub(super) fn swarm_sections(state: &RunState) -> Vec<String> {
    match state.follow_ups.is_empty() {
        true => swarm::sections(state, MAX_TASKS),
        false => Vec::new(),
    }
}

/// The lines of the summary that say what happened, and where the work is.
pub(super) fn account(state: &RunState, status: RunStatus, changes: Option<&str>) -> Vec<String> {
    let mut lines = vec![headline(state, status)];
    lines.extend(problems(state, status));
    lines.extend(problems::warnings(state));
    lines.extend(where_the_work_is(state, status, changes));
    lines
}

/// Such as `Run a1b2 of fix: succeeded (3m 05s, 4 agent calls, $0.42)`.
pub(super) fn headline(state: &RunState, status: RunStatus) -> String {
    let mut figures = Vec::new();
    if status != RunStatus::Crashed {
        figures.push(elapsed(state.started_at, state.ended_at));
    }
    if state.agent_calls > 0 {
        figures.push(text::count(state.agent_calls as usize, "agent call"));
    }
    figures.extend(text::cost(state.usage.cost_usd, state.unpriced_calls));
    let caveat_count = state.caveats().len();
    if caveat_count > 0 {
        figures.push(text::count(caveat_count, "caveat"));
    }
    let workflow = text::headline(&state.origin.workflow, 60);
    let status = coloured_status(status).bold();
    let mut line = format!("Run {} of {workflow}: {status}", state.id);
    if !figures.is_empty() {
        line += &format!(" ({})", figures.join(", "));
    }
    line
}

/// The workflow's `outputs`, followed by an empty line.
///
/// A run that succeeded with neither outputs nor a branch shows its last phase's output instead.
/// So does one with a follow-up, since its outputs are about the earlier work.
pub(super) fn outputs(state: &RunState, status: RunStatus) -> Vec<String> {
    let Some(ending) = &state.ending else {
        return Vec::new();
    };
    let mut lines = Vec::new();
    let is_followed_up = !state.follow_ups.is_empty();
    for (name, value) in &ending.outputs {
        if !value.is_null() && !is_followed_up {
            lines.push(labelled(name, &text::show(value)));
        }
    }
    let has_nothing_else = ending.outputs.is_empty() && ending.branch.is_none();
    if (is_followed_up || has_nothing_else) && status == RunStatus::Succeeded {
        lines.extend(last_phase_output(state));
    }
    if !lines.is_empty() {
        lines.push(String::new());
    }
    lines
}

/// The output of the top-level phase that ended last, if it is text and is not blank.
fn last_phase_output(state: &RunState) -> Option<String> {
    let last = ended_units(state)
        .filter(|unit| unit.path.depth() == 0 && unit.path.last_segment().is_phase())
        .max_by_key(|unit| unit.conclusion.result.ended_at)?;
    let output = last.conclusion.result.output.as_str()?.trim_end();
    if output.is_empty() {
        return None;
    }
    let output = text::abridge(output, MAX_TEXT_BYTES);
    Some(labelled(last.path.as_str(), &output))
}

fn labelled(name: &str, value: &str) -> String {
    if value.contains('\n') {
        format!("{name}:\n{}", indent(value, "  "))
    } else {
        format!("{name}: {}", text::printable(value))
    }
}

#[derive(Clone, Copy)]
struct EndedUnit<'a> {
    path: &'a UnitPath,
    conclusion: &'a Conclusion,
}

/// The units that have ended, without those of phases that a reload has taken out of the workflow.
fn ended_units(state: &RunState) -> impl Iterator<Item = EndedUnit<'_>> {
    let is_in_workflow = |path: &UnitPath| {
        state.phases.len() > MAX_SEARCHED || state.phases.iter().any(|id| path.is_within(id))
    };
    state.units.iter().filter_map(move |(path, unit)| {
        let conclusion = unit.ended.as_deref()?;
        is_in_workflow(path).then_some(EndedUnit { path, conclusion })
    })
}

/// The branch that a run left its work on. None until it has ended.
fn final_branch(state: &RunState) -> Option<&str> {
    state.ending.as_ref()?.branch.as_deref()
}

/// Whether every phase did its work, and only the landing failed.
pub(super) fn only_landing_failed(state: &RunState) -> bool {
    let ending = state.ending.as_ref();
    ending.is_some_and(|ending| ending.is_unlanded)
}
