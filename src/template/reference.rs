//! Paths into flow's data, such as `phases.build.output`, as found in a template or an expression.

use std::rc::Rc;

use serde_json::Value;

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
}

impl SourceText {
    pub fn shared(text: &str, place: &Place) -> Rc<Self> {
        Rc::new(Self {
            text: text.to_owned(),
            place: place.clone(),
        })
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

    /// Where a word of the reference is written. Failing that, the place of the whole text.
    pub fn place_of(&self, word: &str) -> Place {
        let text = &self.source.text;
        let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
        for (distance, _) in text[self.offset..].match_indices(word) {
            let start = self.offset + distance;
            let len = word.len();
            let is_part_of_longer_name =
                text[..start].ends_with(is_in_name) || text[start + len..].starts_with(is_in_name);
            if !is_part_of_longer_name {
                return self.source.locate(Span { start, len });
            }
        }
        self.source.place.clone()
    }
}
