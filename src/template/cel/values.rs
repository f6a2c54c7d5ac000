//! Converts between JSON and CEL's values, and puts CEL's errors in plain words.

use std::collections::HashMap;
use std::sync::Arc;

use cel::ExecutionError;
use cel::objects::{Key, Map};
use serde_json::Value;

use crate::base::text;

pub const USES_NULL_MESSAGE: &str = "it uses a value that is null, as a skipped phase's `output` \
    is; test for it with has(…) or `!= null`";

pub fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        // Whole numbers are signed, as CEL's literals are; `n + 1` would fail on an unsigned one.
        Value::Number(number) => match number.as_i64() {
            Some(whole) => cel::Value::Int(whole),
            None => cel::Value::Float(number.as_f64().unwrap_or_default()),
        },
        Value::String(text) => cel::Value::String(Arc::new(text.clone())),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Value::Object(fields) => {
            let fields: HashMap<_, _> = fields
                .iter()
                .map(|(key, value)| (Key::String(Arc::new(key.clone())), to_cel(value)))
                .collect();
            cel::Value::Map(Map {
                map: Arc::new(fields),
            })
        }
    }
}

pub fn to_json(value: &cel::Value) -> Result<Value, String> {
    match value {
        cel::Value::Null => Ok(Value::Null),
        cel::Value::Bool(value) => Ok((*value).into()),
        cel::Value::Int(number) => Ok((*number).into()),
        cel::Value::UInt(number) => Ok((*number).into()),
        cel::Value::Float(number) => Ok((*number).into()),
        cel::Value::String(text) => Ok(text.as_str().into()),
        cel::Value::List(items) => items.iter().map(to_json).collect(),
        cel::Value::Map(map) => map_to_json(map),
        _ => Err("the expression gives a value that JSON cannot hold".to_owned()),
    }
}

/// A CEL map as a JSON object with sorted keys. CEL's maps have no order, and results, like the
/// prompts that are made from them, must be the same each time.
fn map_to_json(map: &Map) -> Result<Value, String> {
    let mut fields = serde_json::Map::new();
    for (key, value) in map.map.iter() {
        fields.insert(key_to_text(key), to_json(value)?);
    }
    fields.sort_keys();
    Ok(Value::Object(fields))
}

fn key_to_text(key: &Key) -> String {
    match key {
        Key::String(text) => text.to_string(),
        Key::Int(number) => number.to_string(),
        Key::Uint(number) => number.to_string(),
        Key::Bool(value) => value.to_string(),
    }
}

/// Says why an evaluation failed, and for the common causes what to do about it.
pub fn explain_error(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("there is no `{key}`; test for it with has(…)"),
        ExecutionError::IndexOutOfBounds(index) => {
            format!("the list has no item {}", describe_value(index))
        }
        ExecutionError::UnsupportedBinaryOperator(_, left, right)
        | ExecutionError::ValuesNotComparable(left, right) => format!(
            "{} and {} are not of one type; convert one with int(), double() or string()",
            describe_value(left),
            describe_value(right)
        ),
        other if other.to_string().contains("(null_type") => USES_NULL_MESSAGE.to_owned(),
        ExecutionError::FunctionError { function, message } => {
            format!("`{function}` failed: {}", text::headline(message, 300))
        }
        other => text::headline(&other.to_string(), 300),
    }
}

fn describe_value(value: &cel::Value) -> String {
    match to_json(value) {
        Ok(json) => text::headline(&json.to_string(), 60),
        Err(_) => "a value".to_owned(),
    }
}
