//! What a tool gives back: JSON of a bounded size, which always says what to do next.

use rmcp::model::CallToolResult;
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::error::Error;
use crate::base::text;
use crate::frontend::terminal::diagnostics;
use crate::service::RunError;

/// Claude Code refuses a result of more than 25,000 tokens.
const MAX_RESULT_BYTES: usize = 60_000;
/// The limits at which shortening starts. They are halved until the result fits.
const FIRST_TEXT_LIMIT: usize = 32_000;
const FIRST_ITEM_LIMIT: usize = 512;
/// Maps with so few keys are flow's own records, from which no field is dropped.
const MAX_RECORD_FIELDS: usize = 24;

pub struct Reply {
    fields: Value,
    next: String,
}

/// A call that has failed. It is a result and not an error of the protocol, so the model sees it.
pub struct Refusal(Box<Reply>);

impl Reply {
    /// `fields` must be a struct or a map.
    pub fn new(fields: impl Serialize, next: impl Into<String>) -> Self {
        Self {
            fields: json!(fields),
            next: next.into(),
        }
    }

    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.fields[name] = json!(value);
        self
    }

    /// Puts a sentence before the next step.
    pub fn preceded_by(self, sentence: &str) -> Self {
        let next = format!("{sentence} {}", self.next);
        Self { next, ..self }
    }

    fn into_json(self) -> Value {
        let (mut text_limit, mut item_limit) = (FIRST_TEXT_LIMIT, FIRST_ITEM_LIMIT);
        let mut fields = self.fields.clone();
        while fields.to_string().len() > MAX_RESULT_BYTES && item_limit > 0 {
            fields = shortened(&self.fields, text_limit, item_limit);
            text_limit /= 2;
            item_limit /= 2;
        }
        fields["next"] = self.next.into();
        fields
    }
}

impl Refusal {
    pub fn new(error: impl Into<RunError>, next: impl Into<String>) -> Self {
        let fields = match error.into() {
            RunError::Other(error) => json!({ "error": error.to_string() }),
            RunError::Mistakes(mistakes) => {
                let mut fields = diagnostics::to_json(&mistakes);
                fields["error"] = "the workflow or its inputs have mistakes".into();
                fields
            }
        };
        Self(Box::new(Reply::new(fields, next)))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let next = "If the error is about an argument, correct it and call again. Otherwise tell the user.";
        Self::new(error, next)
    }
}

impl From<Reply> for CallToolResult {
    fn from(reply: Reply) -> Self {
        Self::structured(reply.into_json())
    }
}

impl From<Refusal> for CallToolResult {
    fn from(Refusal(reply): Refusal) -> Self {
        Self::structured_error(reply.into_json())
    }
}

/// A copy in which long texts, lists and maps are cut. Each says what it leaves out.
fn shortened(value: &Value, text_limit: usize, item_limit: usize) -> Value {
    let shorten = |value| shortened(value, text_limit, item_limit);
    let note_of_rest = |length: usize, kept: usize| {
        (length > kept).then(|| Value::from(format!("{} more are left out", length - kept)))
    };
    match value {
        Value::String(text) => text::abridge(text, text_limit).into(),
        Value::Array(items) => {
            let kept = items.iter().take(item_limit).map(shorten);
            kept.chain(note_of_rest(items.len(), item_limit)).collect()
        }
        Value::Object(entries) => {
            let limit = item_limit.max(MAX_RECORD_FIELDS);
            let kept = entries.iter().take(limit);
            let kept = kept.map(|(key, value)| (text::head(key, text_limit), shorten(value)));
            let rest = note_of_rest(entries.len(), limit).map(|note| ("…", note));
            kept.chain(rest).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_result_is_cut_and_says_so_and_keeps_its_next_step() {
        let phases: Value = (0..5000).map(|it| (format!("p{it}"), "failed")).collect();
        let fields = json!({
            "summary": "é".repeat(1 << 20),
            "caveats": vec!["waived ".repeat(500); 3000],
            "phases": phases,
            "status": "succeeded",
        });
        let result = Reply::new(fields, "Tell the user.").into_json();
        assert!(result.to_string().len() < MAX_RESULT_BYTES + 100);
        assert_eq!(result["status"], "succeeded");
        assert_eq!(result["next"], "Tell the user.");
        for field in ["summary", "caveats", "phases"] {
            assert!(result[field].to_string().contains("left out"), "{field}");
        }
    }

    #[test]
    fn a_result_that_fits_is_whole() {
        let fields = json!({ "diff": "x".repeat(50_000), "next": "" });
        assert_eq!(Reply::new(&fields, "").into_json(), fields);
    }
}
