//! Types for values that a file may write in more than one form, such as a string or a list.
//!
//! Their schemas list several types instead of using `anyOf`, which would turn each precise error
//! into a vague one.

use std::borrow::Cow;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// Matches a name that the user gives to something, such as a phase or an agent.
pub const ID_PATTERN: &str = "^[A-Za-z_][A-Za-z0-9_-]*$";
/// Matches the name of an environment variable.
pub const VARIABLE_PATTERN: &str = "^[A-Za-z_][A-Za-z0-9_]*$";
/// Matches a text that is one template tag and nothing else, such as `{{inputs.n}}`.
pub const TAG_PATTERN: &str = r"^\s*\{\{[^{}]+\}\}\s*$";
/// Matches numbers with optional units, such as `1h 30m`. [`parse_duration`] checks the units.
pub const DURATION_PATTERN: &str = r"^\s*([0-9]+(\.[0-9]+)?\s*[A-Za-z]*\s*)+$";

/// Gives a type a hand-written schema, inlined wherever the type is used.
macro_rules! inline_schema {
    ($name:ident $(<$param:ident>)?, |$generator:pat_param| $schema:expr) => {
        impl $(<$param: JsonSchema>)? JsonSchema for $name $(<$param>)? {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}
pub(crate) use inline_schema;

/// Text, or a scalar that YAML read as something else, as in `run: true`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Bool(_) | Value::Number(_)) => Ok(Self(scalar.to_string())),
            _ => Err(serde::de::Error::custom("expected text")),
        }
    }
}

inline_schema!(
    Text,
    |_| json_schema!({ "type": ["string", "number", "boolean"] })
);

/// A list of strings, or one string.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Strings(pub Vec<String>);

impl<'de> Deserialize<'de> for Strings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let strings = match TextOrList::deserialize(deserializer)? {
            TextOrList::Text(Text(one)) => vec![one],
            TextOrList::List(many) => many.into_iter().map(|Text(text)| text).collect(),
        };
        Ok(Self(strings))
    }
}

inline_schema!(Strings, |generator| json_schema!({
    "type": ["string", "array"],
    "items": generator.subschema_for::<Text>(),
}));

/// A shell script, or a program and its arguments.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum TextOrList {
    Text(Text),
    List(Vec<Text>),
}

inline_schema!(TextOrList, |generator| json_schema!({
    "type": ["string", "boolean", "array"],
    "items": generator.subschema_for::<Text>(),
    "minItems": 1,
    "minLength": 1,
}));

/// A command by itself, or a map that holds it under `run`.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum CommandOr<T> {
    Command(TextOrList),
    Map(T),
}

inline_schema!(CommandOr<T>, |generator| widen(
    T::json_schema(generator),
    TextOrList::json_schema(generator)
));

/// Merges a map's schema with the schema of a shorter form of it, so that either form is accepted.
pub(crate) fn widen(mut map: Schema, short_form: Schema) -> Schema {
    map.remove("description");
    for (keyword, value) in short_form.as_object().into_iter().flatten() {
        map.insert(keyword.clone(), value.clone());
    }
    if let Some(Value::Array(types)) = map.get_mut("type") {
        types.push(json!("object"));
    }
    map
}

/// A count of at least 1, or a template tag that takes it from an input, as in `{{inputs.n}}`.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Count {
    Number(f64),
    Tag(String),
}

inline_schema!(
    Count,
    |_| json_schema!({ "type": ["integer", "string"], "minimum": 1, "pattern": TAG_PATTERN })
);

/// `true` or `false`, or a template tag that takes it from an input.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Switch {
    Set(bool),
    Tag(String),
}

inline_schema!(
    Switch,
    |_| json_schema!({ "type": ["boolean", "string"], "pattern": TAG_PATTERN })
);

/// A duration above zero as it is written: `90s`, `1h 30m`, or a number of seconds.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Length(Text);

impl Length {
    pub fn parse(&self) -> Result<Duration, String> {
        let Self(Text(written)) = self;
        parse_duration(written)
    }
}

inline_schema!(Length, |_| json_schema!({
    "type": ["string", "number"],
    "exclusiveMinimum": 0,
    "pattern": DURATION_PATTERN,
}));

/// A duration as it is written, which unlike a [`Length`] may be zero.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Wait(pub Length);

inline_schema!(
    Wait,
    |_| json_schema!({ "type": ["string", "number"], "minimum": 0, "pattern": DURATION_PATTERN })
);

/// Parses a duration with units, such as `1h 30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    // The cap keeps sums of durations and clock readings from overflowing.
    parsed
        .map(|duration| duration.min(CENTURY))
        .ok_or_else(|| format!("`{text}` is not a duration such as 90s, 10m or 1h 30m"))
}

pub fn parse_dollars(text: &str) -> Result<f64, &'static str> {
    match text.trim_start_matches('$').parse::<f64>() {
        Ok(amount) if amount.is_finite() && amount > 0.0 => Ok(amount),
        _ => Err("write an amount above 0, such as 20 or 0.5"),
    }
}

/// A map whose keys are names that the user chose, in the order written.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Named<T>(pub IndexMap<String, T>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

inline_schema!(Named<T>, |generator| json_schema!({
    "type": "object",
    "propertyNames": { "pattern": ID_PATTERN },
    "additionalProperties": generator.subschema_for::<T>(),
}));

/// A map of environment variables, in the order written.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Env(pub IndexMap<String, Text>);

inline_schema!(Env, |generator| json_schema!({
    "type": "object",
    "propertyNames": { "pattern": VARIABLE_PATTERN },
    "additionalProperties": generator.subschema_for::<Text>(),
}));

/// Deserialises `key: null` as `Some(Value::Null)`, so that it differs from a key that is absent.
pub(crate) fn present<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
