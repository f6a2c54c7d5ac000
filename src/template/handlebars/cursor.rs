//! Finds where the parts of a parsed template are written, as its syntax tree has no offsets.

use std::rc::Rc;

use super::tags::{tag_text, tags};
use crate::loading::source::{Place, Span};
use crate::template::reference::SourceText;

/// A template's text, and the tag that a walk of its syntax tree has reached.
pub struct Cursor {
    pub source: Rc<SourceText>,
    pub tags: Vec<Span>,
    current_tag: usize,
}

impl Cursor {
    pub fn at_start(text: &str, place: &Place) -> Self {
        Self {
            source: SourceText::shared(text, place),
            tags: tags(text).collect(),
            current_tag: 0,
        }
    }

    /// Moves on to the first tag from here that holds `word`, and gives the word's span.
    /// If no tag does, the cursor stays where it is and the span is empty.
    pub fn advance_to(&mut self, word: &str) -> Span {
        for (index, &tag) in self.tags.iter().enumerate().skip(self.current_tag) {
            if let Some(offset) = tag_text(&self.source.text, tag).find(word)
                && !self.is_in_comment(tag)
            {
                self.current_tag = index;
                return Span {
                    start: tag.start + offset,
                    len: word.len(),
                };
            }
        }
        Span::default()
    }

    /// A comment in the long form may hold other tags.
    fn is_in_comment(&self, tag: Span) -> bool {
        let inside = tag_text(&self.source.text, tag).trim_start_matches(['{', '~']);
        let last_comment = self.source.text[..tag.start].rsplit_once("{{!--");
        inside.starts_with('!') || last_comment.is_some_and(|(_, rest)| !rest.contains("--}}"))
    }
}
