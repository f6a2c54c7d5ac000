//! Decodes the output of `codex exec --json`.

use serde::Deserialize;

use super::{Decoded, Ending, ToolInput};
use crate::model::Usage;

/// What a command prints when codex's sandbox stops it.
const SANDBOX_ERRORS: [&str; 2] = ["Read-only file system", "Operation not permitted"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    r#type: String,
    thread_id: Option<String>,
    item: Item,
    message: String,
    error: ReportedError,
    usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    r#type: String,
    text: String,
    message: String,
    command: String,
    aggregated_output: String,
    status: String,
    changes: Vec<ToolInput>,
    tool: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReportedError {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

pub fn read(event: Event, decoded: &mut Decoded) {
    let item = event.item;
    match (&*event.r#type, &*item.r#type) {
        ("thread.started", _) => decoded.session = event.thread_id,
        ("item.started", "command_execution") => {
            decoded.add_tool_call("shell", &ToolInput::for_command(item.command));
        }
        ("item.started", "mcp_tool_call" | "web_search") => {
            let name = if item.tool.is_empty() {
                &item.r#type
            } else {
                &item.tool
            };
            decoded.add_tool_call(name, &ToolInput::default());
        }
        ("item.completed", "command_execution") => {
            let output = &item.aggregated_output;
            let hit_sandbox = SANDBOX_ERRORS.iter().any(|error| output.contains(error));
            if item.status != "completed" && hit_sandbox {
                decoded.add_denial(&format!("shell {}", item.command));
            }
        }
        ("item.completed", "file_change") => {
            for change in &item.changes {
                if item.status == "failed" {
                    decoded.add_denial(&change.describe("edit"))
                } else {
                    decoded.add_tool_call("edit", change)
                }
            }
        }
        ("item.completed", "agent_message") => decoded.set_reply(item.text),
        // These two report retries and warnings. Only `turn.failed` is fatal.
        ("item.completed", "error") => decoded.add_notice(&item.message),
        ("error", _) => decoded.add_notice(&event.message),
        ("turn.completed", _) => {
            decoded.conversation_totals = Some(Usage {
                input_tokens: event.usage.input_tokens,
                cached_input_tokens: event.usage.cached_input_tokens,
                output_tokens: event.usage.output_tokens,
                cost_usd: None,
            });
            decoded.ending = Some(Ending::Success);
            decoded.is_complete = true;
        }
        ("turn.failed", _) => {
            decoded.fail(event.error.message, None);
            decoded.is_complete = true;
        }
        _ => {}
    }
}
