//! Mistakes in files: what each is, where it is, and how to fix it.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;

use super::help::{Fix, Help};
use super::source::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// The kind of a mistake. Its name is shown to users, and is in the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Syntax,
    Limit,
    DuplicateKey,
    UnknownKey,
    MissingKey,
    MisplacedKey,
    InvalidValue,
    UnknownPhase,
    UnknownAgent,
    UnknownHarness,
    UnknownPersona,
    UnknownInput,
    UnknownField,
    UnreadableFile,
    NotAncestor,
    Cycle,
    Template,
    Expression,
    TemplatedScript,
    Quorum,
    Input,
    Fetch,
    Import,
    Feature,
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// One mistake in a file.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    /// How to fix the mistake.
    pub help: Option<String>,
    /// The edit that `help` suggests, where an editor can make it.
    pub fix: Option<Fix>,
    pub place: Option<Place>,
    /// The name of the file, for a mistake that has no `place`, such as a file that cannot be read.
    pub file: Option<String>,
}

impl Diagnostic {
    pub fn help(&mut self, help: impl Into<Help>) -> &mut Self {
        let help = help.into();
        self.fix = self.place.as_ref().and_then(|place| help.fix_at(place));
        self.help = Some(help.text);
        self
    }

    pub fn as_warning(&mut self) -> &mut Self {
        self.severity = Severity::Warning;
        self
    }
}

/// Shows a diagnostic on one line, as `file:line:column: message; help`.
impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            let (line, column) = place.line_and_column();
            write!(formatter, "{}:{line}:{column}: ", place.source.name)?;
        }
        if let Some(file) = &self.file {
            write!(formatter, "{file}: ")?;
        }
        formatter.write_str(&self.message)?;
        if let Some(help) = &self.help {
            write!(formatter, "; {help}")?;
        }
        Ok(())
    }
}

/// The mistakes that have been found so far.
#[derive(Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Adds an error, and returns it so that the caller can add help or make it a warning.
    pub fn error(
        &mut self,
        code: Code,
        place: impl Into<Option<Place>>,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.0.push_mut(Diagnostic {
            severity: Severity::Error,
            code,
            message: message.into(),
            help: None,
            fix: None,
            place: place.into(),
            file: None,
        })
    }

    /// The number of errors and warnings so far.
    pub fn reported(&self) -> usize {
        self.0.len()
    }

    pub fn has_errors(&self) -> bool {
        self.0
            .iter()
            .any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// The diagnostics, sorted by file and position. A mistake that was found twice, through a YAML
    /// anchor or a shared file, is listed once.
    pub fn into_sorted(mut self) -> Vec<Diagnostic> {
        let position = |diagnostic: &Diagnostic| {
            let place = diagnostic.place.as_ref()?;
            Some((place.source.path.clone(), place.span.start))
        };
        let mut seen = HashSet::new();
        self.0
            .retain(|diagnostic| seen.insert((position(diagnostic), diagnostic.message.clone())));
        self.0.sort_by_cached_key(position);
        self.0
    }
}
