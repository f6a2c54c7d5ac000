//! `pi -p --mode json`.

use serde::Deserialize;

use super::{Closing, Told, ToolInput, Usage};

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

pub fn read(event: Event, told: &mut Told) {
    match &*event.r#type {
        "session" => told.session = event.id,
        "agent_start" | "turn_start" => (told.closing, told.is_over) = (None, false),
        "message_end" if event.message.role == "assistant" => end_message(event.message, told),
        "tool_execution_start" => told.tool(&event.tool_name, &event.args),
        "tool_execution_end"
            if event.is_error
                && event.result.text() == format!("Tool {} not found", event.tool_name) =>
        {
            told.deny(&event.tool_name);
        }
        // After an error it comes once for each retry.
        "agent_end" => told.is_over = told.closing == Some(Closing::Success),
        _ => {}
    }
}

fn end_message(message: Message, told: &mut Told) {
    let tokens = &message.usage;
    told.own.add(Usage {
        input_tokens: tokens
            .input
            .saturating_add(tokens.cache_read)
            .saturating_add(tokens.cache_write),
        output_tokens: tokens.output,
        cost_usd: tokens.cost.total,
    });
    told.say(message.text());
    match &*message.stop_reason {
        // pi calls a cut stream a normal stop. Usage comes last in a stream, so its absence gives the cut away.
        "stop" if tokens.total_tokens == Some(0) => {
            told.fail("the model's stream ended early, with no token counts", None)
        }
        "stop" => told.closing = Some(Closing::Success),
        "toolUse" => told.closing = None,
        reason => {
            let why = message
                .error_message
                .unwrap_or_else(|| format!("it stopped for the reason `{reason}`"));
            told.notice(&why);
            told.fail(why, None);
        }
    }
}
