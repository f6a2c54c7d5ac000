//! Counts a panel's verdicts.

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use crate::base::text;
use crate::engine::reply::verdict::severity_of;
use crate::harness::Registry;
use crate::language::plan::Review;
use crate::model::{
    Caveat, CaveatKind, Finding, PanelTerms, PanelVerdict, ReviewResult, SeatAnswer, SeatResult,
    SeatTerms, Verdict,
};

/// What a panel came to.
pub struct PanelOutcome {
    pub result: ReviewResult,
    /// Each seat's answer, or None for a seat that gave none. It is empty if no seat was asked.
    pub answers: Vec<Option<SeatAnswer>>,
    /// Whether no seat was asked, because a panel rejected this same work before a resume.
    pub is_from_earlier_try: bool,
}

#[derive(Clone, Debug)]
pub enum SeatState {
    /// The seat may yet answer.
    Waiting,
    /// None of the seat's models gave a clear verdict.
    NoAnswer(SeatResult),
    Answered(SeatAnswer),
}

impl SeatState {
    fn answer(&self) -> Option<&SeatAnswer> {
        match self {
            Self::Answered(answer) => Some(answer),
            Self::Waiting | Self::NoAnswer(_) => None,
        }
    }

    fn approval(&self) -> Option<&SeatAnswer> {
        self.answer()
            .filter(|answer| answer.verdict == Verdict::Approve)
    }

    fn into_result(self) -> Option<SeatResult> {
        match self {
            Self::Waiting => None,
            Self::NoAnswer(result) => Some(result),
            Self::Answered(answer) => Some(SeatResult {
                model: answer.model,
                verdict: Some(answer.verdict),
                summary: answer.summary,
            }),
        }
    }
}

/// What it takes for a panel to approve: its quorum, its required seats, `cross_lineage` and
/// `block_on`.
#[derive(Clone, Copy)]
pub struct PanelRules<'a> {
    pub review: &'a Review,
    /// Tells each model's lineage.
    pub harnesses: &'a Registry,
}

impl PanelRules<'_> {
    /// How many approvals count towards the quorum.
    fn approvals(self, seats: &[SeatState]) -> usize {
        let approvals = seats.iter().filter_map(SeatState::approval);
        if !self.review.cross_lineage {
            return approvals.count();
        }
        let lineages = approvals.map(|answer| self.harnesses.lineage(&answer.model));
        lineages.collect::<HashSet<_>>().len()
    }

    /// Whether the work would be approved if each seat that `is_assumed` picks out approved too.
    fn would_approve(self, seats: &[SeatState], is_assumed: impl Fn(&SeatState) -> bool) -> bool {
        let mut answers = seats.iter().filter_map(SeatState::answer);
        if answers.any(|answer| blocking_finding(self.review, &answer.findings).is_some()) {
            return false;
        }
        let assumed = seats.iter().filter(|seat| is_assumed(seat)).count();
        let has_quorum = self.approvals(seats) + assumed >= self.review.quorum as usize;
        let approves = |state: &SeatState| is_assumed(state) || state.approval().is_some();
        let mut states_and_seats = seats.iter().zip(&self.review.seats);
        has_quorum && states_and_seats.all(|(state, seat)| approves(state) || !seat.required)
    }

    fn approves(self, seats: &[SeatState]) -> bool {
        self.would_approve(seats, |_| false)
    }

    /// Whether the seats that have yet to answer can no longer change whether the work is approved.
    pub fn is_decided(self, seats: &[SeatState]) -> bool {
        let is_waiting = |seat: &SeatState| matches!(seat, SeatState::Waiting);
        self.approves(seats) || !self.would_approve(seats, is_waiting)
    }

    pub fn tally(self, mut seats: Vec<SeatState>) -> PanelOutcome {
        // A seat that approves with a finding that blocks has in effect asked for changes.
        for seat in &mut seats {
            if let SeatState::Answered(answer) = seat
                && blocking_finding(self.review, &answer.findings).is_some()
            {
                answer.verdict = Verdict::RequestChanges;
            }
        }
        let verdict = if self.approves(&seats) {
            PanelVerdict::Approved
        } else if self.would_approve(&seats, |seat| seat.answer().is_none()) {
            PanelVerdict::Inconclusive
        } else {
            PanelVerdict::Rejected
        };
        let answers = Vec::from_iter(seats.iter().map(|seat| seat.answer().cloned()));
        let findings = answers.iter().flatten().flat_map(|answer| &answer.findings);
        let result = ReviewResult {
            verdict,
            approvals: self.approvals(&seats) as u32,
            findings: findings.cloned().collect(),
            seats: seats
                .into_iter()
                .filter_map(SeatState::into_result)
                .collect(),
        };
        PanelOutcome {
            result,
            answers,
            is_from_earlier_try: false,
        }
    }
}

impl PanelOutcome {
    /// The outcome of a panel that has already been recorded.
    pub fn from_journal(result: ReviewResult) -> Self {
        Self {
            result,
            answers: Vec::new(),
            is_from_earlier_try: false,
        }
    }

    /// The approval of a change that `skip_paths` lets through.
    pub fn not_needed() -> Self {
        let result = ReviewResult {
            verdict: PanelVerdict::Approved,
            approvals: 0,
            findings: Vec::new(),
            seats: Vec::new(),
        };
        Self {
            result,
            answers: Vec::new(),
            is_from_earlier_try: false,
        }
    }

    /// How many findings each seat made.
    pub fn findings_by_seat(&self) -> Vec<usize> {
        let count = |answer: &Option<SeatAnswer>| answer.as_ref().map_or(0, |it| it.findings.len());
        self.answers.iter().map(count).collect()
    }

    pub fn terms(&self, review: &Review) -> PanelTerms {
        let is_blocked = blocking_finding(review, &self.result.findings).is_some();
        let seats = review.seats.iter().map(|seat| SeatTerms {
            persona: seat.agent.persona.as_ref().map(|it| it.name.clone()),
            required: seat.required,
        });
        PanelTerms {
            quorum: review.quorum,
            cross_lineage: review.cross_lineage,
            blocked_on: review.block_on.filter(|_| is_blocked),
            seats: seats.collect(),
        }
    }

    /// A caveat for each seat that asked for changes and was outvoted.
    pub fn dissents(&self) -> Vec<Caveat> {
        if self.result.verdict != PanelVerdict::Approved {
            return Vec::new();
        }
        let answers = self.answers.iter().flatten();
        answers
            .filter(|answer| answer.verdict == Verdict::RequestChanges)
            .map(dissent)
            .collect()
    }

    /// Why the outcome is not an approval. None if it is one.
    pub fn failure(&self, review: &Review) -> Option<String> {
        if let Some(finding) = blocking_finding(review, &self.result.findings) {
            let finding = text::headline(&finding.to_string(), 200);
            return Some(format!("the review rejected it (`block_on`): {finding}"));
        }
        let needed = text::count(review.quorum as usize, "approval");
        let mut count = format!("{} of {needed} needed", self.result.approvals);
        if review.cross_lineage {
            count += ", counting one for each lineage";
        }
        match self.result.verdict {
            PanelVerdict::Approved => None,
            PanelVerdict::Inconclusive => {
                let unanswered = self
                    .result
                    .seats
                    .iter()
                    .filter(|seat| seat.verdict.is_none());
                let errors = text::list(unanswered.map(|seat| &seat.summary), 5);
                Some(format!("the review is inconclusive ({count}): {errors}"))
            }
            PanelVerdict::Rejected => Some(match self.first_objection() {
                Some(why) => format!("the review rejected it ({count}): {why}"),
                None => format!("the review rejected it ({count})"),
            }),
        }
    }

    /// One line of why changes were asked for: a seat's summary, or else the first finding.
    fn first_objection(&self) -> Option<String> {
        let objections = self.result.objections();
        let mut summaries = objections.map(|seat| text::headline(&seat.summary, 200));
        summaries.find(|summary| !summary.is_empty()).or_else(|| {
            let finding = self.result.findings.first()?;
            Some(text::headline(&finding.to_string(), 200))
        })
    }
}

/// The first finding that is at or above the review's `block_on`.
fn blocking_finding<'f>(review: &Review, findings: &'f [Finding]) -> Option<&'f Finding> {
    let threshold = review.block_on?;
    findings.iter().find(|it| severity_of(it) >= threshold)
}

fn dissent(answer: &SeatAnswer) -> Caveat {
    let mut reasons = vec![text::headline(&answer.summary, 200)];
    for finding in &answer.findings {
        reasons.push(text::headline(&finding.to_string(), 200));
    }
    reasons.retain(|reason| !reason.is_empty());
    let reasons = text::list(reasons, 4);
    let text = format!(
        "{} asked for changes, and was outvoted: {reasons}",
        answer.model
    );
    Caveat::new(CaveatKind::Dissent, text.trim_end_matches([':', ' ']))
}
