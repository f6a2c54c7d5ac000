//! Why flow itself could not go on, as opposed to a phase that failed.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    pub cause: Cause,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A bad flag, file or input.
    Usage,
    DiskFull,
    /// A server, a remote or a queue's runners cannot be reached.
    Unreachable,
    Other,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        let message = message.into();
        // git and SQLite report a full disk only in words.
        let full = [
            "No space left on device",
            "disk is full",
            "Disk quota exceeded",
            "Out of diskspace",
        ];
        let cause = if full.iter().any(|words| message.contains(words)) {
            Cause::DiskFull
        } else {
            Cause::Other
        };
        Self {
            cause,
            message,
            help: None,
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self {
            cause: Cause::Usage,
            message: message.into(),
            help: None,
        }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)?;
        self.help
            .iter()
            .try_for_each(|help| write!(formatter, "; {help}"))
    }
}

impl std::error::Error for Error {}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::new(format!("cannot use the journal: {error}"))
    }
}

pub trait OnPath<T> {
    /// Names the file that an operation failed on: `cannot <verb> <path>: <why>`.
    fn on(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> OnPath<T> for io::Result<T> {
    fn on(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::new(format!("cannot {verb} {}: {error}", path.display())))
    }
}
