//! Counts a panel's votes.

use std::collections::HashSet;

use crate::compile::plan::Review;
use crate::harness::Registry;
use crate::store::{Answer, PanelVerdict, ReviewResult, SeatResult, Verdict};
use crate::text;

pub struct Panel {
    pub result: ReviewResult,
    pub answers: Vec<Option<Answer>>,
}

/// How a seat stands.
#[derive(Clone, Debug)]
pub enum Said {
    NotYet,
    Nothing(SeatResult),
    Answer(Answer),
}

impl Said {
    fn answer(&self) -> Option<&Answer> {
        if let Self::Answer(answer) = self {
            Some(answer)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub review: &'a Review,
    pub harnesses: &'a Registry,
}

impl Rules<'_> {
    fn approvals(self, said: &[Said]) -> usize {
        let approvers = said
            .iter()
            .filter_map(Said::answer)
            .filter(|answer| answer.verdict == Verdict::Approve);
        match self.review.cross_lineage {
            true => approvers
                .map(|answer| self.harnesses.lineage(&answer.model))
                .collect::<HashSet<_>>()
                .len(),
            false => approvers.count(),
        }
    }

    /// Whether it would be approved if the seats that are `supposed` to all approved.
    fn carries(self, said: &[Said], supposed: impl Fn(&Said) -> bool) -> bool {
        let approves = |said: &Said| {
            supposed(said)
                || said
                    .answer()
                    .is_some_and(|answer| answer.verdict == Verdict::Approve)
        };
        let enough = self.approvals(said) + said.iter().filter(|said| supposed(said)).count()
            >= self.review.quorum as usize;
        enough
            && said
                .iter()
                .zip(&self.review.seats)
                .all(|(said, seat)| !seat.required || approves(said))
    }

    /// Whether the seats still to answer can no longer make a difference to approval.
    pub fn is_decided(self, said: &[Said]) -> bool {
        self.carries(said, |_| false) || !self.carries(said, |said| matches!(said, Said::NotYet))
    }

    pub fn tally(self, said: Vec<Said>) -> Panel {
        let verdict = match () {
            () if self.carries(&said, |_| false) => PanelVerdict::Approved,
            () if self.carries(&said, |said| said.answer().is_none()) => PanelVerdict::Inconclusive,
            () => PanelVerdict::Rejected,
        };
        let (approvals, answers) = (
            self.approvals(&said) as u32,
            Vec::from_iter(said.iter().map(|said| said.answer().cloned())),
        );
        let findings = answers
            .iter()
            .flatten()
            .flat_map(|answer| answer.findings.clone())
            .collect();
        let seats = said.into_iter().filter_map(|said| match said {
            Said::NotYet => None,
            Said::Nothing(seat) => Some(seat),
            Said::Answer(answer) => Some(SeatResult {
                model: answer.model,
                verdict: Some(answer.verdict),
                summary: answer.summary,
            }),
        });
        Panel {
            result: ReviewResult {
                verdict,
                approvals,
                findings,
                seats: seats.collect(),
            },
            answers,
        }
    }
}

impl Panel {
    /// For a change that `skip_paths` lets through.
    pub fn not_needed() -> Self {
        Self {
            result: ReviewResult {
                verdict: PanelVerdict::Approved,
                approvals: 0,
                findings: Vec::new(),
                seats: Vec::new(),
            },
            answers: Vec::new(),
        }
    }

    /// Why it is not an approval, if it is not.
    pub fn shortfall(&self, review: &Review) -> Option<String> {
        let ReviewResult {
            verdict,
            approvals,
            findings,
            seats,
        } = &self.result;
        let lineages = if review.cross_lineage {
            ", counting one for each lineage"
        } else {
            ""
        };
        let count = format!(
            "{approvals} of {} needed{lineages}",
            text::count(review.quorum as usize, "approval")
        );
        let silent = seats
            .iter()
            .filter(|seat| seat.verdict.is_none())
            .map(|seat| &seat.summary);
        let objection = self
            .result
            .objections()
            .map(|seat| text::headline(&seat.summary, 200))
            .find(|summary| !summary.is_empty());
        let objection = objection.or_else(|| {
            findings
                .first()
                .map(|finding| text::headline(&finding.to_string(), 200))
        });
        match verdict {
            PanelVerdict::Approved => None,
            PanelVerdict::Inconclusive => Some(format!(
                "the review is inconclusive ({count}): {}",
                text::list(silent, 5)
            )),
            PanelVerdict::Rejected => Some(format!(
                "the review rejected it ({count}){}",
                objection.map(|why| format!(": {why}")).unwrap_or_default()
            )),
        }
    }
}
