//! Lists the phases, items and tasks at which a run's failures began.

use std::collections::HashSet;

use super::swarm::TaskStatus;
use super::{Diagnoser, Diagnosis, FailedBecause, RunState};
use crate::model::UnitPath;

/// A unit that has failed, or a swarm's task.
pub struct FailedUnit {
    pub path: UnitPath,
    pub error: String,
    /// Whether the run has moved past it, as under `allow_failure`.
    pub is_allowed: bool,
    pub diagnosis: Diagnosis,
}

impl RunState {
    /// It works on a run that has not ended too. A failure that a later try has replaced is left
    /// out, and so is one that only follows from a failure inside it.
    pub fn failed_units(&self) -> Vec<FailedUnit> {
        let diagnoser = Diagnoser::new(self);
        let top_level: HashSet<&str> = self.phases.iter().map(String::as_str).collect();
        let is_current = |path: &UnitPath| {
            let outermost = path.as_str().split('/').next().unwrap_or_default();
            top_level.contains(outermost) && !self.is_in_replaced_repetition(path)
        };
        let mut failures = Vec::new();
        for (path, unit) in &self.units {
            if let Some(ended) = unit.ended.as_ref().filter(|it| it.has_failed())
                && !path.is_repetition()
                && is_current(path)
            {
                failures.push(FailedUnit {
                    path: path.clone(),
                    error: ended.result.error.clone().unwrap_or_default(),
                    is_allowed: self.has_moved_past(path),
                    diagnosis: diagnoser.of_unit(path),
                });
            }
        }
        for (path, swarm) in self.current_swarms() {
            let tasks = swarm.live_tasks();
            for task in tasks.filter(|it| it.status == TaskStatus::Failed && !it.is_repair()) {
                let attempt = swarm.last_attempt(task);
                let error = attempt.and_then(|attempt| attempt.end()?.error.clone());
                let diagnosis = attempt.map(|attempt| diagnoser.of_attempt(attempt));
                failures.push(FailedUnit {
                    path: path.task(&task.task.id),
                    error: error.unwrap_or_default(),
                    is_allowed: self.has_moved_past(path),
                    diagnosis: diagnosis.unwrap_or(FailedBecause::Other.into()),
                });
            }
        }
        without_consequences(failures)
    }

    fn is_in_replaced_repetition(&self, path: &UnitPath) -> bool {
        let mut repetitions = path.and_ancestors().filter(UnitPath::is_repetition);
        repetitions.any(|own| own.parent().and_then(|it| self.latest_repetition(&it)) != Some(own))
    }

    fn has_moved_past(&self, path: &UnitPath) -> bool {
        !path.and_ancestors().all(|it| self.is_unfinished(&it))
    }
}

/// Leaves out each failure that has no cause of its own, and holds one that explains it. An allowed
/// failure explains only those around it that are allowed too.
fn without_consequences(mut failures: Vec<FailedUnit>) -> Vec<FailedUnit> {
    let around = |failure: &FailedUnit| Vec::from_iter(failure.path.and_ancestors().skip(1));
    let around_any: HashSet<_> = failures.iter().flat_map(around).collect();
    let fatal = failures.iter().filter(|failure| !failure.is_allowed);
    let around_fatal: HashSet<_> = fatal.flat_map(around).collect();
    failures.retain(|failure| {
        let explained = if failure.is_allowed {
            &around_any
        } else {
            &around_fatal
        };
        failure.diagnosis.because != FailedBecause::Other || !explained.contains(&failure.path)
    });
    failures
}
