//! A review panel: its seats run side by side, and each to its end.

use futures_util::future::join_all;

use super::chain::Turn;
use super::context::Context;
use super::items::gather;
use super::{Abort, Engine, Halt, verdict};
use crate::compile::plan::{Phase, Review};
use crate::git::CommitId;
use crate::harness::Model;
use crate::prompts::{self};
use crate::runner::{Keep, Role};
use crate::store::{Answer, Conversation, Event, PanelVerdict, ReviewResult, SeatResult, Verdict};
use crate::text;

pub struct Submission<'a> {
    pub round: u32,
    /// Where the diff begins, unless the review says otherwise.
    pub since: Option<&'a CommitId>,
    pub commit: Option<&'a CommitId>,
    /// None for a phase that only reviews.
    pub author: Option<Author<'a>>,
    pub earlier: &'a [(u32, ReviewResult)],
    /// What seats have already said of this very work.
    pub answers: Vec<Option<Answer>>,
}

pub struct Author<'a> {
    pub task: &'a str,
    pub reply: &'a str,
    pub conversation: Option<&'a Conversation>,
    pub passed_check: Option<&'a str>,
}

pub struct Panel {
    pub result: ReviewResult,
    pub answers: Vec<Option<Answer>>,
}

impl Panel {
    fn tally(review: &Review, said: Vec<Result<Answer, SeatResult>>) -> Self {
        let answers: Vec<_> = said.iter().map(|seat| seat.as_ref().ok().cloned()).collect();
        let carries = |counts: fn(Option<Verdict>) -> bool| {
            let votes = answers.iter().map(|answer| counts(answer.as_ref().map(|answer| answer.verdict)));
            let enough = votes.clone().filter(|counts| *counts).count() >= review.quorum as usize;
            enough && votes.zip(&review.seats).all(|(counts, seat)| counts || !seat.required)
        };
        let verdict = match () {
            () if carries(|vote| vote == Some(Verdict::Approve)) => PanelVerdict::Approved,
            () if carries(|vote| vote != Some(Verdict::RequestChanges)) => PanelVerdict::Inconclusive,
            () => PanelVerdict::Rejected,
        };
        let as_seat =
            |answer: Answer| SeatResult { model: answer.model, verdict: Some(answer.verdict), summary: answer.summary };
        let result = ReviewResult {
            verdict,
            approvals: answers.iter().flatten().filter(|answer| answer.verdict == Verdict::Approve).count() as u32,
            findings: answers.iter().flatten().flat_map(|answer| answer.findings.clone()).collect(),
            seats: said.into_iter().map(|seat| seat.map_or_else(|silent| silent, as_seat)).collect(),
        };
        Self { result, answers }
    }

    /// Why it is not an approval, if it is not.
    pub fn shortfall(&self, review: &Review) -> Option<String> {
        let ReviewResult { verdict, approvals, findings, seats } = &self.result;
        let count = format!("{approvals} of {} needed", text::count(review.quorum as usize, "approval"));
        let silent = seats.iter().filter(|seat| seat.verdict.is_none()).map(|seat| &seat.summary);
        let objection =
            self.result.objections().map(|seat| text::headline(&seat.summary, 200)).find(|summary| !summary.is_empty());
        let objection = objection.or_else(|| findings.first().map(|finding| text::headline(&finding.to_string(), 200)));
        match verdict {
            PanelVerdict::Approved => None,
            PanelVerdict::Inconclusive => {
                Some(format!("the review is inconclusive ({count}): {}", text::list(silent, 5)))
            }
            PanelVerdict::Rejected => Some(format!(
                "the review rejected it ({count}){}",
                objection.map(|why| format!(": {why}")).unwrap_or_default()
            )),
        }
    }
}

impl Engine<'_> {
    pub(super) async fn convene(
        &self,
        context: &Context,
        phase: &Phase,
        review: &Review,
        submission: Submission<'_>,
    ) -> Result<Panel, Abort> {
        let papers = self.papers(context, review, &submission).await?;
        let conversation = submission.author.as_ref().and_then(|author| author.conversation);
        let (round, about) = (submission.round, conversation.map(|conversation| conversation.last_call));
        let seats: Vec<_> =
            review.seats.iter().map(|seat| (&seat.agent.written, seat.agent.access, seat.required)).collect();
        let inputs = (about, context.files(submission.commit), &papers.prompt, &context.env, review.quorum, seats);
        let step = context.step(&format!("round[{round}]/review"), &inputs);
        let recorded = self.journal.state().reviews.get(&step).cloned();
        // Later rounds were built on it, so it stands even if a seat that was silent could answer now.
        if let Some(result) = recorded.filter(|result| about.is_some() && result.objections().next().is_some()) {
            return Ok(Panel { result, answers: Vec::new() });
        }
        let choices = self.spread(review, conversation.map(|conversation| &conversation.model));
        let seats = review.seats.iter().zip(choices).enumerate().map(async |(index, (seat, choice))| {
            if let Some(Some(answer)) = submission.answers.get(index) {
                return Ok(Ok(answer.clone()));
            }
            let name = format!("round[{round}]/seat[{index}]");
            let holder = format!("{}/{name}", context.path);
            let turn = Turn {
                name,
                role: Role::Reviewer,
                round,
                agent: &seat.agent,
                chain: &self.resolve_chain(&seat.agent, choice),
                prompt: &papers.prompt,
                conversation: None,
                about,
                start: submission.commit,
                keep: Keep::Nothing,
                limits: phase.timeouts.for_agent(),
                holder: &holder,
                attached_diff: papers.attached_diff.as_ref(),
                is_follow_up: submission.author.is_some(),
            };
            let said = self.hear_seat(context, turn, &papers.material).await;
            self.runner.release(&holder);
            said
        });
        let panel = Panel::tally(review, gather(join_all(seats).await)?);
        if self.journal.state().reviews.get(&step) != Some(&panel.result) {
            self.record(Event::Reviewed { step, path: context.path.clone(), round, review: panel.result.clone() })?;
        }
        Ok(panel)
    }

    /// What `auto` means for each seat: the lineage with the fewest seats so far, and the author's last.
    fn spread(&self, review: &Review, author: Option<&Model>) -> Vec<Option<&Model>> {
        let lineage = |model: &Model| self.plan.harnesses.get(&model.harness).map(|harness| harness.lineage(model));
        let has_auto = |seat: &crate::compile::plan::Seat| seat.agent.chain.iter().any(Model::is_auto);
        let installed = if review.seats.iter().any(has_auto) { self.installed() } else { Vec::new() };
        let mut seated: Vec<_> = review.seats.iter().filter_map(|seat| lineage(seat.agent.chain.first()?)).collect();
        let authors = author.and_then(lineage);
        let mut choose = |seat| {
            let use_of = |model: &&&Model| {
                (
                    seated.iter().filter(|other| lineage(model).as_ref() == Some(other)).count(),
                    lineage(model) == authors,
                )
            };
            let choice = *installed.iter().filter(|_| has_auto(seat)).min_by_key(use_of)?;
            seated.extend(lineage(choice));
            Some(choice)
        };
        review.seats.iter().map(&mut choose).collect()
    }

    /// Only no answer moves a seat down its chain.
    async fn hear_seat(
        &self,
        context: &Context,
        mut turn: Turn<'_>,
        material: &str,
    ) -> Result<Result<Answer, SeatResult>, Halt> {
        let name = turn.name.clone();
        let mut position = 0;
        loop {
            let asked = Turn { name: format!("{name}/model[{position}]"), ..turn.clone() };
            let first = match self.take_turn(context, asked).await? {
                Ok(reply) => reply,
                Err(silence) => {
                    return Ok(Err(SeatResult { model: silence.model, verdict: None, summary: silence.error }));
                }
            };
            let model = &first.conversation.model;
            if let Some(answer) = verdict::parse(&first.outcome.output, material, model) {
                return Ok(Ok(answer));
            }
            let again = Turn {
                name: format!("{name}/model[{position}]/again"),
                chain: std::slice::from_ref(model),
                prompt: &prompts::verdict_again(),
                conversation: Some(&first.conversation),
                is_follow_up: true,
                ..turn.clone()
            };
            let second = self.take_turn(context, again).await?.ok();
            if let Some(mut answer) = second.and_then(|second| verdict::parse(&second.outcome.output, material, model))
            {
                // The reasons were most likely in the first reply.
                if answer.summary.is_empty() && answer.findings.is_empty() {
                    answer.summary = text::abridge(first.outcome.output.trim(), 16 << 10).into_owned();
                }
                return Ok(Ok(answer));
            }
            turn.chain = &turn.chain[turn.chain.iter().position(|other| other == model).map_or(0, |used| used + 1)..];
            if turn.chain.is_empty() {
                let summary = format!("{model} gave no clear verdict, even when asked again");
                return Ok(Err(SeatResult { model: model.clone(), verdict: None, summary }));
            }
            position += 1;
        }
    }
}
