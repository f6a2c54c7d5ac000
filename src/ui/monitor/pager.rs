//! Text that scrolls: a call's output, a run in full, or a long question.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};

use crate::text;

#[derive(Default)]
pub struct Pager {
    pub title: String,
    text: String,
    /// The text, cut to the width that it was last drawn at.
    wrapped: Option<(u16, Vec<String>)>,
    top: usize,
    /// It keeps its end in sight, until it is scrolled up.
    follows: bool,
    last_top: usize,
}

impl Pager {
    pub fn of(title: String, text: &str) -> Self {
        Self {
            title,
            text: text.to_owned(),
            ..Self::default()
        }
    }

    pub fn following() -> Self {
        Self {
            follows: true,
            ..Self::default()
        }
    }

    /// Keeps about the last `most` bytes.
    pub fn append(&mut self, more: &str, most: usize) {
        if more.is_empty() {
            return;
        }
        self.text.push_str(more);
        self.text
            .drain(..self.text.len() - text::tail(&self.text, most).len());
        self.wrapped = None;
    }

    pub fn scroll(&mut self, lines: isize) {
        if lines != 0 {
            self.top = self.top.saturating_add_signed(lines).min(self.last_top);
            self.follows = lines > 0 && self.top == self.last_top;
        }
    }

    fn lines(&mut self, width: u16) -> &[String] {
        self.wrapped.take_if(|(then, _)| *then != width);
        let wrap = || {
            let text = self.text.replace('\t', "    ");
            let options = textwrap::Options::new(width.max(1).into())
                .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
            (
                width,
                textwrap::wrap(text.trim_end(), options)
                    .into_iter()
                    .map(String::from)
                    .collect(),
            )
        };
        &self.wrapped.get_or_insert_with(wrap).1
    }

    pub fn height(&mut self, width: u16) -> usize {
        self.lines(width).len()
    }

    /// Whether there is more below what is in sight.
    pub fn has_more(&self) -> bool {
        self.top < self.last_top
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        self.last_top = self.height(area.width).saturating_sub(area.height.into());
        self.top = if self.follows {
            self.last_top
        } else {
            self.top.min(self.last_top)
        };
        let top = self.top;
        let lines = self
            .lines(area.width)
            .iter()
            .skip(top)
            .take(area.height.into())
            .map(|line| match line.get(..2) {
                Some("> ") => Line::from(&**line).cyan(),
                Some("! ") => Line::from(&**line).yellow(),
                _ => Line::from(&**line),
            });
        frame.render_widget(Text::from_iter(lines), area);
    }
}
