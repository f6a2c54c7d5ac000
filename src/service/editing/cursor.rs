//! Finds where in a YAML or JSON file the cursor is, even if the file is half typed.
//!
//! The word at the cursor is replaced by [`CURSOR_WORD`], the text is mended until it parses, and
//! that word is then looked for in the tree.

use std::path::Path;
use std::rc::Rc;

use crate::base::paths::short_name;
use crate::language::compile::CURSOR_WORD;
use crate::loading::diagnostic::Diagnostics;
use crate::loading::node::{At, Kind, Node};
use crate::loading::source::{Source, Span};
use crate::loading::syntax::{self, is_json};
use crate::template::half_typed::{close_tag, closers};

/// How many lines with a syntax error are left out, to parse the rest of a file.
const MAX_LINES_LEFT_OUT: usize = 5;

/// A text, and the word in it at which the cursor is. The word may be empty.
pub struct Cursor {
    pub text: Rc<str>,
    pub word: Span,
}

/// One way to read the text around the cursor.
pub struct Reading {
    /// The mended text, which has [`CURSOR_WORD`].
    pub source: Rc<Source>,
    root: Node,
    /// The keys and indexes that lead to the value with the cursor, or to the map if it is at a key.
    pub path: Vec<String>,
    pub is_at_key: bool,
    /// The whole key or string that has [`CURSOR_WORD`].
    pub scalar: String,
}

impl Cursor {
    pub fn new(text: Rc<str>, offset: usize) -> Self {
        let offset = text.floor_char_boundary(offset);
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let start = text[..offset].trim_end_matches(is_in_word).len();
        let end = text.len() - text[offset..].trim_start_matches(is_in_word).len();
        // A hyphen at the start belongs to a list or a number.
        let len = text[start..end].trim_start_matches('-').len();
        let start = end - len;
        let word = Span { start, len };
        Self { text, word }
    }

    pub fn word(&self) -> &str {
        &self.text[self.word.start..self.word.end()]
    }

    pub fn before(&self) -> &str {
        &self.text[..self.word.start]
    }

    pub fn line_before(&self) -> &str {
        self.before().rsplit('\n').next().unwrap_or_default()
    }

    pub fn line_after(&self) -> &str {
        let after = &self.text[self.word.end()..];
        after.split('\n').next().unwrap_or_default()
    }

    /// A word that is alone on its line may be a value, or a key that has no colon yet. So there may
    /// be two readings. There is none in a comment.
    pub fn readings(&self, path: &Path) -> Vec<Reading> {
        let starts_line = self.line_before().trim_matches([' ', '-']).is_empty();
        let is_alone = starts_line && self.line_after().trim().is_empty() && !is_json(path);
        let as_key = is_alone.then(|| self.read_with_ending(path, ":")).flatten();
        if as_key.as_ref().is_some_and(|it| !it.is_at_key) {
            // The line is part of a longer string.
            return Vec::from_iter(as_key);
        }
        let as_written = self.read_with_ending(path, "");
        as_key.into_iter().chain(as_written).collect()
    }

    fn read_with_ending(&self, path: &Path, ending: &str) -> Option<Reading> {
        let mut line = format!("{}{CURSOR_WORD}{ending}", self.line_before());
        let next_braces = |braces| self.line_after().find(braces).unwrap_or(usize::MAX);
        let has_closed_tag = next_braces("}}") < next_braces("{{");
        let tag_end = close_tag(&line).unwrap_or_default();
        let whole_line = match has_closed_tag {
            true => format!("{line}{}", self.line_after()),
            false => format!("{line}{tag_end}{}", self.line_after()),
        };
        line += &tag_end;
        let above = &self.before()[..self.before().len() - self.line_before().len()];
        let below = &self.text[self.word.end() + self.line_after().len()..];
        let cut_file = format!("{above}{line}");
        let line_closers = closers(&line);
        let file_closers = match is_json(path) {
            true => closers(&cut_file),
            false => line_closers.clone(),
        };
        let whole_file = format!("{above}{whole_line}{below}");
        let with_closed_line = format!("{cut_file}{line_closers}{below}");

        // In JSON, leaving out a line would take away a bracket that gives the rest its meaning.
        let without_bad_lines =
            |text| parse_without_bad_lines(path, text).filter(|_| !is_json(path));

        // These go from the least changed to the most.
        let parsed = parse(path, whole_file.clone()).ok();
        let parsed = parsed
            .or_else(|| parse(path, with_closed_line.clone()).ok())
            .or_else(|| parse(path, format!("{cut_file}{line_closers},{below}")).ok())
            .or_else(|| without_bad_lines(whole_file))
            .or_else(|| without_bad_lines(with_closed_line))
            .or_else(|| parse(path, cut_file + &file_closers).ok());
        let (source, root) = parsed?;
        let mut path = Vec::new();
        let (scalar, is_at_key) = find_cursor_word(&root, &mut path)?;
        Some(Reading {
            source,
            root,
            path,
            is_at_key,
            scalar,
        })
    }

    /// The offset in the editor's text, for an offset in a mended text.
    ///
    /// Mending changes only the rest of the cursor's line, and may drop all that follows.
    pub fn original_offset(&self, mended: &str, offset: usize) -> usize {
        if offset <= self.word.start {
            return offset;
        }
        let line_end = |text: &str| {
            let rest = text.get(self.word.start..).unwrap_or_default();
            self.word.start + rest.find('\n').unwrap_or(rest.len())
        };
        (offset + line_end(&self.text)).saturating_sub(line_end(mended))
    }
}

impl Reading {
    pub fn root(&self) -> At<'_> {
        At::root(&self.source, &self.root)
    }

    /// The value with the cursor, or the map if the cursor is at a key.
    pub fn at(&self) -> At<'_> {
        self.path.iter().fold(self.root(), |at, it| at.step(it))
    }

    /// The nearest key above the cursor. Indexes of lists are passed over.
    pub fn parent_key(&self) -> &str {
        let key = self.path.iter().rfind(|it| it.parse::<usize>().is_err());
        key.map_or("", String::as_str)
    }
}

/// The error is the offset of the syntax error.
fn parse(path: &Path, text: String) -> Result<(Rc<Source>, Node), usize> {
    let source = Rc::new(Source {
        name: short_name(path),
        path: path.to_owned(),
        text,
    });
    let mut diagnostics = Diagnostics::default();
    match syntax::parse(&source, &mut diagnostics) {
        Some(root) => Ok((source, root)),
        None => {
            let place = diagnostics.into_sorted().pop().and_then(|it| it.place);
            Err(place.map_or(0, |place| place.span.start))
        }
    }
}

/// Parses a text in which spaces stand for the lines that have syntax errors, so that every offset
/// stays the same. None if the line with the cursor is one of those.
pub fn parse_without_bad_lines(path: &Path, mut text: String) -> Option<(Rc<Source>, Node)> {
    for _ in 0..=MAX_LINES_LEFT_OUT {
        let offset = match parse(path, text.clone()) {
            Ok(parsed) => return Some(parsed),
            Err(offset) => text.floor_char_boundary(offset),
        };
        let start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[start..].split('\n').next().unwrap_or_default();
        if line.contains(CURSOR_WORD) {
            return None;
        }
        let length = line.len();
        text.replace_range(start..start + length, &" ".repeat(length));
    }
    None
}

/// The key or string that has the cursor's word, and whether it is a key. The way to it is added to
/// `path`.
fn find_cursor_word(node: &Node, path: &mut Vec<String>) -> Option<(String, bool)> {
    let children: Vec<(String, &Node)> = match &node.kind {
        Kind::String(text) if text.contains(CURSOR_WORD) => return Some((text.clone(), false)),
        Kind::List(items) => (0_usize..).map(|it| it.to_string()).zip(items).collect(),
        Kind::Map(map) => {
            if let Some(key) = map.entries.keys().find(|key| key.contains(CURSOR_WORD)) {
                return Some((key.clone(), true));
            }
            let entries = map.entries.iter();
            entries.map(|(key, it)| (key.clone(), &it.value)).collect()
        }
        _ => return None,
    };
    for (step, child) in children {
        path.push(step);
        if let Some(found) = find_cursor_word(child, path) {
            return Some(found);
        }
        path.pop();
    }
    None
}
