//! Gives flow's diagnostics and their fixes the protocol's form.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gen_lsp_types as lsp;

use super::documents::Documents;
use super::positions::Positions;
use crate::base::paths::short_name;
use crate::base::text;
use crate::loading::built_in;
use crate::loading::diagnostic::{Diagnostic, Severity};
use crate::loading::source::Place;
use crate::loading::unsaved::real_path;
use crate::service::editing::Finding;

/// The most diagnostics that are shown for one file. Editors become slow with many more.
const MAX_PER_FILE: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 4000;

pub struct Shown {
    pub diagnostic: lsp::Diagnostic,
    /// The title and the edit of the quick fix.
    fix: Option<(String, lsp::TextEdit)>,
}

/// Sorts findings by the file that is to show them. The file that was checked shows those that have
/// no place in a real file.
pub fn by_file(findings: Vec<Finding>, documents: &Documents) -> BTreeMap<PathBuf, Vec<Shown>> {
    let mut grouped: BTreeMap<PathBuf, Vec<Finding>> = BTreeMap::new();
    for finding in findings {
        let file = match place_in_real_file(finding.diagnostic) {
            Some(place) => real_path(&place.source.path),
            None => finding.checked_file.to_owned(),
        };
        grouped.entry(file).or_default().push(finding);
    }
    let mut by_file = BTreeMap::new();
    for (file, mut findings) in grouped {
        findings.truncate(MAX_PER_FILE);
        let place = findings
            .iter()
            .find_map(|it| place_in_real_file(it.diagnostic));
        let positions = documents.positions(&file, place.map_or("", |it| &it.source.text));
        let line_ending = documents.line_ending(&file);
        let shown = findings.iter().map(|it| show(it, &positions, line_ending));
        by_file.insert(file, shown.collect());
    }
    by_file
}

fn place_in_real_file(diagnostic: &Diagnostic) -> Option<&Place> {
    let place = diagnostic.place.as_ref();
    place.filter(|place| built_in::text(&place.source.path).is_none())
}

fn show(finding: &Finding, positions: &Positions, line_ending: &str) -> Shown {
    let diagnostic = finding.diagnostic;
    let place = place_in_real_file(diagnostic);
    let mut message = match (place, &diagnostic.help) {
        (None, _) if diagnostic.place.is_some() => diagnostic.to_string(),
        (_, Some(help)) => format!("{}; {help}", diagnostic.message),
        (_, None) => diagnostic.message.clone(),
    };
    if finding.is_only_for_some_readers {
        message = format!(
            "as {} uses this file: {message}",
            short_name(finding.checked_file)
        );
    }
    let severity = match diagnostic.severity {
        Severity::Error => lsp::DiagnosticSeverity::Error,
        Severity::Warning => lsp::DiagnosticSeverity::Warning,
    };
    let is_in_same_file = |fix: &Place| place.is_some_and(|it| it.source.path == fix.source.path);
    let fix = diagnostic
        .fix
        .as_ref()
        .filter(|it| is_in_same_file(&it.place) && !finding.is_only_for_some_readers);
    let message = text::abridge(&message, MAX_MESSAGE_BYTES);
    Shown {
        diagnostic: lsp::Diagnostic {
            range: positions.range(place.map(|place| place.span).unwrap_or_default()),
            severity: Some(severity),
            code: Some(diagnostic.code.to_string().into()),
            source: Some("flow".to_owned()),
            message: text::printable(&message).into_owned().into(),
            ..lsp::Diagnostic::default()
        },
        fix: fix.map(|fix| {
            let range = positions.range(fix.place.span);
            let edit = lsp::TextEdit::new(range, fix.replacement.replace('\n', line_ending));
            (text::printable(&fix.title).into_owned(), edit)
        }),
    }
}

/// The fixes of the diagnostics on the lines of `range`. So the cursor need not be on the very word.
pub fn quick_fixes(shown: &[Shown], uri: &lsp::Uri, range: lsp::Range) -> Vec<lsp::CodeAction> {
    let is_on_those_lines = |shown: &&Shown| {
        let own = shown.diagnostic.range;
        own.start.line <= range.end.line && range.start.line <= own.end.line
    };
    let action = |shown: &Shown| {
        let (title, edit) = shown.fix.clone()?;
        Some(lsp::CodeAction {
            title,
            kind: Some(lsp::CodeActionKind::QuickFix),
            diagnostics: Some(vec![shown.diagnostic.clone()]),
            is_preferred: Some(true),
            edit: Some(lsp::WorkspaceEdit {
                changes: Some([(uri.clone(), vec![edit])].into()),
                ..lsp::WorkspaceEdit::default()
            }),
            ..lsp::CodeAction::default()
        })
    };
    let on_those_lines = shown.iter().filter(is_on_those_lines);
    on_those_lines.filter_map(action).collect()
}
