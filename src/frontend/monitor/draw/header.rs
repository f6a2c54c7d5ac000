//! The top of the monitor, which does not scroll: the totals, and any alerts.

use console::measure_text_width;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::Overview;
use super::style::{GAP, line_with_gaps, status_style};
use crate::base::text;
use crate::view::total_cost;

/// The first line: how many runs have each status, and at its right edge the slots and the cost.
pub fn header(overview: &Overview, width: usize) -> Line<'static> {
    let mut parts = vec!["flow".bold()];
    for (status, count) in overview.status_counts() {
        let words = format!("{count} {status}");
        parts.push(Span::styled(words, status_style(status)));
    }
    let mut line = line_with_gaps(parts);
    let totals = totals(overview);
    let free_width = width.saturating_sub(line.width() + measure_text_width(&totals));
    line.push_span(" ".repeat(free_width.max(GAP.len())));
    line.push_span(totals);
    line
}

fn totals(overview: &Overview) -> String {
    let machine = &overview.machine;
    let mut totals = vec![format!("slots {}/{}", machine.slots.len(), machine.cap)];
    if machine.has_waiting {
        totals.push("more are wanted".to_owned());
    }
    if let Some(cost) = total_cost(overview.runs.iter().map(|run| run.cost_usd)) {
        totals.push(format!("total {}", text::dollars(cost)));
    }
    totals.join(" · ")
}

/// The lines that must stay in sight: that no run is left alive, the notes, and the cool-downs.
pub fn alerts(overview: &Overview) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    if overview.runs.is_empty() {
        lines.push(Line::from(overview.verdict()));
    } else if overview.every_run_has_crashed() {
        lines.push(Line::from(overview.verdict()).red().bold());
    }
    let warning = |words: &str| Line::from(text::headline(words, 400)).yellow();
    for note in &overview.notes {
        lines.push(warning(note));
    }
    for cool_down in &overview.machine.cool_downs {
        let words = format!("{}: {}", cool_down.harness, cool_down.describe());
        lines.push(warning(&words));
    }
    lines
}
