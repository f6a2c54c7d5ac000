//! One mistake in a file: what it is, where it is, and how to fix it.

use std::collections::HashSet;

use serde::Serialize;

use super::source::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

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

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    pub help: Option<String>,
    pub place: Option<Place>,
    /// The file that it is about, where there is no place in it to point at.
    pub file: Option<String>,
}

impl Diagnostic {
    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help = Some(help.into());
        self
    }

    pub fn as_warning(&mut self) -> &mut Self {
        self.severity = Severity::Warning;
        self
    }
}

/// On one line, as `file:line:column: message; help`.
impl std::fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(place) = &self.place {
            let (line, column) = place.line_and_column();
            write!(formatter, "{}:{line}:{column}: ", place.source.name)?;
        }
        self.file
            .iter()
            .try_for_each(|file| write!(formatter, "{file}: "))?;
        formatter.write_str(&self.message)?;
        self.help
            .iter()
            .try_for_each(|help| write!(formatter, "; {help}"))
    }
}

#[derive(Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn error(
        &mut self,
        code: Code,
        place: impl Into<Option<Place>>,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        let (message, place) = (message.into(), place.into());
        self.0.push_mut(Diagnostic {
            severity: Severity::Error,
            code,
            message,
            help: None,
            place,
            file: None,
        })
    }

    pub fn reported(&self) -> usize {
        self.0.len()
    }

    pub fn has_errors(&self) -> bool {
        self.0
            .iter()
            .any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// In file order. A mistake that is met twice, through an anchor or a shared file, is listed once.
    pub fn into_sorted(mut self) -> Vec<Diagnostic> {
        let position = |diagnostic: &Diagnostic| {
            diagnostic
                .place
                .as_ref()
                .map(|place| (place.source.path.clone(), place.span.start))
        };
        let mut seen = HashSet::new();
        self.0
            .retain(|diagnostic| seen.insert((position(diagnostic), diagnostic.message.clone())));
        self.0.sort_by_cached_key(position);
        self.0
    }
}
