//! The text of a file that has been read, and places in that text for diagnostics to point at.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::help::Help;
use crate::base::paths::is_inside;
use crate::base::text::head;
use crate::machine::FETCHED;

/// A file that has been read, such as a workflow, a prompt or the user's config.
#[derive(Debug)]
pub struct Source {
    /// The name that messages give the file.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    /// The root of the fetched repository that holds this file, or `None` for a local file.
    pub fn repository(&self) -> Option<&Path> {
        // The outermost root counts, since a repository may hold folders that look like the cache.
        let roots = self.path.ancestors().filter(|dir| is_fetched_root(dir));
        roots.last()
    }

    /// The path of a file that this file names.
    ///
    /// Every file name in a workflow goes through here, so that a fetched workflow cannot reach the
    /// user's files.
    pub fn beside(&self, name: &str) -> Result<PathBuf, String> {
        let path = self.dir().join(name);
        if let Some(root) = self.repository()
            && !is_inside(&path, root)
        {
            return Err("a fetched workflow cannot name a file outside its repository".to_owned());
        }
        Ok(path)
    }

    /// A hint for a file that this file names, and that could not be read.
    pub fn hint_for(&self, name: &str) -> Help {
        match self.beside(name) {
            Ok(path) => Help::for_file(&path),
            Err(_) => {
                "its author must move the file into the repository, or take its text as an input"
                    .into()
            }
        }
    }
}

/// Whether a folder is one commit's folder in the cache of fetched workflows.
fn is_fetched_root(dir: &Path) -> bool {
    let is_in_cache = dir.parent().is_some_and(|parent| parent.ends_with(FETCHED));
    let name = dir.file_name().and_then(|name| name.to_str());
    is_in_cache && name.is_some_and(is_commit_id)
}

/// Whether a text is the whole id of a commit, in SHA-1 or SHA-256.
pub fn is_commit_id(text: &str) -> bool {
    let is_hex_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    [40, 64].contains(&text.len()) && text.bytes().all(is_hex_digit)
}

/// A range of bytes in a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

impl Span {
    pub fn end(self) -> usize {
        self.start + self.len
    }
}

/// A range of bytes in a certain file.
#[derive(Clone, Debug)]
pub struct Place {
    pub source: Rc<Source>,
    pub span: Span,
}

impl Place {
    pub fn new(source: &Rc<Source>, span: Span) -> Self {
        Self {
            source: source.clone(),
            span,
        }
    }

    /// The place that covers a whole file.
    pub fn whole(source: &Rc<Source>) -> Self {
        let len = source.text.len();
        Self::new(source, Span { start: 0, len })
    }

    /// The text that is written at this place.
    pub fn text(&self) -> &str {
        let Span { start, len } = self.span;
        self.source.text.get(start..start + len).unwrap_or_default()
    }

    /// The line and the column at which this place starts. Both count from 1, and the column counts
    /// characters.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = head(&self.source.text, self.span.start);
        let line = before.bytes().filter(|byte| *byte == b'\n').count() + 1;
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let column = before[line_start..].chars().count() + 1;
        (line, column)
    }

    /// Narrows this place, which holds a YAML string that parsed as `value`, to a part of `value`.
    /// Returns the whole place if the part cannot be found.
    ///
    /// Quoting and folding shift the offsets between the value and the file. But the nth occurrence
    /// of a word in the value is also its nth in the file, so this looks for the part's first word.
    pub fn within(&self, value: &str, part: Span) -> Self {
        let Some(from_part) = value.get(part.start..) else {
            return self.clone();
        };
        let part_text = head(from_part, part.len);
        let ends_word = |character: char| character.is_whitespace() || "\"'\\".contains(character);
        let first_word = part_text.split(ends_word).next().unwrap_or_default();
        if first_word.is_empty() {
            return self.clone();
        }
        let earlier_occurrences = value[..part.start].matches(first_word).count();
        let written = self.text();
        let Some((offset, _)) = written.match_indices(first_word).nth(earlier_occurrences) else {
            return self.clone();
        };
        let len = if written[offset..].starts_with(part_text) {
            part_text.len()
        } else {
            first_word.len()
        };
        let start = self.span.start + offset;
        Self::new(&self.source, Span { start, len })
    }
}

/// The byte offset of a line and a column. Both count from 1, and the column counts characters.
pub fn offset_of(text: &str, line: usize, column: usize) -> usize {
    let lines_before = text.split_inclusive('\n').take(line.saturating_sub(1));
    let line_start: usize = lines_before.map(str::len).sum();
    let characters_before = text[line_start..].chars().take(column.saturating_sub(1));
    line_start + characters_before.map(char::len_utf8).sum::<usize>()
}
