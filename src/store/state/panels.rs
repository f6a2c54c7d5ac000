//! The record of each panel, and what the author has made of its findings.

use std::collections::BTreeMap;
use std::ops::Range;

use super::RunState;
use crate::model::{CallId, FindingState, PanelTerms, ReviewResult, UnitPath};

/// A panel that has come to its verdict.
#[derive(Debug)]
pub struct PanelRecord {
    pub seq: u64,
    pub path: UnitPath,
    pub round: u32,
    pub review: ReviewResult,
    /// How many of the review's findings each seat made, in order.
    pub findings_by_seat: Vec<usize>,
    pub terms: Option<PanelTerms>,
    /// The author's mark for each finding that has one, by the finding's index.
    pub marks: BTreeMap<usize, FindingState>,
}

impl PanelRecord {
    /// The indexes of one seat's findings among those of the review.
    pub fn findings_of_seat(&self, seat: usize) -> Range<usize> {
        let all = self.review.findings.len();
        let end_of = |seats: usize| {
            let counts = self.findings_by_seat.iter().take(seats);
            counts.sum::<usize>().min(all)
        };
        end_of(seat)..end_of(seat + 1)
    }
}

impl RunState {
    pub(super) fn mark_findings(
        &mut self,
        call: CallId,
        round: u32,
        marks: &[(usize, FindingState)],
    ) {
        self.marking_calls.insert(call);
        let Some(call) = self.calls.get(&call) else {
            return;
        };
        let mut records = self.panel_records.iter_mut();
        let answered = records.rfind(|it| it.path == call.path && it.round == round);
        if let Some(record) = answered {
            record.marks.extend(marks.iter().copied());
        }
    }
}
