//! Converts between flow's offsets, which count bytes, and the client's lines and columns.

use gen_lsp_types::{Position, PositionEncodingKind, Range};
use line_index::{LineCol, LineIndex, WideEncoding, WideLineCol};

use crate::loading::source::Span;

/// What a column counts.
#[derive(Clone, Copy)]
pub enum Columns {
    Bytes,
    Wide(WideEncoding),
}

impl Columns {
    /// The first of the client's encodings that flow knows. Every client knows UTF-16.
    pub fn choose(offered: &[PositionEncodingKind]) -> (Self, PositionEncodingKind) {
        for kind in offered {
            let columns = match kind {
                PositionEncodingKind::UTF8 => Self::Bytes,
                PositionEncodingKind::UTF16 => Self::Wide(WideEncoding::Utf16),
                PositionEncodingKind::UTF32 => Self::Wide(WideEncoding::Utf32),
                PositionEncodingKind::Custom(_) => continue,
            };
            return (columns, kind.clone());
        }
        (Self::Wide(WideEncoding::Utf16), PositionEncodingKind::UTF16)
    }

    fn count(self, text: &str) -> u32 {
        match self {
            Self::Bytes => text.len() as u32,
            Self::Wide(encoding) => encoding.measure(text) as u32,
        }
    }
}

/// The lines of one text.
pub struct Positions<'a> {
    text: &'a str,
    lines: LineIndex,
    columns: Columns,
    /// The columns of the client's byte order mark, which flow's text does not have.
    hidden_columns: u32,
}

impl<'a> Positions<'a> {
    pub fn new(text: &'a str, columns: Columns, has_byte_order_mark: bool) -> Self {
        let hidden = if has_byte_order_mark { "\u{feff}" } else { "" };
        Self {
            text,
            lines: LineIndex::new(text),
            columns,
            hidden_columns: columns.count(hidden),
        }
    }

    /// A position past the end of its line means that end, as the protocol says.
    pub fn offset(&self, position: Position) -> usize {
        let Position { line, character } = position;
        let Some(bounds) = self.lines.line(line) else {
            return self.text.len();
        };
        let line_text = self.text[bounds].trim_end_matches('\n');
        let column = character.saturating_sub(self.hidden_columns_in(line));
        let col = column.min(self.columns.count(line_text));
        let bytes = match self.columns {
            Columns::Bytes => col,
            Columns::Wide(encoding) => {
                let narrow = self.lines.to_utf8(encoding, WideLineCol { line, col });
                narrow.map_or(col, |narrow| narrow.col)
            }
        };
        usize::from(bounds.start()) + line_text.floor_char_boundary(bytes as usize)
    }

    pub fn range(&self, span: Span) -> Range {
        let start = self.text.floor_char_boundary(span.start);
        let end = self.text.ceil_char_boundary(span.end());
        Range::new(self.position(start), self.position(end))
    }

    fn position(&self, offset: usize) -> Position {
        let narrow @ LineCol { line, col } = self.lines.line_col((offset as u32).into());
        let column = match self.columns {
            Columns::Bytes => col,
            Columns::Wide(encoding) => {
                let wide = self.lines.to_wide(encoding, narrow);
                wide.map_or(col, |wide| wide.col)
            }
        };
        Position::new(line, column + self.hidden_columns_in(line))
    }

    fn hidden_columns_in(&self, line: u32) -> u32 {
        if line == 0 { self.hidden_columns } else { 0 }
    }
}
