//! The lines that show how far a run has come: its phases, and a progress bar for each swarm.

use indexmap::IndexMap;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::style::{GAP, MARGIN, status_style, status_symbol};
use crate::base::text;
use crate::view::board::{PhaseCard, SwarmCard};
use crate::view::status::{ShownTaskStatus, UnitStatus};

/// The most lines that a run's phases, or one swarm's progress, may take.
const MAX_LINES: usize = 2;
/// With this many phases, there is no attempt to name them all.
const TOO_MANY_TO_NAME: usize = 100;
/// The most phases that are named after the counts.
const MAX_NOTABLE_PHASES: usize = 50;

/// A label for each phase.
///
/// If they do not all fit, there is a count for each status instead, and only the phases that are
/// failed, waiting or running are named.
pub fn phases(phases: &[PhaseCard], width: usize) -> Vec<Line<'static>> {
    if phases.len() < TOO_MANY_TO_NAME {
        let wrapped = wrap(Line::from(MARGIN), phases.iter().map(phase_label), width);
        if wrapped.all_fit {
            return wrapped.lines;
        }
    }
    let mut counts = IndexMap::<UnitStatus, usize>::new();
    for phase in phases {
        *counts.entry(phase.status).or_default() += 1;
    }
    let mut labels = Vec::new();
    for (status, count) in counts {
        labels.push(status_label(status, &format!("{count} {status}")));
    }
    let notable = [UnitStatus::Failed, UnitStatus::Waiting, UnitStatus::Running];
    let notable_phases = phases.iter().filter(|it| notable.contains(&it.status));
    labels.extend(notable_phases.take(MAX_NOTABLE_PHASES).map(phase_label));
    wrap(Line::from(MARGIN), labels, width).lines
}

fn phase_label(phase: &PhaseCard) -> Span<'static> {
    status_label(phase.status, &text::headline(phase.path.name(), 30))
}

fn status_label(status: UnitStatus, words: &str) -> Span<'static> {
    let symbol = status_symbol(status);
    Span::styled(format!("{symbol} {words}"), status_style(status))
}

/// A swarm's name and progress bar, its counts of failed and blocked tasks, and its groups.
pub fn swarm(swarm: &SwarmCard, width: usize) -> Vec<Line<'static>> {
    let task_count = swarm.counts.iter().map(|(_, count)| count).sum();
    let name = text::headline(&swarm.path.public(), 24);
    let mut line = Line::from(vec![MARGIN.into(), name.bold(), " ".into()]);
    line.extend(progress_bar(swarm, task_count, (width / 5).clamp(10, 30)));
    let complete = swarm.count(ShownTaskStatus::Complete);
    let tasks = text::count(task_count, "task");
    line.push_span(format!(" {complete}/{tasks}{GAP}"));

    let mut labels = Vec::new();
    for status in [ShownTaskStatus::Failed, ShownTaskStatus::Blocked] {
        let count = swarm.count(status);
        if count > 0 {
            let words = format!("{count} {status}");
            labels.push(Span::styled(words, task_style(status)));
        }
    }
    for group in &swarm.groups {
        let style = if group.complete == group.total {
            task_style(ShownTaskStatus::Complete)
        } else {
            Style::new().magenta()
        };
        let words = format!("[{} {}/{}]", group.name, group.complete, group.total);
        labels.push(Span::styled(words, style));
    }
    wrap(line, labels, width).lines
}

/// A bar of about `length` cells, with a stretch for each status in proportion to its tasks.
fn progress_bar(swarm: &SwarmCard, task_count: usize, length: usize) -> Vec<Span<'static>> {
    let mut stretches = Vec::new();
    let mut tasks_drawn = 0;
    let mut cells_drawn = 0;
    for &(status, count) in &swarm.counts {
        tasks_drawn += count;
        let proportional_end = tasks_drawn * length / task_count.max(1);
        // Even one failure among a thousand tasks gets a cell.
        let min_cells = usize::from(count > 0);
        let cells = proportional_end.saturating_sub(cells_drawn).max(min_cells);
        let stretch = task_symbol(status).repeat(cells);
        stretches.push(Span::styled(stretch, task_style(status)));
        cells_drawn += cells;
    }
    stretches
}

fn task_symbol(status: ShownTaskStatus) -> &'static str {
    match status {
        ShownTaskStatus::Complete => "█",
        ShownTaskStatus::Failed => "✗",
        ShownTaskStatus::Blocked => "■",
        ShownTaskStatus::Current => "▒",
        ShownTaskStatus::Pending => "░",
    }
}

fn task_style(status: ShownTaskStatus) -> Style {
    status_style(match status {
        ShownTaskStatus::Complete => UnitStatus::Succeeded,
        ShownTaskStatus::Failed => UnitStatus::Failed,
        ShownTaskStatus::Blocked => UnitStatus::Blocked,
        ShownTaskStatus::Current => UnitStatus::Running,
        ShownTaskStatus::Pending => UnitStatus::Pending,
    })
}

struct Wrapped {
    lines: Vec<Line<'static>>,
    all_fit: bool,
}

/// Adds labels to `line`, and to further lines when it is full, for as long as they fit.
fn wrap(
    mut line: Line<'static>,
    labels: impl IntoIterator<Item = Span<'static>>,
    width: usize,
) -> Wrapped {
    let mut lines = Vec::new();
    let mut all_fit = true;
    for label in labels {
        let is_blank = line.width() <= MARGIN.len();
        if !is_blank && line.width() + label.width() > width {
            if lines.len() + 1 == MAX_LINES {
                all_fit = false;
                break;
            }
            lines.push(line);
            line = Line::from(MARGIN);
        }
        line.extend([label, GAP.into()]);
    }
    lines.push(line);
    Wrapped { lines, all_fit }
}
