//! Draws plans, diagnostics and runs. Text from users and agents is made printable on its way out.

pub mod board;
pub mod diagnostics;
pub mod dry_run;
pub mod graph;
pub mod json;
pub mod logs;
pub mod monitor;
pub mod news;
pub mod progress;
pub mod summary;
pub mod swarm;
pub mod view;
pub mod web;

use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use jiff::Timestamp;

use crate::store::CallState;
use crate::text;

/// Writes a result. A closed pipe or terminal is no reason to fail a run, so it only says whether anyone is listening.
pub fn out(text: impl Display) -> bool {
    writeln!(std::io::stdout().lock(), "{text}").is_ok()
}

pub fn out_json(value: &impl serde::Serialize) {
    out(serde_json::to_string_pretty(value).unwrap_or_default());
}

/// Writes progress or an error.
pub fn say(text: impl Display) {
    let _ = std::io::stderr()
        .lock()
        .write_all(format!("{text}\n").as_bytes());
}

pub fn elapsed(from: Timestamp, to: Option<Timestamp>) -> String {
    text::duration(
        Duration::try_from(to.unwrap_or_else(Timestamp::now).duration_since(from))
            .unwrap_or_default(),
    )
}

/// `$0.42`, with the number of calls that it leaves out.
pub fn cost(known: Option<f64>, unpriced_calls: u32) -> Option<String> {
    let unpriced =
        (unpriced_calls > 0).then(|| text::count(unpriced_calls as usize, "unpriced call"));
    match (known.map(text::dollars), unpriced) {
        (Some(known), Some(unpriced)) => Some(format!("{known} and {unpriced}")),
        (known, unpriced) => known.or(unpriced.map(|_| "cost not reported".to_owned())),
    }
}

/// The model, or else the role; and its runner.
pub fn who(call: &CallState) -> String {
    let model = call
        .request
        .work
        .model()
        .map(|model| text::headline(&model.to_string(), 60));
    model.unwrap_or_else(|| call.request.role.to_string()) + &on_runner(call)
}

fn on_runner(call: &CallState) -> String {
    call.runner
        .as_ref()
        .map(|name| format!(" on {}", text::headline(name, 40)))
        .unwrap_or_default()
}

pub fn indent(text: &str, margin: &str) -> String {
    text::printable(text)
        .lines()
        .map(|line| format!("{margin}{line}").trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Lines up cells, which must already be printable, in columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = console::measure_text_width(cell).max(*width));
    }
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn heading<const N: usize>(names: [&str; N]) -> Vec<String> {
    names
        .map(|name| console::style(name).dim().to_string())
        .to_vec()
}

/// A status, in its colour.
pub fn painted(status: impl Display) -> console::StyledObject<String> {
    let word = console::style(status.to_string());
    match &*status.to_string() {
        "succeeded" | "approved" | "merged" | "complete" => word.green(),
        "failed" | "crashed" | "damaged" | "rejected" | "merge_failed" | "stuck" | "error" => {
            word.red()
        }
        "waiting" | "stopped" | "blocked" | "inconclusive" => word.yellow(),
        "running" | "current" => word.cyan(),
        _ => word.dim(),
    }
}
