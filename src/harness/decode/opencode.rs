//! Decodes the output of `opencode run --format json`.

use serde::Deserialize;

use super::{Decoded, Ending, ToolInput};
use crate::model::Usage;

/// How many steps in a row may end early. Left alone, opencode would ask the model again for ever.
const MAX_BROKEN_STEPS: u32 = 5;
/// What the error of a tool call says when the call is not allowed.
const DENIAL_ERRORS: [&str; 3] = [
    "rejected permission",
    "prevents you from using",
    "unavailable tool",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    r#type: String,
    #[serde(rename = "sessionID")]
    session_id: Option<String>,
    part: Part,
    error: ReportedError,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    text: String,
    tool: String,
    state: ToolState,
    reason: String,
    tokens: Tokens,
    cost: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolState {
    input: ToolInput,
    error: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input: u64,
    output: u64,
    reasoning: u64,
    cache: Cache,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: u64,
    write: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReportedError {
    name: String,
    data: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    message: String,
    status_code: Option<u16>,
}

impl Part {
    fn usage(&self) -> Usage {
        let tokens = &self.tokens;
        let cached = tokens.cache.read.saturating_add(tokens.cache.write);
        Usage {
            input_tokens: tokens.input.saturating_add(cached),
            cached_input_tokens: tokens.cache.read,
            output_tokens: tokens.output.saturating_add(tokens.reasoning),
            cost_usd: self.cost,
        }
    }
}

pub fn read(event: Event, decoded: &mut Decoded) {
    if let Some(session) = event.session_id {
        decoded.session = Some(session);
    }
    match &*event.r#type {
        "step_start" if !decoded.should_abort => {
            decoded.ending = None;
            decoded.is_complete = false;
        }
        "text" => decoded.set_reply(event.part.text),
        "tool_use" => read_tool_call(&event.part, decoded),
        "step_finish" => end_step(&event.part, decoded),
        "error" => {
            let ReportedError { name, data } = event.error;
            let hint = if name == "UnknownError" {
                " (it says this for an unknown model or a missing key too)"
            } else {
                ""
            };
            decoded.fail(format!("{name}: {}{hint}", data.message), data.status_code);
        }
        _ => {}
    }
}

fn read_tool_call(part: &Part, decoded: &mut Decoded) {
    let ToolState { input, error } = &part.state;
    decoded.add_tool_call(&part.tool, input);
    if part.tool == "invalid" {
        decoded.add_denial(&input.describe("a tool it lacks"));
    } else if DENIAL_ERRORS.iter().any(|words| error.contains(words)) {
        decoded.add_denial(&input.describe(&part.tool));
    }
}

fn end_step(part: &Part, decoded: &mut Decoded) {
    decoded.call_usage.add(part.usage());
    match &*part.reason {
        "stop" => {
            decoded.ending.get_or_insert(Ending::Success);
            decoded.is_complete = true;
        }
        "unknown" => {
            decoded.fail("the model's stream ended early", None);
            decoded.broken_steps_in_a_row += 1;
            decoded.should_abort = decoded.broken_steps_in_a_row >= MAX_BROKEN_STEPS;
        }
        _ => decoded.broken_steps_in_a_row = 0,
    }
}
