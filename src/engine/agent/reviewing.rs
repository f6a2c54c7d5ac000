//! A round's review, and what `on_exhausted` does when the last round is not approved.

use super::job::{FailureCause, Job, JobFailure, Progress};
use super::rounds::{self, AfterReview};
use crate::base::text;
use crate::engine::review::panel::{Author, Submission};
use crate::engine::review::tally::PanelOutcome;
use crate::engine::{Abort, Halt};
use crate::language::plan::Review;
use crate::language::workflow::phase::OnExhausted;
use crate::model::{AnswerForm, Caveat, CaveatKind, Finding, SeatAnswer, StepKey};

/// How many findings are shown to a person who is asked to accept unapproved work.
const MAX_FINDINGS_IN_QUESTION: usize = 20;

impl Job<'_> {
    /// `answers` holds what seats said of this same work before a resume.
    pub(super) async fn review(
        &mut self,
        answers: Vec<Option<SeatAnswer>>,
    ) -> Result<Progress, Abort> {
        let Some(review) = &self.spec.action.review else {
            return Ok(Progress::Succeeded);
        };
        let panel = self.ask_panel(review, answers).await?;
        let error = panel.failure(review).unwrap_or_default();
        Ok(
            match rounds::after_review(&mut self.rounds, &panel, self.last_round) {
                AfterReview::Approved => Progress::Succeeded,
                AfterReview::TooFewAnswers => Progress::Failed(JobFailure::error(error)),
                AfterReview::AnotherRound => Progress::GoOn,
                AfterReview::OutOfRounds => {
                    self.waive_or_fail(&error, &panel.result.findings).await?
                }
            },
        )
    }

    async fn ask_panel(
        &mut self,
        review: &Review,
        answers: Vec<Option<SeatAnswer>>,
    ) -> Result<PanelOutcome, Abort> {
        let context = &self.context;
        let rounds = &mut self.rounds;
        let round = rounds.done;
        let check = self.spec.action.check.as_deref();
        let passed_check = self
            .engine
            .check_program(context, check, rounds.head.as_ref())
            .await?;
        let passed_check = passed_check.map(|program| program.to_string());
        // A resume may review a round again, and the new review then replaces the old one.
        rounds.reviews.retain(|(earlier, _)| *earlier < round);
        let author = Author {
            task: &self.spec.task,
            reply: &rounds.reply,
            conversation: rounds.conversation.as_ref(),
            passed_check: passed_check.as_deref(),
            is_unconfirmed: rounds.is_unconfirmed(),
        };
        let submission = Submission {
            round,
            since: context.loop_start.as_ref().or(self.spec.start),
            commit: rounds.head.as_ref(),
            author: Some(author),
            earlier: &rounds.reviews,
            answers,
        };
        self.engine
            .run_panel(context, self.spec.timeouts, review, submission)
            .await
    }

    async fn waive_or_fail(&mut self, error: &str, findings: &[Finding]) -> Result<Progress, Halt> {
        let rounds = text::count(self.rounds.done as usize, "round");
        let error = format!("after {rounds}, {error}");
        let waived_by = match self.spec.action.on_exhausted {
            OnExhausted::Fail => None,
            OnExhausted::Accept => Some("`on_exhausted: accept`"),
            OnExhausted::Ask if !self.ask_to_waive(&error, findings).await? => None,
            OnExhausted::Ask if self.engine.journal.state().run_spec.yes => Some("`--yes`"),
            OnExhausted::Ask => Some("a person's answer"),
        };
        let Some(waived_by) = waived_by else {
            return Ok(Progress::Failed(JobFailure::new(
                FailureCause::Review,
                error,
            )));
        };
        let text =
            format!("it was accepted without its review's approval, by {waived_by}; {error}");
        self.rounds
            .caveats
            .push(Caveat::new(CaveatKind::Waived, text));
        Ok(Progress::Succeeded)
    }

    async fn ask_to_waive(&self, error: &str, findings: &[Finding]) -> Result<bool, Halt> {
        let mut question = format!("The work is not approved: {error}\n");
        for finding in findings.iter().take(MAX_FINDINGS_IN_QUESTION) {
            question += &format!("- {finding}\n");
        }
        question += "\nAccept it as it is?";
        let context = &self.context;
        let work = self.rounds.head.as_ref();
        let step = StepKey::waiver(context.step_owner(), self.rounds.done, work, &question);
        let answer = self
            .engine
            .ask(context, step, question, AnswerForm::YesOrNo)
            .await?;
        Ok(answer == true)
    }
}
