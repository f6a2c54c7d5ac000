//! Finds the JSON in a reply, and holds it to an `output_schema`.

use serde_json::Value;

use crate::compile::plan::OutputSchema;
use crate::text;

const MAX_ERRORS: usize = 10;
/// How many opening brackets, counted from the end, may be the start of the value.
const MAX_STARTS: usize = 20_000;

/// The JSON object or array that a reply ends with, bare or fenced, and what comes before it.
pub fn trailing_json(reply: &str) -> Option<(&str, &str)> {
    let body = reply.trim_end();
    let body = body
        .strip_suffix("```")
        .map_or(body, |fenced| fenced.trim_end_matches('`').trim_end());
    let opener = match body.chars().next_back()? {
        '}' => '{',
        ']' => '[',
        _ => return None,
    };
    let is_json = |start: &usize| serde_json::from_str::<Value>(&body[*start..]).is_ok();
    // A whole reply of JSON is tried first, since a large one has more brackets than are searched.
    let starts = body.find(opener).into_iter().chain(
        body.rmatch_indices(opener)
            .map(|(start, _)| start)
            .take(MAX_STARTS),
    );
    starts
        .into_iter()
        .find(is_json)
        .map(|start| body.split_at(start))
}

pub fn parse_reply(reply: &str, schema: &OutputSchema) -> Result<Value, Vec<String>> {
    parse_exactly(find_json(reply), schema)
}

/// Takes the whole reply, or else what it ends with, or else its last fenced block.
pub fn find_json(reply: &str) -> &str {
    let last_fenced = || {
        reply
            .rsplit("```")
            .nth(1)
            .map(|block| block.trim_start_matches("json"))
    };
    let candidates = [
        Some(reply),
        trailing_json(reply).map(|(_, json)| json),
        last_fenced(),
        reply.trim_end().lines().next_back(),
    ];
    let json = candidates
        .into_iter()
        .flatten()
        .find(|text| serde_json::from_str::<Value>(text).is_ok());
    json.unwrap_or(reply)
}

pub fn parse_exactly(json: &str, schema: &OutputSchema) -> Result<Value, Vec<String>> {
    let value = serde_json::from_str(json)
        .map_err(|error| vec![format!("it is not valid JSON ({error})")])?;
    let errors: Vec<_> = schema
        .validator
        .iter_errors(&value)
        .take(MAX_ERRORS)
        .map(|error| match error.instance_path().as_str() {
            "" => text::abridge(&error.to_string(), 300).replace('\n', " "),
            path => format!(
                "at {path}: {}",
                text::abridge(&error.to_string(), 300).replace('\n', " ")
            ),
        })
        .collect();
    if errors.is_empty() {
        Ok(value)
    } else {
        Err(errors)
    }
}
