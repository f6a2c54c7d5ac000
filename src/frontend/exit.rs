//! The exit codes of every command. docs/commands.md lists them for users.

use std::process::ExitCode;

use crate::base::error::{Category, Error};
use crate::model::RunStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    /// The user gave a bad flag, file or input.
    Usage = 2,
    Waiting = 3,
    Stopped = 4,
    /// `flow review` has come to no verdict, or could not post it.
    NoVerdict = 5,
    /// The user pressed Ctrl-C.
    Interrupted = 130,
}

impl From<RunStatus> for Exit {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Succeeded => Self::Success,
            RunStatus::Waiting => Self::Waiting,
            RunStatus::Stopped => Self::Stopped,
            RunStatus::Failed | RunStatus::Crashed | RunStatus::Running => Self::Failed,
        }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.category {
            Category::Usage => Self::Usage,
            _ => Self::Failed,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
