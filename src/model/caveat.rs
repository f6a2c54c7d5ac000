//! Caveats: the reasons why a success proves less than that anyone who clones its commit gets the
//! same result.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CaveatKind {
    /// The check passed in the agent's worktree, but not in a clean one.
    Unconfirmed,
    /// The work was accepted although its review did not approve it, or it broke a guard.
    Waived,
    /// The panel approved, but one of its seats asked for changes.
    Dissent,
    /// The check failed, and passed when it was run again.
    Flaky,
    /// The tests as they were before the change do not pass on its code.
    OldTestsFail,
    /// The tests as the change left them pass without its code.
    NewTestsIdle,
    /// The result, or what landed, is a merge that no check ran on.
    UncheckedMerge,
}

impl fmt::Display for CaveatKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// One reason to doubt a result that succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caveat {
    pub kind: CaveatKind,
    /// The path of the phase, item or task that the caveat is about, relative to the result that
    /// holds the caveat. It is empty for that result itself.
    #[serde(rename = "part")]
    path: String,
    text: String,
}

impl Caveat {
    pub fn new(kind: CaveatKind, text: impl Into<String>) -> Self {
        Self {
            kind,
            path: String::new(),
            text: text.into(),
        }
    }

    /// This caveat as the enclosing result holds it. `path` leads from that result to the one that
    /// holds it now.
    pub fn inside(&self, path: &str) -> Self {
        let path = if self.path.is_empty() {
            path.to_owned()
        } else {
            format!("{path}/{}", self.path)
        };
        Self {
            path,
            ..self.clone()
        }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The message without the path.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn message(&self) -> String {
        if self.path.is_empty() {
            self.text.clone()
        } else {
            format!("`{}`: {}", self.path, self.text)
        }
    }

    /// The caveat as workflows and `--json` see it.
    pub fn public(&self) -> Value {
        json!({ "kind": self.kind, "message": self.message() })
    }

    /// The caveat for a waived review in a run from a release that had no caveats. Such a run
    /// records a waiver only as a review that did not approve.
    pub fn for_unrecorded_waiver() -> Self {
        Self::new(
            CaveatKind::Waived,
            "it was accepted without its review's approval",
        )
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.kind, self.message())
    }
}
