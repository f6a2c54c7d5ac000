//! Answers a run's question.

use std::time::Duration;

use super::compiled_run::CompiledRun;
use super::host::{FailedWork, ReadyRun};
use super::open::refuse_waiting_edits;
use super::orders::{self, OrderOutcome};
use super::person::{refuse_own_agent, validate_words};
use super::{RunError, Runs, Service, Update, find_phase};
use crate::base::error::{Error, Result};
use crate::base::lock::Lock;
use crate::base::text;
use crate::model::{Answer, Event, NoteUse, Order, Question, RunStatus, StepKey};
use crate::store::RunState;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct AnswerRequest {
    /// A run's id, or a unique prefix of it. None means the project's latest run.
    pub run: Option<String>,
    pub question: QuestionChoice,
    /// The answer as the person typed it.
    pub text: String,
    pub note: Option<String>,
}

pub enum QuestionChoice {
    /// Whatever the phase with this path is asking now.
    OfPhase(String),
    /// The very question that the person has read. Its phase may be asking another by now.
    WithKey(StepKey),
}

pub enum Answered {
    /// The run has the answer, and needs nothing more from the caller.
    Delivered {
        state: Box<RunState>,
        status: RunStatus,
    },
    /// The run had no engine. The answer is recorded, and the caller must give the run an engine.
    NeedsEngine(Box<ReadyRun>),
}

impl Service {
    pub async fn answer(&self, request: &AnswerRequest) -> Result<Answered, RunError> {
        let runs = Runs::open(&self.home)?;
        let id = runs.find(&self.project, request.run.as_deref())?;
        refuse_own_agent(&id, "answer")?;
        let mut state = runs.store.load_whole(&id)?;
        let (question, answer) = request.read(&state)?;
        if answer.note.is_some() && question.note_use == NoteUse::Unread {
            self.listener.send(Update::NoteUnread {
                question: &question,
            });
        }
        // The engine may end at any moment, and then it falls to this process to record the answer.
        let lock = loop {
            let lock = runs.lock(&state.id).await?;
            let is_live = lock.is_none();
            runs.store.catch_up_whole(&mut state)?;
            let recorded = state.answer_to(&question.step);
            if recorded
                .as_ref()
                .is_some_and(|recorded| *recorded != answer)
            {
                let phase = request.phase_name(&question);
                let message = format!("`{phase}` has just been given another answer");
                return Err(Error::usage(message).into());
            }
            let is_recorded = recorded.is_some();
            match lock {
                Some(lock) if !is_recorded || has_ended_before_using_answer(&state) => break lock,
                _ if is_recorded => {
                    let state = Box::new(runs.store.load(&id)?);
                    let status = if is_live || state.ending.is_some() {
                        state.status()
                    } else {
                        RunStatus::Crashed
                    };
                    return Ok(Answered::Delivered { state, status });
                }
                _ => send_to_engine(&runs, &state.id, &question, &answer).await?,
            }
        };
        let run = self.prepare_to_continue(runs, state, lock).await?;
        if run.journal.state().answer_to(&question.step).is_none() {
            // An engine that came and went meanwhile has forgotten the question, and an answer
            // does nothing with its note unless the question is open.
            if !run.journal.state().is_asking(&question.step) {
                let question = question.clone();
                run.journal.append(Event::QuestionAsked { question })?;
            }
            run.journal.append(Event::QuestionAnswered {
                step: question.step,
                answer: answer.value,
                note: answer.note,
            })?;
        }
        Ok(Answered::NeedsEngine(Box::new(run)))
    }

    async fn prepare_to_continue(
        &self,
        runs: Runs,
        state: RunState,
        lock: Lock,
    ) -> Result<ReadyRun, RunError> {
        let listener = &self.listener;
        let mut spec = state.run_spec.clone();
        let compiled = CompiledRun::of_stored_run(&runs.home, &state, &mut spec, listener).await?;
        compiled.check_sandbox(&runs.home, &state.origin).await?;
        refuse_waiting_edits(&runs.home, &compiled, &state, "an answer").await?;
        listener.send(Update::Continuing { state: &state });
        let run = ReadyRun::new(runs, state, compiled, lock, FailedWork::Keep, listener);
        Ok(run)
    }
}

/// An engine can record an answer just after it has decided to end the run as `waiting`.
fn has_ended_before_using_answer(state: &RunState) -> bool {
    let ending = state.ending.as_ref();
    ending.is_some_and(|ending| ending.status == RunStatus::Waiting) && state.questions.is_empty()
}

async fn send_to_engine(
    runs: &Runs,
    run: &str,
    question: &Question,
    answer: &Answer,
) -> Result<()> {
    let step = question.step.clone();
    let order = match answer.note.clone() {
        Some(note) => Order::AnswerWithNote(step, answer.value.clone(), note),
        None => Order::Answer(step, answer.value.clone()),
    };
    if orders::send(runs, run, &order).await? != OrderOutcome::Accepted {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

impl AnswerRequest {
    /// Finds the open question, and reads the text as an answer to it. This changes nothing.
    pub fn read(&self, state: &RunState) -> Result<(Question, Answer)> {
        let (question, value) = self.read_value(state)?;
        let note = self
            .note
            .as_ref()
            .map(|note| validate_words(note, "the note"));
        let note = note.transpose()?;
        Ok((question, Answer { value, note }))
    }

    fn read_value(&self, state: &RunState) -> Result<(Question, serde_json::Value)> {
        match &self.question {
            QuestionChoice::OfPhase(phase) => {
                let question = question_of_phase(state, phase)?;
                let answer = question.parse(&self.text).map_err(|hint| {
                    let typed = text::headline(&self.text, 60);
                    Error::usage(format!("`{typed}` does not answer `{phase}`")).help(hint)
                })?;
                Ok((question.clone(), answer))
            }
            QuestionChoice::WithKey(key) => {
                let mut questions = state.questions.iter();
                let Some(question) = questions.find(|question| question.step == *key) else {
                    return Err(Error::usage("that question is no longer open"));
                };
                let answer = question.parse(&self.text).map_err(Error::usage)?;
                Ok((question.clone(), answer))
            }
        }
    }

    /// The asking phase, in the person's own words if they named it.
    fn phase_name(&self, question: &Question) -> String {
        match &self.question {
            QuestionChoice::OfPhase(phase) => phase.clone(),
            QuestionChoice::WithKey(_) => question.path.to_string(),
        }
    }
}

fn question_of_phase<'a>(state: &'a RunState, phase: &str) -> Result<&'a Question> {
    let is_of_phase =
        |question: &&Question| question.path.as_str() == phase || question.path.public() == phase;
    if let Some(question) = state.questions.iter().find(is_of_phase) {
        return Ok(question);
    }
    let questions = state.questions.iter();
    let asking: Vec<_> = questions.map(|question| question.path.public()).collect();
    let help = if asking.is_empty() {
        "it has no open question; `flow status` shows the runs that wait, and --run names one"
            .to_owned()
    } else if find_phase(state, phase).is_ok() {
        format!("these are: {}", text::list(&asking, 20))
    } else {
        text::suggest(phase, asking.iter().map(String::as_str))
    };
    let message = format!("`{phase}` is not waiting for an answer in run {}", state.id);
    Err(Error::usage(message).help(help))
}
