//! The piece of a source file that is drawn under a diagnostic.
//!
//! Given the whole file, miette would draw a whole line, even one of megabytes, and would pass
//! its escape sequences on to the terminal.

use miette::{MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents};

use crate::base::text;
use crate::loading::source::Place;

/// How much of a long line is shown on each side of the start of the mistake.
const CONTEXT_BYTES: usize = 160;

/// The line of a mistake and the line above it, cut short and made printable.
pub struct Excerpt {
    file_name: String,
    text: String,
    /// Where the mistake is in `text`.
    pub mistake: SourceSpan,
    /// The line of the file at which `text` starts, counted from 0.
    first_line: usize,
    /// The column of the mistake in the file's uncut line, counted from 0.
    column: usize,
}

impl Excerpt {
    pub fn around(place: &Place) -> Self {
        let file = &place.source.text;
        let (before, after) = file.split_at(file.floor_char_boundary(place.span.start));
        let mut lines_backwards = before.rsplitn(3, '\n');
        let start_of_line = lines_backwards.next().unwrap_or_default();
        let line_above = lines_backwards.next();
        let rest_of_line = after.split('\n').next().unwrap_or_default();
        let rest_of_line = text::head(rest_of_line, CONTEXT_BYTES);

        let mut before_mistake = match line_above {
            Some(line) => format!("{}\n", text::head(line, CONTEXT_BYTES)),
            None => String::new(),
        };
        before_mistake += text::tail(start_of_line, CONTEXT_BYTES);
        let before_mistake = text::printable(&before_mistake);
        let mistake_length = text::printable(text::head(rest_of_line, place.span.len)).len();

        let (line, column) = place.line_and_column();
        Self {
            file_name: text::printable(&place.source.name).into_owned(),
            // The space gives a mistake at the end of the line something to underline.
            text: format!("{before_mistake}{} \n", text::printable(rest_of_line)),
            mistake: SourceSpan::new(before_mistake.len().into(), mistake_length.max(1)),
            first_line: line - 1 - usize::from(line_above.is_some()),
            column: column - 1,
        }
    }
}

impl SourceCode for Excerpt {
    /// Reads from the excerpt, but reports the line and column of the whole file.
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        lines_before: usize,
        lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let found = self.text.read_span(span, lines_before, lines_after)?;
        // miette asks for no lines before when it wants the position of the mistake itself.
        let column = if lines_before == 0 {
            self.column
        } else {
            found.column()
        };
        Ok(Box::new(MietteSpanContents::new_named(
            self.file_name.clone(),
            found.data(),
            *found.span(),
            self.first_line + found.line(),
            column,
            found.line_count(),
        )))
    }
}
