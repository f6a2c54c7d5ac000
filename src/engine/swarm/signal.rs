//! What a worker says at the end of its reply.

use serde_json::Value;

use crate::engine::output::trailing_json;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Status {
    #[default]
    Done,
    Continue,
    Stuck,
}

#[derive(Debug, Default)]
pub struct Signal<'a> {
    pub status: Status,
    pub tasks: Vec<Value>,
    /// The reply without it.
    pub prose: &'a str,
}

impl<'a> Signal<'a> {
    pub fn of(reply: &'a str) -> Self {
        let ending = trailing_json(reply)
            .and_then(|(prose, json)| Some((prose, serde_json::from_str(json).ok()?)));
        let Some((prose, Value::Object(mut fields))) = ending else {
            return Self {
                prose: reply,
                ..Self::default()
            };
        };
        let status = match fields
            .get("status")
            .and_then(Value::as_str)
            .map(|word| word.trim().to_lowercase())
            .as_deref()
        {
            Some("continue") => Status::Continue,
            // A worker that gives up in other words has not finished either.
            Some("stuck" | "blocked" | "failed") => Status::Stuck,
            _ => Status::Done,
        };
        let tasks = match fields.remove("tasks") {
            Some(Value::Array(tasks)) => tasks,
            None | Some(Value::Null) => Vec::new(),
            Some(one) => vec![one],
        };
        let prose = prose
            .trim_end()
            .trim_end_matches("```json")
            .trim_end_matches('`')
            .trim_end();
        Self {
            status,
            tasks,
            prose: if prose.is_empty() { reply } else { prose },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_at_the_very_end_is_a_signal() {
        for (reply, status) in [
            (
                "Half way.\n```json\n{\"status\": \"continue\"}\n```",
                Status::Continue,
            ),
            ("{\"status\": \"Stuck\"}", Status::Stuck),
            (
                "I could have said {\"status\": \"stuck\"}, but it is done.",
                Status::Done,
            ),
            (
                "The endpoint now returns {\"status\": \"ok\"}",
                Status::Done,
            ),
            ("[\"stuck\"]", Status::Done),
        ] {
            assert_eq!(Signal::of(reply).status, status, "{reply}");
        }
        assert_eq!(
            Signal::of("Half way.\n```json\n{\"status\": \"continue\"}\n```").prose,
            "Half way."
        );
    }
}
