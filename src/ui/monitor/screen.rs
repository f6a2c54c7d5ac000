//! Lays the monitor out on a terminal of any size, and remembers what is selected.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, BorderType, Clear, Padding};

use super::rows::{self, Row, Target};
use super::{Overview, Pager};
use crate::runner::CallId;
use crate::text;
use crate::ui::board::{Board, QuestionCard};

const KEYS: &str = "↑↓ move  enter open  a answer  c cancel  s stop  r resume  ? keys  q quit";
const PAGER_KEYS: &str = "↑↓ scroll  G follow the end  esc back";
const HELP: &str = "\
↑ ↓  j k   move; also PgUp, PgDn, g and G
enter  f   follow the selected call's output
enter  v   show the selected run in full
a          answer a question
c          cancel the selected call
s          stop the selected run
r          resume the selected run
q          leave; no run is touched

● active   ◐ quiet for 90s   ! silent for long
○ idle     ✗ cannot work";

pub enum Focus {
    Runs,
    Help,
    Pager(Pager),
    Prompt(Prompt),
}

pub struct Prompt {
    pub text: Pager,
    hint: String,
    /// None where one key answers.
    pub typed: Option<String>,
}

impl Prompt {
    pub fn confirm(text: &str) -> Self {
        Self {
            text: Pager::of(String::new(), text),
            hint: "y does it; any other key does not".to_owned(),
            typed: None,
        }
    }

    pub fn ask(run: &str, question: &QuestionCard) -> Self {
        let options = if question.options.is_empty() {
            "any text".to_owned()
        } else {
            question.options.join(" / ")
        };
        Self {
            text: Pager::of(
                format!(" {} of run {run} asks ", question.phase),
                &question.text,
            ),
            hint: format!(
                "{}, then enter; esc leaves it open",
                text::headline(&options, 200)
            ),
            typed: Some(String::new()),
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let width = area.width.min(100).saturating_sub(4);
        let height =
            self.text.height(width.saturating_sub(4)) + 4 + usize::from(self.typed.is_some());
        let inside = dialog(frame, area, &self.text.title.clone(), width, height);
        let heights = [
            Constraint::Fill(1),
            Constraint::Length(2),
            Constraint::Length(self.typed.is_some().into()),
        ];
        let [text, hint, input] = Layout::vertical(heights).areas(inside);
        self.text.draw(frame, text);
        let more = if self.text.has_more() {
            "↓ there is more"
        } else {
            ""
        };
        frame.render_widget(
            Text::from(vec![more.yellow().into(), self.hint.as_str().dim().into()]),
            hint,
        );
        if let Some(typed) = &self.typed {
            let typed = typed.replace('\n', "⏎").replace(char::is_control, " ");
            let line = Line::from(format!(
                "> {}",
                text::tail(&typed, usize::from(input.width).saturating_sub(3))
            ));
            frame.set_cursor_position((input.x + line.width() as u16, input.y));
            frame.render_widget(line, input);
        }
    }
}

/// Clears a box in the middle, and gives its inside.
fn dialog(frame: &mut Frame, area: Rect, title: &str, width: u16, height: usize) -> Rect {
    let area = area.centered(
        Constraint::Length(width),
        Constraint::Length(height.min(area.height.into()) as u16),
    );
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .padding(Padding::horizontal(1))
        .title(title.bold());
    frame.render_widget(Clear, area);
    frame.render_widget(&block, area);
    block.inner(area)
}

pub struct Screen {
    pub focus: Focus,
    /// What the last command said, or why it was refused.
    pub message: Option<Result<String, String>>,
    selected: Option<Target>,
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

    /// When a call ends, the selection falls back to its run, and never onto another call that a key might cancel.
    fn position(&self, rows: &[Row]) -> Option<usize> {
        let find = |target: &Target| {
            rows.iter()
                .position(|row| row.target.as_ref() == Some(target))
        };
        let selected = self.selected.as_ref().and_then(|target| {
            find(target).or_else(|| find(&Target::Run(target.run().to_owned())))
        });
        selected.or_else(|| rows.iter().position(|row| row.target.is_some()))
    }

    pub fn step(&mut self, overview: &Overview, steps: isize) {
        let mut rows = rows::of_runs(overview, 80);
        rows.retain(|row| row.target.is_some());
        let position = self
            .position(&rows)
            .map(|position| position.saturating_add_signed(steps).min(rows.len() - 1));
        self.selected = position.and_then(|position| rows.swap_remove(position).target);
    }

    pub fn selection<'a>(
        &self,
        overview: &'a Overview,
    ) -> Option<(&'a Board, Target, Option<CallId>)> {
        let mut rows = rows::of_runs(overview, 80);
        let row = rows.swap_remove(self.position(&rows)?);
        let target = row.target?;
        Some((
            overview.runs.iter().find(|run| run.id == target.run())?,
            target,
            row.call,
        ))
    }

    pub fn draw(&mut self, frame: &mut Frame, overview: &Overview) {
        let heights = [
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(1),
        ];
        let [header, body, footer] = Layout::vertical(heights).areas(frame.area());
        let mut keys = KEYS;
        if let Focus::Pager(pager) = &mut self.focus {
            frame.render_widget(Line::from(format!(" {}", pager.title)).reversed(), header);
            pager.draw(frame, body);
            keys = PAGER_KEYS;
        } else {
            frame.render_widget(rows::header(overview, header.width.into()), header);
            self.draw_runs(frame, body, overview);
        }
        match &mut self.focus {
            Focus::Help => {
                let inside = dialog(frame, body, " keys ", 54, HELP.lines().count() + 2);
                frame.render_widget(Text::from(HELP), inside);
            }
            Focus::Prompt(prompt) => prompt.draw(frame, body),
            Focus::Runs | Focus::Pager(_) => {}
        }
        let last_line = match &self.message {
            Some(Ok(said)) => said.as_str().green(),
            Some(Err(why)) => why.as_str().red().bold(),
            None => keys.dim(),
        };
        frame.render_widget(last_line, footer);
        if !self.has_colour {
            frame
                .buffer_mut()
                .content
                .iter_mut()
                .for_each(|cell| _ = cell.set_fg(Color::Reset));
        }
    }

    /// The runs take what they need, but leave room for the latest error and event. Those take the rest.
    fn draw_runs(&mut self, frame: &mut Frame, area: Rect, overview: &Overview) {
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let mut lines = rows::alerts(overview);
        lines.truncate(height / 3);
        let rows = rows::of_runs(overview, width);
        let least_below =
            rows::errors(overview, 1, width).len() + rows::events(overview, 1, width).len();
        let room = rows
            .len()
            .min((height - lines.len()).saturating_sub(least_below.min(height / 4)));
        let (selected, hidden) = (self.position(&rows), rows.len() - room);
        // One line says how many are out of sight.
        let shown = if hidden > 0 {
            room.saturating_sub(1)
        } else {
            room
        };
        let wanted = selected.unwrap_or(0);
        self.top = self
            .top
            .max((wanted + 1).saturating_sub(shown))
            .min(wanted)
            .min(rows.len() - shown);
        let below = rows.len() - self.top - shown;
        lines.extend(rows.into_iter().enumerate().skip(self.top).take(shown).map(
            |(index, Row { mut line, .. })| {
                if Some(index) == selected {
                    line.spans
                        .iter_mut()
                        .for_each(|span| span.style = span.style.not_dim().fg(Color::Reset));
                    line = line.reversed();
                }
                line
            },
        ));
        lines.extend(
            (hidden > 0)
                .then(|| Line::from(format!("  ↑ {} above  ↓ {below} below", self.top)).dim()),
        );
        let left = height.saturating_sub(lines.len());
        lines.extend(rows::errors(overview, (left / 4).clamp(1, 5), width));
        lines.extend(rows::events(
            overview,
            height.saturating_sub(lines.len() + 1),
            width,
        ));
        frame.render_widget(Text::from(lines), area);
    }
}
