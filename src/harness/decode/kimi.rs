//! Decodes the output of `kimi --output-format stream-json`.
//!
//! kimi reports errors on standard error only, and no usage.

use serde::Deserialize;

use super::{Decoded, Ending};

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
    /// The tool's arguments, as JSON inside a string.
    arguments: String,
}

pub fn read(event: Event, decoded: &mut Decoded) {
    let content = event.content.unwrap_or_default();
    match (&*event.role, &*event.r#type) {
        ("assistant", _) => {
            decoded.set_reply(content);
            for ToolCall { function } in event.tool_calls {
                let input = serde_json::from_str(&function.arguments).unwrap_or_default();
                decoded.add_tool_call(&function.name, &input);
            }
        }
        ("tool", _) => {
            if let Some(rest) = content.strip_prefix("Tool \"")
                && let Some((name, _)) = rest.split_once("\" not found")
            {
                decoded.add_denial(name);
            }
        }
        (_, "turn.step.retrying") => decoded.add_notice("retrying after an API error"),
        // This event is printed last, and only on success.
        (_, "session.resume_hint") => {
            decoded.session = event.session_id;
            decoded.ending = Some(Ending::Success);
            decoded.is_complete = true;
        }
        _ => {}
    }
}
