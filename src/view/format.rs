//! Formats times, costs, tables and statuses in the same way for every view.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use console::{Alignment, StyledObject, measure_text_width, pad_str, style};
use jiff::Timestamp;
use serde::ser::{SerializeMap, Serializer};

use crate::base::statistics::Interval;
use crate::base::text;
use crate::model::Cost;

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

/// Writes a cost as the number `cost_usd` and the text `cost`. A page shows the text, because
/// JavaScript would round the number in another way than the command line does.
pub(super) fn cost_fields<S: Serializer>(
    usd: &Option<f64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_map(Some(2))?;
    fields.serialize_entry("cost_usd", usd)?;
    fields.serialize_entry("cost", &usd.map(text::dollars))?;
    fields.end()
}

/// A figure, or a dash for one that has no data behind it.
pub(super) fn or_dash(figure: Option<impl Display>) -> String {
    figure.map_or("-".to_owned(), |figure| figure.to_string())
}

/// The last line of a list that is cut short after `max` entries.
pub(super) fn left_out(length: usize, max: usize) -> Option<String> {
    (length > max).then(|| format!("… and {} more, which `--json` lists", length - max))
}

pub(super) fn seconds_cell(seconds: f64) -> String {
    text::duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

pub(super) fn cost_cell(cost: Cost) -> String {
    or_dash(text::cost(cost.cost_usd, cost.unpriced_calls))
}

/// A cost shared among `count` things. Where a part of it is unknown, that is only a lower limit.
pub(super) fn cost_of_each(cost: Cost, count: u32) -> String {
    let known = cost.cost_usd.filter(|_| count > 0);
    let each = known.map(|usd| text::dollars(usd / f64::from(count)));
    match cost.unpriced_calls {
        0 => or_dash(each),
        _ => or_dash(each.map(|each| format!("at least {each}"))),
    }
}

/// Such as `7 of 10, 70% (40-89%)`.
pub(super) fn rate_cell(count: u32, total: u32, interval: Option<Interval>) -> String {
    or_dash(interval.map(|interval| {
        let rate = 100.0 * f64::from(count) / f64::from(total);
        let [low, high] = interval.map(|end| 100.0 * end);
        format!("{count} of {total}, {rate:.0}% ({low:.0}-{high:.0}%)")
    }))
}

/// Makes a text printable, and puts `margin` before each of its lines.
pub fn indent(text: &str, margin: &str) -> String {
    text::printable(text)
        .lines()
        .map(|line| format!("{margin}{line}").trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// A program's output without its colour codes, and otherwise printable. Each state of a progress
/// bar that redraws itself gets a line.
pub(super) fn readable(output: &str) -> String {
    let plain = console::strip_ansi_codes(output).replace("\r\n", "\n");
    text::printable(&plain.replace('\r', "\n")).into_owned()
}

/// Makes a text [`readable`], and cuts out its middle if it is longer than `max_bytes`.
pub(super) fn printable_excerpt(text: &str, max_bytes: usize) -> String {
    readable(&text::abridge(text, max_bytes))
}

/// The name of a project's folder.
pub fn project_name(root: &Path) -> String {
    let name = root.file_name().unwrap_or(root.as_os_str());
    text::printable(&name.to_string_lossy()).into_owned()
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
