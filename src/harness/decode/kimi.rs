//! `kimi --output-format stream-json`. It reports errors on standard error only, and no usage.

use serde::Deserialize;

use super::{Closing, Told};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    role: String,
    r#type: String,
    content: Option<String>,
    tool_calls: Vec<ToolCall>,
    session_id: Option<String>,
}

#[derive(Deserialize)]
struct ToolCall {
    function: Function,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function {
    name: String,
    /// JSON inside a string.
    arguments: String,
}

pub fn read(event: Event, told: &mut Told) {
    let content = event.content.unwrap_or_default();
    match (&*event.role, &*event.r#type) {
        ("assistant", _) => {
            told.say(content);
            for ToolCall { function } in event.tool_calls {
                told.tool(
                    &function.name,
                    &serde_json::from_str(&function.arguments).unwrap_or_default(),
                );
            }
        }
        ("tool", _) => {
            if let Some((name, _)) = content
                .strip_prefix("Tool \"")
                .and_then(|rest| rest.split_once("\" not found"))
            {
                told.deny(name);
            }
        }
        (_, "turn.step.retrying") => told.notice("retrying after an API error"),
        // It is printed last, and only on success.
        (_, "session.resume_hint") => {
            told.session = event.session_id;
            told.closing = Some(Closing::Success);
            told.is_over = true;
        }
        _ => {}
    }
}
