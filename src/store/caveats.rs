//! Gathers the caveats of a whole swarm or run.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::RunState;
use super::swarm::{Attempt, SwarmState, TaskFigures, TaskStatus};
use crate::model::{Caveat, Conclusion, PanelVerdict, Segment, UnitPath};

impl SwarmState {
    /// The caveats of the tasks that are complete, and of the work that workers found for
    /// themselves.
    pub fn caveats(&self) -> Vec<Caveat> {
        let mut caveats = Vec::new();
        for task in self.live_tasks() {
            if task.status == TaskStatus::Complete
                && let Some(attempt) = self.last_attempt(task)
            {
                let path = Segment::Task(&task.task.id).to_string();
                caveats.extend(caveats_of_attempt(attempt, &path));
            }
        }
        for attempt in &self.attempts {
            if attempt.task.is_none() {
                caveats.extend(caveats_of_attempt(attempt, attempt.label()));
            }
        }
        caveats
    }
}

impl TaskFigures<'_> {
    /// The caveats with which the task was completed.
    pub fn caveats(&self) -> Vec<Caveat> {
        match self.last {
            Some(attempt) if self.state.status == TaskStatus::Complete => {
                caveats_of_attempt(attempt, "")
            }
            _ => Vec::new(),
        }
    }
}

/// The caveats of an attempt that completed its work. `path` names that work within the swarm.
fn caveats_of_attempt(attempt: &Attempt, path: &str) -> Vec<Caveat> {
    let Some(end) = attempt.end().filter(|end| end.outcome.completes()) else {
        return Vec::new();
    };
    if end.is_unapproved && end.caveats.is_empty() {
        return vec![Caveat::for_unrecorded_waiver().inside(path)];
    }
    end.caveats
        .iter()
        .map(|caveat| caveat.inside(path))
        .collect()
}

impl RunState {
    /// The caveats of all the work that has passed so far, and of the landing.
    pub fn caveats(&self) -> Vec<Caveat> {
        let top_level: HashSet<&str> = self.phases.iter().map(String::as_str).collect();
        let is_in_workflow = |path: &UnitPath| {
            let outermost = path.as_str().split('/').next();
            outermost.is_some_and(|id| top_level.contains(id))
        };
        let mut caveats = IndexSet::new();
        for (path, unit) in self.units.iter().filter(|(path, _)| is_in_workflow(path)) {
            let Some(ended) = &unit.ended else { continue };
            // The result of a unit that has ended already holds the caveats of all inside it.
            if !ended.result.caveats.is_empty() && !self.is_inside_an_ended_unit(path) {
                for caveat in &ended.result.caveats {
                    caveats.insert(caveat.inside(&path.public()));
                }
            }
            if has_unrecorded_waiver(ended) && !path.is_repetition() {
                caveats.insert(Caveat::for_unrecorded_waiver().inside(&path.public()));
            }
        }
        for (path, swarm) in self.current_swarms() {
            for caveat in swarm.caveats() {
                caveats.insert(caveat.inside(&path.public()));
            }
        }
        if let Some(ending) = &self.ending {
            caveats.extend(ending.caveats.iter().cloned());
        }
        Vec::from_iter(caveats)
    }

    fn is_inside_an_ended_unit(&self, path: &UnitPath) -> bool {
        let mut ancestors = path.and_ancestors().skip(1);
        ancestors.any(|ancestor| self.conclusion(&ancestor).is_some())
    }
}

/// Whether a unit from a release that had no caveats was accepted without its review's approval.
fn has_unrecorded_waiver(ended: &Conclusion) -> bool {
    let review = ended.result.review.as_ref();
    let is_unapproved = review.is_some_and(|review| review.verdict != PanelVerdict::Approved);
    ended.result.predates_caveats && is_unapproved && !ended.has_failed()
}
