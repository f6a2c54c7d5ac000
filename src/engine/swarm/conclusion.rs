//! Decides whether a swarm that has nothing more to do has succeeded.

use super::Coordinator;
use crate::base::text;
use crate::model::Conclusion;
use crate::store::swarm::{Figures, SwarmState};

impl Coordinator<'_> {
    /// `error` is why the swarm could not begin, if it could not.
    pub(super) fn conclude(&self, error: Option<String>) -> Conclusion {
        let run = self.engine.journal.state();
        let state = self.state();
        let figures = run.figures(&state);
        let error = error
            .or_else(|| planner_failure(&state))
            .or_else(|| task_failures(&figures))
            .or_else(|| worker_breakdown(&state))
            .or_else(|| no_task_started(&state))
            .or_else(|| explorer_failure(&state))
            .or_else(|| check_failure(&state));
        let mut conclusion = Conclusion::from_error(error);
        conclusion.passed_on = vec![self.head()];
        conclusion.result.output = figures.output();
        conclusion.result.start = Some(self.start.clone());
        conclusion.result.commit = Some(self.head());
        conclusion.result.caveats = state.caveats();
        conclusion
    }
}

fn planner_failure(state: &SwarmState) -> Option<String> {
    let error = state.planning.error.as_ref()?;
    Some(format!("the planner failed: {error}"))
}

fn task_failures(figures: &Figures) -> Option<String> {
    let failed: Vec<_> = figures.with_status("failed").collect();
    match failed.as_slice() {
        [] => None,
        [only] => {
            let why = text::headline(only.problem.as_deref().unwrap_or_default(), 400);
            Some(format!("the task {} failed: {why}", only.state.task.id))
        }
        many => {
            let ids = text::list(many.iter().map(|task| &task.state.task.id), 10);
            Some(format!("{} tasks failed: {ids}", many.len()))
        }
    }
}

/// A worker whose models do not answer is no failure, if the others have done all the work.
fn worker_breakdown(state: &SwarmState) -> Option<String> {
    let why = state
        .workers
        .iter()
        .find_map(|worker| worker.breakdown.as_ref())?;
    let is_work_left = state.waiting() > 0 || !state.has_complete_work();
    is_work_left.then(|| format!("no worker can go on: {why}"))
}

/// With nothing done, a success would hide that every task is malformed or blocked.
fn no_task_started(state: &SwarmState) -> Option<String> {
    let has_tasks_left = state.pending().next().is_some() || !state.skipped_files.is_empty();
    let has_failed = has_tasks_left && !state.has_complete_work();
    has_failed.then(|| "none of its tasks could be started".to_owned())
}

fn explorer_failure(state: &SwarmState) -> Option<String> {
    let mut stopped = state
        .workers
        .iter()
        .filter(|worker| worker.has_stopped_exploring);
    let why = stopped.find_map(|worker| worker.failed_searches.last())?;
    Some(format!(
        "a worker that was called with no task kept failing: {why}"
    ))
}

/// The merged work passed an earlier check, but not the one that a reload has brought.
fn check_failure(state: &SwarmState) -> Option<String> {
    let failed = state.red.as_ref()?;
    let fix = "`flow tasks add` a task that mends it, and resume";
    let error = format!(
        "its check fails on the work that has merged ({fix}): {}",
        failed.describe()
    );
    state.was_checked_after_work.then_some(error)
}
