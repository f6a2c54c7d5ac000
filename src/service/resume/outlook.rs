//! Works out what a resume will keep, try again and redo, so that the user can be told before it
//! starts.

use std::collections::HashMap;

use crate::base::text_file::read_text;
use crate::language::plan::{Graph, Phase, Plan};
use crate::language::workflow::phase::AllowFailure;
use crate::model::{Budget, PhaseStatus, Segment, UnitPath};
use crate::store::RunState;

/// What a resume is expected to do. The engine decides for itself, and may find that it can keep
/// more.
#[derive(Debug, Default)]
pub struct ResumeOutlook {
    /// The top-level phases whose results stand.
    pub kept: Vec<String>,
    /// The phases and items that failed, and are tried again.
    pub retried: Vec<String>,
    /// The top-level phases that were named or edited, and the ended phases that follow anything
    /// which runs again.
    pub redone: Vec<String>,
    /// The work that goes on from a person's edit.
    pub edited: Vec<String>,
    pub succeeded_calls: usize,
    /// The calls that are still running, which the new engine will wait for.
    pub adopted_calls: usize,
    /// The calls that ended while the run had no engine.
    pub collected_calls: usize,
    /// The budget that holds from here on.
    pub budget: Budget,
    /// Whether a file of the workflow differs from the run's own copy, which the resume uses.
    pub has_unread_edits: bool,
}

impl ResumeOutlook {
    pub(super) fn of(
        state: &RunState,
        plan: &Plan,
        redo_from: Option<&str>,
        adopted_calls: usize,
    ) -> Self {
        let calls = state.calls.values();
        let mut copies = state.run_spec.files.iter();
        let new_edits = state
            .hand_edits
            .iter()
            .filter(|it| it.seq > state.engine_seq);
        let mut outlook = Self {
            succeeded_calls: calls.filter(|call| call.status() == "succeeded").count(),
            edited: new_edits.map(|it| it.opened.path.public()).collect(),
            adopted_calls,
            collected_calls: state.running_calls().count().saturating_sub(adopted_calls),
            budget: state.run_spec.budget.or(plan.budget),
            has_unread_edits: copies
                .any(|(path, copy)| read_text(path).is_ok_and(|text| text != *copy)),
            ..Self::default()
        };
        if state.finished_work_stands() {
            outlook.sort_after_follow_up(state, redo_from);
            return outlook;
        }
        outlook.sort_top_level_phases(state, &plan.graph, redo_from);
        for path in failures_in_unfinished_phases(state, &plan.graph) {
            if !outlook.redone.iter().any(|id| path.is_within(id)) {
                outlook.retried.push(path.public());
            }
        }
        outlook
    }

    /// Everything stands, but for a latest follow-up that has not passed.
    fn sort_after_follow_up(&mut self, state: &RunState, redo_from: Option<&str>) {
        for id in &state.phases {
            let path = UnitPath::default().phase(id);
            if !state.can_go_on_with(&path) {
                self.kept.push(id.clone());
            } else if redo_from.is_some() {
                self.redone.push(id.clone());
            } else if state.conclusion(&path).is_some() {
                self.retried.push(id.clone());
            }
        }
    }

    /// Puts each phase that has ended in `kept`, `retried` or `redone`.
    fn sort_top_level_phases(&mut self, state: &RunState, graph: &Graph, redo_from: Option<&str>) {
        let named_phase = redo_from.and_then(|path| path.split('/').next());
        let mut will_run = vec![true; graph.dag.node_count()];
        for &index in &graph.order {
            let phase = &graph.dag[index];
            let id = phase.id.clone();
            let unit = state.units.get(&UnitPath::default().phase(&id));
            let conclusion = unit.and_then(|unit| unit.ended.as_ref());
            let is_named = named_phase == Some(&id);
            let is_edited = unit.is_some_and(|unit| unit.fingerprint != phase.fingerprint);
            let needs = graph.needs(index);
            let follows_new_work = needs.iter().any(|need| will_run[need.index()]);
            let may_fail = conclusion.is_some_and(|conclusion| phase.may_fail_with(conclusion));
            match conclusion.map(|conclusion| conclusion.result.status) {
                _ if is_named || is_edited => self.redone.push(id),
                // It has not run yet, so it belongs in no list.
                None | Some(PhaseStatus::Blocked) => {}
                Some(_) if follows_new_work => self.redone.push(id),
                Some(PhaseStatus::Failed) if !may_fail => self.retried.push(id),
                Some(_) => {
                    self.kept.push(id);
                    will_run[index.index()] = false;
                }
            }
        }
    }
}

/// The failed items and inner phases of phases that never ended, where the engine will try them
/// again.
fn failures_in_unfinished_phases(state: &RunState, graph: &Graph) -> Vec<UnitPath> {
    let phases: HashMap<String, &Phase> = graph
        .all_phases()
        .into_iter()
        .map(|entry| (entry.path, entry.phase))
        .collect();
    let may_be_retried = |path: UnitPath| {
        let phase = phases.get(&path.definition());
        phase.is_some_and(|phase| allows_retry(phase, &path))
    };
    let is_retried = |path: &&UnitPath| {
        let conclusion = state.conclusion(path);
        let has_failed = conclusion.is_some_and(|ended| ended.is_retried_by_resume());
        let mut ancestors = path.and_ancestors().skip(1);
        has_failed
            && path.depth() > 0
            && ancestors.all(|ancestor| state.conclusion(&ancestor).is_none())
            && path.and_ancestors().all(may_be_retried)
    };
    state.units.keys().filter(is_retried).cloned().collect()
}

/// Whether a resume tries a failure in this unit of the phase again.
///
/// Of a phase's tries, only the last is tried again. A failed pass is not, if it is for `until` to
/// judge.
fn allows_retry(phase: &Phase, unit: &UnitPath) -> bool {
    if phase.allow_failure == AllowFailure::Always {
        return false;
    }
    match unit.last_segment() {
        Segment::Try(number) => number == phase.retries + 1,
        Segment::Pass(_) => phase
            .repeat
            .as_ref()
            .is_some_and(|repeat| !repeat.until_reads_outcome),
        _ => true,
    }
}
