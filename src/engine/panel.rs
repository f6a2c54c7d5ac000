//! A review panel: its seats run side by side, and each to its end.

use futures_util::future::join_all;

use super::chain::Turn;
use super::context::Context;
use super::items::gather;
use super::papers::Papers;
use super::seating::Seating;
use super::tally::{Panel, Rules, Said};
use super::{Abort, Engine, Halt, verdict};
use crate::compile::plan::{Review, Timeouts};
use crate::digest::Digest;
use crate::git::CommitId;
use crate::harness::{Failure, FailureKind};
use crate::runner::{Keep, Role};
use crate::store::{Answer, Conversation, Event, ReviewResult, SeatResult};
use crate::{prompts, text};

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

impl Engine<'_> {
    pub(super) async fn convene(
        &self,
        context: &Context,
        timeouts: Timeouts,
        review: &Review,
        submission: Submission<'_>,
    ) -> Result<Panel, Abort> {
        let Some(papers) = self.papers(context, review, &submission).await? else {
            return Ok(Panel::not_needed());
        };
        let conversation = submission
            .author
            .as_ref()
            .and_then(|author| author.conversation);
        let (round, about) = (
            submission.round,
            conversation.map(|conversation| conversation.last_call),
        );
        let seats: Vec<_> = review
            .seats
            .iter()
            .map(|seat| (seat.agent.identity(), seat.required))
            .collect();
        let rules = (review.quorum, review.cross_lineage, seats);
        let inputs = (
            about,
            context.files(submission.commit),
            &papers.gist,
            &context.env,
            rules,
        );
        let step = context.step(&format!("round[{round}]/review"), &inputs);
        let recorded = self.journal.state().reviews.get(&step).cloned();
        // Later rounds were built on it, so it stands even if a seat that was silent could answer now.
        if let Some(result) =
            recorded.filter(|result| about.is_some() && result.objections().next().is_some())
        {
            return Ok(Panel {
                result,
                answers: Vec::new(),
            });
        }
        let indices = 0..review.seats.len();
        let carried = |index| {
            submission
                .answers
                .get(index)
                .cloned()
                .flatten()
                .map_or(Said::NotYet, Said::Answer)
        };
        let seating = Seating {
            rules: Rules {
                review,
                harnesses: &self.plan.harnesses,
            },
            chains: self.seat_chains(
                context,
                review,
                conversation.map(|conversation| &conversation.model),
            ),
            holders: indices
                .clone()
                .map(|index| format!("{}/round[{round}]/seat[{index}]", context.path))
                .collect(),
            said: indices.clone().map(carried).collect::<Vec<_>>().into(),
        };
        let unheard = indices.filter(|index| matches!(carried(*index), Said::NotYet));
        let seats = unheard.map(async |index| {
            let agent = &review.seats[index].agent;
            let turn = Turn {
                name: format!("round[{round}]/seat[{index}]"),
                role: Role::Reviewer,
                round,
                agent,
                chain: &seating.chains[index],
                seat: Some((&seating, index)),
                is_pinned: false,
                spent: &[],
                prompt: &prompts::with_persona(agent.persona.as_ref(), &papers.prompt),
                gist: &papers.gist,
                conversation: None,
                about,
                start: submission.commit,
                keep: Keep::Nothing,
                timeouts,
                holder: &seating.holders[index],
                attached_diff: papers.attached_diff.as_ref(),
                is_follow_up: submission.author.is_some(),
            };
            let said = self.hear_seat(context, turn, &papers).await;
            self.runner.release(&seating.holders[index]);
            said.map(|said| seating.said.borrow_mut()[index] = said)
        });
        gather(join_all(seats).await)?;
        let panel = seating.rules.tally(seating.said.take());
        if self.journal.state().reviews.get(&step) != Some(&panel.result) {
            let count =
                |answer: &Option<Answer>| answer.as_ref().map_or(0, |answer| answer.findings.len());
            let (review, findings_by_seat) = (
                panel.result.clone(),
                panel.answers.iter().map(count).collect(),
            );
            self.record(Event::Reviewed {
                step,
                path: context.path.clone(),
                round,
                review,
                findings_by_seat,
            })?;
        }
        Ok(panel)
    }

    /// Only no answer moves a seat down its chain.
    async fn hear_seat(
        &self,
        context: &Context,
        turn: Turn<'_>,
        papers: &Papers,
    ) -> Result<Said, Halt> {
        let (mut spent, mut position) = (Vec::new(), 0);
        loop {
            let name = format!("{}/model[{position}]", turn.name);
            position += 1;
            let first = match self
                .take_turn(
                    context,
                    Turn {
                        name: name.clone(),
                        spent: &spent,
                        ..turn.clone()
                    },
                )
                .await?
            {
                Ok(reply) => reply,
                Err(silence) => {
                    let summary = silence.error;
                    return Ok(Said::Nothing(SeatResult {
                        model: silence.model,
                        verdict: None,
                        summary,
                    }));
                }
            };
            let model = &first.conversation.model;
            if let Some(answer) = verdict::parse(&first.outcome.output, &papers.material, model) {
                return Ok(Said::Answer(answer));
            }
            let again = Turn {
                name: format!("{name}/again"),
                chain: std::slice::from_ref(model),
                is_pinned: true,
                prompt: &prompts::verdict_again(),
                gist: &Digest::default(),
                conversation: Some(&first.conversation),
                is_follow_up: true,
                ..turn.clone()
            };
            let second = self.take_turn(context, again).await?.ok();
            if let Some(mut answer) = second
                .and_then(|second| verdict::parse(&second.outcome.output, &papers.material, model))
            {
                // The reasons were most likely in the first reply.
                if answer.summary.is_empty() && answer.findings.is_empty() {
                    answer.summary =
                        text::abridge(first.outcome.output.trim(), 16 << 10).into_owned();
                }
                return Ok(Said::Answer(answer));
            }
            spent.extend(first.passed_over);
            spent.push((
                model.clone(),
                Failure::new(
                    FailureKind::NoAnswer,
                    "it gave no clear verdict, even when asked again",
                ),
            ));
        }
    }
}
