//! Reads EDN as JSON: keywords and symbols become text, and sets become lists.

use clojure_reader::edn::{self, Edn};
use clojure_reader::error::Code;
use serde_json::{Map, Value};

use crate::base::text;

const MAX_DEPTH: usize = 64;

/// Why a text is not one value in EDN.
pub struct SyntaxError {
    /// The byte of the text at which the mistake was found.
    pub offset: usize,
    pub message: String,
}

/// Reads a text that holds exactly one value.
pub fn parse(text: &str) -> Result<Value, SyntaxError> {
    let read_from = |start: usize| {
        edn::read(&text[start..]).map_err(|error| SyntaxError {
            offset: start + error.ptr.unwrap_or(0),
            message: describe(&error.code),
        })
    };
    let (value, rest) = read_from(0)?;
    let rest_offset = text.len() - rest.trim_start().len();
    // A rest that holds no value reads as `nil`.
    let is_rest_empty = edn::read_string(&text[rest_offset..]).is_ok_and(|more| more == Edn::Nil);
    if !is_rest_empty {
        // A mistake in the rest is reported first.
        read_from(rest_offset)?;
        return Err(SyntaxError {
            offset: rest_offset,
            message: "the file holds more than one value".to_owned(),
        });
    }
    to_json(&value, 0).ok_or_else(|| SyntaxError {
        offset: 0,
        message: format!("it is nested more than {MAX_DEPTH} levels deep"),
    })
}

fn describe(code: &Code) -> String {
    match code {
        Code::UnexpectedEOF => "it ends before a value, bracket or quote is complete".to_owned(),
        Code::UnmatchedDelimiter(bracket) => {
            format!("this `{bracket}` closes nothing, or a key has no value")
        }
        Code::HashMapDuplicateKey | Code::SetDuplicateKey => "a key is written twice".to_owned(),
        Code::InvalidEscape => r#"the escapes in text are \t, \r, \n, \\ and \""#.to_owned(),
        _ => "this is not valid EDN".to_owned(),
    }
}

/// Converts a value that is `depth` levels down. None if any of it is deeper than [`MAX_DEPTH`].
fn to_json(value: &Edn, depth: usize) -> Option<Value> {
    if depth > MAX_DEPTH {
        return None;
    }
    let inner = |value| to_json(value, depth + 1);
    Some(match value {
        Edn::Nil => Value::Null,
        Edn::Bool(value) => (*value).into(),
        Edn::Int(number) => (*number).into(),
        Edn::Double(number) => number.0.into(),
        Edn::Key(text) | Edn::Symbol(text) | Edn::Str(text) => text.as_ref().into(),
        Edn::Tagged(_, value) => inner(value)?,
        Edn::Vector(items) | Edn::List(items) => items.iter().map(inner).collect::<Option<_>>()?,
        Edn::Set(items) => items.iter().map(inner).collect::<Option<_>>()?,
        Edn::Map(entries) => {
            let mut object = Map::new();
            for (key, value) in entries {
                object.insert(text::show(&inner(key)?).into_owned(), inner(value)?);
            }
            Value::Object(object)
        }
        other => other.to_string().into(),
    })
}
