//! The bottom of the monitor: the latest errors and events of all its runs.

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::Overview;
use crate::base::text;
use crate::view::board::Board;
use crate::view::feed::FeedItem;

/// The last `max_items` errors, below a rule that is `width` wide. Empty if there are none.
pub fn errors(overview: &Overview, max_items: usize, width: usize) -> Vec<Line<'static>> {
    let items = latest_items(overview, max_items, |run| &run.errors);
    section("errors", items, width)
}

/// The last `max_items` events, below a rule that is `width` wide. Empty if there are none.
pub fn events(overview: &Overview, max_items: usize, width: usize) -> Vec<Line<'static>> {
    let items = latest_items(overview, max_items, |run| &run.feed);
    section("events", items, width)
}

/// A line for each of the latest items of all runs together, oldest first.
fn latest_items(
    overview: &Overview,
    max_items: usize,
    items_of: impl Fn(&Board) -> &[FeedItem],
) -> Vec<Line<'static>> {
    let mut all = Vec::new();
    for run in &overview.runs {
        all.extend(items_of(run).iter().map(|item| (run, item)));
    }
    all.sort_by_key(|(_, item)| item.at);
    let first_shown = all.len().saturating_sub(max_items);
    let mut lines = Vec::new();
    for (run, item) in &all[first_shown..] {
        let mut prefix = format!("{} ", text::clock_time(item.at));
        if overview.runs.len() > 1 {
            prefix += &format!("{} ", run.id);
        }
        let mut words = Span::raw(item.text.clone());
        if item.is_trouble {
            words = words.red();
        }
        lines.push(Line::from(vec![prefix.dim(), words]));
    }
    lines
}

fn section(title: &str, mut lines: Vec<Line<'static>>, width: usize) -> Vec<Line<'static>> {
    if !lines.is_empty() {
        let start = format!("── {title} ");
        let rest = "─".repeat(width.saturating_sub(start.chars().count()));
        lines.insert(0, Line::from(start + &rest).dim());
    }
    lines
}
