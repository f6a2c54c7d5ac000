//! Lays the monitor out on a terminal of any size, and remembers what is selected.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Text};

use super::prompt::{BORDER_HEIGHT, draw_dialog};
use super::rows::{self, Row, Target};
use super::{Overview, Pager, Prompt, feed, header};
use crate::model::CallId;
use crate::view::board::Board;

const KEYS: &str = "↑↓ move  ⏎ open  a answer  t tell  c cancel  s stop  r resume  ? keys  q quit";
const PAGER_KEYS: &str = "↑↓ scroll  G follow the end  esc back";
const HELP: &str = "\
↑ ↓  j k   move; also PgUp, PgDn, g and G
enter  f   follow the selected call's output
enter  v   show the selected run in full
a          answer a question
t          send a note to the selected call or run
c          cancel the selected call
s          stop the selected run
r          resume the selected run
q          leave; no run is touched

● active   ◐ quiet for 90s   ! silent for long
○ idle     ✗ cannot work";
const HELP_WIDTH: u16 = 54;
const MAX_ERRORS: usize = 5;
/// The width for rows that are built only to find the selection, which no width changes.
const ANY_WIDTH: usize = 80;

/// The part of the screen that takes the user's keys.
pub enum Focus {
    Runs,
    Help,
    Pager(Pager),
    Prompt(Prompt),
}

pub struct Screen {
    pub focus: Focus,
    /// What the last command said, or why it was refused.
    pub message: Option<Result<String, String>>,
    selected: Option<Target>,
    /// The index of the first row in sight.
    top: usize,
    has_colour: bool,
}

impl Screen {
    pub fn new() -> Self {
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            focus: Focus::Runs,
            message: None,
            selected: None,
            top: 0,
            has_colour,
        }
    }

    /// The index of the selected row, or else of the first that can be selected.
    ///
    /// When the selected call ends, the selection falls back to its run, and never onto another
    /// call that a key might cancel.
    fn selected_index(&self, rows: &[Row]) -> Option<usize> {
        let index_of = |target: &Target| {
            let is_target = |row: &Row| row.target.as_ref() == Some(target);
            rows.iter().position(is_target)
        };
        if let Some(target) = &self.selected {
            let its_run = Target::Run(target.run().to_owned());
            if let Some(index) = index_of(target).or_else(|| index_of(&its_run)) {
                return Some(index);
            }
        }
        rows.iter().position(|row| row.target.is_some())
    }

    /// Moves the selection down by a number of selectable rows, or up if it is negative.
    pub fn step(&mut self, overview: &Overview, steps: isize) {
        let mut rows = rows::of_runs(overview, ANY_WIDTH);
        rows.retain(|row| row.target.is_some());
        let Some(index) = self.selected_index(&rows) else {
            self.selected = None;
            return;
        };
        let new_index = index.saturating_add_signed(steps).min(rows.len() - 1);
        self.selected = rows.swap_remove(new_index).target;
    }

    /// The selected row's run, what the row stands for, and the open call that it shows.
    pub fn selection<'a>(
        &self,
        overview: &'a Overview,
    ) -> Option<(&'a Board, Target, Option<CallId>)> {
        let mut rows = rows::of_runs(overview, ANY_WIDTH);
        let row = rows.swap_remove(self.selected_index(&rows)?);
        let target = row.target?;
        let run = overview.runs.iter().find(|run| run.id == target.run())?;
        Some((run, target, row.call))
    }

    pub fn draw(&mut self, frame: &mut Frame, overview: &Overview) {
        let layout = Layout::vertical([
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(1),
        ]);
        let [top, body, bottom] = layout.areas(frame.area());
        if let Focus::Pager(pager) = &mut self.focus {
            frame.render_widget(Line::from(format!(" {}", pager.title)).reversed(), top);
            pager.draw(frame, body);
        } else {
            frame.render_widget(header::header(overview, top.width.into()), top);
            self.draw_body(frame, body, overview);
        }
        match &mut self.focus {
            Focus::Help => {
                let height = HELP.lines().count() + BORDER_HEIGHT;
                let inside = draw_dialog(frame, body, " keys ", HELP_WIDTH, height);
                frame.render_widget(Text::from(HELP), inside);
            }
            Focus::Prompt(prompt) => prompt.draw(frame, body),
            Focus::Runs | Focus::Pager(_) => {}
        }
        let footer = match &self.message {
            Some(Ok(message)) => message.as_str().green(),
            Some(Err(why)) => why.as_str().red().bold(),
            None if matches!(self.focus, Focus::Pager(_)) => PAGER_KEYS.dim(),
            None => KEYS.dim(),
        };
        frame.render_widget(footer, bottom);
        if !self.has_colour {
            for cell in &mut frame.buffer_mut().content {
                cell.set_fg(Color::Reset);
            }
        }
    }

    /// Draws the alerts, the runs, the errors and the events, one below another.
    ///
    /// The runs take the height that they need, but leave room for the latest error and event.
    /// Errors and events then fill the rest.
    fn draw_body(&mut self, frame: &mut Frame, area: Rect, overview: &Overview) {
        let width = usize::from(area.width);
        let height = usize::from(area.height);
        let mut lines = header::alerts(overview);
        lines.truncate(height / 3);

        let min_feed_height =
            feed::errors(overview, 1, width).len() + feed::events(overview, 1, width).len();
        let reserved_height = min_feed_height.min(height / 4);
        let max_runs_height = (height - lines.len()).saturating_sub(reserved_height);
        lines.extend(self.rows_in_sight(rows::of_runs(overview, width), max_runs_height));

        let free_height = height.saturating_sub(lines.len());
        let max_errors = (free_height / 4).clamp(1, MAX_ERRORS);
        lines.extend(feed::errors(overview, max_errors, width));
        // The rule above the events takes a line.
        let max_events = height.saturating_sub(lines.len() + 1);
        lines.extend(feed::events(overview, max_events, width));
        frame.render_widget(Text::from(lines), area);
    }

    /// Scrolls as little as keeps the selected row in sight, and returns the lines to draw.
    fn rows_in_sight(&mut self, rows: Vec<Row>, max_height: usize) -> Vec<Line<'static>> {
        let all_fit = rows.len() <= max_height;
        let shown_count = if all_fit {
            rows.len()
        } else {
            // The last line says how many rows are out of sight.
            max_height.saturating_sub(1)
        };
        let hidden_count = rows.len() - shown_count;
        let selected = self.selected_index(&rows);
        let must_show = selected.unwrap_or(0);
        let min_top = (must_show + 1).saturating_sub(shown_count);
        let max_top = must_show.min(hidden_count);
        self.top = self.top.max(min_top).min(max_top);

        let mut lines = Vec::new();
        let from_top = rows.into_iter().enumerate().skip(self.top);
        for (index, row) in from_top.take(shown_count) {
            if Some(index) == selected {
                lines.push(highlighted(row.line));
            } else {
                lines.push(row.line);
            }
        }
        if !all_fit {
            let above = self.top;
            let below = hidden_count - above;
            lines.push(Line::from(format!("  ↑ {above} above  ↓ {below} below")).dim());
        }
        lines
    }
}

/// A line in reverse video, with the colours of its parts taken off.
fn highlighted(mut line: Line<'static>) -> Line<'static> {
    for span in &mut line.spans {
        span.style = span.style.not_dim().fg(Color::Reset);
    }
    line.reversed()
}
