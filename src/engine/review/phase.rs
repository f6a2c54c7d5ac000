//! A phase that only reviews.

use super::panel::Submission;
use super::tally::PanelOutcome;
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::{Abort, Engine};
use crate::language::plan::{Phase, Review};
use crate::model::{CommitId, Conclusion, PanelVerdict, ResumePoint, ReviewResult, SeatAnswer};
use crate::store::NoteState;

impl Engine<'_> {
    pub(in crate::engine) async fn run_review(
        &self,
        context: &Context,
        phase: &Phase,
        review: &Review,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let panel = self
            .ask_with_every_note(context, phase, review, start)
            .await?;
        let mut error = panel.failure(review);
        if panel.is_from_earlier_try
            && let Some(error) = &mut error
        {
            let phase = context.path.public();
            error.push_str(&format!(
                "\nNothing has changed since, so no panel was asked. \
                 To review other work, start a new run. \
                 To ask again all the same, use `flow resume --from {}`",
                text::shell_word(&phase)
            ));
        }
        let mut conclusion = Conclusion::from_error(error);
        conclusion.result.caveats = panel.dissents();
        if panel.result.verdict == PanelVerdict::Inconclusive {
            conclusion.resume_point = Some(ResumePoint::Seats(panel.answers));
        }
        // To retry until the panel happens to agree would be approval by accident.
        conclusion.is_permanent =
            conclusion.has_failed() && panel.result.has_objections() && phase.repeat.is_none();
        conclusion.result.output = serde_json::json!(panel.result);
        conclusion.result.review = Some(panel.result);
        Ok(conclusion)
    }

    /// Asks the panel, and asks it again if a note for it came meanwhile.
    async fn ask_with_every_note(
        &self,
        context: &Context,
        phase: &Phase,
        review: &Review,
        start: Option<&CommitId>,
    ) -> Result<PanelOutcome, Abort> {
        let path = &context.path;
        let base = self.journal.state().origin.base.clone();
        // A panel that is asked again is shown what it found before, as if in an earlier round.
        let mut objections = objections_before_resume(context);
        self.control.set_decided(path, false);
        loop {
            let notes = self.journal.state().notes_for(path, &[]);
            let submission = Submission {
                round: 1,
                since: base.as_ref(),
                commit: start,
                author: None,
                earlier: &Vec::from_iter(objections.clone().map(|review| (1, review))),
                answers: self.answers_before_resume(context),
                notes: &notes,
            };
            let panel = self
                .run_panel(context, phase.timeouts, review, submission)
                .await?;
            if self.journal.state().notes_for(path, &notes).is_empty() {
                self.control.set_decided(path, true);
                return Ok(panel);
            }
            objections = Some(panel.result)
                .filter(ReviewResult::has_objections)
                .or(objections);
        }
    }

    /// What the seats of an inconclusive panel said. It does not count if a note has come since.
    fn answers_before_resume(&self, context: &Context) -> Vec<Option<SeatAnswer>> {
        let Some(ResumePoint::Seats(answers)) = context.unit.unchanged_resume_point() else {
            return Vec::new();
        };
        let state = self.journal.state();
        let mut panels = state.panel_records.iter();
        let asked = panels.rfind(|it| it.path == context.path && it.seq < context.unit.started_seq);
        let is_newer = |note: &NoteState| {
            note.note.is_for(&context.path) && asked.is_none_or(|asked| note.seq > asked.seq)
        };
        if state.notes.iter().any(is_newer) {
            Vec::new()
        } else {
            answers.clone()
        }
    }
}

/// The review that failed this unit before a resume, if a seat asked for changes in it.
fn objections_before_resume(context: &Context) -> Option<ReviewResult> {
    let failure = context.unit.earlier_failure.as_ref()?;
    failure
        .result
        .review
        .clone()
        .filter(ReviewResult::has_objections)
}
