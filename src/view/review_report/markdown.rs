//! The format `markdown`, which is also what is posted on a pull request.

use super::{PlacedFinding, ReviewReport};
use crate::base::text;
use crate::forge::markdown::{code, inert, quote};
use crate::prompts;

/// With these limits, a summary stays within what a forge takes.
const MAX_LISTED_FINDINGS: usize = 30;
const MAX_FINDING_BYTES: usize = 1200;
const MAX_SEAT_BYTES: usize = 2000;

/// `is_listed` picks the findings to list. The others are on their lines.
pub fn summary(report: &ReviewReport, is_listed: impl Fn(&PlacedFinding) -> bool) -> String {
    let mut parts = vec![format!("### flow review: {}", report.outcome())];
    parts.extend(report.error.as_deref().map(code));
    for seat in &report.seats {
        parts.push(format!(
            "{} {}.",
            code(&seat.model.to_string()),
            seat.describe_verdict()
        ));
        let words = inert(&text::abridge(&seat.summary, MAX_SEAT_BYTES));
        parts.extend((!words.is_empty()).then(|| quote(&words)));
    }
    let listed: Vec<_> = report.findings.iter().filter(|it| is_listed(it)).collect();
    for finding in listed.iter().take(MAX_LISTED_FINDINGS) {
        let place = finding.place().map(|place| format!(" in {}", code(&place)));
        parts.push(format!(
            "**{}**{}",
            finding.severity,
            place.unwrap_or_default()
        ));
        parts.push(quote(&inert(&text::abridge(
            &finding.message,
            MAX_FINDING_BYTES,
        ))));
    }
    if listed.len() > MAX_LISTED_FINDINGS {
        let more = text::count(listed.len() - MAX_LISTED_FINDINGS, "more finding");
        parts.push(format!("And {more}."));
    }
    parts.push(format!(
        "_Written by models, about {} ({})._",
        report.head,
        report.run_and_cost()
    ));
    prompts::join(parts)
}

pub fn finding_on_its_line(finding: &PlacedFinding) -> String {
    let words = inert(&text::abridge(&finding.message, 5 * MAX_FINDING_BYTES));
    format!("**{}**\n\n{words}", finding.severity)
}
