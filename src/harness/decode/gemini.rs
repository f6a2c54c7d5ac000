//! `gemini -o stream-json`.

use serde::Deserialize;

use super::{Closing, MAX_OUTPUT_BYTES, Told, ToolInput, Usage};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    r#type: String,
    session_id: Option<String>,
    role: String,
    content: String,
    tool_name: String,
    parameters: ToolInput,
    status: String,
    severity: String,
    message: String,
    error: Option<Problem>,
    stats: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Problem {
    r#type: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
}

pub fn read(event: Event, told: &mut Told) {
    match &*event.r#type {
        "init" => told.session = event.session_id,
        "message" if event.role == "assistant" && told.reply.len() <= MAX_OUTPUT_BYTES => {
            told.reply += &event.content
        }
        "tool_use" => {
            told.show_reply();
            told.tool(&event.tool_name, &event.parameters);
        }
        "tool_result" => {
            let refusals = ["tool_not_registered", "policy_violation"];
            if let Some(error) = event
                .error
                .filter(|error| refusals.contains(&&*error.r#type))
            {
                told.deny(error.message.split(". ").next().unwrap_or_default());
            }
        }
        "error" => {
            told.notice(&event.message);
            if event.severity == "error" {
                told.fail(event.message, None);
            }
        }
        "result" => {
            told.show_reply();
            let Tokens {
                input_tokens,
                output_tokens,
            } = event.stats;
            told.own = Usage {
                input_tokens,
                output_tokens,
                cost_usd: None,
            };
            told.is_over = true;
            match event.error {
                _ if event.status == "success" => told.closing = Some(Closing::Success),
                Some(error) => told.fail(error.message, None),
                None if told.closing.is_none() => told.fail("it ended with an error", None),
                None => {}
            }
        }
        _ => {}
    }
}
