//! Gathers what a person has said about some work since the run began, for its reviewers.

use crate::base::text;
use crate::engine::Engine;
use crate::engine::review::panel::Submission;
use crate::language::plan::Review;
use crate::model::{Answer, NoteUse, Question, UnitPath};
use crate::prompts::Guidance;

impl Engine<'_> {
    /// A panel that judges only its author's work is told what that author was told. One that
    /// judges the work of other phases too is told what any agent was.
    pub(in crate::engine) fn guidance_for(
        &self,
        path: &UnitPath,
        review: &Review,
        submission: &Submission<'_>,
    ) -> Vec<Guidance> {
        let spans_other_work = submission.author.is_none() || review.since.is_some();
        let own_notes = match submission.authors_conversation() {
            Some(conversation) => &conversation.notes,
            None => submission.notes,
        };
        let state = self.journal.state();
        let mut guidance = Vec::new();
        let since = state.start_of_guidance(path);
        for note in state.notes.iter().filter(|note| note.seq > since) {
            let is_own = own_notes.contains(&note.id);
            if is_own || (spans_other_work && !note.heard_by.is_empty()) {
                guidance.push(Guidance {
                    phase: note.note.phase.clone().filter(|_| !is_own),
                    question: None,
                    text: note.note.text.clone(),
                });
            }
        }
        for answered in state.answered.values() {
            let question = &answered.question;
            let is_own = question.path.public() == path.public();
            let text = if question.is_from_agent {
                Some(text::show(&answered.answer.value).into_owned())
            } else {
                note_in_result(question, &answered.answer)
            };
            let is_relevant = is_own || (spans_other_work && since == 0);
            if let Some(text) = text.filter(|_| is_relevant) {
                guidance.push(Guidance {
                    phase: (!is_own).then(|| question.path.public()),
                    question: question.is_from_agent.then(|| question.text.clone()),
                    text,
                });
            }
        }
        guidance
    }
}

/// An answer's note, unless it became one of the run's notes.
fn note_in_result(question: &Question, answer: &Answer) -> Option<String> {
    let went_to_agent =
        question.note_use == NoteUse::ForAgent || question.unit_revised_by(answer).is_some();
    answer.note.clone().filter(|_| !went_to_agent)
}
