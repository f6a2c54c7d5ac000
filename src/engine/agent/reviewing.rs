//! A round's review, and what `on_exhausted` does when the last round is not approved.

use super::job::{FailureCause, Job, JobFailure, Progress};
use super::rounds::{self, AfterReview};
use crate::base::text;
use crate::engine::review::panel::{Author, Submission};
use crate::engine::review::tally::PanelOutcome;
use crate::engine::{Abort, Halt};
use crate::language::plan::Review;
use crate::language::workflow::phase::OnExhausted;
use crate::model::{
    AnswerForm, Caveat, CaveatKind, Finding, Gate, NoteUse, Question, Range, ReviewResult,
    SeatAnswer, StepKey, Treeish,
};

/// How many findings count towards the key of the question whether to accept unapproved work.
const MAX_FINDINGS_IN_KEY: usize = 20;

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
            match rounds::after_review(&mut self.rounds, &panel, review.block_on, self.last_round) {
                AfterReview::Approved => Progress::Succeeded,
                AfterReview::TooFewAnswers => Progress::Failed(JobFailure::error(error)),
                AfterReview::AnotherRound => Progress::GoOn,
                AfterReview::OutOfRounds => self.waive_or_fail(&error, &panel.result).await?,
            },
        )
    }

    /// The change that the job answers for. A review's `since` may widen that to the work of
    /// earlier phases, but not to commits from before the run. None without isolation.
    pub(super) async fn range_of_agents_work(&self) -> Result<Option<Range>, Abort> {
        let start = self.context.loop_start.as_ref().or(self.spec.start);
        let run_base = self.engine.journal.state().origin.base.clone();
        let (Some(start), Some(head), Some(run_base)) = (start, &self.rounds.head, run_base) else {
            return Ok(None);
        };
        let mut range = Range {
            from: start.clone(),
            to: head.clone(),
        };
        let Some(review) = self
            .spec
            .action
            .review
            .as_ref()
            .filter(|it| it.since.is_some())
        else {
            return Ok(Some(range));
        };
        let submission = self.submission(None, Vec::new());
        let context = self.context_of(Gate::Review);
        let reviewed = self.engine.range_to_review(&context, review, &submission);
        let history = self.engine.history()?;
        if let Some(reviewed) = reviewed.await?
            && let Some(since) = history.resolve(reviewed.from.revision()).await?
            && history.contains(&since, &run_base).await?
        {
            range.from = since;
        }
        Ok(Some(range))
    }

    async fn ask_panel(
        &mut self,
        review: &Review,
        answers: Vec<Option<SeatAnswer>>,
    ) -> Result<PanelOutcome, Abort> {
        let round = self.rounds.done;
        // A resume may review a round again, and the new review then replaces the old one.
        self.rounds.reviews.retain(|(earlier, _)| *earlier < round);
        let check = self.spec.action.check.as_deref();
        let passed_check = self
            .engine
            .check_program(
                &self.context_of(Gate::Check),
                check,
                self.rounds.head.as_ref(),
            )
            .await?;
        let passed_check = passed_check.map(|program| program.to_string());
        let submission = self.submission(passed_check.as_deref(), answers);
        let context = self.context_of(Gate::Review);
        self.engine
            .run_panel(&context, self.spec.timeouts, review, submission)
            .await
    }

    fn submission<'s>(
        &'s self,
        passed_check: Option<&'s str>,
        answers: Vec<Option<SeatAnswer>>,
    ) -> Submission<'s> {
        let rounds = &self.rounds;
        let author = Author {
            task: &self.spec.task,
            background: &self.background,
            earlier_work: &self.earlier_work,
            reply: &rounds.reply,
            conversation: rounds.conversation.as_ref(),
            hand_edits: &rounds.hand_edits,
            passed_check,
            is_unconfirmed: rounds.is_unconfirmed(),
            test_comparison: rounds.test_comparison.as_ref(),
        };
        Submission {
            round: rounds.done,
            since: self.context.loop_start.as_ref().or(self.spec.start),
            commit: rounds.head.as_ref(),
            author: Some(author),
            earlier: &rounds.reviews,
            notes: &[],
            answers,
        }
    }

    async fn waive_or_fail(
        &mut self,
        error: &str,
        review: &ReviewResult,
    ) -> Result<Progress, Halt> {
        let rounds = text::count(self.rounds.done as usize, "round");
        let error = format!("after {rounds}, {error}");
        let waived_by = match self.spec.action.on_exhausted {
            OnExhausted::Fail => None,
            OnExhausted::Accept => Some("`on_exhausted: accept`"),
            OnExhausted::Ask if !self.ask_to_waive(&error, review).await? => None,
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

    async fn ask_to_waive(&self, error: &str, review: &ReviewResult) -> Result<bool, Halt> {
        let context = &self.context;
        let work = self.rounds.head.as_ref();
        let key_text = text_for_waiver_key(error, &review.findings);
        let step = StepKey::waiver(context.step_owner(), self.rounds.done, work, &key_text);
        let text = waiver_question(error, review);
        let question = Question {
            note_use: NoteUse::ForAgent,
            ..Question::new(step, context.path.clone(), text, AnswerForm::YesOrNo)
        };
        Ok(self.engine.ask(question).await?.value == true)
    }
}

/// It holds every objection, since a reviewer may have put its only one in its summary.
fn waiver_question(error: &str, review: &ReviewResult) -> String {
    let mut paragraphs = vec![format!("The work is not approved: {error}")];
    for seat in review.objections() {
        let summary = seat.summary.trim();
        if !summary.is_empty() {
            paragraphs.push(format!("{} asked for changes:\n{summary}", seat.model));
        }
    }
    if !review.findings.is_empty() {
        // A page reads the question as Markdown, in which a bare `__init__.py` loses its underscores.
        let lines = review.findings.iter().map(|finding| {
            let file = finding.file.as_ref().map(|file| format!("`{file}`"));
            format!(
                "- {}",
                Finding {
                    file,
                    ..finding.clone()
                }
            )
        });
        paragraphs.push(Vec::from_iter(lines).join("\n"));
    }
    paragraphs.push("Accept it as it is?".to_owned());
    paragraphs.join("\n\n")
}

/// Stored answers are found by a digest of this text, so it must never change. Nobody reads it.
fn text_for_waiver_key(error: &str, findings: &[Finding]) -> String {
    let mut text = format!("The work is not approved: {error}\n");
    for finding in findings.iter().take(MAX_FINDINGS_IN_KEY) {
        text += &format!("- {finding}\n");
    }
    text + "\nAccept it as it is?"
}
