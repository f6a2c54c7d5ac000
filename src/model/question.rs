//! A question that a run asks a person, and its answer.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AnswerForm, StepKey, UnitPath};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub step: StepKey,
    pub path: UnitPath,
    pub text: String,
    pub form: AnswerForm,
    /// Whether an agent asks it, under `can_ask`. Its options are then only suggestions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_agent: bool,
    #[serde(default, skip_serializing_if = "NoteUse::is_unread")]
    pub note_use: NoteUse,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<DefaultAnswer>,
}

/// What becomes of a note that comes with the answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteUse {
    /// It is in the phase's result, where nothing in the workflow reads it.
    #[default]
    Unread,
    /// The workflow reads it from the phase's result.
    ReadByWorkflow,
    /// With a no, it goes to the agent of the unit at this path, and the question is asked again.
    Revises(UnitPath),
    /// It goes to the agent whose work the question is about.
    ForAgent,
}

impl NoteUse {
    fn is_unread(&self) -> bool {
        *self == Self::Unread
    }
}

/// The answer that is taken if nobody has answered in time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DefaultAnswer {
    pub answer: Value,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub value: Value,
    pub note: Option<String>,
}

impl From<Value> for Answer {
    fn from(value: Value) -> Self {
        Self { value, note: None }
    }
}

impl AnswerForm {
    /// Reads what a person typed as an answer. The error says what they may type.
    pub fn parse(&self, typed: &str) -> Result<Value, String> {
        let word = typed.trim();
        match self {
            Self::FreeText => Ok(typed.into()),
            Self::YesOrNo => match &*word.to_lowercase() {
                "y" | "yes" | "true" => Ok(true.into()),
                "n" | "no" | "false" => Ok(false.into()),
                _ => Err("answer yes or no".to_owned()),
            },
            Self::Options(options) => {
                let exact = options.iter().find(|option| *option == word);
                let in_any_case = options
                    .iter()
                    .find(|option| option.eq_ignore_ascii_case(word));
                match exact.or(in_any_case) {
                    Some(option) => Ok(option.as_str().into()),
                    None => Err(format!("answer one of: {}", options.join(", "))),
                }
            }
        }
    }
}

impl Question {
    /// A question of the workflow's own, with no default and no use for a note.
    pub fn new(step: StepKey, path: UnitPath, text: String, form: AnswerForm) -> Self {
        Self {
            step,
            path,
            text,
            form,
            is_from_agent: false,
            note_use: NoteUse::Unread,
            default: None,
        }
    }

    /// As [`AnswerForm::parse`]. An agent takes any answer that is not blank.
    pub fn parse(&self, typed: &str) -> Result<Value, String> {
        if !self.is_from_agent {
            return self.form.parse(typed);
        }
        if typed.trim().is_empty() {
            return Err("give the agent an answer".to_owned());
        }
        Ok(self.form.parse(typed).unwrap_or_else(|_| typed.into()))
    }

    /// What stands for the answer in a suggested command line, such as `yes|no`.
    pub fn placeholder(&self) -> String {
        match &self.form {
            AnswerForm::YesOrNo => "yes|no".to_owned(),
            AnswerForm::Options(options) if self.is_from_agent => options.join("|") + "|TEXT",
            AnswerForm::Options(options) => options.join("|"),
            AnswerForm::FreeText => "TEXT".to_owned(),
        }
    }

    /// The unit that this answer sends back to its agent, if it does.
    pub fn unit_revised_by(&self, answer: &Answer) -> Option<&UnitPath> {
        match &self.note_use {
            NoteUse::Revises(path) if answer.value == false && answer.note.is_some() => Some(path),
            _ => None,
        }
    }

    /// Whether a person who gives this answer should be asked for a note.
    pub fn wants_note_with(&self, answer: &Value) -> bool {
        *answer == false && matches!(self.note_use, NoteUse::Revises(_) | NoteUse::ReadByWorkflow)
    }
}
