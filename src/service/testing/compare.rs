//! Compares a value that a test expects with the actual one, and puts any difference into words.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::text;
use crate::model::{Caveat, CaveatKind};

/// The first place in which a value, called `name`, is not as expected. None if it is as expected.
///
/// Of a map, only the expected fields are compared, but `{}` expects an empty map. `1` equals
/// `1.0`.
pub(super) fn difference(name: &str, expected: &Value, actual: Option<&Value>) -> Option<String> {
    let Some(actual) = actual else {
        return Some(format!("there is no {name}"));
    };
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) if !expected.is_empty() => expected
            .iter()
            .find_map(|(key, field)| difference(&format!("{name}.{key}"), field, actual.get(key))),
        (Value::Array(expected), Value::Array(actual)) if expected.len() == actual.len() => {
            expected.iter().enumerate().find_map(|(index, item)| {
                difference(&format!("{name}[{index}]"), item, actual.get(index))
            })
        }
        (Value::Number(expected), Value::Number(actual))
            if expected.as_f64() == actual.as_f64() =>
        {
            None
        }
        _ if expected == actual => None,
        _ => {
            let actual = actual.to_string();
            let actual = text::abridge(&actual, 600);
            Some(format!("{name} is {actual}, not {expected}"))
        }
    }
}

/// How the kinds of some caveats differ from those expected. Order and repetition do not count.
pub(super) fn caveat_difference(expected: &[CaveatKind], actual: &[Caveat]) -> Option<String> {
    let expected: BTreeSet<_> = expected.iter().map(ToString::to_string).collect();
    let actual: BTreeSet<_> = actual
        .iter()
        .map(|caveat| caveat.kind.to_string())
        .collect();
    if expected == actual {
        return None;
    }
    let actual = text::list(actual, 10);
    let expected = text::list(expected, 10);
    Some(format!("the caveats are [{actual}], not [{expected}]"))
}
