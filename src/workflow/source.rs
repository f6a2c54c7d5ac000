//! One file of a workflow, and places in it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::paths::{is_inside, suggest_file};

/// The cache's folder in the state folder. Each folder in it is named by its commit.
pub const FETCHED: &str = "fetched-workflows";

#[derive(Debug)]
pub struct Source {
    /// How messages name the file.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    /// The root of its repository's files, if it was fetched.
    pub fn repository(&self) -> Option<&Path> {
        let is_root = |dir: &&Path| {
            dir.parent().is_some_and(|cache| cache.ends_with(FETCHED))
                && dir
                    .file_name()
                    .and_then(|name| name.to_str())
                    .is_some_and(is_commit_id)
        };
        self.path.ancestors().filter(is_root).last()
    }

    /// The file that this one names. Every name in a workflow goes through here, so a fetched one cannot reach the user's files.
    pub fn beside(&self, name: &str) -> Result<PathBuf, String> {
        let path = self.dir().join(name);
        match self.repository() {
            Some(root) if !is_inside(&path, root) => {
                Err("a fetched workflow cannot name a file outside its repository".to_owned())
            }
            _ => Ok(path),
        }
    }

    /// For a file that this one names, and that could not be read.
    pub fn hint_for(&self, name: &str) -> String {
        let outside = |_| {
            "its author must move the file into the repository, or take its text as an input"
                .to_owned()
        };
        self.beside(name)
            .map_or_else(outside, |path| suggest_file(&path))
    }
}

pub fn is_commit_id(text: &str) -> bool {
    [40, 64].contains(&text.len())
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A range of bytes in a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub source: Rc<Source>,
    pub span: Span,
}

impl Place {
    pub fn whole(source: &Rc<Source>) -> Self {
        Self {
            source: source.clone(),
            span: Span {
                start: 0,
                len: source.text.len(),
            },
        }
    }

    pub fn text(&self) -> &str {
        self.source
            .text
            .get(self.span.start..self.span.start + self.span.len)
            .unwrap_or_default()
    }

    /// Counting from 1, in characters.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = crate::text::head(&self.source.text, self.span.start);
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (
            before.bytes().filter(|byte| *byte == b'\n').count() + 1,
            before[line_start..].chars().count() + 1,
        )
    }

    /// Where a part of a parsed string stands in the file.
    ///
    /// Quoting and folding move offsets, but the nth occurrence of a word in the value is its nth in the source.
    pub fn within(&self, value: &str, part: Span) -> Self {
        let Some(rest) = value.get(part.start..) else {
            return self.clone();
        };
        let whole = crate::text::head(rest, part.len);
        let word = whole
            .split(|c: char| c.is_whitespace() || "\"'\\".contains(c))
            .next()
            .unwrap_or_default();
        let nth = value[..part.start].matches(word).count();
        let written = self.text();
        match written.match_indices(word).nth(nth) {
            Some((offset, _)) if !word.is_empty() => {
                let len = if written[offset..].starts_with(whole) {
                    whole.len()
                } else {
                    word.len()
                };
                Self {
                    source: self.source.clone(),
                    span: Span {
                        start: self.span.start + offset,
                        len,
                    },
                }
            }
            _ => self.clone(),
        }
    }
}

/// The byte at a line and a column, which count from 1.
pub fn offset_of(text: &str, line: usize, column: usize) -> usize {
    let start: usize = text
        .split_inclusive('\n')
        .take(line.saturating_sub(1))
        .map(str::len)
        .sum();
    start
        + text[start..]
            .chars()
            .take(column.saturating_sub(1))
            .map(char::len_utf8)
            .sum::<usize>()
}
