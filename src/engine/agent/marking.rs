//! Asks an author to mark each finding as fixed or disputed, and records the marks for `flow stats`.

use std::ops::Range;

use serde_json::Value;

use super::job::Job;
use super::turn::Reply;
use crate::engine::Halt;
use crate::engine::reply::marks;
use crate::model::{Event, PanelVerdict, Role, numbers_of_latest_findings};
use crate::prompts;

impl Job<'_> {
    /// The numbers of the findings that the author's present turn answers. None if it answers none,
    /// or if its reply must have another form.
    fn findings_to_mark(&self) -> Option<Range<usize>> {
        let (round, review) = self.rounds.reviews.last()?;
        let was_sent_back = *round == self.rounds.done && review.verdict != PanelVerdict::Approved;
        let has_free_form =
            matches!(self.spec.role, Role::Agent | Role::Worker) && self.output_schema().is_none();
        let numbers = numbers_of_latest_findings(&self.rounds.reviews);
        (was_sent_back && has_free_form && !numbers.is_empty()).then_some(numbers)
    }

    pub(super) fn with_request_for_marks(&self, prompt: String) -> String {
        match self.findings_to_mark() {
            Some(numbers) => prompts::with_marks(&prompt, numbers.start),
            None => prompt,
        }
    }

    pub(super) fn record_marks(&self, reply: &Reply) -> Result<(), Halt> {
        let Some(numbers) = self.findings_to_mark() else {
            return Ok(());
        };
        let marks: Vec<_> = marks::read(&reply.outcome.output)
            .into_iter()
            .filter(|(number, _)| numbers.contains(number))
            .map(|(number, state)| (number - numbers.start, state))
            .collect();
        let call = reply.conversation.last_call;
        // A resume reads the same reply again.
        if marks.is_empty() || self.engine.journal.state().marking_calls.contains(&call) {
            return Ok(());
        }
        let round = self.rounds.done;
        self.engine
            .record(Event::FindingsMarked { call, round, marks })
    }

    /// The phase's output, if the latest reply has marks that were asked for.
    pub(super) fn reply_without_marks(&self) -> Option<Value> {
        self.findings_to_mark()?;
        marks::without_marks(&self.rounds.reply).map(Value::from)
    }
}
