//! Shows errors, and the diagnostics of a workflow: drawn with miette, or as JSON.

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, Report};
use serde_json::{Value, json};

use super::excerpt::Excerpt;
use super::say;
use crate::base::error::Error;
use crate::base::text;
use crate::loading::diagnostic::{Diagnostic, Severity};

const MAX_DRAWN: usize = 100;
/// The most that is shown of a message, or of its help.
const MAX_TEXT_BYTES: usize = 4000;
const MIN_TERMINAL_WIDTH: usize = 40;
const WIDTH_WITHOUT_TERMINAL: usize = 200;

/// Draws an error, with its help, on standard error.
pub fn show_error(error: &Error) {
    let report = printable_diagnostic(&error.message, error.help.as_deref()).into();
    say(render(&report));
}

/// Draws diagnostics on standard error, each with the line that it is about.
pub fn show(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics.iter().take(MAX_DRAWN) {
        say(draw(diagnostic) + "\n");
    }
    let left_out = diagnostics.len().saturating_sub(MAX_DRAWN);
    if left_out > 0 {
        say(format!(
            "… and {left_out} more; `flow validate --json` lists them all"
        ));
    }
}

fn draw(diagnostic: &Diagnostic) -> String {
    let mut printable = printable_diagnostic(&diagnostic.message, diagnostic.help.as_deref());
    if diagnostic.severity == Severity::Warning {
        printable.severity = Some(miette::Severity::Warning);
    }
    let Some(place) = &diagnostic.place else {
        return render(&printable.into());
    };
    let excerpt = Excerpt::around(place);
    let underlined = printable.with_label(LabeledSpan::underline(excerpt.mistake));
    render(&Report::new(underlined).with_source_code(excerpt))
}

fn printable_diagnostic(message: &str, help: Option<&str>) -> MietteDiagnostic {
    let printable = |text| text::printable(&text::abridge(text, MAX_TEXT_BYTES)).into_owned();
    let mut diagnostic = MietteDiagnostic::new(printable(message));
    diagnostic.help = help.map(printable);
    diagnostic
}

fn render(report: &Report) -> String {
    let theme = if console::colors_enabled_stderr() {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    };
    let terminal_width = console::Term::stderr()
        .size_checked()
        .map(|(_, columns)| usize::from(columns).max(MIN_TERMINAL_WIDTH));
    // Wrapped text cannot be searched or pasted, so only a terminal gets it.
    let handler = GraphicalReportHandler::new_themed(theme)
        .with_wrap_lines(terminal_width.is_some())
        .with_width(terminal_width.unwrap_or(WIDTH_WITHOUT_TERMINAL))
        .with_break_words(false);
    let mut drawn = String::new();
    match handler.render_report(&mut drawn, report.as_ref()) {
        Ok(()) => drawn.trim_end().to_owned(),
        Err(_) => report.to_string(),
    }
}

/// How many of the diagnostics are errors, and not warnings.
pub fn errors_in(diagnostics: &[Diagnostic]) -> usize {
    diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.severity == Severity::Error)
        .count()
}

/// The diagnostics as `--json` prints them.
pub fn to_json(diagnostics: &[Diagnostic]) -> Value {
    let entries: Value = diagnostics.iter().map(json_entry).collect();
    json!({ "diagnostics": entries })
}

fn json_entry(diagnostic: &Diagnostic) -> Value {
    let place = diagnostic.place.as_ref();
    let file = match place {
        Some(place) => Some(&place.source.name),
        None => diagnostic.file.as_ref(),
    };
    let (line, column) = place.map(|place| place.line_and_column()).unzip();
    json!({
        "severity": diagnostic.severity,
        "code": diagnostic.code,
        "message": diagnostic.message,
        "help": diagnostic.help,
        "file": file,
        "line": line,
        "column": column,
    })
}

#[cfg(test)]
mod tests {
    use super::{draw, errors_in};
    use crate::base::damaged_text;
    use crate::language::compile::{Bindings, compile};
    use crate::loading::built_in;
    use crate::loading::files::Files;

    const JSON_WORKFLOW: &str = r#"{"phases": {
      "a": {"run": ["x"], "for_each": "[1].map(n, n)", "timeout": "1h 30m"}, // a comment
      "b": {
        "needs": "a",
        "ask": "{{#each phases.a.items as |it|}}{{it.item}}{{else}}\u00e9{{/each}}",}}}"#;

    fn assert_gives_a_plan_or_printable_errors(path: &str, text: String) {
        let mut files = Files::from_copy([(path.into(), text)].into());
        let (plan, diagnostics) = compile(path.as_ref(), None, Bindings::default(), &mut files);
        assert_eq!(plan.is_none(), errors_in(&diagnostics) > 0);
        for drawn in diagnostics.iter().map(draw) {
            let plain = console::strip_ansi_codes(&drawn);
            assert!(!plain.contains(['\0', '\x1b', '\u{202e}']), "{drawn}");
        }
    }

    proptest::proptest! {
        #![proptest_config(damaged_text::config(20))]

        #[test]
        fn any_damaged_workflow_gives_a_plan_or_errors_that_can_be_drawn(
            edits in damaged_text::edits()
        ) {
            for name in built_in::names() {
                let yaml = built_in::text(&built_in::path(name)).unwrap();
                let damaged = damaged_text::apply(yaml, &edits);
                assert_gives_a_plan_or_printable_errors("/flow.yaml", damaged);
            }
            let damaged = damaged_text::apply(JSON_WORKFLOW, &edits);
            assert_gives_a_plan_or_printable_errors("/flow.json", damaged);
        }
    }
}
