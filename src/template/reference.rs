//! Paths into flow's data, such as `phases.build.output`, as found in a template or an expression.

use std::rc::Rc;

use serde_json::Value;

use super::half_typed::closers;
use crate::base::text;
use crate::loading::source::{Place, Span};

/// One part of a [`DataPath`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Field(String),
    /// Some element of a list, or some value of a map. Which one is not known before the run.
    Element,
}

impl Segment {
    pub fn is_field(&self, name: &str) -> bool {
        matches!(self, Self::Field(field) if field == name)
    }
}

/// A path from the root of the data. The empty path is all of the data.
pub type DataPath = Vec<Segment>;

/// The path that goes through each of these fields in turn.
pub fn path_of_fields(names: &[String]) -> DataPath {
    names.iter().cloned().map(Segment::Field).collect()
}

/// The field `name` of a map, or the element of a list whose index `name` spells.
pub fn field_or_element<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => value.get(name),
    }
}

/// The text of a template or an expression, and where it was written.
#[derive(Debug)]
pub(super) struct SourceText {
    pub text: String,
    pub place: Place,
    is_expression: bool,
}

impl SourceText {
    pub fn shared(text: &str, place: &Place) -> Rc<Self> {
        Rc::new(Self {
            text: text.to_owned(),
            place: place.clone(),
            is_expression: false,
        })
    }

    pub fn of_expression(text: &str, place: &Place) -> Rc<Self> {
        Rc::new(Self {
            text: text.to_owned(),
            place: place.clone(),
            is_expression: true,
        })
    }

    /// Whether a byte is inside one of an expression's strings.
    fn is_in_string(&self, offset: usize) -> bool {
        self.is_expression && closers(&self.text[..offset]).starts_with(['"', '\''])
    }

    /// Where a span of the text stands in its file.
    pub fn locate(&self, span: Span) -> Place {
        self.place.within(&self.text, span)
    }
}

/// One place where a template or an expression reads flow's data.
#[derive(Clone, Debug)]
pub struct Reference {
    /// The paths that the reference may mean. Inside `{{#each}}` or `{{#with}}` there are several:
    /// a name is a field of the current element, or else a global, which comes last.
    pub possible_paths: Vec<DataPath>,
    /// The text after a hyphen that directly follows the path, in CEL. It is kept for a better
    /// message, since CEL reads `phases.run-tests` as `phases.run - tests`.
    pub after_hyphen: Option<Rc<str>>,
    /// The string that the value is compared with by `==` or `!=`, in CEL.
    pub compared_with: Option<String>,
    source: Rc<SourceText>,
    /// A byte of the source text at or before the start of the reference.
    offset: usize,
}

impl Reference {
    pub(super) fn new(
        possible_paths: Vec<DataPath>,
        source: &Rc<SourceText>,
        offset: usize,
    ) -> Self {
        Self {
            possible_paths,
            after_hyphen: None,
            compared_with: None,
            source: source.clone(),
            offset,
        }
    }

    pub fn is_in_expression(&self) -> bool {
        self.source.is_expression
    }

    /// Where a word of the reference is written. Failing that, the place of the whole text.
    pub fn place_of(&self, word: &str) -> Place {
        let from_reference = &self.source.text[self.offset..];
        let Some(distance) = text::find_whole_words(from_reference, word).next() else {
            return self.source.place.clone();
        };
        let (start, len) = (self.offset + distance, word.len());
        self.source.locate(Span { start, len })
    }

    /// As [`place_of`](Self::place_of), for the field at this position of the path.
    ///
    /// An expression may have the same field in several paths, so the fields before it are looked
    /// for too.
    pub fn place_of_field(&self, field: &str, position: usize) -> Place {
        let mut spellings = vec![field.to_owned()];
        let owners = self.possible_paths[0].iter().take(position);
        for owner in owners.rev() {
            let Segment::Field(owner) = owner else { break };
            spellings.insert(0, format!("{owner}.{}", spellings[0]));
        }
        let is_only_meaning = self.possible_paths.len() == 1;
        let mut places = spellings
            .iter()
            .filter_map(|it| self.find_ending(it, field));
        let found = is_only_meaning.then(|| places.next()).flatten();
        found.unwrap_or_else(|| self.place_of(field))
    }

    /// The place of `ending`, in the first occurrence of `words` that is not in a string.
    fn find_ending(&self, words: &str, ending: &str) -> Option<Place> {
        let from_reference = &self.source.text[self.offset..];
        let mut distances = text::find_whole_words(from_reference, words);
        let distance = distances.find(|it| !self.source.is_in_string(self.offset + it))?;
        let len = ending.len();
        let start = self.offset + distance + words.len() - len;
        Some(self.source.locate(Span { start, len }))
    }
}
