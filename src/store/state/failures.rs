//! Finds the failures of a run that a resume would try again.

use super::RunState;
use crate::model::UnitPath;
use crate::store::swarm::TaskStatus;

impl RunState {
    /// Whether the unit or the task at `path` belongs to the run as it now is, and no unit around it
    /// has come to an end that a resume leaves as it is.
    fn is_in_unfinished_work(&self, path: &UnitPath) -> bool {
        let is_unfinished = |around: UnitPath| {
            let ended = self.conclusion(&around);
            ended.is_none_or(|ended| ended.is_retried_by_resume())
        };
        self.phases.iter().any(|id| path.is_within(id))
            && path.and_ancestors().skip(1).all(is_unfinished)
    }

    /// The phases and items that have failed, and then the tasks. A phase that holds a failure is
    /// listed too.
    pub fn retryable_failures(&self) -> Vec<UnitPath> {
        let mut failures = Vec::new();
        for (path, unit) in &self.units {
            let has_failed = unit
                .ended
                .as_ref()
                .is_some_and(|it| it.is_retried_by_resume());
            if has_failed && !path.is_repetition() {
                failures.push(path.clone());
            }
        }
        for (path, swarm) in self.current_swarms() {
            for task in swarm.live_tasks() {
                if task.status == TaskStatus::Failed && !task.is_repair() {
                    failures.push(path.task(&task.task.id));
                }
            }
        }
        failures.retain(|path| self.is_in_unfinished_work(path));
        failures
    }
}
