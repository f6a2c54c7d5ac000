//! What the engine and a keeper write for each other in the folder of a call.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    ErrorPattern, Failure, FailureKind, Format, Limits, SandboxPolicy, SecretSources, Usage,
};

/// The version of the JSON files in a call's folder. flow refuses a file with a higher one.
pub const CALL_FILE_VERSION: u32 = 1;

/// A JSON file in a call's folder, as it is written.
#[derive(Serialize)]
pub struct Versioned<T> {
    pub version: u32,
    #[serde(flatten)]
    pub contents: T,
}

/// The one field of such a file that every version of flow can read.
#[derive(Deserialize)]
pub struct CallFileHeader {
    pub version: u32,
}

/// A program for a keeper to run, and how to watch it: the contents of `call.json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The program's working folder.
    pub dir: PathBuf,
    /// Variables to add to the inherited ones, which are never stored. Of two with one name, the
    /// later wins.
    pub env: Vec<(String, String)>,
    /// Inherited variables to remove.
    pub unset_env: Vec<String>,
    /// Folders to put in front of variables such as `PATH`, by the variable's name. The keeper adds
    /// the rest of each value, so that what is inherited is not stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub search_first: Vec<(String, Vec<PathBuf>)>,
    /// Where the keeper finds the secrets that it masks in the call's logs.
    #[serde(default)]
    pub secrets: SecretSources,
    /// Whether the call's `input` file is the program's standard input.
    pub takes_input: bool,
    pub limits: Limits,
    /// How the program's output is read.
    pub reading: OutputMode,
    /// The folder of lock files from which the keeper takes a number for `FLOW_SLOT`.
    pub slots: PathBuf,
    /// What the program is confined to. None if it is not confined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxPolicy>,
}

impl Launch {
    /// The value that the launch itself gives a variable. None if it is left to be inherited.
    pub fn declared_variable(&self, name: &str) -> Option<&str> {
        let (_, value) = self.env.iter().rfind(|(declared, _)| declared == name)?;
        Some(value)
    }
}

/// How a keeper turns what a program prints into the `output` of its report.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputMode {
    /// The output is all of standard output.
    Whole,
    /// The output is the start and the end of both streams, mixed in the order that they came.
    Excerpt,
    /// The output is an agent's reply, decoded from standard output.
    Agent {
        format: Format,
        /// The harness's own ways to recognise a failure.
        errors: Vec<ErrorPattern>,
        /// The conversation's usage before this call, for CLIs that report only running totals.
        totals_before: Usage,
    },
}

/// How a keeper's program ended: the contents of `outcome.json`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub failure: Option<Failure>,
    /// None if the program never started, or was ended by a signal.
    pub exit_code: Option<i32>,
    pub output: String,
    /// The end of standard error.
    pub stderr: String,
    /// The id with which the agent's CLI can continue the conversation.
    pub session: Option<String>,
    /// What this call alone used.
    pub usage: Usage,
    /// The conversation's running totals, for CLIs that keep them.
    pub totals: Option<Usage>,
    /// What the agent tried to do and its CLI refused.
    pub denials: Vec<String>,
    /// The folders of the worktree in which a sandboxed program left a repository of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disabled_repositories: Vec<String>,
    /// None unless a keeper saw the program end.
    pub ended_at: Option<jiff::Timestamp>,
    /// False if the program never started.
    pub ran: bool,
    /// Whether a rule of a mock answered in the program's place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mocked: bool,
}

impl Report {
    pub fn not_run(kind: FailureKind, message: impl Into<String>) -> Self {
        Self::failed_before_start(Failure::new(kind, message))
    }

    pub fn failed_before_start(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }
}

/// What a running program is doing, for display: the contents of `live.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LiveStatus {
    /// One line: the latest thing that it printed, said or did.
    pub activity: String,
    /// What the call has cost so far.
    pub cost_usd: Option<f64>,
}
