//! Gathers what a person has said about some work since the run began, for its reviewers.

use crate::engine::Engine;
use crate::engine::review::panel::Submission;
use crate::language::plan::Review;
use crate::prompts::Guidance;

impl Engine<'_> {
    /// A panel that judges only its author's work is told what that author was told. One that
    /// judges the work of other phases too is told what any agent was.
    pub(in crate::engine) fn guidance_for(
        &self,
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
        for note in &state.notes {
            let is_own = own_notes.contains(&note.id);
            if is_own || (spans_other_work && !note.heard_by.is_empty()) {
                guidance.push(Guidance {
                    phase: note.note.phase.clone().filter(|_| !is_own),
                    question: None,
                    text: note.note.text.clone(),
                });
            }
        }
        guidance
    }
}
