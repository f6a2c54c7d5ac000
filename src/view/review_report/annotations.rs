//! The format `github`: the workflow commands from which GitHub Actions makes annotations.

use super::{PlacedFinding, ReviewReport};
use crate::base::text;
use crate::model::Severity;

/// Each is one line, so that no model's text can begin a command of its own.
pub fn commands(report: &ReviewReport) -> Vec<String> {
    let mut lines: Vec<_> = report.findings.iter().map(annotation).collect();
    lines.extend(
        report
            .error
            .as_ref()
            .map(|error| format!("::error::{}", escape(error))),
    );
    lines.push(format!(
        "flow review: {} ({})",
        report.outcome(),
        report.run_and_cost()
    ));
    lines
}

fn annotation(finding: &PlacedFinding) -> String {
    let level = match finding.severity {
        Severity::Blocker => "error",
        Severity::Major => "warning",
        Severity::Minor => "notice",
    };
    let mut properties = vec![format!("title=flow review ({})", finding.severity)];
    if let Some(file) = &finding.file {
        let file = escape(file).replace(':', "%3A").replace(',', "%2C");
        properties.push(format!("file={file}"));
        properties.extend(finding.line.map(|line| format!("line={line}")));
    }
    format!(
        "::{level} {}::{}",
        properties.join(","),
        escape(&finding.message)
    )
}

fn escape(text: &str) -> String {
    let text = text::printable(text).replace('%', "%25");
    text.replace('\r', "%0D").replace('\n', "%0A")
}
