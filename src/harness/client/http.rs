//! The client for a chat completions API, from which it asks for a streamed reply.

use std::error::Error as _;
use std::time::Duration;

use futures_util::stream;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Message, Problem, cut_prompt, event_stream};
use crate::model::{FailureKind, Model, Usage};

/// The longest `Retry-After` that counts as throttling. A longer one means a usage limit.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(2);
const MAX_ERROR_BYTES: usize = 64 << 10;

/// One event of a streamed reply, or the whole of a reply that is not streamed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Tokens>,
    system_fingerprint: Option<Value>,
    /// The error, which is a string on some servers and an object on others.
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    prompt_tokens: u64,
    prompt_tokens_details: Option<PromptTokenDetails>,
    completion_tokens: u64,
    cost: Option<f64>,
    /// Whether the router used the user's own key for the provider.
    is_byok: Option<bool>,
    cost_details: Option<CostDetails>,
}

#[derive(Deserialize)]
struct PromptTokenDetails {
    cached_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct CostDetails {
    upstream_inference_cost: Option<f64>,
}

impl Tokens {
    fn to_usage(&self) -> Usage {
        let details = self.prompt_tokens_details.as_ref();
        let mut usage = Usage {
            input_tokens: self.prompt_tokens,
            cached_input_tokens: details.and_then(|it| it.cached_tokens).unwrap_or(0),
            output_tokens: self.completion_tokens,
            cost_usd: self.cost,
        };
        let upstream = self
            .cost_details
            .as_ref()
            .and_then(|details| details.upstream_inference_cost);
        // With the user's own key, `cost` is only the router's fee. Otherwise it already includes
        // the provider's charge.
        if self.is_byok.unwrap_or(upstream > self.cost) {
            usage.add(Usage {
                cost_usd: upstream,
                ..Usage::default()
            });
        }
        usage
    }
}

/// Sends a prompt to the API at `url`, and reports the reply as it arrives.
pub async fn ask(
    url: &str,
    api_key_env: Option<&str>,
    model: &Model,
    prompt: &str,
) -> Result<(), Problem> {
    let key = api_key_env.map(read_key).transpose()?;
    let mut result = complete(url, key.as_deref(), model, prompt).await;
    // Servers quote a refused key in their error. No message may be shortened before this point, or
    // a part of the key would remain.
    if let Err(problem) = &mut result
        && let Some(key) = &key
    {
        problem.message = problem.message.replace(key, "[key]");
    }
    result
}

fn read_key(variable: &str) -> Result<String, Problem> {
    let value = std::env::var(variable).unwrap_or_default();
    let key = value.trim();
    if key.is_empty() {
        let message = format!("{variable} is not set");
        return Err(Problem::new(FailureKind::Auth, message));
    }
    Ok(key.to_owned())
}

async fn complete(
    url: &str,
    key: Option<&str>,
    model: &Model,
    prompt: &str,
) -> Result<(), Problem> {
    let client = new_http_client(url).map_err(request_problem)?;
    let response = send(&client, url, key, model, prompt)
        .await
        .map_err(request_problem)?;
    if !response.status().is_success() {
        return Err(status_problem(response).await);
    }
    let body = stream::try_unfold(response, async |mut response: Response| {
        let bytes = response.chunk().await.map_err(request_problem)?;
        Ok(bytes.map(|bytes| (bytes, response)))
    });
    let mut reply = Reply::default();
    event_stream::read_json(body, |chunk| reply.add(chunk)).await?;
    let context = match &model.name {
        Some(name) if reply.is_from_ollama => {
            cut_prompt::ollama_context(&client, url, key, name).await
        }
        _ => None,
    };
    cut_prompt::check(prompt, reply.prompt_tokens, context)?;
    reply.check_complete()
}

/// A client for one site, which follows no redirect.
pub fn new_http_client(url: &str) -> reqwest::Result<Client> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds far faster than the default"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .connect_timeout(Duration::from_secs(30))
        .redirect(reqwest::redirect::Policy::none());
    // Plain HTTP needs no certificates, and a small container may have none.
    if url.starts_with("http:") {
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}

async fn send(
    client: &Client,
    url: &str,
    key: Option<&str>,
    model: &Model,
    prompt: &str,
) -> reqwest::Result<Response> {
    let mut body = json!({
        "model": model.name,
        "messages": [{ "role": "user", "content": prompt }],
        "stream": true,
        "stream_options": { "include_usage": true },
    });
    if let Some(effort) = &model.effort {
        body["reasoning_effort"] = effort.as_str().into();
    }
    let mut request = client
        .post(format!("{}/chat/completions", url.trim_end_matches('/')))
        .header(CONTENT_TYPE, "application/json");
    if let Some(key) = key {
        request = request.bearer_auth(key);
    }
    request.body(body.to_string()).send().await
}

/// The problem of a request that could not be made, or whose connection broke.
fn request_problem(error: reqwest::Error) -> Problem {
    let kind = if error.is_builder() {
        FailureKind::Setup
    } else {
        FailureKind::Transient
    };
    let error = error.without_url();
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        message += &format!(": {cause}");
    }
    Problem::new(kind, message)
}

/// The problem that the `error` field of a server's JSON describes.
fn reported_problem(error: &Value) -> Problem {
    let mut message = match error["message"].as_str().or(error.as_str()) {
        Some(message) => message.to_owned(),
        None => error.to_string(),
    };
    let code = error["code"].as_str().or(error["type"].as_str());
    if let Some(code) = code {
        message += &format!(" ({code})");
    }
    let kind = match code {
        // A lack of credit comes as a 429, but no wait will end it.
        Some("insufficient_quota") => Some(FailureKind::Auth),
        // Moderation comes as a 403, but the key is good.
        _ if error["metadata"]["reasons"].is_array() => Some(FailureKind::NoAnswer),
        _ => None,
    };
    Problem {
        http_status: error["code"].as_u64().and_then(|code| code.try_into().ok()),
        ..Problem::new(kind, message)
    }
}

/// The problem of a response whose status is not a success.
async fn status_problem(response: Response) -> Problem {
    let status = response.status();
    let now = Timestamp::now();
    let retry_at = retry_time(&response, now);
    let mut problem = read_error_body(response).await;
    problem.message = format!("HTTP {}: {}", status.as_u16(), problem.message);
    problem.http_status = Some(status.as_u16());
    if problem.kind.is_none()
        && let Some(retry_at) = retry_at
    {
        problem.retry_at = Some(retry_at);
        if retry_at.duration_since(now) > LONGEST_RETRY {
            problem.kind = Some(FailureKind::Quota);
        } else if status == StatusCode::PAYMENT_REQUIRED {
            // The account has credit, but requests in flight have reserved it.
            problem.kind = Some(FailureKind::Transient);
        }
    }
    problem
}

/// Reads the `Retry-After` header, which holds either a number of seconds or a date.
fn retry_time(response: &Response, now: Timestamp) -> Option<Timestamp> {
    let header = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let Ok(seconds) = header.parse() else {
        return DateTimeParser::new().parse_timestamp(header).ok();
    };
    let delay = SignedDuration::try_from_secs_f64(seconds).ok()?;
    now.checked_add(delay).ok()
}

async fn read_error_body(mut response: Response) -> Problem {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(bytes)) = response.chunk().await
    {
        body.extend(bytes);
    }
    if let Ok(chunk) = serde_json::from_slice::<Chunk>(&body)
        && let Some(error) = &chunk.error
    {
        return reported_problem(error);
    }
    Problem::new(None, String::from_utf8_lossy(&body))
}

/// What is known of the reply so far. Its text is passed on as it arrives, and is not kept.
#[derive(Default)]
struct Reply {
    finish_reason: Option<String>,
    has_text: bool,
    prompt_tokens: u64,
    is_from_ollama: bool,
}

impl Reply {
    fn add(&mut self, chunk: Chunk) -> Result<(), Problem> {
        if chunk.system_fingerprint == Some(json!("fp_ollama")) {
            self.is_from_ollama = true;
        }
        if let Some(tokens) = chunk.usage {
            self.prompt_tokens = tokens.prompt_tokens;
            Message::Usage(tokens.to_usage()).send();
        }
        if let Some(error) = chunk.error {
            return Err(reported_problem(&error));
        }
        let choices = chunk.choices.unwrap_or_default();
        let choice = choices.into_iter().next().unwrap_or_default();
        if choice.finish_reason.is_some() {
            self.finish_reason = choice.finish_reason;
        }
        let delta = choice.delta.or(choice.message).unwrap_or_default();
        let text = delta.content.unwrap_or_default();
        self.has_text |= !text.trim().is_empty();
        if text.is_empty() {
            Message::Busy.send();
        } else {
            Message::Words(text).send();
        }
        Ok(())
    }

    fn check_complete(&self) -> Result<(), Problem> {
        match self.finish_reason.as_deref() {
            Some("stop") if self.has_text => Ok(()),
            Some("stop") => Err(Problem::new(FailureKind::NoAnswer, "its reply is empty")),
            None | Some("error") => {
                let message = "the stream ended before the reply did";
                Err(Problem::new(FailureKind::Transient, message))
            }
            Some(reason) => {
                let message = format!("its reply was cut short, for the reason `{reason}`");
                Err(Problem::new(FailureKind::NoAnswer, message))
            }
        }
    }
}
