//! Finds the JSON in a reply, and holds it to an `output_schema`.

use serde_json::Value;

use super::{json_statements, last_line};
use crate::base::text;
use crate::language::plan::OutputSchema;

const MAX_ERRORS: usize = 10;

pub fn parse_reply(reply: &str, schema: &OutputSchema) -> Result<Value, Vec<String>> {
    parse_exactly(find_json(reply).map_err(|error| vec![error])?, schema)
}

/// The whole reply, or else the value that it ends with, or else the only value that stands by
/// itself.
///
/// Where there is no value, it gives the reply, so that the parser can say what is wrong with that.
pub fn find_json(reply: &str) -> Result<&str, String> {
    let is_json = |text: &str| serde_json::from_str::<Value>(text).is_ok();
    if is_json(reply) {
        return Ok(reply);
    }
    let statements = json_statements(reply);
    if let Some(last) = statements.last().filter(|last| last.ends_the_reply()) {
        return Ok(last.text);
    }
    let mut standing: Vec<_> = statements
        .iter()
        .filter(|it| it.stands_alone())
        .map(|it| it.text)
        .collect();
    standing.dedup();
    match standing[..] {
        [only] => Ok(only),
        [_, _, ..] => Err("it holds several JSON values, and ends with none of them".to_owned()),
        // A number, a string or a boolean has no brackets to find it by.
        [] => {
            let last_fenced = reply
                .rsplit("```")
                .nth(1)
                .map(|block| block.trim_start_matches("json"));
            Ok(last_fenced
                .into_iter()
                .chain([last_line(reply).text])
                .find(|text| is_json(text))
                .unwrap_or(reply))
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_is_found_wherever_it_is_clear() {
        for (reply, json) in [
            ("Like {\"a\": 0}, but: {\"a\": 1}", "{\"a\": 1}"),
            (
                "```json\n{\"a\": \"```\"}\n```\nSee [1] for more.",
                "{\"a\": \"```\"}",
            ),
            ("Here:\r\n[1,\r\n2]\r\nThat is all.", "[1,\r\n2]"),
            ("Here: ```json {\"a\": 1}``` is it.", "{\"a\": 1}"),
            ("It is\n```json\n42\n```\nexactly.", "42"),
            ("The answer:\ntrue", "true"),
        ] {
            assert_eq!(find_json(reply).unwrap().trim(), json, "{reply}");
        }
    }

    #[test]
    fn two_values_and_then_prose_are_in_doubt() {
        assert!(
            find_json(
                "```\n{\"ok\": false}\n```\nor, once fixed:\n```\n{\"ok\": true}\n```\nYou choose."
            )
            .is_err()
        );
    }
}
