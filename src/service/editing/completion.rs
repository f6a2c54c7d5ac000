//! How each name that may stand at the cursor is written there.

use std::path::Path;

use super::OpenFiles;
use super::cursor::Cursor;
use crate::language::compile::{Name, NameKind};
use crate::loading::source::Span;
use crate::loading::syntax::is_json;
use crate::template::half_typed::closers;

pub struct Completion {
    pub name: Name,
    /// The part of the file that `text` takes the place of.
    pub replaced: Span,
    pub text: String,
}

impl OpenFiles {
    pub async fn completions(&self, path: &Path, offset: usize) -> Vec<Completion> {
        let Some(text) = self.text(path) else {
            return Vec::new();
        };
        let cursor = Cursor::new(text, offset);
        let candidates = self.candidates(path, &cursor).await;
        let is_cel_field = candidates.is_in_expression && cursor.before().ends_with('.');
        let mut word = cursor.word;
        let after_cursor = cursor.text.get(offset..word.end()).unwrap_or_default();
        if let Some(minus) = after_cursor
            .find('-')
            .filter(|_| candidates.is_in_expression)
        {
            word.len = (offset + minus).saturating_sub(word.start);
        }
        let is_in_quotes = closers(cursor.line_before()).contains('"');
        // In JSON's quotes, a boolean would be text.
        let is_boolean =
            |name: &Name| name.kind == NameKind::Value && name.label.parse::<bool>().is_ok();
        let fits = |name: &Name| !(is_json(path) && is_in_quotes && is_boolean(name));
        let complete = |name: Name| {
            let mut replaced = word;
            let text = if is_cel_field && !is_cel_name(&name.label) {
                // The brackets take the place of the dot too.
                replaced.start -= 1;
                replaced.len += 1;
                as_index(&name.label, &cursor)
            } else if name.kind == NameKind::Key {
                as_key(&name.label, &cursor, is_json(path))
            } else if is_json(path) && !is_in_quotes && !is_boolean(&name) {
                format!("\"{}\"", name.label)
            } else {
                name.label.clone()
            };
            Completion {
                name,
                replaced,
                text,
            }
        };
        candidates
            .names
            .into_iter()
            .filter(fits)
            .map(complete)
            .collect()
    }
}

fn is_cel_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// CEL reads a hyphen as a minus sign, so such a name goes in brackets. Its quotes must not end the
/// string that holds the expression.
fn as_index(name: &str, cursor: &Cursor) -> String {
    if closers(cursor.line_before()).contains('\'') {
        format!("[\"{name}\"]")
    } else {
        format!("['{name}']")
    }
}

fn as_key(key: &str, cursor: &Cursor, is_json: bool) -> String {
    let is_quoted = cursor.before().ends_with(['"', '\'']);
    let has_colon = cursor.line_after().trim_start().starts_with(':');
    let colon = if is_quoted || has_colon { "" } else { ": " };
    if is_json && !is_quoted {
        format!("\"{key}\"{colon}")
    } else {
        format!("{key}{colon}")
    }
}
