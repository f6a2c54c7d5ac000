//! Text that scrolls: a call's output, a run in full, or a long question.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use textwrap::WrapAlgorithm;

use crate::base::text;

#[derive(Default)]
pub struct Pager {
    pub title: String,
    text: String,
    /// The text as it was last drawn, kept so that it is not wrapped again for every frame.
    wrapped: Option<WrappedText>,
    /// The index of the first line in sight.
    top: usize,
    /// The value of `top` at which the last line is in sight, as of the last frame.
    max_top: usize,
    /// Whether it keeps its end in sight as text is added. Scrolling up turns this off.
    follows_end: bool,
}

struct WrappedText {
    width: u16,
    lines: Vec<String>,
}

impl WrappedText {
    fn new(text: &str, width: u16) -> Self {
        let text = text.replace('\t', "    ");
        let options =
            textwrap::Options::new(width.max(1).into()).wrap_algorithm(WrapAlgorithm::FirstFit);
        let lines = textwrap::wrap(text.trim_end(), options);
        Self {
            width,
            lines: lines.into_iter().map(String::from).collect(),
        }
    }
}

impl Pager {
    pub fn of(title: String, text: &str) -> Self {
        Self {
            title,
            text: text.to_owned(),
            ..Self::default()
        }
    }

    /// An empty pager that keeps its end in sight as text is added.
    pub fn following() -> Self {
        Self {
            follows_end: true,
            ..Self::default()
        }
    }

    /// Adds text at the end, and drops all but the last `max_bytes` of the whole.
    pub fn append(&mut self, more: &str, max_bytes: usize) {
        if more.is_empty() {
            return;
        }
        self.text.push_str(more);
        let excess = self.text.len() - text::tail(&self.text, max_bytes).len();
        self.text.drain(..excess);
        self.wrapped = None;
    }

    /// Scrolls down by a number of lines, or up if it is negative.
    pub fn scroll(&mut self, lines: isize) {
        if lines != 0 {
            self.top = self.top.saturating_add_signed(lines).min(self.max_top);
            self.follows_end = lines > 0 && self.top == self.max_top;
        }
    }

    fn lines(&mut self, width: u16) -> &[String] {
        self.wrapped.take_if(|wrapped| wrapped.width != width);
        let wrap = || WrappedText::new(&self.text, width);
        &self.wrapped.get_or_insert_with(wrap).lines
    }

    /// How many lines the text takes at a width.
    pub fn height(&mut self, width: u16) -> usize {
        self.lines(width).len()
    }

    /// Whether there is more text below what is in sight.
    pub fn has_more(&self) -> bool {
        self.top < self.max_top
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let height = usize::from(area.height);
        self.max_top = self.height(area.width).saturating_sub(height);
        if self.follows_end || self.top > self.max_top {
            self.top = self.max_top;
        }
        let top = self.top;
        let in_sight = self.lines(area.width).iter().skip(top).take(height);
        let text: Text = in_sight.map(|line| coloured(line)).collect();
        frame.render_widget(text, area);
    }
}

/// Colours the lines with which a call's log marks the use of a tool (`> `) and a notice (`! `).
fn coloured(line: &str) -> Line<'_> {
    match line.get(..2) {
        Some("> ") => Line::from(line).cyan(),
        Some("! ") => Line::from(line).yellow(),
        _ => Line::from(line),
    }
}
