//! Waits for a person.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::context::Context;
use super::{Engine, Halt};
use crate::compile::plan::AnswerForm;
use crate::store::{Event, Question};

const LOOK_EVERY: Duration = Duration::from_millis(50);

impl Engine<'_> {
    /// An answer holds only for the text that was asked and for what it was `about`.
    pub(super) async fn ask(
        &self,
        context: &Context,
        name: &str,
        about: &impl Serialize,
        text: String,
        form: AnswerForm,
    ) -> Result<Value, Halt> {
        let step = context.step(name, &(about, &text, &form));
        let answer = || self.journal.state().steps.get(&step).cloned();
        if let Some(answer) = answer() {
            return Ok(answer);
        }
        let says_yes = self.journal.state().recipe.yes && form == AnswerForm::YesOrNo;
        if self
            .journal
            .state()
            .questions
            .iter()
            .all(|question| question.step != step)
        {
            self.control.may_go_on()?;
            self.record(Event::QuestionAsked {
                question: Question {
                    step: step.clone(),
                    path: context.path.clone(),
                    text,
                    form,
                },
            })?;
        }
        if says_yes {
            self.control
                .answer(self.journal, step.clone(), true.into())?;
        }
        loop {
            if let Some(answer) = answer() {
                return Ok(answer);
            }
            let (seq, was_idle) = (self.journal.state().seq, self.control.is_idle());
            self.control.pause(LOOK_EVERY).await?;
            // While other phases work, `flow answer` may still come.
            let is_idle = was_idle && self.control.is_idle() && self.journal.state().seq == seq;
            if is_idle && !self.control.stays_for_answers.get() {
                return Err(Halt::Waiting);
            }
        }
    }
}
