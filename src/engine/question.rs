//! Asks a person, and waits for the answer.

use std::time::Duration;

use serde_json::Value;

use super::context::Context;
use super::{Engine, Halt};
use crate::model::{AnswerForm, Event, Question, StepKey};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Engine<'_> {
    /// The answer to a question. It comes from the journal, from `--yes`, or else from a person.
    pub(super) async fn ask(
        &self,
        context: &Context,
        step: StepKey,
        text: String,
        form: AnswerForm,
    ) -> Result<Value, Halt> {
        let recorded_answer = || self.journal.state().steps.get(&step).cloned();
        if let Some(answer) = recorded_answer() {
            return Ok(answer);
        }
        let says_yes = self.journal.state().run_spec.yes && form == AnswerForm::YesOrNo;
        if !self.journal.state().is_asking(&step) {
            self.control.ensure_not_stopping()?;
            let question = Question {
                step: step.clone(),
                path: context.path.clone(),
                text,
                form,
            };
            self.record(Event::QuestionAsked { question })?;
        }
        if says_yes {
            self.control
                .answer(self.journal, step.clone(), true.into())?;
        }
        loop {
            if let Some(answer) = recorded_answer() {
                return Ok(answer);
            }
            // While other phases work, `flow answer` may still come.
            let was_idle = self.pause_and_tell_if_idle().await?;
            if was_idle && !self.control.stays_for_answers.get() {
                return Err(Halt::Waiting);
            }
        }
    }

    /// Waits for a moment, and says whether the rest of the run did nothing in that time.
    async fn pause_and_tell_if_idle(&self) -> Result<bool, Halt> {
        let seq_before = self.journal.state().seq;
        let was_idle = self.control.is_idle();
        self.control.sleep_unless_stopped(POLL_INTERVAL).await?;
        Ok(was_idle && self.control.is_idle() && self.journal.state().seq == seq_before)
    }
}
