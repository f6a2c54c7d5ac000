//! A run's questions, and how each answer changes the run's state.

use super::RunState;
use crate::model::{Answer, Note, NoteUse, Question, StepKey, UnitPath};

#[derive(Clone, Debug)]
pub struct AnsweredQuestion {
    pub question: Question,
    pub answer: Answer,
}

impl RunState {
    /// Whether the question of this step has been asked, and has no answer yet.
    pub fn is_asking(&self, step: &StepKey) -> bool {
        self.questions.iter().any(|question| question.step == *step)
    }

    pub fn answer_to(&self, step: &StepKey) -> Option<Answer> {
        let answered = self.answered.get(step);
        Some(Answer {
            value: self.steps.get(step)?.clone(),
            note: answered.and_then(|it| it.answer.note.clone()),
        })
    }

    /// The units whose agents are waiting for an answer.
    pub fn asking_agents(&self) -> impl Iterator<Item = &UnitPath> {
        let of_agents = self.questions.iter().filter(|it| it.is_from_agent);
        of_agents.map(|question| &question.path)
    }

    /// How many times an answer to the unit at `path` has sent work back to be revised.
    pub fn revisions_asked_by(&self, path: &UnitPath) -> usize {
        let answered = self.answered.values();
        answered
            .filter(|it| {
                it.question.path == *path && it.question.unit_revised_by(&it.answer).is_some()
            })
            .count()
    }

    pub(super) fn ask(&mut self, question: &Question) {
        if let Some(default) = &question.default {
            self.answer_deadlines
                .insert(question.step.clone(), default.at);
        }
        self.questions.push(question.clone());
    }

    pub(super) fn take_answer(&mut self, step: &StepKey, answer: Answer) {
        self.steps.insert(step.clone(), answer.value.clone());
        let Some(index) = self.questions.iter().position(|it| it.step == *step) else {
            return;
        };
        let question = self.questions.remove(index);

        // A revision is a note for a unit that is opened again. Its job then finds its calls done,
        // and has a note to hear before its work can pass.
        let revised = question.unit_revised_by(&answer);
        let for_agent = (question.note_use == NoteUse::ForAgent).then_some(&question.path);
        if let (Some(path), Some(text)) = (revised.or(for_agent), &answer.note) {
            let note = Note {
                text: text.clone(),
                phase: Some(path.public()),
                ..Note::default()
            };
            self.add_note(note, Vec::new());
        }
        if let Some(path) = revised {
            self.reopen(path);
        }
        self.answered
            .insert(step.clone(), AnsweredQuestion { question, answer });
    }

    /// Takes back the ending of a unit, of its last try and pass, and of the units around it. Their
    /// finished steps still stand.
    pub(super) fn reopen(&mut self, path: &UnitPath) {
        for reopened in self.innermost_repetition(path).and_ancestors() {
            if let Some(unit) = self.units.get_mut(&reopened) {
                unit.ended = None;
            }
        }
    }
}
