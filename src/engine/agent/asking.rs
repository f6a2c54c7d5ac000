//! `can_ask`: puts an agent's question to a person.

use super::job::Job;
use super::rounds;
use super::turn::Reply;
use crate::base::text;
use crate::engine::Halt;
use crate::engine::reply::status::{self, AgentsQuestion};
use crate::model::{AnswerForm, NextStep, NoteUse, Question, StepKey};
use crate::prompts;

const MAX_QUESTION_BYTES: usize = 20_000;

impl Job<'_> {
    pub(super) fn question_in(&self, reply: &Reply) -> Option<AgentsQuestion> {
        let can_ask = self.spec.action.can_ask;
        can_ask.then(|| status::question_in(&reply.outcome.output))?
    }

    /// Keeps the work of the reply that asks, and waits for the answer. It gives the prompt of the
    /// next turn.
    pub(super) async fn ask_person(
        &mut self,
        asked: AgentsQuestion,
        reply: Reply,
    ) -> Result<String, Halt> {
        let step =
            StepKey::agents_question(self.context.step_owner(), reply.conversation.last_call);
        rounds::take_reply(&mut self.rounds, reply);
        // A secret is masked first, since one that is cut short could no longer be found.
        let text = text::abridge(&self.engine.mask(&asked.text), MAX_QUESTION_BYTES).into_owned();
        let form = if asked.options.is_empty() {
            AnswerForm::FreeText
        } else {
            AnswerForm::Options(asked.options)
        };
        let question = Question {
            is_from_agent: true,
            note_use: NoteUse::ForAgent,
            ..Question::new(step, self.context.path.clone(), text, form)
        };
        let answer = self.engine.ask(question).await?;
        let prompt = prompts::answer(&text::show(&answer.value));
        // If no model answers the next turn, a resume must still have the answer to give.
        self.rounds.next = NextStep::turn(prompt.clone());
        Ok(prompt)
    }
}
