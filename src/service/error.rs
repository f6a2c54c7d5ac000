//! Why a run could not be started or resumed.

use std::fmt;

use crate::base::error::Error;
use crate::base::text;
use crate::loading::diagnostic::{Diagnostic, Severity};

#[derive(Debug)]
pub enum RunError {
    /// The workflow, its inputs or its mock file has errors. The list holds the warnings too.
    Mistakes(Vec<Diagnostic>),
    Other(Error),
}

impl From<Error> for RunError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// For a caller that cannot pass diagnostics on.
impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Other(error) => error,
            RunError::Mistakes(_) => Self::usage(error.to_string()),
        }
    }
}

/// For a front end that cannot draw diagnostics, such as a dashboard's status line.
impl fmt::Display for RunError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(error) => error.fmt(formatter),
            Self::Mistakes(diagnostics) => {
                let errors = diagnostics
                    .iter()
                    .filter(|diagnostic| diagnostic.severity == Severity::Error)
                    .map(ToString::to_string);
                write!(formatter, "nothing was run: {}", text::list(errors, 3))
            }
        }
    }
}
