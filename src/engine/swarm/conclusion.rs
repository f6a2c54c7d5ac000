//! Decides whether a swarm that has nothing more to do has succeeded, and with which caveats.

use serde_json::Value;

use super::{Abort, Coordinator};
use crate::base::text;
use crate::engine::test_comparison::{CheckedChange, MergedWork};
use crate::model::swarm::AttemptOutcome;
use crate::model::{Caveat, Conclusion, Range, Segment};
use crate::store::swarm::{Attempt, Figures, Stage, SwarmState};

impl Coordinator<'_> {
    /// The caveats that are about the merged work as a whole, and not about one task.
    pub(super) async fn caveats_of_result(&self) -> Result<Vec<Caveat>, Abort> {
        let path = &self.context.path;
        let mut caveats = Vec::from_iter(self.engine.flaky_caveat(|call| {
            matches!(call.path.last_segment(), Segment::Batch(_))
                && call.path.parent().as_ref() == Some(path)
        }));
        let range = Range {
            from: self.start.clone(),
            to: self.head(),
        };
        if range.from == range.to || self.state().red.is_some() {
            return Ok(caveats);
        }
        let started_seq = self.context.unit.started_seq;
        let context = self
            .part_context(path.clone(), started_seq, Value::Null)
            .await?;
        let change = CheckedChange {
            range,
            check: self.swarm.check.as_deref(),
            round: 1,
            timeouts: self.phase.timeouts,
            holder: None,
            earlier: None,
        };
        if let Some(comparison) = self.engine.compare_tests(&context, &change).await? {
            caveats.extend(comparison.caveats);
        }
        let merged = merged_work(&self.state());
        let between_tasks = self
            .engine
            .compare_tests_between_tasks(&context, &change, &merged);
        caveats.extend(between_tasks.await?);
        Ok(caveats)
    }

    /// `error` is why the swarm could not begin, if it could not.
    pub(super) fn conclude(&self, error: Option<String>, caveats: Vec<Caveat>) -> Conclusion {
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
        conclusion.result.caveats = [state.caveats(), caveats].concat();
        conclusion
    }
}

fn planner_failure(state: &SwarmState) -> Option<String> {
    let error = state.planning.error.as_ref()?;
    Some(format!("the planner failed: {error}"))
}

fn task_failures(figures: &Figures) -> Option<String> {
    let failed: Vec<_> = figures.failed_tasks().collect();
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
    let is_work_left = state.waiting() > 0 || !state.has_completed_a_task();
    is_work_left.then(|| format!("no worker can go on: {why}"))
}

/// With nothing done, a success would hide that every task is malformed or blocked.
fn no_task_started(state: &SwarmState) -> Option<String> {
    let has_tasks_left = state.pending().next().is_some() || !state.skipped_files.is_empty();
    let has_failed = has_tasks_left && !state.has_completed_a_task();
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

fn merged_work(state: &SwarmState) -> Vec<MergedWork> {
    let work_of = |attempt: &Attempt| {
        let Stage::Ended(end) = &attempt.stage else {
            return None;
        };
        let work = MergedWork {
            author: match &attempt.task {
                Some(task) => format!("the task `{}`", task.id),
                None => "a worker".to_owned(),
            },
            range: Range {
                from: attempt.base.clone(),
                to: end.commit.clone()?,
            },
        };
        (end.outcome == AttemptOutcome::Merged).then_some(work)
    };
    state.attempts.iter().filter_map(work_of).collect()
}
