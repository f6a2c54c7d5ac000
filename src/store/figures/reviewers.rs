//! What each model has found as a reviewer, and what became of that.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::Calls;
use crate::model::{Finding, FindingState, PanelVerdict, Role, Verdict};
use crate::store::{PanelRecord, RunState};

/// Reviewers who see the same problem often name neighbouring lines.
const NEARBY_LINES: u64 = 3;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReviewerFigures {
    pub calls: Calls,
    /// How many verdicts it gave.
    pub reviews: u32,
    /// How many of those asked for changes.
    pub rejections: u32,
    /// How often its seat ended with no verdict.
    pub silences: u32,
    pub raised: u32,
    /// How many of its verdicts stood beside another seat's.
    pub shared_reviews: u32,
    /// The findings in those that no other seat had.
    pub unique: u32,
    pub fixed: u32,
    pub disputed: u32,
}

impl ReviewerFigures {
    pub fn add(&mut self, other: &Self) {
        self.calls.add(other.calls);
        self.reviews += other.reviews;
        self.rejections += other.rejections;
        self.silences += other.silences;
        self.raised += other.raised;
        self.shared_reviews += other.shared_reviews;
        self.unique += other.unique;
        self.fixed += other.fixed;
        self.disputed += other.disputed;
    }

    fn count_verdict(&mut self, panel: &PanelRecord, seat: usize, verdict: Verdict) {
        let findings = &panel.review.findings;
        let own = panel.findings_of_seat(seat);
        self.reviews += 1;
        self.rejections += u32::from(verdict == Verdict::RequestChanges);
        self.raised += own.len() as u32;
        for index in own.clone() {
            match panel.marks.get(&index) {
                Some(FindingState::Fixed) => self.fixed += 1,
                Some(FindingState::Disputed) => self.disputed += 1,
                None => {}
            }
        }
        let verdicts = panel.review.seats.iter().filter_map(|seat| seat.verdict);
        if verdicts.count() < 2 {
            return;
        }
        self.shared_reviews += 1;
        for finding in &findings[own.clone()] {
            let mut others = findings[..own.start].iter().chain(&findings[own.end..]);
            self.unique += u32::from(!others.any(|other| are_alike(finding, other)));
        }
    }
}

pub fn by_model(state: &RunState) -> BTreeMap<String, ReviewerFigures> {
    let mut reviewers = BTreeMap::<String, ReviewerFigures>::new();
    for call in state.calls.values().filter(|call| call.is_paid_for()) {
        if let Some(model) = call.request.work.model()
            && call.request.role == Role::Reviewer
        {
            let reviewer = reviewers.entry(model.to_string()).or_default();
            reviewer.calls.count(call);
        }
    }
    let mut later_panels = HashMap::<_, &PanelRecord>::new();
    for panel in state.panel_records.iter().rev() {
        let later = later_panels.insert((&panel.path, panel.round), panel);
        // A resume asks only the silent seats, and records the others' verdicts once more.
        let later = later.filter(|_| panel.review.verdict == PanelVerdict::Inconclusive);
        for (index, seat) in panel.review.seats.iter().enumerate() {
            let reviewer = reviewers.entry(seat.model.to_string()).or_default();
            match seat.verdict {
                None => reviewer.silences += 1,
                Some(_) if later.is_some_and(|it| it.review.seats.get(index) == Some(seat)) => {}
                Some(verdict) => reviewer.count_verdict(panel, index, verdict),
            }
        }
    }
    reviewers
}

/// Whether two findings are likely about the same problem: they are at nearly the same place, or
/// they share most of their words and name no different files.
fn are_alike(one: &Finding, other: &Finding) -> bool {
    if let (Some(file), Some(other_file)) = (&one.file, &other.file) {
        if file.trim_start_matches("./") != other_file.trim_start_matches("./") {
            return false;
        }
        if let (Some(line), Some(other_line)) = (one.line, other.line)
            && line.abs_diff(other_line) <= NEARBY_LINES
        {
            return true;
        }
    }
    let words = words_of(one);
    let other_words = words_of(other);
    2 * words.intersection(&other_words).count() > words.union(&other_words).count()
}

fn words_of(finding: &Finding) -> HashSet<String> {
    let words = finding.message.split(|it: char| !it.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(file: Option<&str>, line: Option<u64>, message: &str) -> Finding {
        Finding {
            severity: None,
            file: file.map(str::to_owned),
            line,
            message: message.to_owned(),
        }
    }

    #[test]
    fn findings_are_alike_by_their_place_or_by_their_words() {
        let first = finding(Some("a.rs"), Some(10), "The index can overflow.");
        for (file, line, message, expected) in [
            (Some("./a.rs"), Some(13), "Use checked_add", true),
            (Some("a.rs"), Some(14), "Use checked_add", false),
            (Some("b.rs"), Some(10), "The index can overflow.", false),
            (None, None, "the index may overflow", true),
            (None, None, "The name can be clearer.", false),
        ] {
            let second = finding(file, line, message);
            assert_eq!(are_alike(&first, &second), expected, "{second}");
        }
    }
}
