//! Draws diagnostics and errors with miette.

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError,
    MietteSpanContents,
};
use miette::{SourceCode, SourceSpan, SpanContents};
use serde_json::{Value, json};

use crate::error::Error;
use crate::text;
use crate::workflow::diagnostic::{Diagnostic, Severity};
use crate::workflow::source::Place;

const MAX_DRAWN: usize = 100;
/// How much of a long line is shown on each side of the mistake.
const CONTEXT_BYTES: usize = 160;

/// The lines around a place. miette would draw a whole line, even one of megabytes, and its escapes too.
struct Excerpt {
    name: String,
    text: String,
    first_line: usize,
    column: usize,
}

impl Excerpt {
    fn around(place: &Place) -> (Self, SourceSpan) {
        let (before, after) = place
            .source
            .text
            .split_at(place.source.text.floor_char_boundary(place.span.start));
        let mut lines_before = before.rsplitn(3, '\n');
        let (lead, above) = (lines_before.next().unwrap_or_default(), lines_before.next());
        let rest = text::head(after.split('\n').next().unwrap_or_default(), CONTEXT_BYTES);
        let above = above
            .map(|line| format!("{}\n", text::head(line, CONTEXT_BYTES)))
            .unwrap_or_default();
        let (line, column) = place.line_and_column();
        let first_line = line - 1 - usize::from(!above.is_empty());
        let lead = text::printable(&(above + text::tail(lead, CONTEXT_BYTES))).into_owned();
        let marked = text::printable(text::head(rest, place.span.len)).len();
        let text = format!("{lead}{} \n", text::printable(rest));
        (
            Self {
                name: text::printable(&place.source.name).into_owned(),
                text,
                first_line,
                column: column - 1,
            },
            (lead.len(), marked.max(1)).into(),
        )
    }
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        before: usize,
        after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let found = self.text.read_span(span, before, after)?;
        let (line, column) = (
            found.line() + self.first_line,
            if before == 0 {
                self.column
            } else {
                found.column()
            },
        );
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            found.data(),
            *found.span(),
            line,
            column,
            found.line_count(),
        )))
    }
}

fn render(report: &miette::Report) -> String {
    let theme = if console::colors_enabled_stderr() {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    };
    // Wrapped text cannot be searched or pasted, so only a terminal gets it.
    let width = console::Term::stderr()
        .size_checked()
        .map(|(_, columns)| usize::from(columns).max(40));
    let handler = GraphicalReportHandler::new_themed(theme)
        .with_wrap_lines(width.is_some())
        .with_width(width.unwrap_or(200));
    let mut drawn = String::new();
    match handler
        .with_break_words(false)
        .render_report(&mut drawn, report.as_ref())
    {
        Ok(()) => drawn.trim_end().to_owned(),
        Err(_) => report.to_string(),
    }
}

fn described(message: &str, help: Option<&str>) -> MietteDiagnostic {
    let mut described = MietteDiagnostic::new(text::printable(&text::abridge(message, 4000)));
    described.help = help.map(|help| text::printable(&text::abridge(help, 4000)).into_owned());
    described
}

pub fn show_error(error: &Error) {
    super::say(render(
        &described(&error.message, error.help.as_deref()).into(),
    ));
}

pub fn draw(diagnostic: &Diagnostic) -> String {
    let mut described = described(&diagnostic.message, diagnostic.help.as_deref());
    described.severity =
        (diagnostic.severity == Severity::Warning).then_some(miette::Severity::Warning);
    let report = match diagnostic.place.as_ref().map(Excerpt::around) {
        Some((excerpt, span)) => {
            miette::Report::new(described.with_label(LabeledSpan::underline(span)))
                .with_source_code(excerpt)
        }
        None => described.into(),
    };
    render(&report)
}

pub fn show(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics.iter().take(MAX_DRAWN) {
        super::say(draw(diagnostic) + "\n");
    }
    if diagnostics.len() > MAX_DRAWN {
        super::say(format!(
            "… and {} more; `flow validate --json` lists them all",
            diagnostics.len() - MAX_DRAWN
        ));
    }
}

pub fn errors_in(diagnostics: &[Diagnostic]) -> usize {
    diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.severity == Severity::Error)
        .count()
}

pub fn to_json(diagnostics: &[Diagnostic]) -> Value {
    let one = |diagnostic: &Diagnostic| {
        let (line, column) = diagnostic
            .place
            .as_ref()
            .map(Place::line_and_column)
            .unzip();
        json!({
            "severity": diagnostic.severity,
            "code": diagnostic.code,
            "message": diagnostic.message,
            "help": diagnostic.help,
            "file": diagnostic.place.as_ref().map(|place| &place.source.name).or(diagnostic.file.as_ref()),
            "line": line,
            "column": column,
        })
    };
    json!({ "diagnostics": diagnostics.iter().map(one).collect::<Value>() })
}
