//! A parsed YAML or JSON document that remembers where each part was written, and a cursor into it.

use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::{Number, Value};

use super::source::{Place, Source, Span};

/// One value in a document, with its position in the file.
#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    List(Vec<Node>),
    Map(Box<Map>),
}

#[derive(Clone, Debug, Default)]
pub struct Map {
    pub entries: IndexMap<String, Entry>,
    pub duplicates: Vec<DuplicateKey>,
    /// The keys that were taken out because of a mistake that has been reported. Later checks keep
    /// quiet about whatever follows from their absence, since that is not a second mistake.
    pub dropped: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// Where the entry's key is written.
    pub key: Span,
    pub value: Node,
}

/// A key that is written again in the same map. The map keeps the first value.
#[derive(Clone, Debug)]
pub struct DuplicateKey {
    pub key: String,
    pub span: Span,
}

impl Node {
    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Null => Value::Null,
            Kind::Bool(value) => Value::Bool(*value),
            Kind::Number(value) => Value::Number(value.clone()),
            Kind::String(value) => Value::String(value.clone()),
            Kind::List(items) => items.iter().map(Node::to_json).collect(),
            Kind::Map(map) => map
                .entries
                .iter()
                .map(|(key, entry)| (key.clone(), entry.value.to_json()))
                .collect(),
        }
    }

    pub fn map(&self) -> Option<&Map> {
        match &self.kind {
            Kind::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The node that a path of keys and indexes leads to.
    pub(super) fn descendant_mut(&mut self, path: &[String]) -> Option<&mut Node> {
        let mut node = self;
        for segment in path {
            node = match &mut node.kind {
                Kind::Map(map) => &mut map.entries.get_mut(segment)?.value,
                Kind::List(items) => items.get_mut(segment.parse::<usize>().ok()?)?,
                _ => return None,
            };
        }
        Some(node)
    }
}

/// A cursor into a document, which gives diagnostics their places.
///
/// A move to a part that is absent leaves the cursor where it is, so that there is always a place
/// to point at.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub source: &'a Rc<Source>,
    pub node: &'a Node,
    /// Where the key that holds the node is written, unless the node is the root or in a list.
    key_span: Option<Span>,
}

impl<'a> At<'a> {
    pub fn root(source: &'a Rc<Source>, node: &'a Node) -> Self {
        Self {
            source,
            node,
            key_span: None,
        }
    }

    /// The cursor at the value of a key, if this is a map that has that key.
    pub fn get(self, key: &str) -> Option<Self> {
        let entry = self.node.map()?.entries.get(key)?;
        Some(Self {
            node: &entry.value,
            key_span: Some(entry.key),
            ..self
        })
    }

    /// The cursor at the value of a key, or this same cursor if there is no such key.
    pub fn key(self, key: &str) -> Self {
        self.get(key).unwrap_or(self)
    }

    /// The cursor at an item of a list, or this same cursor if there is no such item. So a single
    /// value can be read as a list of one.
    pub fn item(self, index: usize) -> Self {
        if let Kind::List(items) = &self.node.kind
            && let Some(node) = items.get(index)
        {
            return Self {
                node,
                key_span: None,
                ..self
            };
        }
        self
    }

    /// Follows one segment of a JSON pointer, which is a key or an index.
    pub fn step(self, segment: &str) -> Self {
        match (&self.node.kind, segment.parse()) {
            (Kind::List(_), Ok(index)) => self.item(index),
            _ => self.key(segment),
        }
    }

    /// The keys of a map, in the order written. Any other value has none.
    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        self.node
            .map()
            .into_iter()
            .flat_map(|map| map.entries.keys().map(String::as_str))
    }

    /// The keys that were taken out of this map because of a mistake. See [`Map::dropped`].
    pub fn dropped(self) -> &'a [String] {
        self.node.map().map_or(&[], |map| &map.dropped)
    }

    /// Whether a key was taken out of this map because of a mistake.
    pub fn lost(self, key: &str) -> bool {
        self.dropped().iter().any(|dropped| dropped == key)
    }

    /// The place to point at for this value: a scalar's own text, or else the key that holds it.
    pub fn place(self) -> Place {
        match self.node.kind {
            Kind::Map(_) | Kind::List(_) | Kind::Null => self.key_place(),
            _ => Place::new(self.source, self.node.span),
        }
    }

    /// The place of the key that holds this value, or of the value itself if no key does.
    pub fn key_place(self) -> Place {
        Place::new(self.source, self.key_span.unwrap_or(self.node.span))
    }

    /// A scalar as it was written, so that `1.10` and `007` reach a command unchanged.
    pub fn spelling(self) -> String {
        match &self.node.kind {
            Kind::String(text) => text.clone(),
            _ => self.place().text().to_owned(),
        }
    }

    /// The value as JSON, with text in place of each number that would lose its spelling, such as
    /// `001` or `1.10`.
    pub fn to_json_as_spelt(self) -> Value {
        match &self.node.kind {
            Kind::Number(number) if number.to_string() != self.spelling() => self.spelling().into(),
            Kind::List(items) => (0..items.len())
                .map(|index| self.item(index).to_json_as_spelt())
                .collect(),
            Kind::Map(_) => self
                .keys()
                .map(|key| (key, self.key(key).to_json_as_spelt()))
                .collect(),
            _ => self.node.to_json(),
        }
    }
}
