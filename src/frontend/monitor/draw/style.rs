//! The symbols, colours and spacing that the monitor's lines share.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::view::status::UnitStatus;

/// What goes before each line below a run's headline.
pub const MARGIN: &str = "  ";
/// What goes between the parts of a line.
pub const GAP: &str = "  ";

/// The symbol for the status of a run or a phase, so that nothing is told by colour alone.
pub fn status_symbol(status: impl Into<UnitStatus>) -> &'static str {
    match status.into() {
        UnitStatus::Succeeded => "✓",
        UnitStatus::Failed | UnitStatus::Crashed => "✗",
        UnitStatus::Running => "●",
        UnitStatus::Waiting => "?",
        UnitStatus::Stopped | UnitStatus::Blocked => "■",
        UnitStatus::Queued => "◌",
        UnitStatus::Skipped => "–",
        UnitStatus::Pending | UnitStatus::Ended => "○",
    }
}

/// The colour for the status of a run or a phase.
pub fn status_style(status: impl Into<UnitStatus>) -> Style {
    let plain = Style::new();
    match status.into() {
        UnitStatus::Succeeded => plain.green(),
        UnitStatus::Failed | UnitStatus::Crashed => plain.red(),
        UnitStatus::Running | UnitStatus::Queued => plain.cyan(),
        UnitStatus::Waiting | UnitStatus::Stopped | UnitStatus::Blocked => plain.yellow(),
        UnitStatus::Skipped | UnitStatus::Pending | UnitStatus::Ended => plain.dim(),
    }
}

/// A line of parts, with a gap between each and the next.
pub fn line_with_gaps(parts: Vec<Span<'static>>) -> Line<'static> {
    let mut line = Line::default();
    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 {
            line.push_span(GAP);
        }
        line.push_span(part);
    }
    line
}
