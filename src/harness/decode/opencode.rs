//! `opencode run --format json`.

use serde::Deserialize;

use super::{Closing, Told, ToolInput, Usage};

/// On a stream that ends early, opencode asks again for ever.
const BROKEN_STEPS: u32 = 5;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    r#type: String,
    #[serde(rename = "sessionID")]
    session_id: Option<String>,
    part: Part,
    error: Problem,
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
struct Problem {
    name: String,
    data: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    message: String,
    status_code: Option<u16>,
}

pub fn read(event: Event, told: &mut Told) {
    told.session = event.session_id.or(told.session.take());
    let part = event.part;
    match &*event.r#type {
        "step_start" if !told.is_hopeless => (told.closing, told.is_over) = (None, false),
        "text" => told.say(part.text),
        "tool_use" => {
            told.tool(&part.tool, &part.state.input);
            let refusals = [
                "rejected permission",
                "prevents you from using",
                "unavailable tool",
            ];
            if part.tool == "invalid"
                || refusals
                    .iter()
                    .any(|words| part.state.error.contains(words))
            {
                told.deny(&part.state.input.describe(if part.tool == "invalid" {
                    "a tool it lacks"
                } else {
                    &part.tool
                }));
            }
        }
        "step_finish" => {
            let Tokens {
                input,
                output,
                reasoning,
                cache,
            } = part.tokens;
            told.own.add(Usage {
                input_tokens: input.saturating_add(cache.read).saturating_add(cache.write),
                output_tokens: output.saturating_add(reasoning),
                cost_usd: part.cost,
            });
            match &*part.reason {
                "stop" => {
                    told.closing.get_or_insert(Closing::Success);
                    told.is_over = true;
                }
                "unknown" => {
                    told.fail("the model's stream ended early", None);
                    told.fruitless_tries += 1;
                    told.is_hopeless = told.fruitless_tries >= BROKEN_STEPS;
                }
                _ => told.fruitless_tries = 0,
            }
        }
        "error" => {
            let Problem { name, data } = event.error;
            let hint = if name == "UnknownError" {
                " (it says this for an unknown model or a missing key too)"
            } else {
                ""
            };
            told.fail(format!("{name}: {}{hint}", data.message), data.status_code);
        }
        _ => {}
    }
}
