//! Writes a report as Markdown that also reads well in a terminal.
//!
//! Text from agents, programs and workflows stands in code spans or is made inert, since the page
//! may be pasted into a forge or a chat.

use super::failures::FailureGroup;
use super::spending::SpendingRow;
use super::{CaveatGroup, Progress, Report};
use crate::base::text;
use crate::forge::markdown::{code, inert};
use crate::store::FailedBecause;
use crate::view::format::{cost_cell, left_out, or_dash, seconds_cell};
use crate::view::stats::calls_cell;
use crate::view::summary::Suggestion;
use crate::view::table;

/// The most lines of one list. The JSON has all.
const MAX_LINES: usize = 8;
const MAX_SHORT_LINES: usize = 3;
const MAX_NAMES: usize = 40;
const MAX_NAMES_OF_CAVEATS: usize = 5;
const MAX_NAME_CHARS: usize = 40;
const MAX_SENTENCE_CHARS: usize = 300;
const MAX_ERROR_CHARS: usize = 100;

impl Report {
    pub fn markdown(&self) -> String {
        let workflow = one_line(&self.workflow, 60);
        let title = format!("# Run {} of {workflow}: {}", self.id, self.status);
        let needs_person = self.needs_person.iter().map(|it| sentence(it));
        let mut failures = bullets(self.failures.iter().map(failure_lines), MAX_LINES);
        if !self.blocked.is_empty() {
            failures.push(format!(
                "- Not run as a result: {}",
                names(&self.blocked, 10)
            ));
        }
        let warnings = self
            .warnings
            .iter()
            .map(|it| format!("Warning: {}", sentence(it)));
        let mut caveats = bullets(self.caveats.iter().map(caveat_line), MAX_LINES);
        caveats.extend(bullets(warnings, MAX_SHORT_LINES));
        let sections = [
            ("Needs you", bullets(needs_person, MAX_SHORT_LINES)),
            ("Failed", failures),
            ("Caveats", caveats),
            ("Cost and time", spending_table(&self.spending)),
            ("Next", commands(&self.next)),
        ];
        let mut parts = vec![title, self.outcome()];
        for (heading, lines) in sections {
            if !lines.is_empty() {
                parts.push(format!("## {heading}\n\n{}", lines.join("\n")));
            }
        }
        parts.join("\n\n")
    }

    fn outcome(&self) -> String {
        let mut figures = vec![seconds_cell(self.seconds)];
        if self.calls.calls > 0 {
            let noun = if self.is_mocked {
                "mocked call"
            } else {
                "agent call"
            };
            figures.push(text::count(self.calls.calls as usize, noun));
            figures.push(cost_cell(self.calls.cost));
        }
        let progress = self.progress.iter().take(MAX_SHORT_LINES);
        let mut lines = Vec::from_iter(progress.map(progress_line));
        lines.push(format!("In all: {}.", figures.join(", ")));
        lines.extend(self.work.as_deref().map(sentence));
        lines.join("\n")
    }
}

fn progress_line(progress: &Progress) -> String {
    let Progress {
        phase,
        total,
        succeeded,
        failed,
        skipped,
    } = progress;
    let unfinished = total.saturating_sub(succeeded + failed + skipped);
    let mut line = format!("{}: {succeeded} of {total} succeeded", name(phase));
    for (count, word) in [
        (*failed, "failed"),
        (*skipped, "skipped"),
        (unfinished, "not finished"),
    ] {
        if count > 0 {
            line += &format!(", {count} {word}");
        }
    }
    line + "."
}

fn failure_lines(group: &FailureGroup) -> String {
    let failed = &group.failed;
    let allowed = if group.is_allowed { ", allowed" } else { "" };
    let model = group
        .model
        .as_ref()
        .map(|it| format!(" for {}", name(&it.to_string())));
    let mut lines = format!(
        "**{}**{} ({}{allowed}): {}",
        describe(group.cause),
        model.unwrap_or_default(),
        failed.len(),
        names(failed.iter().map(|it| &it.name), MAX_NAMES)
    );
    if let Some(first) = failed.first().filter(|it| !it.error.is_empty()) {
        let are_all_alike = failed.iter().all(|it| it.error == first.error);
        let lead_in = if are_all_alike { "" } else { "The first: " };
        lines += &format!("\n  {lead_in}{}", code(&first_and_last_line(&first.error)));
    }
    lines
}

fn describe(cause: FailedBecause) -> &'static str {
    match cause {
        FailedBecause::Login => "No valid login",
        FailedBecause::Harness => "The harness is not set up",
        FailedBecause::UsageLimit => "A usage limit was reached",
        FailedBecause::Server => "The server kept failing",
        FailedBecause::Setup => "The setup failed",
        FailedBecause::Budget => "Over its budget",
        FailedBecause::Agent => "The call failed",
        FailedBecause::NoVerdict => "Too few reviewers answered",
        FailedBecause::GaveUp => "The agent gave up",
        FailedBecause::Guard => "A guard was broken",
        FailedBecause::Check => "The check failed",
        FailedBecause::Review => "The review rejected it",
        FailedBecause::Merge => "It could not be merged",
        FailedBecause::Command => "The command failed",
        FailedBecause::Other => "Failed",
    }
}

/// flow's own words begin an error, and a program's last words end it.
fn first_and_last_line(error: &str) -> String {
    match error.rsplit_once('\n') {
        None => text::headline(error, 2 * MAX_ERROR_CHARS),
        Some((first, last)) => {
            let [first, last] = [first, last].map(|it| text::headline(it, MAX_ERROR_CHARS));
            format!("{first} … {last}")
        }
    }
}

fn caveat_line(group: &CaveatGroup) -> String {
    let mut line = format!("**{}** ({})", group.kind, group.caveats.len());
    let named = group
        .caveats
        .iter()
        .map(|it| &it.name)
        .filter(|it| !it.is_empty());
    let named = names(named, MAX_NAMES_OF_CAVEATS);
    if !named.is_empty() {
        line += &format!(", in {named}");
    }
    if let Some(first) = group.caveats.first() {
        line += &format!(": {}", sentence(&first.message));
    }
    line
}

fn spending_table(rows: &[SpendingRow]) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    let heading = ["Model", "Role", "Calls", "Time", "Tokens", "Cost"];
    let mut cells = vec![heading.map(str::to_owned), ["---"; 6].map(str::to_owned)];
    for row in rows.iter().take(MAX_LINES) {
        let model = row.model.as_ref().map(|it| name(&it.to_string()));
        cells.push([
            or_dash(model).replace('|', "\\|"),
            row.role.to_string(),
            calls_cell(row.calls),
            seconds_cell(row.seconds),
            or_dash(row.tokens),
            cost_cell(row.calls.cost),
        ]);
    }
    let with_bars = |row: &[String; 6]| {
        let cells = row.iter().map(|cell| format!("| {cell}"));
        Vec::from_iter(cells.chain(["|".to_owned()]))
    };
    let mut lines = vec![table(&Vec::from_iter(cells.iter().map(with_bars)))];
    lines.extend(left_out(rows.len(), MAX_LINES).map(|line| format!("\n{line}")));
    lines
}

fn commands(suggestions: &[Suggestion]) -> Vec<String> {
    if suggestions.is_empty() {
        return Vec::new();
    }
    // The indent makes them a block of code, which nothing in a command can close.
    let rows = suggestions.iter().take(MAX_LINES).map(|it| it.row("    "));
    vec![table(&Vec::from_iter(rows))]
}

fn bullets(entries: impl ExactSizeIterator<Item = String>, max: usize) -> Vec<String> {
    let last = left_out(entries.len(), max);
    let shown = entries.take(max).chain(last);
    shown.map(|entry| format!("- {entry}")).collect()
}

fn name(text: &str) -> String {
    code(&text::headline(text, MAX_NAME_CHARS))
}

fn names<'a>(texts: impl IntoIterator<Item = &'a String>, max: usize) -> String {
    text::list(texts.into_iter().map(|text| name(text)), max)
}

fn sentence(text: &str) -> String {
    one_line(text, MAX_SENTENCE_CHARS)
}

fn one_line(text: &str, max_chars: usize) -> String {
    let words = Vec::from_iter(text.split_whitespace());
    inert(&text::headline(&words.join(" "), max_chars))
}
