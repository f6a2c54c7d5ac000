//! Builds a tree of [`Node`]s from the YAML parser's events, keeping the position of each value.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Number;
use serde_saphyr::{Location, Spanned};

use super::node::{DuplicateKey, Entry, Kind, Map, Node};
use super::source::Span;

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
pub const UNQUOTED_TAG_KEY: &str = "{{";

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
        match Number::from_f64(value) {
            Some(number) => Ok(Kind::Number(number)),
            // JSON has no number for infinity or NaN.
            None => Ok(Kind::String(value.to_string())),
        }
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
                Kind::Map(_) => UNQUOTED_TAG_KEY.to_owned(),
                _ => key.to_json().to_string(),
            };
            if map.entries.contains_key(&name) {
                map.duplicates.push(DuplicateKey {
                    key: name,
                    span: key.span,
                });
            } else {
                let entry = Entry {
                    key: key.span,
                    value,
                };
                map.entries.insert(name, entry);
            }
        }
        Ok(Kind::Map(Box::new(map)))
    }
}
