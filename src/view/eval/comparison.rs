//! Compares two variants task by task, so that hard and easy tasks do not blur their difference.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Counted;
use crate::base::statistics::{ERROR_RATE, chance_of_such_a_lead};
use crate::model::eval::{AttemptResult, AttemptVerdict};

#[derive(Serialize)]
pub(super) struct Comparison {
    /// The name of the other variant.
    pub with: String,
    /// On how many tasks this one was solved more often, less often, and as often.
    pub better: u32,
    pub worse: u32,
    pub same: u32,
    /// How often two equal variants would differ this much. None if they share no task.
    pub p_value: Option<f64>,
    pub verdict: ComparisonVerdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ComparisonVerdict {
    Better,
    Worse,
    TooFewTasks,
}

impl Comparison {
    /// `comparisons` is how many the eval makes. Each is held to a share of the error rate, or one
    /// of several equal workflows would often stand out by chance.
    pub fn of(own: &Counted, other: &Counted, others_name: &str, comparisons: usize) -> Self {
        let score = |result: &AttemptResult| i32::from(result.verdict == AttemptVerdict::Solved);
        let mut leads = BTreeMap::<usize, i32>::new();
        for (key @ (task, _), result) in own {
            if let Some(others_result) = other.get(key) {
                *leads.entry(*task).or_default() += score(result) - score(others_result);
            }
        }
        let tasks_where = |sign| leads.values().filter(|lead| lead.signum() == sign).count() as u32;
        let better = tasks_where(1);
        let worse = tasks_where(-1);
        let chance = chance_of_such_a_lead(better, worse);
        let verdict = if chance > ERROR_RATE / comparisons as f64 {
            ComparisonVerdict::TooFewTasks
        } else if better > worse {
            ComparisonVerdict::Better
        } else {
            ComparisonVerdict::Worse
        };
        Self {
            with: others_name.to_owned(),
            better,
            worse,
            same: tasks_where(0),
            p_value: (!leads.is_empty()).then_some(chance),
            verdict,
        }
    }
}
