//! Finds the failures of a run that a resume would try again.

use super::RunState;
use crate::model::UnitPath;
use crate::store::swarm::TaskStatus;

impl RunState {
    /// Whether the unit or the task at `path` belongs to the workflow as it now is, and no
    /// follow-up has been built on it.
    pub fn can_go_on_with(&self, path: &UnitPath) -> bool {
        if !self.finished_work_stands() {
            self.phases.iter().any(|id| path.is_within(id))
        } else {
            self.unfinished_follow_up()
                .is_some_and(|it| it.path == *path)
        }
    }

    /// Whether the unit at `path` has not ended, or has ended in a failure that a resume tries
    /// again.
    pub fn is_unfinished(&self, path: &UnitPath) -> bool {
        let ended = self.conclusion(path);
        ended.is_none_or(|ended| ended.is_retried_by_resume())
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
        failures.retain(|path| {
            self.can_go_on_with(path) && path.and_ancestors().all(|it| self.is_unfinished(&it))
        });
        failures
    }
}
