//! Decodes the output of `pi -p --mode json`.

use serde::Deserialize;

use super::{Decoded, Ending, ToolInput};
use crate::model::Usage;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    r#type: String,
    id: Option<String>,
    message: Message,
    tool_name: String,
    args: ToolInput,
    is_error: bool,
    result: Message,
    /// Set on `agent_end`, but only by a version of pi that goes on to print `agent_settled`.
    will_retry: Option<bool>,
    aborted: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    role: String,
    content: Vec<Block>,
    usage: Tokens,
    stop_reason: String,
    error_message: Option<String>,
}

impl Message {
    fn text(&self) -> String {
        self.content.iter().map(|block| &*block.text).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    text: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    total_tokens: Option<u64>,
    cost: Cost,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cost {
    total: Option<f64>,
}

pub fn read(event: Event, decoded: &mut Decoded) {
    match &*event.r#type {
        "session" => decoded.session = event.id,
        "agent_start" | "turn_start" => {
            decoded.ending = None;
            decoded.is_complete = false;
        }
        "message_end" if event.message.role == "assistant" => end_message(event.message, decoded),
        "tool_execution_start" => decoded.add_tool_call(&event.tool_name, &event.args),
        "tool_execution_end"
            if event.is_error
                && event.result.text() == format!("Tool {} not found", event.tool_name) =>
        {
            decoded.add_denial(&event.tool_name);
        }
        // In an old pi this is the last event, but after an error it is printed for each retry.
        "agent_end" if event.will_retry.is_none() => {
            decoded.is_complete = decoded.ending == Some(Ending::Success)
        }
        "agent_settled" => {
            if event.aborted {
                decoded.fail("its run was aborted", None);
            }
            decoded.is_complete = true;
        }
        _ => {}
    }
}

fn end_message(message: Message, decoded: &mut Decoded) {
    let tokens = &message.usage;
    decoded.call_usage.add(Usage {
        input_tokens: tokens
            .input
            .saturating_add(tokens.cache_read)
            .saturating_add(tokens.cache_write),
        cached_input_tokens: tokens.cache_read,
        output_tokens: tokens.output,
        cost_usd: tokens.cost.total,
    });
    decoded.set_reply(message.text());
    match &*message.stop_reason {
        // pi reports a stream that was cut as a normal stop. Usage comes last in a stream, so a
        // stream without any was cut.
        "stop" if tokens.total_tokens == Some(0) => {
            decoded.fail("the model's stream ended early, with no token counts", None)
        }
        "stop" => decoded.ending = Some(Ending::Success),
        "toolUse" => decoded.ending = None,
        reason => {
            let why = message
                .error_message
                .unwrap_or_else(|| format!("it stopped for the reason `{reason}`"));
            decoded.add_notice(&why);
            decoded.fail(why, None);
        }
    }
}
