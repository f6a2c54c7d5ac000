//! `claude -p --output-format stream-json`.

use serde::Deserialize;

use super::{Closing, Told, ToolInput, Usage};
use crate::harness::FailureKind;

/// Left alone, claude retries a refused key for three minutes. A few tries leave room for a token refresh.
const AUTH_TRIES: u32 = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    r#type: String,
    subtype: String,
    session_id: Option<String>,
    parent_tool_use_id: Option<String>,
    message: Option<Message>,
    content: Option<String>,
    attempt: u32,
    error_status: Option<u16>,
    is_error: Option<bool>,
    num_turns: Option<u32>,
    result: Option<String>,
    errors: Vec<String>,
    api_error_status: Option<u16>,
    total_cost_usd: Option<f64>,
    usage: Tokens,
    permission_denials: Vec<Denial>,
    rate_limit_info: RateLimit,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RateLimit {
    status: String,
    resets_at: Option<i64>,
}

#[derive(Deserialize)]
struct Message {
    content: Vec<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    text: String,
    name: String,
    input: ToolInput,
    is_error: bool,
    content: Option<Box<serde_json::value::RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: String,
    tool_input: ToolInput,
}

pub fn read(mut event: Event, told: &mut Told) {
    told.session = event.session_id.take().or(told.session.take());
    match (&*event.r#type, &*event.subtype) {
        ("assistant" | "user", _) => {
            told.is_over &= event.r#type == "user";
            for block in event
                .message
                .into_iter()
                .flat_map(|message| message.content)
            {
                match &*block.r#type {
                    "tool_use" => told.tool(&block.name, &block.input),
                    "text" if event.r#type == "assistant" && event.parent_tool_use_id.is_none() => {
                        told.say(block.text)
                    }
                    "tool_result" if block.is_error => {
                        let said = block.content.as_deref().map_or("", |content| content.get());
                        if let Some((_, rest)) = said.split_once("No such tool available: ") {
                            told.deny(
                                rest.split(|c: char| !c.is_alphanumeric())
                                    .next()
                                    .unwrap_or_default(),
                            );
                        }
                    }
                    _ => {}
                }
            }
        }
        ("system", "api_retry") => {
            let why = event
                .error_status
                .map_or("a broken connection".to_owned(), |status| {
                    format!("HTTP {status}")
                });
            told.notice(&format!("retrying after {why}"));
            if event.error_status == Some(401) && event.attempt >= AUTH_TRIES {
                told.fail(
                    "the API refused the credentials (HTTP 401)",
                    event.error_status,
                );
                told.is_hopeless = true;
            }
        }
        // Its overage status is no concern: that is `rejected` for everyone who has no overage.
        ("rate_limit_event", _) => {
            let RateLimit { status, resets_at } = event.rate_limit_info;
            told.limit = (status == "rejected").then(|| {
                (
                    FailureKind::Quota,
                    resets_at.and_then(|second| jiff::Timestamp::from_second(second).ok()),
                )
            });
        }
        ("system", "model_fallback") => told.notice(
            event
                .content
                .as_deref()
                .unwrap_or("fell back to another model"),
        ),
        ("result", _) if !told.is_hopeless => close(event, told),
        _ => {}
    }
}

fn close(event: Event, told: &mut Told) {
    let tokens = &event.usage;
    let cached = tokens
        .cache_creation_input_tokens
        .saturating_add(tokens.cache_read_input_tokens);
    let input_tokens = tokens.input_tokens.saturating_add(cached);
    told.own.add(Usage {
        input_tokens,
        output_tokens: tokens.output_tokens,
        cost_usd: None,
    });
    told.running = event
        .total_cost_usd
        .filter(|cost| *cost > 0.0)
        .map(|cost| Usage {
            cost_usd: Some(cost),
            ..Usage::default()
        });
    for denial in &event.permission_denials {
        told.deny(&denial.tool_input.describe(&denial.tool_name));
    }
    told.is_over = true;
    // `subtype` says "success" even for API failures.
    match (event.is_error, event.result) {
        (Some(false), _) if event.num_turns == Some(0) => {
            told.fail("it ended without asking the model", None)
        }
        (Some(false), reply) => {
            let reply = reply.unwrap_or_default();
            if reply != told.reply {
                told.reply.clear();
                told.say(reply);
            }
            told.closing = Some(Closing::Success);
        }
        (_, Some(message)) => told.fail(message, event.api_error_status),
        (_, None) => told.fail(
            [vec![event.subtype], event.errors].concat().join(": "),
            event.api_error_status,
        ),
    }
}
