//! Reads EDN as JSON: keywords and symbols become text, and sets become lists.

use clojure_reader::edn::{self, Edn};
use clojure_reader::error::Code;
use serde_json::Value;

const MAX_DEPTH: usize = 64;

/// The error has the byte at which it was found.
pub fn parse(text: &str) -> Result<Value, (usize, String)> {
    let read = |start: usize| {
        edn::read(&text[start..])
            .map_err(|error| (start + error.ptr.unwrap_or(0), describe(&error.code)))
    };
    let (value, rest) = read(0)?;
    let end = text.len() - rest.trim_start().len();
    if edn::read_string(&text[end..]).is_ok_and(|more| more == Edn::Nil) {
        return to_json(&value, 0)
            .ok_or((0, format!("it is nested more than {MAX_DEPTH} levels deep")));
    }
    read(end).and(Err((end, "the file holds more than one value".to_owned())))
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

fn to_json(value: &Edn, depth: usize) -> Option<Value> {
    let inner = |value| to_json(value, depth + 1);
    Some(match value {
        _ if depth > MAX_DEPTH => return None,
        Edn::Nil => Value::Null,
        Edn::Bool(value) => (*value).into(),
        Edn::Int(number) => (*number).into(),
        Edn::Double(number) => number.0.into(),
        Edn::Key(text) | Edn::Symbol(text) | Edn::Str(text) => text.as_ref().into(),
        Edn::Tagged(_, value) => inner(value)?,
        Edn::Vector(items) | Edn::List(items) => items.iter().map(inner).collect::<Option<_>>()?,
        Edn::Set(items) => items.iter().map(inner).collect::<Option<_>>()?,
        Edn::Map(entries) => {
            let entry = |(key, value)| {
                Some((
                    crate::template::show(&inner(key)?).into_owned(),
                    inner(value)?,
                ))
            };
            Value::Object(entries.iter().map(entry).collect::<Option<_>>()?)
        }
        other => other.to_string().into(),
    })
}
