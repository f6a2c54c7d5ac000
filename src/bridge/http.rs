//! Streamed chat completions.

use std::error::Error as _;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Message, Problem};
use crate::harness::decode::{MAX_OUTPUT_BYTES, Usage};
use crate::harness::{FailureKind, Model};

/// A longer `Retry-After` is a usage limit, and not a throttle.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(2);
const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Tokens>,
    /// Text on some servers, and an object on others.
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
    completion_tokens: u64,
    cost: Option<f64>,
}

pub async fn ask(
    url: &str,
    api_key_env: Option<&str>,
    model: &Model,
    prompt: &str,
) -> Result<(), Problem> {
    let key = api_key_env.map(|name| {
        let key = std::env::var(name)
            .ok()
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty());
        key.ok_or_else(|| Problem::new(FailureKind::Auth, format!("{name} is not set")))
    });
    let key = key.transpose()?;
    // Servers quote a refused key in their error. Nothing is shortened before this, or a part of the key would stay.
    let redact = |problem: Problem| Problem {
        message: key.iter().fold(problem.message.clone(), |text, key| {
            text.replace(key, "[key]")
        }),
        ..problem
    };
    let response = send(url, key.as_deref(), model, prompt)
        .await
        .map_err(|error| redact(broken(error)))?;
    if response.status().is_success() {
        stream(response).await
    } else {
        Err(refusal(response).await)
    }
    .map_err(redact)
}

async fn send(
    url: &str,
    key: Option<&str>,
    model: &Model,
    prompt: &str,
) -> reqwest::Result<Response> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in a fraction of the time of the default"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut body = json!({
        "model": model.name,
        "messages": [{ "role": "user", "content": prompt }],
        "stream": true,
        "stream_options": { "include_usage": true },
    });
    if let Some(effort) = &model.effort {
        body["reasoning_effort"] = effort.as_str().into();
    }
    let client = Client::builder()
        .connect_timeout(Duration::from_secs(30))
        .redirect(reqwest::redirect::Policy::none());
    // Plain HTTP needs no certificates, and a small container may have none.
    let client = if url.starts_with("http:") {
        client.tls_certs_only([])
    } else {
        client
    }
    .build()?;
    let request = client
        .post(format!("{}/chat/completions", url.trim_end_matches('/')))
        .header(CONTENT_TYPE, "application/json");
    key.iter()
        .fold(request, |request, key| request.bearer_auth(key))
        .body(body.to_string())
        .send()
        .await
}

fn broken(error: reqwest::Error) -> Problem {
    let kind = if error.is_builder() {
        FailureKind::Setup
    } else {
        FailureKind::Transient
    };
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |&cause| cause.source())
        .map(|cause| format!(": {cause}"));
    Problem::new(kind, format!("{error}{}", causes.collect::<String>()))
}

fn reported(error: &Value) -> Problem {
    let message = error["message"]
        .as_str()
        .or(error.as_str())
        .map_or_else(|| error.to_string(), str::to_owned);
    let code = error["code"]
        .as_str()
        .map(|code| format!(" ({code})"))
        .unwrap_or_default();
    Problem {
        http_status: error["code"].as_u64().and_then(|code| code.try_into().ok()),
        ..Problem::new(None, message + &code)
    }
}

async fn refusal(mut response: Response) -> Problem {
    let (status, now) = (response.status(), Timestamp::now());
    let retry_at = response.headers().get(RETRY_AFTER).and_then(|header| {
        let header = header.to_str().ok()?.trim();
        let after = header.parse().ok().and_then(|seconds| {
            now.checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?)
                .ok()
        });
        after.or_else(|| {
            jiff::fmt::rfc2822::DateTimeParser::new()
                .parse_timestamp(header)
                .ok()
        })
    });
    let mut body = Vec::new();
    while let (true, Ok(Some(chunk))) = (body.len() < MAX_ERROR_BYTES, response.chunk().await) {
        body.extend(chunk);
    }
    let error = serde_json::from_slice::<Chunk>(&body)
        .ok()
        .and_then(|chunk| chunk.error);
    let words = error.map_or_else(
        || String::from_utf8_lossy(&body).into_owned(),
        |error| reported(&error).message,
    );
    let kind = retry_at
        .filter(|at| at.duration_since(now) > LONGEST_RETRY)
        .map(|_| FailureKind::Quota);
    Problem {
        message: format!("HTTP {}: {words}", status.as_u16()),
        http_status: Some(status.as_u16()),
        kind,
        retry_at,
    }
}

#[derive(Default)]
struct Stream {
    finish_reason: Option<String>,
    has_words: bool,
}

impl Stream {
    fn line(&mut self, line: &[u8]) -> Result<(), Problem> {
        let line = String::from_utf8_lossy(line);
        // A server that ignores `stream` sends one bare object.
        let data = line.strip_prefix("data:").unwrap_or(&line).trim();
        let chunk: Chunk = match serde_json::from_str(data) {
            Ok(chunk) => chunk,
            Err(_) if line.starts_with("data:") && !["", "[DONE]"].contains(&data) => {
                return Err(Problem::new(
                    FailureKind::Transient,
                    format!("the stream is garbled: {data}"),
                ));
            }
            Err(_) => return Ok(()),
        };
        if let Some(Tokens {
            prompt_tokens,
            completion_tokens,
            cost,
        }) = chunk.usage
        {
            Message::Usage(Usage {
                input_tokens: prompt_tokens,
                output_tokens: completion_tokens,
                cost_usd: cost,
            })
            .send();
        }
        if let Some(error) = chunk.error {
            return Err(reported(&error));
        }
        let choice = chunk
            .choices
            .into_iter()
            .flatten()
            .next()
            .unwrap_or_default();
        self.finish_reason = choice.finish_reason.or(self.finish_reason.take());
        let words = choice
            .delta
            .or(choice.message)
            .and_then(|delta| delta.content)
            .unwrap_or_default();
        self.has_words |= !words.trim().is_empty();
        if words.is_empty() {
            Message::Busy
        } else {
            Message::Words(words)
        }
        .send();
        Ok(())
    }
}

async fn stream(mut response: Response) -> Result<(), Problem> {
    let (mut stream, mut line) = (Stream::default(), Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(part);
            if part.ends_with(b"\n") {
                stream.line(&std::mem::take(&mut line))?;
            }
        }
        if line.len() > MAX_OUTPUT_BYTES {
            return Err(Problem::new(
                FailureKind::Unknown,
                "its reply is over the limit of 16 MiB",
            ));
        }
    }
    stream.line(&line)?;
    match stream.finish_reason.as_deref() {
        Some("stop") if stream.has_words => Ok(()),
        Some("stop") => Err(Problem::new(FailureKind::NoAnswer, "its reply is empty")),
        None | Some("error") => Err(Problem::new(
            FailureKind::Transient,
            "the stream ended before the reply did",
        )),
        Some(reason) => Err(Problem::new(
            FailureKind::NoAnswer,
            format!("its reply was cut short, for the reason `{reason}`"),
        )),
    }
}
