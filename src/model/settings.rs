//! The settings of a workflow that are stored with a run or a call.
//!
//! The doc comment of a type that derives `JsonSchema` appears in the schemas, so notes for readers
//! of the code are plain comments there.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What an agent may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Write,
    Full,
}

/// How a CLI is driven.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    #[default]
    Headless,
    Tmux,
}

// The format of an agent CLI's output, which chooses the decoder that reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Claude,
    Codex,
    Gemini,
    Opencode,
    Kimi,
    Pi,
    Acp,
    // What flow's own HTTP and tmux clients print.
    #[schemars(skip)]
    Bridge,
}

// How a run's result is landed: left on its own branch, merged, or proposed in a pull request.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    #[default]
    Branch,
    Merge,
    Pr,
}

impl std::fmt::Display for Via {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

// How much a reviewer's finding matters, least first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(extend("enum" = ["blocker", "major", "minor", "critical", "high"]))]
pub enum Severity {
    Minor,
    #[serde(alias = "high")]
    Major,
    #[serde(alias = "critical")]
    Blocker,
}

impl std::fmt::Display for Severity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// The time limits of one process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// How long the process may run in all.
    pub total: Duration,
    /// How long the process may go without printing anything.
    pub idle: Option<Duration>,
}

/// The kind of answer that a question takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerForm {
    YesOrNo,
    Options(Vec<String>),
    FreeText,
}
