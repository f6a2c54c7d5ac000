//! A note: something that a person tells a run's agents after the run has begun.

use serde::{Deserialize, Serialize};

use super::UnitPath;

/// The number of a note. It counts from 1 within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NoteId(pub u32);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Note {
    /// A random number from the note's sender. The sender can tell by it whether an engine that
    /// died had recorded the note, so that no note is recorded twice.
    pub receipt: u64,
    pub text: String,
    /// The path, as the person wrote it, of the phase whose agents the note is for. None for all.
    pub phase: Option<String>,
    /// Whether the running calls of those agents are ended, so that they get the note at once.
    pub ends_calls: bool,
}

impl Note {
    /// Whether the note is for the agents of the unit at `path`.
    pub fn is_for(&self, path: &UnitPath) -> bool {
        self.phase.as_ref().is_none_or(|phase| path.is_under(phase))
    }
}

/// When some agents get a note. The later a variant, the less sure it is that they get it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// They are at work, and get it before that work can pass.
    NextTurn,
    /// They have yet to start.
    InPrompt,
    /// Their work has failed, and a resume tries it again.
    OnRetry,
    /// They may never start, as under an `if`.
    IfStarted,
}

/// A phase, an item or a task whose agents are to get a note.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipient {
    /// The path as users write it.
    pub phase: String,
    pub delivery: Delivery,
    /// Whether the phase has only reviewers, who judge by the note and cannot act on it.
    pub only_reviews: bool,
}
