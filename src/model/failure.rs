//! Why a call failed.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The class of a call's failure, which decides whether the call is retried or goes to another
/// model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// A passing fault, such as an overloaded server. The same model is tried again.
    Transient,
    /// The account has reached a limit on its use.
    Quota,
    /// The CLI is not logged in, or its key was refused.
    Auth,
    /// The CLI cannot work as it is set up, as when it is missing or does not know the model.
    Setup,
    Timeout,
    /// The agent ended without a reply that flow can use.
    NoAnswer,
    Unknown,
    /// The conversation to be continued no longer exists.
    ConversationGone,
    /// A command's exit code was not 0.
    Exit,
    /// The worktree could not be prepared, or what was done in it cannot be committed. No other
    /// model would do better.
    Workspace,
    /// The `workspace.setup` command failed.
    WorkspaceSetup,
    /// The call was not made, because its phase had used up its `budget`.
    Budget,
    /// The call was ended by `flow kill --call`.
    Killed,
    /// The call was ended by `flow kill --call --no-fallback`.
    Cancelled,
    /// The call was ended with its run or for a note, or was lost with its machine. An agent goes
    /// on from its files and session, and a command starts over.
    Interrupted,
}

impl fmt::Display for FailureKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl From<ErrorKind> for FailureKind {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Transient => Self::Transient,
            ErrorKind::Quota => Self::Quota,
            ErrorKind::Auth => Self::Auth,
            ErrorKind::Setup => Self::Setup,
            ErrorKind::Timeout => Self::Timeout,
            ErrorKind::NoAnswer => Self::NoAnswer,
            ErrorKind::Unknown => Self::Unknown,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// When it is worth trying again, where that is known.
    pub resets_at: Option<jiff::Timestamp>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            resets_at: None,
        }
    }

    /// Whether the call failed because another copy of the same CLI had locked their shared
    /// database.
    pub fn is_contention(&self) -> bool {
        self.message.to_lowercase().contains("database is locked")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FailureKind::Exit
            | FailureKind::Workspace
            | FailureKind::WorkspaceSetup
            | FailureKind::Budget => formatter.write_str(&self.message),
            kind => write!(formatter, "{kind}: {}", self.message),
        }
    }
}

/// A way to recognise a failure.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorPattern {
    /// A regular expression, looked for in a failed call's error events and standard error, ignoring case.
    #[serde(rename = "match")]
    pub pattern: String,
    /// The class of failure. `transient` is tried again; the others go to the next model of the chain.
    pub kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Transient,
    Quota,
    Auth,
    Setup,
    Timeout,
    NoAnswer,
    Unknown,
}

/// Why flow ends a call before its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CancelReason {
    /// The whole run is being ended.
    WithRun,
    /// `flow kill --call` ends this call, and the next model of its chain may take over.
    #[serde(rename = "alone")]
    WithFallback,
    /// `flow kill --call --no-fallback` ends this call, and no model takes over.
    WithoutFallback,
}

impl CancelReason {
    pub fn failure(self) -> Failure {
        match self {
            Self::WithRun => Failure::new(FailureKind::Interrupted, "it was ended with its run"),
            Self::WithFallback => {
                Failure::new(FailureKind::Killed, "it was ended by `flow kill --call`")
            }
            Self::WithoutFallback => {
                Failure::new(FailureKind::Cancelled, "it was ended by `flow kill --call`")
            }
        }
    }
}
