//! Decodes the output of `gemini -o stream-json`.

use serde::Deserialize;

use super::{Decoded, Ending, MAX_OUTPUT_BYTES, ToolInput};
use crate::model::{FailureKind, Usage};

/// How the warning begins after which gemini stops, although it then reports success.
const LOOP_DETECTED: &str = "Loop detected";
/// The types of error that a tool call gets when it is not allowed.
const DENIAL_ERRORS: [&str; 2] = ["tool_not_registered", "policy_violation"];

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
    error: Option<ReportedError>,
    stats: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReportedError {
    r#type: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    total_tokens: u64,
    input_tokens: u64,
    cached: u64,
    output_tokens: u64,
}

impl Tokens {
    fn to_usage(&self) -> Usage {
        // Thinking is billed as output, but shows only in the total.
        let with_thinking = self.total_tokens.saturating_sub(self.input_tokens);
        Usage {
            input_tokens: self.input_tokens,
            cached_input_tokens: self.cached,
            output_tokens: self.output_tokens.max(with_thinking),
            cost_usd: None,
        }
    }
}

pub fn read(event: Event, decoded: &mut Decoded) {
    match &*event.r#type {
        "init" => decoded.session = event.session_id,
        "message" if event.role == "assistant" && decoded.reply.len() <= MAX_OUTPUT_BYTES => {
            decoded.reply += &event.content
        }
        "tool_use" => {
            decoded.show_reply();
            decoded.add_tool_call(&event.tool_name, &event.parameters);
        }
        "tool_result" => {
            if let Some(error) = event.error
                && DENIAL_ERRORS.contains(&error.r#type.as_str())
            {
                decoded.add_denial(error.message.split(". ").next().unwrap_or_default());
            }
        }
        "error" => {
            decoded.add_notice(&event.message);
            if event.severity == "error" {
                decoded.fail(event.message, None);
            } else if event.message.starts_with(LOOP_DETECTED) {
                decoded.fail_as(FailureKind::NoAnswer, event.message);
            }
        }
        "result" => {
            decoded.show_reply();
            decoded.call_usage = event.stats.to_usage();
            decoded.is_complete = true;
            match event.error {
                _ if event.status == "success" => read_reported_success(decoded),
                Some(error) => decoded.fail(error.message, None),
                None if decoded.ending.is_none() => decoded.fail("it ended with an error", None),
                None => {}
            }
        }
        _ => {}
    }
}

/// Decides whether a success that gemini reports is one. When its next request would overflow the
/// context, gemini stops without a reply and reports success.
fn read_reported_success(decoded: &mut Decoded) {
    // gemini reports success after an error that stopped it, too.
    if decoded.ending.is_some() {
        return;
    }
    if !decoded.reply.trim().is_empty() {
        decoded.ending = Some(Ending::Success);
    } else if decoded.call_usage.has_tokens() {
        // A model with nothing more to say looks the same, and will answer if it is asked again.
        decoded.fail_as(
            FailureKind::Transient,
            "it stopped with no reply, as it does when its context is full",
        );
    } else {
        decoded.fail_as(
            FailureKind::ConversationGone,
            "it never asked the model: the prompt does not fit in its context",
        );
    }
}
