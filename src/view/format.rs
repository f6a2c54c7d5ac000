//! Formats times, costs, tables and statuses in the same way for every view.

use std::fmt::Display;
use std::time::Duration;

use console::{Alignment, StyledObject, measure_text_width, pad_str, style};
use jiff::Timestamp;

use crate::base::text;

/// The time between two moments, such as `3m 05s`. Without an end, it is the time until now.
pub fn elapsed(from: Timestamp, to: Option<Timestamp>) -> String {
    let end = to.unwrap_or_else(Timestamp::now);
    let length = Duration::try_from(end.duration_since(from)).unwrap_or_default();
    text::duration(length)
}

/// The sum of the costs that are known. None if none is, so that it is not shown as `$0.00`.
pub fn total_cost(costs: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    costs.into_iter().flatten().reduce(|sum, cost| sum + cost)
}

/// Makes a text printable, and puts `margin` before each of its lines.
pub fn indent(text: &str, margin: &str) -> String {
    text::printable(text)
        .lines()
        .map(|line| format!("{margin}{line}").trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Makes a text printable, and cuts out its middle if it is longer than `max_bytes`.
pub(super) fn printable_excerpt(text: &str, max_bytes: usize) -> String {
    text::printable(&text::abridge(text, max_bytes)).into_owned()
}

/// `label: detail`, or only the label if the detail is empty.
pub(super) fn with_detail(label: impl Display, detail: &str) -> String {
    let line = format!("{label}: {detail}");
    line.trim_end_matches([':', ' ']).to_owned()
}

/// Lines up cells, which must already be printable, in columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let column_count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0; column_count];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = measure_text_width(cell).max(*width);
        }
    }
    let mut lines = Vec::new();
    for row in rows {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None))
            .collect();
        lines.push(cells.join("  ").trim_end().to_owned());
    }
    lines.join("\n")
}

/// The first row of a [`table`], which names its columns.
pub fn heading<const N: usize>(names: [&str; N]) -> Vec<String> {
    names.map(|name| style(name).dim().to_string()).to_vec()
}

/// A status, a verdict or an outcome in its colour.
///
/// The colour goes by the word, so that `failed` looks the same for a run, a phase, a call and a
/// task.
pub fn coloured_status(status: impl Display) -> StyledObject<String> {
    let word = status.to_string();
    match word.as_str() {
        "succeeded" | "approved" | "merged" | "complete" => style(word).green(),
        "failed" | "crashed" | "damaged" | "rejected" | "merge_failed" | "stuck" | "error" => {
            style(word).red()
        }
        "waiting" | "stopped" | "blocked" | "inconclusive" => style(word).yellow(),
        "running" | "current" => style(word).cyan(),
        _ => style(word).dim(),
    }
}
