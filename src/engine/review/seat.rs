//! Gets a clear verdict from one seat of a panel.

use super::input::ReviewInput;
use super::panel::Submission;
use super::seating::Seating;
use super::tally::SeatState;
use crate::base::digest::Digest;
use crate::base::text;
use crate::engine::agent::turn::{Purpose, Reply, ReviewerTurn, Turn};
use crate::engine::context::Context;
use crate::engine::reply::verdict::{self, MAX_SUMMARY_BYTES, UnclearVerdict};
use crate::engine::{Engine, Halt};
use crate::language::plan::Timeouts;
use crate::model::{Failure, FailureKind, Model, SeatAnswer, SeatResult, TurnName};
use crate::prompts;

/// What the turns of all seats have in common, in one round of one panel.
pub struct SeatTurns<'a> {
    pub engine: &'a Engine<'a>,
    pub context: &'a Context,
    pub timeouts: Timeouts,
    pub submission: &'a Submission<'a>,
    pub input: &'a ReviewInput,
    pub seating: &'a Seating<'a>,
}

impl SeatTurns<'_> {
    /// Asks a seat's models in turn until one gives a clear verdict. A request for changes is such
    /// a verdict, so it never moves the seat on to another model.
    pub async fn ask(&self, seat: usize) -> Result<SeatState, Halt> {
        let persona = self.seating.rules.review.seats[seat].agent.persona.as_ref();
        let prompt = prompts::with_persona(persona, &self.input.prompt);
        let mut ruled_out = Vec::new();
        let mut unclear = 0;
        loop {
            let turn = self.turn(seat, TurnName::Seat { seat, unclear }, &prompt, &ruled_out);
            let reply = match self.engine.take_turn(self.context, turn).await? {
                Ok(reply) => reply,
                Err(no_answer) => {
                    return Ok(SeatState::NoAnswer(SeatResult {
                        model: no_answer.model,
                        verdict: None,
                        summary: no_answer.error,
                    }));
                }
            };
            let answer = match self.read_verdict(&reply) {
                Ok(answer) => Some(answer),
                Err(doubt) => self.ask_again(seat, unclear, &reply, doubt).await?,
            };
            if let Some(answer) = answer {
                return Ok(SeatState::Answered(answer));
            }
            let why = "it gave no clear verdict, even when asked again";
            ruled_out.extend(reply.failed_models);
            ruled_out.push((
                reply.conversation.model,
                Failure::new(FailureKind::NoAnswer, why),
            ));
            unclear += 1;
        }
    }

    /// Asks the model whose reply left a doubt to give its verdict again. None if that is unclear
    /// too.
    async fn ask_again(
        &self,
        seat: usize,
        unclear: usize,
        first: &Reply,
        doubt: UnclearVerdict,
    ) -> Result<Option<SeatAnswer>, Halt> {
        let prompt = prompts::verdict_again(prompts::VerdictFlaw {
            has_blocker: matches!(doubt, UnclearVerdict::Blocker(_)),
            is_contradiction: doubt == UnclearVerdict::Contradiction,
        });
        let turn = Turn {
            chain: std::slice::from_ref(&first.conversation.model),
            prompt_digest: &Digest::default(),
            conversation: Some(&first.conversation),
            is_follow_up: true,
            ..self.turn(seat, TurnName::SeatAgain { seat, unclear }, &prompt, &[])
        };
        let second = self.engine.take_turn(self.context, turn).await?.ok();
        let second = second.map(|reply| self.read_verdict(&reply));
        // A blocker stands until its reviewer clearly takes it back.
        let mut answer = match (second, doubt) {
            (Some(Ok(answer)), _) => answer,
            (Some(Err(UnclearVerdict::Blocker(answer))), _)
            | (_, UnclearVerdict::Blocker(answer)) => *answer,
            _ => return Ok(None),
        };
        if answer.summary.is_empty() && answer.findings.is_empty() {
            // The reasons were most likely in the first reply.
            let reasons = first.outcome.output.trim();
            answer.summary = text::abridge(reasons, MAX_SUMMARY_BYTES).into_owned();
        }
        Ok(Some(answer))
    }

    fn read_verdict(&self, reply: &Reply) -> Result<SeatAnswer, UnclearVerdict> {
        let model = &reply.conversation.model;
        verdict::read(&reply.outcome.output, &self.input.material, model)
    }

    fn turn<'t>(
        &'t self,
        seat: usize,
        name: TurnName,
        prompt: &'t str,
        ruled_out: &'t [(Model, Failure)],
    ) -> Turn<'t> {
        let submission = self.submission;
        Turn {
            round: submission.round,
            name,
            agent: &self.seating.rules.review.seats[seat].agent,
            chain: &self.seating.chains[seat],
            prompt,
            workflows_text: &self.input.workflows_text,
            prompt_digest: &self.input.prompt_digest,
            conversation: None,
            start: submission.commit,
            timeouts: self.timeouts,
            holder: &self.seating.holders[seat],
            is_follow_up: submission.author.is_some(),
            purpose: Purpose::Reviewer(ReviewerTurn {
                seating: self.seating,
                seat,
                input: self.input,
                reviewed_call: submission.reviewed_call(),
                ruled_out,
            }),
        }
    }
}
