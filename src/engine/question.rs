//! Asks a person, and waits for the answer.

use std::time::Duration;

use super::context::Context;
use super::{Abort, Engine, Halt};
use crate::base::text;
use crate::language::plan::{self, TimedAnswer};
use crate::model::{
    Answer, AnswerForm, CommitId, Conclusion, DefaultAnswer, Event, NoteUse, PhaseStatus, Question,
    StepKey,
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How many agents of one list or swarm may wait for answers while others take their places. Each
/// holds a worktree.
pub const MAX_ASKING_AGENTS: usize = 32;

impl Engine<'_> {
    /// Runs an `ask` phase.
    pub(super) async fn run_question(
        &self,
        context: &Context,
        written: &plan::Question,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let text = self.render(context, &written.text, start).await?;
        let form = written.form.clone();
        let revisions = self.journal.state().revisions_asked_by(&context.path);
        let owner = context.step_owner();
        let step = StepKey::question(owner, start, &context.upstream, &text, &form, revisions);
        let question = Question {
            note_use: note_use(context, written),
            default: written
                .timed
                .as_ref()
                .map(|it| self.default_answer(&step, it)),
            ..Question::new(step, context.path.clone(), text, form)
        };
        let answer = self.ask(question).await?;
        if self.journal.state().revisions_asked_by(&context.path) > revisions {
            // The graph runs the revised phase, and then this one again.
            return Err(Halt::Waiting.into());
        }

        let error = (answer.value == false).then(|| match &answer.note {
            Some(note) => format!("the answer was no: {}", text::headline(note, 300)),
            None => "the answer was no".to_owned(),
        });
        let mut conclusion = Conclusion::from_error(error);
        conclusion.result.output = answer.value;
        conclusion.result.note = answer.note;
        Ok(conclusion)
    }

    /// The wait counts from when the question was first asked.
    fn default_answer(&self, step: &StepKey, timed: &TimedAnswer) -> DefaultAnswer {
        let recorded = self.journal.state().answer_deadlines.get(step).copied();
        let from_now = self.journal.now().saturating_add(timed.wait);
        DefaultAnswer {
            answer: timed.answer.clone(),
            at: recorded.unwrap_or(from_now.unwrap_or(jiff::Timestamp::MAX)),
        }
    }

    /// The answer to a question. It comes from the journal, from `--yes`, from a person, or else
    /// from the question's default.
    pub(super) async fn ask(&self, question: Question) -> Result<Answer, Halt> {
        let step = &question.step;
        let recorded_answer = || self.journal.state().answer_to(step);
        if let Some(answer) = recorded_answer() {
            return Ok(answer);
        }
        if !self.journal.state().is_asking(step) {
            self.control.ensure_not_stopping()?;
            let question = question.clone();
            self.record(Event::QuestionAsked { question })?;
        }
        if self.journal.state().run_spec.yes && question.form == AnswerForm::YesOrNo {
            let yes = serde_json::Value::Bool(true);
            self.control
                .answer(self.journal, step.clone(), yes.into())?;
        }
        loop {
            if let Some(answer) = recorded_answer() {
                return Ok(answer);
            }
            if let Some(default) = &question.default
                && self.journal.now() >= default.at
            {
                self.take_default(&question, default)?;
                continue;
            }
            // While other phases work, `flow answer` may still come.
            let was_idle = self.pause_and_tell_if_idle().await?;
            if was_idle && !self.stays_for_answers() {
                return Err(Halt::Waiting);
            }
        }
    }

    fn take_default(&self, question: &Question, default: &DefaultAnswer) -> Result<(), Halt> {
        // The warning comes first, so that no crash leaves the default looking like a person's word.
        self.notice_once(format!(
            "{}nobody answered `{}` in time, so its `default` was taken: {}",
            text::WARNING,
            question.path.public(),
            text::headline(&text::show_answer(&default.answer), 200)
        ))?;
        let answer = default.answer.clone().into();
        Ok(self
            .control
            .answer(self.journal, question.step.clone(), answer)?)
    }

    /// An engine that must stay for a question's default takes the other answers meanwhile.
    fn stays_for_answers(&self) -> bool {
        let state = self.journal.state();
        let has_timed_question = state.questions.iter().any(|it| it.default.is_some());
        self.control.stays_for_answers.get()
            || (has_timed_question && !self.control.leaves_timed_questions.get())
    }

    /// Waits for a moment, and says whether the rest of the run did nothing in that time.
    async fn pause_and_tell_if_idle(&self) -> Result<bool, Halt> {
        let seq_before = self.journal.state().seq;
        let was_idle = self.control.is_idle();
        self.control.sleep_unless_stopped(POLL_INTERVAL).await?;
        Ok(was_idle && self.control.is_idle() && self.journal.state().seq == seq_before)
    }
}

/// A phase that was skipped, or has failed, has nothing to revise.
fn note_use(context: &Context, written: &plan::Question) -> NoteUse {
    if let Some(revised) = &written.revises
        && let Some(ended) = context.scope.conclusion(revised.phase)
        && ended.result.status == PhaseStatus::Succeeded
    {
        let graph = &context.scope.graphs[revised.phase.depth];
        NoteUse::Revises(graph.path.phase(&revised.id))
    } else if written.is_note_read {
        NoteUse::ReadByWorkflow
    } else {
        NoteUse::Unread
    }
}
