//! How far a phase has come with its items or its tasks.

use serde::Serialize;

use super::status::ShownTaskStatus;
use super::unit_label;
use crate::model::{PhaseStatus, UnitPath};
use crate::store::RunState;
use crate::store::swarm::SwarmState;

#[derive(Serialize)]
pub struct Progress {
    pub phase: String,
    pub total: usize,
    pub succeeded: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl Progress {
    /// None for a unit that has no items, or has not started any.
    pub fn of_items(state: &RunState, path: &UnitPath) -> Option<Self> {
        let total = state.units.get(path)?.item_count?;
        let ended = (0..total).filter_map(|index| state.conclusion(&path.item(index)));
        let statuses = Vec::from_iter(ended.map(|it| it.result.status));
        let count = |status| statuses.iter().filter(|it| **it == status).count();
        Some(Self {
            phase: unit_label(state, path),
            total,
            succeeded: count(PhaseStatus::Succeeded),
            failed: count(PhaseStatus::Failed),
            skipped: count(PhaseStatus::Skipped),
        })
    }

    pub fn of_tasks(state: &RunState, path: &UnitPath, swarm: &SwarmState) -> Self {
        let figures = state.figures(swarm);
        Self {
            phase: unit_label(state, path),
            total: figures.tasks.len(),
            succeeded: ShownTaskStatus::Complete.tasks(&figures).len(),
            failed: ShownTaskStatus::Failed.tasks(&figures).len(),
            skipped: 0,
        }
    }

    /// Such as `3 of 40`, or `3 of 40, 1 failed`.
    pub fn brief(&self) -> String {
        let mut text = format!("{} of {}", self.succeeded, self.total);
        for (count, word) in [(self.failed, "failed"), (self.skipped, "skipped")] {
            if count > 0 {
                text += &format!(", {count} {word}");
            }
        }
        text
    }
}
