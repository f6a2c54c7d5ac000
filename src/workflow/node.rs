//! A parsed YAML or JSON document that remembers where each part stands.

use std::fmt;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};
use serde_saphyr::{Location, Spanned};

use super::source::{Place, Source, Span};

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
    /// Keys written a second time.
    pub duplicates: Vec<(String, Span)>,
    /// Keys taken out because they were wrong. What follows from their absence is not a second mistake.
    pub dropped: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Span,
    pub value: Node,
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

    pub fn child_mut(&mut self, step: &str) -> Option<&mut Node> {
        match &mut self.kind {
            Kind::Map(map) => map.entries.get_mut(step).map(|entry| &mut entry.value),
            Kind::List(items) => items.get_mut(step.parse::<usize>().ok()?),
            _ => None,
        }
    }
}

/// A cursor into a document. Stepping to a part that is absent stays put, so there is always a place to point at.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub source: &'a Rc<Source>,
    pub node: &'a Node,
    key: Option<Span>,
}

impl<'a> At<'a> {
    pub fn root(source: &'a Rc<Source>, node: &'a Node) -> Self {
        Self {
            source,
            node,
            key: None,
        }
    }

    pub fn get(self, key: &str) -> Option<Self> {
        let entry = self.node.map()?.entries.get(key)?;
        Some(Self {
            node: &entry.value,
            key: Some(entry.key),
            ..self
        })
    }

    pub fn key(self, key: &str) -> Self {
        self.get(key).unwrap_or(self)
    }

    pub fn item(self, index: usize) -> Self {
        match &self.node.kind {
            Kind::List(items) => items.get(index).map_or(self, |node| Self {
                node,
                key: None,
                ..self
            }),
            _ => self,
        }
    }

    /// Follows one step of a JSON pointer.
    pub fn step(self, step: &str) -> Self {
        match (&self.node.kind, step.parse()) {
            (Kind::List(_), Ok(index)) => self.item(index),
            _ => self.key(step),
        }
    }

    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        self.node
            .map()
            .into_iter()
            .flat_map(|map| map.entries.keys().map(String::as_str))
    }

    pub fn dropped(self) -> &'a [String] {
        self.node.map().map_or(&[], |map| &map.dropped)
    }

    pub fn lost(self, key: &str) -> bool {
        self.dropped().iter().any(|dropped| dropped == key)
    }

    pub fn place(self) -> Place {
        match self.node.kind {
            Kind::Map(_) | Kind::List(_) | Kind::Null => self.key_place(),
            _ => Place {
                source: self.source.clone(),
                span: self.node.span,
            },
        }
    }

    pub fn key_place(self) -> Place {
        Place {
            source: self.source.clone(),
            span: self.key.unwrap_or(self.node.span),
        }
    }

    /// A scalar as it was written, so that `1.10` and `007` reach a command unchanged.
    pub fn spelling(self) -> String {
        match &self.node.kind {
            Kind::String(text) => text.clone(),
            _ => self.place().text().to_owned(),
        }
    }

    /// With text in place of each number, such as `001` or `1.10`, that would lose its spelling.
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

fn span_of(location: &Location) -> Span {
    let span = location.span();
    Span {
        start: span.byte_offset().unwrap_or(0) as usize,
        len: span.byte_len().unwrap_or(0) as usize,
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Kind>::deserialize(deserializer)?;
        Ok(Self {
            span: span_of(&spanned.defined),
            kind: spanned.value,
        })
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KindVisitor)
    }
}

/// The name given to a key that is itself a map, which is how YAML reads an unquoted `{{tag}}`.
pub(super) const UNQUOTED_TAG: &str = "{{";

struct KindVisitor;

impl<'de> Visitor<'de> for KindVisitor {
    type Value = Kind;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text, a number, a boolean, a list or a map")
    }

    fn visit_unit<E>(self) -> Result<Kind, E> {
        Ok(Kind::Null)
    }

    fn visit_none<E>(self) -> Result<Kind, E> {
        Ok(Kind::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Kind, E> {
        Ok(Kind::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Kind, E> {
        Ok(Kind::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Kind, E> {
        Ok(Kind::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Kind, E> {
        Ok(Number::from_f64(value).map_or_else(|| Kind::String(value.to_string()), Kind::Number))
    }

    fn visit_str<E>(self, value: &str) -> Result<Kind, E> {
        Ok(Kind::String(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Kind, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(item);
        }
        Ok(Kind::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Kind, A::Error> {
        let mut map = Map::default();
        while let Some((key, value)) = access.next_entry::<Node, Node>()? {
            let name = match key.kind {
                Kind::String(name) => name,
                Kind::Map(_) => UNQUOTED_TAG.to_owned(),
                _ => key.to_json().to_string(),
            };
            if map.entries.contains_key(&name) {
                map.duplicates.push((name, key.span));
            } else {
                map.entries.insert(
                    name,
                    Entry {
                        key: key.span,
                        value,
                    },
                );
            }
        }
        Ok(Kind::Map(Box::new(map)))
    }
}
