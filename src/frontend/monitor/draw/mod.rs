//! Draws the terminal monitor, and its plain snapshot, from the same lines.

mod activity;
mod feed;
mod header;
mod overview;
mod pager;
mod progress;
mod prompt;
mod rows;
mod screen;
mod style;

pub use overview::Overview;
pub use pager::Pager;
pub use prompt::Prompt;
pub use rows::Target;
pub use screen::{Focus, Screen};

const SNAPSHOT_WIDTH: usize = 120;
/// The width of the rule above the errors, and of that above the events.
const SNAPSHOT_RULE_WIDTH: usize = 40;
const SNAPSHOT_ERRORS: usize = 5;
const SNAPSHOT_EVENTS: usize = 8;

/// The monitor as plain text, for `--once` and for output that is not a terminal.
pub fn snapshot(overview: &Overview) -> String {
    // With no width to fill, the header's totals follow its counts directly.
    let mut lines = vec![header::header(overview, 0)];
    lines.extend(header::alerts(overview));
    for row in rows::of_runs(overview, SNAPSHOT_WIDTH) {
        lines.push(row.line);
    }
    lines.extend(feed::errors(overview, SNAPSHOT_ERRORS, SNAPSHOT_RULE_WIDTH));
    lines.extend(feed::events(overview, SNAPSHOT_EVENTS, SNAPSHOT_RULE_WIDTH));
    lines
        .iter()
        .map(|line| line.to_string().trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}
