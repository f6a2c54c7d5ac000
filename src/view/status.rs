//! The statuses that are shown for units and tasks, which tell more apart than the stored ones do.

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;

use crate::model::{PhaseStatus, RunStatus, UnitPath};
use crate::store::RunState;
use crate::store::swarm::{Figures, TaskFigures};

/// The status of a phase, an item, a try or a pass, whether or not it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum UnitStatus {
    Pending,
    /// A call in it has been opened, and has yet to start.
    Queued,
    Running,
    /// A question in it has no answer yet.
    Waiting,
    Succeeded,
    Failed,
    Skipped,
    Blocked,
    /// It had begun when its run was stopped.
    Stopped,
    /// It had begun when its run crashed.
    Crashed,
    /// It has no result of its own, like a swarm's task, and the phase around it has ended.
    Ended,
}

impl From<PhaseStatus> for UnitStatus {
    fn from(status: PhaseStatus) -> Self {
        match status {
            PhaseStatus::Succeeded => Self::Succeeded,
            PhaseStatus::Failed => Self::Failed,
            PhaseStatus::Skipped => Self::Skipped,
            PhaseStatus::Blocked => Self::Blocked,
        }
    }
}

impl From<RunStatus> for UnitStatus {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Running => Self::Running,
            RunStatus::Waiting => Self::Waiting,
            RunStatus::Stopped => Self::Stopped,
            RunStatus::Crashed => Self::Crashed,
            RunStatus::Succeeded => Self::Succeeded,
            RunStatus::Failed => Self::Failed,
        }
    }
}

impl fmt::Display for UnitStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CallStatus {
    Queued,
    Running,
    /// Its program has ended, and there is no engine to record how.
    Ended,
    Succeeded,
    Failed,
}

impl fmt::Display for CallStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The units of a run in which something is running, queued or waiting for an answer.
pub(super) struct ActiveUnits(HashMap<UnitPath, UnitStatus>);

impl ActiveUnits {
    pub fn of(state: &RunState, run_status: RunStatus) -> Self {
        let is_live = run_status == RunStatus::Running
            || (run_status == RunStatus::Waiting && state.ending.is_none());
        let mut active = Self(HashMap::new());
        // Each step overrides those before it, so a unit with any running call is `running`.
        if is_live {
            for (path, unit) in &state.units {
                if unit.ended.is_none() {
                    active.mark_with_ancestors(path, UnitStatus::Running);
                }
            }
        }
        if run_status != RunStatus::Stopped {
            for question in &state.questions {
                active.mark_with_ancestors(&question.path, UnitStatus::Waiting);
            }
        }
        if is_live {
            for call in state.open_calls.iter().filter_map(|id| state.calls.get(id)) {
                if call.started_at.is_none() {
                    active.mark_with_ancestors(&call.path, UnitStatus::Queued);
                }
            }
        }
        for call in state.running_calls() {
            active.mark_with_ancestors(&call.path, UnitStatus::Running);
        }
        active
    }

    fn mark_with_ancestors(&mut self, path: &UnitPath, status: UnitStatus) {
        for path in path.and_ancestors() {
            self.0.insert(path, status);
        }
    }

    /// The status of a unit that has not ended. None if nothing is going on in it.
    pub fn status(&self, path: &UnitPath) -> Option<UnitStatus> {
        self.0.get(path).copied()
    }
}

/// The status of a swarm's task. Unlike the stored status, it tells blocked tasks from pending
/// ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ShownTaskStatus {
    Pending,
    Current,
    Complete,
    Failed,
    Blocked,
}

impl ShownTaskStatus {
    fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Current => "current",
            Self::Complete => "complete",
            Self::Failed => "failed",
            Self::Blocked => "blocked",
        }
    }

    pub(super) fn matches(self, task: &TaskFigures) -> bool {
        task.status == self.as_str()
    }

    /// The tasks of a swarm that have this status.
    pub(super) fn tasks<'a>(self, figures: &'a Figures) -> Vec<&'a TaskFigures<'a>> {
        figures.with_status(self.as_str()).collect()
    }
}

impl fmt::Display for ShownTaskStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// What is shown in place of the status of a run whose record cannot be read.
pub(super) const DAMAGED: &str = "damaged";

/// Why a run ended as it did. A crash leaves no reason in the journal, so it is given one here.
pub(super) fn reason(state: &RunState, status: RunStatus) -> Option<String> {
    if status == RunStatus::Crashed {
        return Some("its engine ended without warning".to_owned());
    }
    state.ending.as_ref()?.reason.clone()
}

/// Whether an engine is still in charge of a run.
pub(super) fn has_engine(state: &RunState, status: RunStatus) -> bool {
    state.ending.is_none() && status != RunStatus::Crashed
}
