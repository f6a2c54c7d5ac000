//! The error that means flow itself could not go on. A failed phase or call is not an `Error`.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    pub category: Category,
    /// What went wrong, complete with the words of the error that caused it.
    pub message: String,
    /// What the user can do about it.
    pub help: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The kinds of error that callers treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    /// The user gave a bad flag, file or input.
    Usage,
    DiskFull,
    /// A server, a git remote or a queue's runners cannot be reached.
    Unreachable,
    /// Some work was interrupted or could not be saved, and a resume can finish it.
    Resumable,
    Other,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            category: Category::Other,
            message: message.into(),
            help: None,
            source: None,
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(message).in_category(Category::Usage)
    }

    /// An error that reads `<what_failed>: <source>`. Its category is [`Category::DiskFull`] if the
    /// source is a full disk.
    pub fn caused_by(
        what_failed: impl Display,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        let category = if is_disk_full(&source) {
            Category::DiskFull
        } else {
            Category::Other
        };
        Self {
            category,
            message: format!("{what_failed}: {source}"),
            help: None,
            source: Some(Arc::new(source)),
        }
    }

    pub fn in_category(self, category: Category) -> Self {
        Self { category, ..self }
    }

    /// The same error in other words. Its category, help and source stay.
    pub fn reworded(self, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..self
        }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }
}

fn is_disk_full(error: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(error) = error.downcast_ref::<io::Error>() {
        return matches!(
            error.kind(),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
        );
    }
    if let Some(error) = error.downcast_ref::<rusqlite::Error>() {
        return error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull);
    }
    error
        .downcast_ref::<Error>()
        .is_some_and(|error| error.category == Category::DiskFull)
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(formatter, "; {help}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::caused_by("cannot use the journal", error)
    }
}

/// Turns an I/O error into an [`Error`] that names the file.
pub trait OnPath<T> {
    /// Names the file that an operation failed on: `cannot <verb> <path>: <why>`.
    fn on(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> OnPath<T> for io::Result<T> {
    fn on(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::caused_by(format!("cannot {verb} {}", path.display()), error))
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    fn failed_write(path: &str, code: i32) -> Error {
        let result: io::Result<()> = Err(io::Error::from_raw_os_error(code));
        result.on("write", Path::new(path)).unwrap_err()
    }

    #[test]
    fn a_full_disk_and_a_used_up_quota_are_told_by_their_codes() {
        assert_eq!(failed_write("a", libc::ENOSPC).category, Category::DiskFull);
        assert_eq!(failed_write("a", libc::EDQUOT).category, Category::DiskFull);
    }

    #[test]
    fn a_full_journal_is_a_full_disk() {
        let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_FULL);
        let error = Error::from(rusqlite::Error::SqliteFailure(code, None));
        assert_eq!(error.category, Category::DiskFull);
    }

    #[test]
    fn the_words_in_a_path_do_not_make_a_full_disk() {
        let error = failed_write("No space left on device.txt", libc::EACCES);
        assert_eq!(error.category, Category::Other);
    }

    #[test]
    fn a_wrapped_error_keeps_its_source_and_stays_a_full_disk() {
        let error = Error::caused_by("cannot save", failed_write("a", libc::ENOSPC));
        assert_eq!(error.category, Category::DiskFull);
        let first_cause = error.source().and_then(|inner| inner.source()).unwrap();
        let first_cause = first_cause.downcast_ref::<io::Error>().unwrap();
        assert_eq!(first_cause.raw_os_error(), Some(libc::ENOSPC));
    }
}
