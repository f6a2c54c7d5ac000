//! Tells a warning from a note. The journal stores both as text, and marks a warning by a prefix.

use crate::base::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Note,
    Warning,
}

impl Level {
    /// The word that goes before a message of this level.
    pub fn label(self) -> &'static str {
        match self {
            Self::Note => "note:",
            Self::Warning => "warning:",
        }
    }
}

/// Something that the engine had to say about the run as a whole.
pub(super) struct Notice<'a> {
    pub level: Level,
    /// The stored message, without the prefix that marks a warning.
    pub text: &'a str,
}

impl<'a> Notice<'a> {
    pub fn parse(stored: &'a str) -> Self {
        match stored.strip_prefix(text::WARNING) {
            Some(text) => Self {
                level: Level::Warning,
                text,
            },
            None => Self {
                level: Level::Note,
                text: stored,
            },
        }
    }
}
