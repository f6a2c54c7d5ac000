//! An agent phase: its prompt, its conversation and its `output_schema`, around the rounds.

use super::action::conclude;
use super::chain::Reply;
use super::context::Context;
use super::rounds::{Job, Reading, Shortfall, pick_up};
use super::{Abort, Engine, output};
use crate::compile::plan::{AgentAction, Continues, OutputSchema, Phase};
use crate::digest::Digest;
use crate::git::CommitId;
use crate::prompts;
use crate::runner::{Keep, Role};
use crate::store::{Carry, Conclusion, Conversation, Rounds};
use crate::workflow::agent::Access;

impl Engine<'_> {
    pub(super) async fn run_agent(
        &self,
        context: &Context,
        phase: &Phase,
        action: &AgentAction,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let task = self.render_prompt(context, &action.prompt, start).await?;
        if task.trim().is_empty() {
            return Err(Abort::Fail("its prompt renders as nothing".to_owned()));
        }
        let message = self.commit_message(context, phase, start).await?;
        let conversation = self.continued_conversation(context, action);
        let continued = conversation
            .as_ref()
            .map(|conversation| conversation.last_call);
        let basis = Digest::of(&(
            context.epoch,
            context.files(start),
            &task,
            &context.env,
            action.agent.access,
            action.agent.identity().2,
            continued,
        ));
        let rounds = match context
            .prior
            .as_ref()
            .and_then(|prior| prior.carry.as_ref())
        {
            Some(Carry::Rounds(rounds)) if rounds.basis == basis => {
                pick_up(Rounds::clone(rounds), action)
            }
            _ => Rounds {
                basis,
                conversation,
                ..super::rounds::begin(context, action, &task, start)
            },
        };
        let read = |reply: &Reply, asked_again| {
            Ok(read(
                &reply.outcome.output,
                action.output_schema.as_ref(),
                asked_again,
            ))
        };
        let mut job = Job {
            keep: if action.agent.access == Access::Read {
                Keep::Nothing
            } else {
                Keep::Commit { message }
            },
            read: &read,
            ..Job::new(
                self,
                context,
                Role::Agent,
                action,
                phase.timeouts,
                task,
                start,
                rounds,
            )
        };
        let ended = job.run().await;
        // The worktree stays with its conversation for as long as a later phase may go on with that.
        let session = job
            .rounds
            .conversation
            .as_ref()
            .and_then(|conversation| conversation.session.as_ref());
        if let (true, Some(session), Some(level)) =
            (phase.is_continued, session, context.levels.last())
        {
            self.runner.hold(session, &level.holder());
        }
        match ended {
            Ok(shortfall) => Ok(conclusion_of(job, shortfall)),
            Err(Abort::Fail(error)) => Ok(conclusion_of(
                job,
                Some(Shortfall {
                    is_hopeless: true,
                    ..Shortfall::error(error)
                }),
            )),
            Err(halt) => Err(halt),
        }
    }

    pub(super) async fn commit_message(
        &self,
        context: &Context,
        phase: &Phase,
        start: Option<&CommitId>,
    ) -> Result<Option<String>, Abort> {
        let message = self
            .render_optional(context, phase.message.as_ref(), start)
            .await?;
        Ok(message.filter(|message| !message.trim().is_empty()))
    }

    /// None also where that phase was skipped: the conversation then simply begins here.
    fn continued_conversation(
        &self,
        context: &Context,
        action: &AgentAction,
    ) -> Option<Conversation> {
        match action.continues? {
            Continues::Ancestor(phase) => context.conclusion(phase)?.conversation.clone(),
            Continues::Itself => {
                let state = self.journal.state();
                context
                    .path
                    .in_earlier_passes()
                    .iter()
                    .find_map(|path| state.conclusion(path)?.conversation.clone())
            }
        }
    }
}

fn read(reply: &str, schema: Option<&OutputSchema>, asked_again: u32) -> Reading {
    let Some(schema) = schema else {
        return Reading::Done(None);
    };
    match output::parse_reply(reply, schema) {
        Ok(value) => Reading::Done(Some(value)),
        Err(errors) => {
            let again = prompts::output_again(&errors, &schema.schema);
            Reading::malformed(
                "its reply does not fit `output_schema`",
                &errors,
                again,
                asked_again,
            )
        }
    }
}

fn conclusion_of(job: Job, shortfall: Option<Shortfall>) -> Conclusion {
    let is_hopeless = shortfall
        .as_ref()
        .is_some_and(|shortfall| shortfall.is_hopeless);
    let mut conclusion = Conclusion {
        site: job.rounds.site,
        is_hopeless,
        ..conclude(shortfall.map(|shortfall| shortfall.error))
    };
    let (result, rounds) = (&mut conclusion.result, &job.rounds);
    (
        result.output,
        result.commit,
        result.exit_code,
        result.stderr,
    ) = (
        rounds.output.clone(),
        rounds.head.clone(),
        job.exit_code,
        job.stderr,
    );
    (result.rounds, result.review) = (
        Some(rounds.done),
        rounds.reviews.last().map(|(_, review)| review.clone()),
    );
    conclusion.conversation = rounds.conversation.clone();
    conclusion.carry = conclusion
        .has_failed()
        .then(|| Carry::Rounds(Box::new(job.rounds)));
    conclusion
}
