//! Chooses the finished work whose agent, check and panel a follow-up takes over.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexSet;

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::git::History;
use crate::language::plan::{Phase, Plan};
use crate::model::{Conclusion, PhaseStatus, UnitPath};
use crate::store::RunState;

/// A phase without a list, or one item of a phase, that has run.
pub struct FinishedUnit<'a> {
    pub path: UnitPath,
    pub phase: &'a Phase,
    pub conclusion: Rc<Conclusion>,
}

/// The fields are those of `FollowUp`.
pub struct Source {
    pub path: UnitPath,
    pub is_one_of_several: bool,
}

/// The units of the workflow that have run, in the order in which they ended.
pub fn finished_units<'a>(plan: &'a Plan, state: &RunState) -> Vec<FinishedUnit<'a>> {
    let entries = plan.graph.all_phases().into_iter();
    let phases: HashMap<_, _> = entries.map(|entry| (entry.path, entry.phase)).collect();
    let mut units = Vec::new();
    for (path, unit) in &state.units {
        if let Some(conclusion) = &unit.ended
            && let Some(phase) = phases.get(&path.definition())
            && conclusion.result.ended_at.is_some()
            && conclusion.result.items.is_none()
            && !path.is_repetition()
        {
            units.push(FinishedUnit {
                path: path.clone(),
                phase,
                conclusion: conclusion.clone(),
            });
        }
    }
    units.sort_by_key(|unit| unit.conclusion.result.ended_at);
    units
}

/// The source for a follow-up under `phase`. With no phase, it is the last that changed files.
pub async fn choose_source(
    plan: &Plan,
    state: &RunState,
    history: Option<&dyn History>,
    phase: Option<&str>,
) -> Result<Source> {
    let earlier = match phase {
        Some(phase) => state.follow_up_at(&UnitPath::default().phase(phase)),
        None => state.follow_ups.last(),
    };
    if let Some(earlier) = earlier {
        return Ok(Source {
            path: earlier.follow_up.source.clone(),
            is_one_of_several: earlier.follow_up.is_one_of_several,
        });
    }

    let mut writers = finished_units(plan, state);
    writers.retain(|unit| {
        unit.phase.first_writer().is_some()
            && unit.conclusion.result.status == PhaseStatus::Succeeded
    });
    let named = writers.iter();
    let named: Vec<_> = named
        .filter(|unit| phase.is_none_or(|phase| unit.path.is_under(phase)))
        .collect();
    let mut candidates = Vec::new();
    for unit in &named {
        if has_changed_result(state, history, unit).await? {
            candidates.push(*unit);
        }
    }
    if candidates.is_empty() {
        candidates.clone_from(&named);
    }
    let Some(last) = candidates.last() else {
        return Err(no_agent(state, &writers, phase));
    };

    candidates = same_phase_in_order_of_items(state, &candidates, last);
    let first = candidates[0].path.public();
    let has_several_items = candidates.iter().any(|unit| unit.path.public() != first);
    // A loop around the phase may have run it again since, with a conversation that knows more.
    let latest = named.iter().rfind(|unit| unit.path.public() == first);
    let path = state.innermost_repetition(&latest.unwrap_or(&candidates[0]).path);
    Ok(Source {
        is_one_of_several: has_several_items || state.swarms.contains_key(&path),
        path,
    })
}

fn same_phase_in_order_of_items<'u, 'p>(
    state: &RunState,
    units: &[&'u FinishedUnit<'p>],
    like: &FinishedUnit<'_>,
) -> Vec<&'u FinishedUnit<'p>> {
    let mut units = units.to_vec();
    units.retain(|unit| std::ptr::eq(unit.phase, like.phase));
    units.sort_by_key(|unit| state.units.get_index_of(&unit.path));
    units
}

/// Whether the unit changed files, in a commit that the workflow went on from.
async fn has_changed_result(
    state: &RunState,
    history: Option<&dyn History>,
    unit: &FinishedUnit<'_>,
) -> Result<bool> {
    let result = &unit.conclusion.result;
    let has_changes = result.changed.as_ref().is_some_and(|it| !it.is_empty());
    let (Some(history), Some(commit), true) = (history, &result.commit, has_changes) else {
        return Ok(false);
    };
    let top_level = state.phases.iter().rev();
    let ended = top_level.filter_map(|id| state.conclusion(&UnitPath::default().phase(id)));
    let heads: IndexSet<_> = ended.flat_map(|ended| &ended.passed_on).collect();
    for head in heads {
        if history.contains(head, commit).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn no_agent(state: &RunState, writers: &[FinishedUnit<'_>], phase: Option<&str>) -> Error {
    let choices: IndexSet<_> = writers.iter().map(|unit| unit.path.public()).collect();
    match phase {
        Some(phase) if !choices.is_empty() => {
            let message = format!("`{phase}` has no agent that has run and may change files");
            let choices = text::list(choices, 20);
            Error::usage(message).help(format!("name one of these: {choices}"))
        }
        _ => {
            let id = &state.id;
            Error::usage(format!("run {id} has no agent that may change files"))
                .help("`flow prompt TEXT --base BRANCH` has a change made in a new run")
        }
    }
}
