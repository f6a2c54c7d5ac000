//! What a guard finds: the ways in which a change breaks it, and what its tests prove.

use std::fmt;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caveat, TreeId};

// Which tests a check runs when they come from one side of a change, and the code from the other.
// A doc comment here would appear in the JSON schemas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TestVersion {
    Old,
    New,
}

/// What came of running the old tests on a change's code, and its tests on the old code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestComparison {
    /// The old code with the new tests. It differs whenever the tests do.
    pub tests: TreeId,
    pub caveats: Vec<Caveat>,
    /// The end of what the old tests printed, if they failed.
    pub old_tests_output: String,
}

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
    /// The file holds the value of this variable.
    Secret {
        name: String,
    },
}

impl Breach {
    /// The name of the secret that the file holds, if that is the breach.
    pub fn secret(&self) -> Option<&str> {
        match &self.rule {
            BrokenRule::Secret { name } => Some(name),
            BrokenRule::Protected | BrokenRule::TooLarge { .. } => None,
        }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.rule {
            BrokenRule::Protected => write!(formatter, "{path} is protected"),
            BrokenRule::Secret { name } => write!(formatter, "{path} holds the secret {name}"),
            BrokenRule::TooLarge { size, limit } => {
                let size = ByteSize(*size).display().si();
                let limit = ByteSize(*limit).display().si();
                write!(formatter, "{path} has {size}, over the limit of {limit}")
            }
        }
    }
}
