//! A path into flow's data, as found in a template or an expression.

use std::rc::Rc;

use crate::workflow::source::{Place, Span};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Field(String),
    /// Some element of a list, or some value of a map.
    Element,
}

/// The text of a template or an expression, and where it was written.
#[derive(Debug)]
pub(super) struct Origin {
    pub text: String,
    pub place: Place,
}

impl Origin {
    pub fn locate(&self, span: Span) -> Place {
        self.place.within(&self.text, span)
    }
}

#[derive(Clone, Debug)]
pub struct Reference {
    /// What it may mean, from the root of the data. Inside a block, a name is a field of the element or else a global.
    pub readings: Vec<Vec<Segment>>,
    /// What was subtracted from it, in CEL: `phases.run-tests` reads as `phases.run - tests`.
    pub minus: Option<Rc<str>>,
    /// The text that it is tested for being equal to, in CEL.
    pub compared_with: Option<String>,
    pub(super) origin: Rc<Origin>,
    pub(super) offset: usize,
}

impl Reference {
    /// Where `word`, one of its segments, is written.
    pub fn place_of(&self, word: &str) -> Place {
        let text = &self.origin.text;
        let in_name = |character: char| character.is_alphanumeric() || character == '_';
        let found = text[self.offset..]
            .match_indices(word)
            .map(|(at, _)| self.offset + at)
            .find(|&start| {
                !text[..start].ends_with(in_name)
                    && !text[start + word.len()..].starts_with(in_name)
            });
        found.map_or_else(
            || self.origin.place.clone(),
            |start| {
                self.origin.locate(Span {
                    start,
                    len: word.len(),
                })
            },
        )
    }
}
