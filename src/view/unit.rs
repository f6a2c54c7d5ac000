//! Facts about units and their calls that several views need.

use crate::base::text;
use crate::model::{PhaseResult, PhaseStatus, Segment, UnitPath};
use crate::store::{CallState, RunState};

/// What follows the path of a unit to name the items that it is in, such as ` (linux, debug)`.
/// Empty for a unit that is in none.
pub fn item_names(state: &RunState, path: &UnitPath) -> String {
    let units = path
        .and_ancestors()
        .filter_map(|path| state.units.get(&path));
    let mut names: Vec<_> = units.filter_map(|unit| unit.item.as_deref()).collect();
    if names.is_empty() {
        return String::new();
    }
    names.reverse();
    format!(" ({})", names.join(", "))
}

/// A unit's path without tries and passes, and then the names of the items that it is in.
pub fn unit_label(state: &RunState, path: &UnitPath) -> String {
    path.public() + &item_names(state, path)
}

/// As [`unit_label`], with each pass and each try after the first, so that no two units share it.
pub(super) fn distinct_label(state: &RunState, path: &UnitPath) -> String {
    let segments = path
        .segments()
        .filter(|segment| *segment != Segment::Try(1));
    let segments = Vec::from_iter(segments.map(|segment| segment.to_string()));
    segments.join("/") + &item_names(state, path)
}

/// Whether a path ends in a part of a phase, such as `each[2]`, `try[1]` or `task[a]`.
pub(super) fn is_part_of_phase(path: &UnitPath) -> bool {
    !path.last_segment().is_phase()
}

/// Short facts about a result, such as `3 rounds` and `2 files changed`, and then its error.
pub(super) fn result_details(result: &PhaseResult) -> Vec<String> {
    let mut details = Vec::new();
    if let Some(rounds @ 2..) = result.rounds {
        details.push(text::count(rounds as usize, "round"));
    }
    if result.status == PhaseStatus::Succeeded {
        if let Some(review) = &result.review {
            if review.seats.is_empty() {
                details.push("no review needed".to_owned());
            } else {
                details.push(format!("review {}", review.verdict));
            }
        }
        if let Some(files) = &result.changed {
            let is_agent_phase = result.rounds.is_some();
            if !files.is_empty() {
                details.push(format!("{} changed", text::count(files.len(), "file")));
            } else if is_agent_phase {
                details.push("nothing changed".to_owned());
            }
        }
    }
    if !result.caveats.is_empty() {
        details.push(text::count(result.caveats.len(), "caveat"));
    }
    if let Some(error) = &result.error {
        details.push(text::headline(error, 160));
    }
    details
}

/// Whether a call has ended with a commit other than the one that it started from.
pub(super) fn made_a_commit(call: &CallState) -> bool {
    let outcome = call.outcome.as_ref();
    outcome.is_some_and(|outcome| outcome.commit.is_some() && outcome.commit != call.request.start)
}
