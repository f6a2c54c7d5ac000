//! Plays the person in a test's run: it answers the run's questions, and sends its notes.

use std::cell::RefCell;
use std::collections::HashMap;

use super::Case;
use super::suite::{Answers, TestAnswer, TestNote};
use crate::base::error::Result;
use crate::engine::Control;
use crate::language::plan::Plan;
use crate::model::{Answer, Note, Question, StepKey, UnitPath};
use crate::store::{Journal, RunState};

pub(super) struct ScriptedPerson<'a> {
    case: &'a Case,
    plan: &'a Plan,
    journal: &'a Journal,
    control: &'a Control,
    unsent_notes: RefCell<Vec<&'a TestNote>>,
    /// How many answers of each list have been given, by the list's key in `answers`.
    answers_given: RefCell<HashMap<String, usize>>,
    /// The path and the text of each question that was asked.
    pub asked: RefCell<Vec<(UnitPath, String)>>,
    /// A failure for each answer that does not fit its question, and each note that was refused.
    pub failures: RefCell<Vec<String>>,
}

impl<'a> ScriptedPerson<'a> {
    pub fn new(case: &'a Case, plan: &'a Plan, journal: &'a Journal, control: &'a Control) -> Self {
        control.leaves_timed_questions.set(true);
        Self {
            case,
            plan,
            journal,
            control,
            unsent_notes: RefCell::new(case.notes.iter().collect()),
            answers_given: RefCell::default(),
            asked: RefCell::default(),
            failures: RefCell::default(),
        }
    }

    /// Sends each note when its time has come. This returns only with an error.
    pub async fn send_notes(&self) -> Result<std::convert::Infallible> {
        let due_note = |state: &RunState| {
            let notes = self.unsent_notes.borrow();
            notes.iter().position(|note| is_due(note, state))
        };
        for receipt in 1.. {
            let index = self.journal.until(due_note).await;
            let written = self.unsent_notes.borrow_mut().remove(index);
            let note = Note {
                receipt,
                text: written.text.clone(),
                phase: written.phase.clone(),
                ends_calls: false,
            };
            if !self.control.add_note(self.journal, self.plan, note)? {
                self.fail(format!("no agent can get the note `{}`", written.text));
            }
        }
        std::future::pending().await
    }

    /// Fails the test for each note whose phase made no call.
    pub fn report_unsent_notes(&self) {
        for note in self.unsent_notes.take() {
            let during = note.during.as_deref().unwrap_or_default();
            self.fail(format!(
                "the note `{}` was not sent, since `{during}` made no call",
                note.text
            ));
        }
    }

    /// Gives the test's answers to the open questions, and says whether the run can go on.
    pub fn answer_open_questions(&self) -> Result<bool> {
        let open_questions = self.journal.state().questions.clone();
        let mut answers: Vec<(StepKey, Answer)> = Vec::new();
        for question in open_questions {
            answers.extend(
                self.answer_for(&question)
                    .map(|it| (question.step.clone(), it)),
            );
            self.asked.borrow_mut().push((question.path, question.text));
        }
        let has_answers = !answers.is_empty();
        for (step, answer) in answers {
            self.control.answer(self.journal, step, answer)?;
        }
        Ok(has_answers && self.failures.borrow().is_empty())
    }

    /// A question that the test does not answer takes its `default` at once.
    fn answer_for(&self, question: &Question) -> Option<Answer> {
        let (typed, note) = match self.next_written_answer(&question.path) {
            Some(TestAnswer::Plain(typed)) => (typed, None),
            Some(TestAnswer::WithNote(written)) => (&written.answer, written.note.clone()),
            None => return Some(question.default.as_ref()?.answer.clone().into()),
        };
        match question.parse(&typed.0) {
            Ok(value) => Some(Answer { value, note }),
            Err(hint) => {
                let phase = question.path.public();
                self.fail(format!("the answer for `{phase}` does not fit: {hint}"));
                None
            }
        }
    }

    /// A test may name the asking phase by its exact path, without tries and passes, or without
    /// items and tasks too.
    fn next_written_answer(&self, path: &UnitPath) -> Option<&'a TestAnswer> {
        let names = [path.to_string(), path.public(), path.definition()];
        let (name, answers) = names
            .iter()
            .find_map(|it| self.case.answers.get_key_value(it))?;
        match answers {
            Answers::Always(answer) => Some(answer),
            Answers::InOrder(answers) => {
                let mut given = self.answers_given.borrow_mut();
                let count = given.entry(name.clone()).or_default();
                *count += 1;
                answers.get(*count - 1)
            }
        }
    }

    fn fail(&self, failure: String) {
        self.failures.borrow_mut().push(failure);
    }
}

fn is_due(note: &TestNote, state: &RunState) -> bool {
    let has_started = |phase: &String| {
        let mut calls = state.calls.values();
        calls.any(|call| call.started_at.is_some() && call.path.is_under(phase))
    };
    note.during.as_ref().is_none_or(has_started)
}
