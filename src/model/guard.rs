//! The ways in which an agent's change can break a guard.

use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

/// One file in which a change breaks a rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breach {
    pub path: String,
    pub rule: BrokenRule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BrokenRule {
    Protected,
    /// The file's size and the limit, in bytes.
    TooLarge {
        size: u64,
        limit: u64,
    },
}

impl fmt::Display for Breach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.rule {
            BrokenRule::Protected => write!(formatter, "{path} is protected"),
            BrokenRule::TooLarge { size, limit } => {
                let size = ByteSize(*size).display().si();
                let limit = ByteSize(*limit).display().si();
                write!(formatter, "{path} has {size}, over the limit of {limit}")
            }
        }
    }
}
