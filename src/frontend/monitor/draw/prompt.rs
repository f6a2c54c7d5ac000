//! The dialog in which the user confirms an action, answers a run's question or writes a note.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, BorderType, Clear, Padding};

use super::Pager;
use crate::base::text;
use crate::view::board::QuestionCard;

/// The rows that a dialog's top and bottom borders take.
pub const BORDER_HEIGHT: usize = 2;
/// The columns that a dialog's borders and padding take.
const BORDER_WIDTH: u16 = 4;
/// The most columns that a prompt takes, with the margins at its sides.
const MAX_WIDTH: u16 = 100;
const MARGINS_WIDTH: u16 = 4;
/// One row says that the text goes on, and one says which keys to press.
const HINT_HEIGHT: u16 = 2;

pub struct Prompt {
    pub text: Pager,
    /// Which keys to press.
    hint: String,
    /// The answer that has been typed so far. None in a confirmation, which one key answers.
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

    pub fn note(request: &str) -> Self {
        Self {
            text: Pager::of(String::new(), request),
            hint: "enter sends it; esc sends nothing".to_owned(),
            typed: Some(String::new()),
        }
    }

    pub fn ask(run_id: &str, question: &QuestionCard) -> Self {
        let title = format!(" {} of run {run_id} asks ", question.phase);
        let mut options = question.options.clone();
        options.extend(question.takes_text.then(|| "any text".to_owned()));
        let options = text::headline(&options.join(" / "), 200);
        Self {
            text: Pager::of(title, &question.text),
            hint: format!("{options}, then enter; esc leaves it open"),
            typed: Some(String::new()),
        }
    }

    pub(super) fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let width = area.width.min(MAX_WIDTH).saturating_sub(MARGINS_WIDTH);
        let text_height = self.text.height(width.saturating_sub(BORDER_WIDTH));
        let input_height = u16::from(self.typed.is_some());
        let height = BORDER_HEIGHT + text_height + usize::from(HINT_HEIGHT + input_height);
        let inside = draw_dialog(frame, area, &self.text.title, width, height);
        let layout = Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(HINT_HEIGHT),
            Constraint::Length(input_height),
        ]);
        let [text_area, hint_area, input_area] = layout.areas(inside);
        self.text.draw(frame, text_area);
        let more = if self.text.has_more() {
            "↓ there is more"
        } else {
            ""
        };
        let hints = vec![more.yellow().into(), self.hint.as_str().dim().into()];
        frame.render_widget(Text::from(hints), hint_area);
        if let Some(typed) = &self.typed {
            draw_input(frame, input_area, typed);
        }
    }
}

/// Draws as much of the end of the typed text as fits on one line, with the cursor after it.
fn draw_input(frame: &mut Frame, area: Rect, typed: &str) {
    let one_line = typed.replace('\n', "⏎").replace(char::is_control, " ");
    // `> ` takes two columns, and the cursor one.
    let room = usize::from(area.width).saturating_sub(3);
    let line = Line::from(format!("> {}", text::tail(&one_line, room)));
    frame.set_cursor_position((area.x + line.width() as u16, area.y));
    frame.render_widget(line, area);
}

/// Draws an empty box in the middle of `area`, and returns the area inside it.
pub fn draw_dialog(frame: &mut Frame, area: Rect, title: &str, width: u16, height: usize) -> Rect {
    let height = height.min(area.height.into()) as u16;
    let dialog = area.centered(Constraint::Length(width), Constraint::Length(height));
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .padding(Padding::horizontal(1))
        .title(title.bold());
    frame.render_widget(Clear, dialog);
    frame.render_widget(&block, dialog);
    block.inner(dialog)
}
