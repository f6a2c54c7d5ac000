//! The lines of one file's change, numbered and coloured.

use serde::Serialize;

use super::Page;
use crate::base::text;
use crate::git::{LineEnding, Patch};
use crate::view::syntax::{Colourer, Span};

/// A change with more lines than this comes in several pages, and is not coloured.
const LINES_ON_A_PAGE: usize = 2000;
const MAX_LINE_BYTES: usize = 20_000;

#[derive(Serialize)]
pub struct FileLines {
    #[serde(flatten)]
    page: Page<Line>,
    /// False if the change is too large to be read to its end.
    is_whole: bool,
}

#[derive(Serialize)]
struct Line {
    /// None for a line that was added.
    old: Option<u64>,
    /// None for a line that was removed.
    new: Option<u64>,
    starts_hunk: bool,
    spans: Vec<Span>,
    /// How it ends, where two lines could otherwise look the same.
    ending: Option<&'static str>,
}

/// The page that follows the first `skipped` lines of a patch. `path` tells the file's language.
pub fn file_lines(patch: Patch, path: &str, skipped: usize) -> FileLines {
    let has_ending = |ending| patch.lines.iter().any(|line| line.ending == ending);
    let has_mixed_endings = has_ending(LineEnding::Lf) && has_ending(LineEnding::CrLf);
    let fresh_colourer = if patch.lines.len() <= LINES_ON_A_PAGE {
        Colourer::for_file(path)
    } else {
        Colourer::default()
    };
    // The old and the new text each have a state of their own, such as being inside a comment.
    let mut old_colourer = fresh_colourer.clone();
    let mut new_colourer = fresh_colourer.clone();
    let page = Page::after(patch.lines, skipped, LINES_ON_A_PAGE).map(|line| {
        if line.starts_hunk {
            old_colourer = fresh_colourer.clone();
            new_colourer = fresh_colourer.clone();
        }
        let text = text::abridge(&line.text, MAX_LINE_BYTES);
        let text = text::printable(&text);
        let old_spans = line.old_number.map(|_| old_colourer.line(&text));
        let new_spans = line.new_number.map(|_| new_colourer.line(&text));
        Line {
            old: line.old_number,
            new: line.new_number,
            starts_hunk: line.starts_hunk,
            spans: new_spans.or(old_spans).unwrap_or_default(),
            ending: match line.ending {
                LineEnding::CrLf if has_mixed_endings => Some("CRLF"),
                LineEnding::Absent => Some("no newline"),
                LineEnding::CrLf | LineEnding::Lf => None,
            },
        }
    });
    FileLines {
        page,
        is_whole: patch.is_whole,
    }
}
