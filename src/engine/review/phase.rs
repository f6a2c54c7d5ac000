//! A phase that only reviews.

use super::panel::Submission;
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::{Abort, Engine};
use crate::language::plan::{Phase, Review};
use crate::model::{CommitId, Conclusion, PanelVerdict, ResumePoint, ReviewResult};

impl Engine<'_> {
    pub(in crate::engine) async fn run_review(
        &self,
        context: &Context,
        phase: &Phase,
        review: &Review,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let answers = match context.unit.unchanged_resume_point() {
            Some(ResumePoint::Seats(answers)) => answers.clone(),
            _ => Vec::new(),
        };
        let base = self.journal.state().origin.base.clone();
        // A panel that is asked again is shown what it found before, as if in an earlier round.
        let earlier = Vec::from_iter(objections_before_resume(context).map(|review| (1, review)));
        let submission = Submission {
            round: 1,
            since: base.as_ref(),
            commit: start,
            author: None,
            earlier: &earlier,
            answers,
        };
        let panel = self
            .run_panel(context, phase.timeouts, review, submission)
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
