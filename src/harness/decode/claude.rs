//! Decodes the output of `claude -p --output-format stream-json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Decoded, Ending, ReportedLimit, ToolInput, UncountedMessages};
use crate::model::{FailureKind, Usage};

/// How often claude may try a refused key. Left alone it would go on for three minutes, but a few
/// attempts leave room for a token to be refreshed.
const MAX_AUTH_ATTEMPTS: u32 = 3;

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
    /// The usage of the turn that has just ended, without its sub-agents.
    usage: Tokens,
    /// The usage of the whole conversation, with its sub-agents.
    #[serde(rename = "modelUsage")]
    model_usage: BTreeMap<String, Tokens>,
    tasks: Vec<IgnoredAny>,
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
    id: Option<String>,
    usage: Option<Tokens>,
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
    #[serde(alias = "inputTokens")]
    input_tokens: u64,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: u64,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: u64,
    #[serde(alias = "outputTokens")]
    output_tokens: u64,
}

impl Tokens {
    fn to_usage(&self) -> Usage {
        let cached = self
            .cache_creation_input_tokens
            .saturating_add(self.cache_read_input_tokens);
        let input_tokens = self.input_tokens.saturating_add(cached);
        Usage {
            input_tokens,
            cached_input_tokens: self.cache_read_input_tokens,
            output_tokens: self.output_tokens,
            cost_usd: None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: String,
    tool_input: ToolInput,
}

pub fn read(mut event: Event, decoded: &mut Decoded) {
    if let Some(session) = event.session_id.take() {
        decoded.session = Some(session);
    }
    match (&*event.r#type, &*event.subtype) {
        ("assistant" | "user", _) => read_message(event, decoded),
        ("system", "background_tasks_changed") => {
            decoded.has_background_tasks = !event.tasks.is_empty();
        }
        // A background task that has ended starts another turn.
        ("system", "init") => decoded.is_complete = false,
        ("system", "api_retry") => read_retry(&event, decoded),
        ("rate_limit_event", _) => {
            // The overage status is ignored, since it is `rejected` for everyone without overage.
            let RateLimit { status, resets_at } = event.rate_limit_info;
            let resets_at = resets_at.and_then(|second| jiff::Timestamp::from_second(second).ok());
            let limit = ReportedLimit {
                kind: FailureKind::Quota,
                resets_at,
            };
            decoded.limit = (status == "rejected").then_some(limit);
        }
        ("system", "model_fallback") => {
            let notice = event.content.as_deref();
            decoded.add_notice(notice.unwrap_or("fell back to another model"));
        }
        ("result", _) if !decoded.should_abort => read_result(event, decoded),
        _ => {}
    }
}

fn read_message(event: Event, decoded: &mut Decoded) {
    let is_from_assistant = event.r#type == "assistant";
    let is_from_sub_agent = event.parent_tool_use_id.is_some();
    if is_from_assistant {
        decoded.is_complete = false;
    }
    let Some(message) = event.message else {
        return;
    };
    if let Some(id) = &message.id
        && let Some(tokens) = &message.usage
    {
        decoded.uncounted.add(id, tokens.to_usage());
    }
    for block in message.content {
        match &*block.r#type {
            "tool_use" => decoded.add_tool_call(&block.name, &block.input),
            "text" if is_from_assistant && !is_from_sub_agent => decoded.set_reply(block.text),
            "tool_result" if block.is_error => {
                if let Some(name) = missing_tool(&block) {
                    decoded.add_denial(name);
                }
            }
            _ => {}
        }
    }
}

/// The name of the tool, if a tool's result says that the agent does not have it.
fn missing_tool(result: &Block) -> Option<&str> {
    let json = result.content.as_deref()?.get();
    let (_, rest) = json.split_once("No such tool available: ")?;
    rest.split(|letter: char| !letter.is_alphanumeric()).next()
}

fn read_retry(event: &Event, decoded: &mut Decoded) {
    let status = event.error_status;
    match status {
        Some(status) => decoded.add_notice(&format!("retrying after HTTP {status}")),
        None => decoded.add_notice("retrying after a broken connection"),
    }
    if status == Some(401) && event.attempt >= MAX_AUTH_ATTEMPTS {
        decoded.fail("the API refused the credentials (HTTP 401)", status);
        decoded.should_abort = true;
    }
}

fn count_usage(result: &Event, decoded: &mut Decoded) {
    let mut totals = Usage::default();
    for tokens in result.model_usage.values() {
        totals.add(tokens.to_usage());
    }
    let turn = result.usage.to_usage();
    if !totals.has_tokens() {
        decoded.call_usage.add(turn);
    }
    if totals.has_tokens() || turn.has_tokens() {
        decoded.uncounted = UncountedMessages::default();
    }
    totals.cost_usd = result.total_cost_usd.filter(|cost| *cost > 0.0);
    if totals != Usage::default() {
        decoded.conversation_totals = Some(totals);
    }
}

fn read_result(event: Event, decoded: &mut Decoded) {
    count_usage(&event, decoded);
    for denial in &event.permission_denials {
        decoded.add_denial(&denial.tool_input.describe(&denial.tool_name));
    }
    decoded.is_complete = !decoded.has_background_tasks || event.is_error != Some(false);
    // This goes by `is_error`, because `subtype` says "success" even when the API has failed.
    match (event.is_error, event.result) {
        (Some(false), _) if event.num_turns == Some(0) => {
            decoded.fail("it ended without asking the model", None)
        }
        (Some(false), reply) => {
            let reply = reply.unwrap_or_default();
            if reply != decoded.reply {
                decoded.reply.clear();
                decoded.set_reply(reply);
            }
            decoded.ending = Some(Ending::Success);
        }
        (_, Some(message)) => decoded.fail(message, event.api_error_status),
        (_, None) => {
            let mut parts = vec![event.subtype];
            parts.extend(event.errors);
            decoded.fail(parts.join(": "), event.api_error_status);
        }
    }
}
