//! Between JSON and CEL's values, and CEL's errors in plain words.

use std::collections::HashMap;
use std::sync::Arc;

use cel::ExecutionError;
use cel::objects::{Key, Map};
use serde_json::Value;

use crate::text;

pub const USES_NULL: &str = "it uses a value that is null, as a skipped phase's `output` is; test for it with has(…) or `!= null`";

pub fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        // Whole numbers are signed, as CEL's literals are; `n + 1` would fail on an unsigned one.
        Value::Number(number) => number.as_i64().map_or_else(
            || cel::Value::Float(number.as_f64().unwrap_or_default()),
            cel::Value::Int,
        ),
        Value::String(text) => cel::Value::String(Arc::new(text.clone())),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, value)| (Key::String(Arc::new(key.clone())), to_cel(value)));
            cel::Value::Map(Map {
                map: Arc::new(fields.collect::<HashMap<_, _>>()),
            })
        }
    }
}

pub fn to_json(value: &cel::Value) -> Result<Value, String> {
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(value) => (*value).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) => (*number).into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        cel::Value::Map(fields) => {
            let name = |key: &Key| match key {
                Key::String(text) => text.to_string(),
                Key::Int(number) => number.to_string(),
                Key::Uint(number) => number.to_string(),
                Key::Bool(value) => value.to_string(),
            };
            // CEL's maps have no order; sorting keeps results, and the prompts made from them, the same each time.
            let mut fields: Vec<_> = fields
                .map
                .iter()
                .map(|(key, value)| (name(key), value))
                .collect();
            fields.sort_by(|(left, _), (right, _)| left.cmp(right));
            fields
                .into_iter()
                .map(|(key, value)| Ok((key, to_json(value)?)))
                .collect::<Result<_, String>>()?
        }
        _ => return Err("the expression gives a value that JSON cannot hold".to_owned()),
    })
}

pub fn explain(error: &ExecutionError) -> String {
    let shown = |value| {
        to_json(value).map_or_else(
            |_| "a value".to_owned(),
            |json| text::headline(&json.to_string(), 60),
        )
    };
    match error {
        ExecutionError::NoSuchKey(key) => format!("there is no `{key}`; test for it with has(…)"),
        ExecutionError::IndexOutOfBounds(index) => format!("the list has no item {}", shown(index)),
        ExecutionError::UnsupportedBinaryOperator(_, left, right)
        | ExecutionError::ValuesNotComparable(left, right) => format!(
            "{} and {} are not of one type; convert one with int(), double() or string()",
            shown(left),
            shown(right)
        ),
        other if other.to_string().contains("(null_type") => USES_NULL.to_owned(),
        ExecutionError::FunctionError { function, message } => {
            format!("`{function}` failed: {}", text::headline(message, 300))
        }
        other => text::headline(&other.to_string(), 300),
    }
}
