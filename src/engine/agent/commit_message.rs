//! The message for a phase's commit: the workflow's, or else one that its author is asked for.

use std::rc::Rc;

use super::job::Job;
use super::turn::Reply;
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::reply::blocks;
use crate::engine::{Abort, Engine, Halt};
use crate::language::plan::Phase;
use crate::model::{CommitId, Conclusion, HistoryStyle, KeepChanges, Outcome, Role};
use crate::prompts;

/// How many of the project's subjects an author is shown, as examples of its style.
const EXAMPLE_SUBJECTS: usize = 8;

impl Engine<'_> {
    /// The phase's `message`. None if it has none, if that needs the phase's result, or if it
    /// renders as nothing.
    pub(in crate::engine) async fn commit_message(
        &self,
        context: &Context,
        phase: &Phase,
        start: Option<&CommitId>,
    ) -> Result<Option<String>, Abort> {
        let message = phase
            .message
            .as_ref()
            .filter(|_| !phase.message_reads_result);
        let message = self.render_optional(context, message, start).await?;
        Ok(message.filter(|message| !message.trim().is_empty()))
    }

    /// The `message` of a phase that has just ended, in which its id names that result. One that
    /// cannot be rendered is no reason to throw the work away, so it only gives a warning.
    pub(in crate::engine) async fn message_from_result(
        &self,
        context: &Context,
        phase: &Phase,
        ended: &Conclusion,
    ) -> Result<Option<String>, Halt> {
        let mut context = context.clone();
        context.scope.ended_pass = context.scope.phase.zip(Some(Rc::new(ended.clone())));
        let commit = ended.result.commit.as_ref();
        let why_unused = match self
            .render_optional(&context, phase.message.as_ref(), commit)
            .await
        {
            Ok(message) if self.plan.land.history == HistoryStyle::Tidy => {
                return Ok(message.filter(|message| !message.trim().is_empty()));
            }
            Ok(_) => "only `land.history: tidy` makes commits once the result is known".to_owned(),
            Err(Abort::Fail(why)) => why,
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        let (warning, id) = (text::WARNING, &phase.id);
        self.notice_once(format!(
            "{warning}the `message` of `{id}` is not used: {why_unused}"
        ))?;
        Ok(None)
    }
}

impl Job<'_> {
    /// Whether the job's work becomes one tidy commit.
    fn makes_tidy_commit(&self) -> bool {
        self.engine.plan.land.history == HistoryStyle::Tidy
            && matches!(self.spec.role, Role::Agent | Role::Worker)
            && self.spec.keep != KeepChanges::Nothing
            && self.spec.start.is_some()
    }

    pub(super) async fn with_request_for_commit_message(
        &self,
        prompt: String,
    ) -> Result<String, Halt> {
        let base = self.engine.journal.state().origin.base.clone();
        let (true, Some(repo), Some(base)) = (self.makes_tidy_commit(), self.engine.repo, base)
        else {
            return Ok(prompt);
        };
        // A worker's message is about its task, and must not give way to one about a conflict.
        if self.spec.role == Role::Worker && self.rounds.conflict.is_some() {
            return Ok(prompt);
        }
        let subjects = repo.recent_subjects(&base, EXAMPLE_SUBJECTS).await?;
        Ok(prompts::with_commit_message(&prompt, &subjects))
    }

    /// The landing reads the blocks from the journal, so the phase's output is rid of their tags.
    pub(super) fn without_tags(&self, mut reply: Reply) -> Reply {
        let mut output = blocks::with_answers_untagged(&reply.outcome.output);
        if self.makes_tidy_commit() && output.contains("<flow-commit>") {
            output = blocks::without_commit_messages(&output);
        }
        if output != reply.outcome.output {
            let outcome = Outcome::clone(&reply.outcome);
            reply.outcome = Rc::new(Outcome { output, ..outcome });
        }
        reply
    }
}
