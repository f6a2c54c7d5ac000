//! `codex exec --json`.

use serde::Deserialize;

use super::{Closing, Told, ToolInput, Usage};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    r#type: String,
    thread_id: Option<String>,
    item: Item,
    message: String,
    error: Problem,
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
struct Problem {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
}

pub fn read(event: Event, told: &mut Told) {
    let item = event.item;
    match (&*event.r#type, &*item.r#type) {
        ("thread.started", _) => told.session = event.thread_id,
        ("item.started", "command_execution") => {
            told.tool(
                "shell",
                &ToolInput {
                    command: Some(item.command.into()),
                    ..ToolInput::default()
                },
            );
        }
        ("item.started", "mcp_tool_call" | "web_search") => {
            told.tool(
                if item.tool.is_empty() {
                    &item.r#type
                } else {
                    &item.tool
                },
                &ToolInput::default(),
            );
        }
        ("item.completed", "command_execution") => {
            let refusals = ["Read-only file system", "Operation not permitted"];
            if item.status != "completed"
                && refusals
                    .iter()
                    .any(|words| item.aggregated_output.contains(words))
            {
                told.deny(&format!("shell {}", item.command));
            }
        }
        ("item.completed", "file_change") => {
            for change in &item.changes {
                if item.status == "failed" {
                    told.deny(&change.describe("edit"))
                } else {
                    told.tool("edit", change)
                }
            }
        }
        ("item.completed", "agent_message") => told.say(item.text),
        // These tell of retries and warnings. Only `turn.failed` is fatal.
        ("item.completed", "error") => told.notice(&item.message),
        ("error", _) => told.notice(&event.message),
        ("turn.completed", _) => {
            let Tokens {
                input_tokens,
                output_tokens,
            } = event.usage;
            told.running = Some(Usage {
                input_tokens,
                output_tokens,
                cost_usd: None,
            });
            told.closing = Some(Closing::Success);
            told.is_over = true;
        }
        ("turn.failed", _) => {
            told.fail(event.error.message, None);
            told.is_over = true;
        }
        _ => {}
    }
}
