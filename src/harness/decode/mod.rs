//! Reads the event streams of the agent CLIs.

mod bridge;
mod claude;
mod codex;
mod gemini;
mod kimi;
mod opencode;
mod pi;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::failure::{Evidence, Failure, FailureKind, classify};
use crate::text;
use crate::workflow::harness::{ErrorPattern, Format};

/// The largest reply, and so the largest `output`.
pub const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// Room for the largest reply and its escapes. Longer lines are tool output, and are skipped to bound memory.
const MAX_LINE_BYTES: usize = 20 << 20;
const MAX_DENIALS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// None where the harness gives no price.
    pub cost_usd: Option<f64>,
}

impl Usage {
    pub fn add(&mut self, other: Usage) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        // CLIs report 0 for models whose price they do not know.
        if let Some(cost) = other.cost_usd.filter(|cost| *cost > 0.0) {
            self.cost_usd = Some(self.cost_usd.unwrap_or(0.0) + cost);
        }
    }

    /// The growth of a running total. A total that shrank began afresh.
    fn since(self, before: Usage) -> Usage {
        let grown = |now: u64, before: u64| now.checked_sub(before).unwrap_or(now);
        Usage {
            input_tokens: grown(self.input_tokens, before.input_tokens),
            output_tokens: grown(self.output_tokens, before.output_tokens),
            cost_usd: self.cost_usd.map(|now| {
                now - before
                    .cost_usd
                    .filter(|before| *before <= now)
                    .unwrap_or(0.0)
            }),
        }
    }
}

/// Something that a person watching would want to see.
#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    Said(String),
    Tool(String),
    Notice(String),
}

#[derive(Clone, Debug, PartialEq)]
enum Closing {
    Success,
    Error {
        message: String,
        http_status: Option<u16>,
    },
}

/// What a stream has told so far.
#[derive(Debug, Default, PartialEq)]
pub struct Told {
    pub session: Option<String>,
    pub reply: String,
    pub denials: Vec<String>,
    pub activity: Vec<Activity>,
    /// This call's own usage.
    own: Usage,
    /// Usage that the CLI counts over the whole conversation.
    pub running: Option<Usage>,
    closing: Option<Closing>,
    /// Nothing more is expected: the process has no reason to stay.
    pub is_over: bool,
    /// The CLI is retrying what cannot succeed, and may as well be ended now.
    pub is_hopeless: bool,
    fruitless_tries: u32,
    known_kind: Option<FailureKind>,
    /// A limit that the CLI reported in so many words, with its reset if it gave one.
    limit: Option<(FailureKind, Option<jiff::Timestamp>)>,
}

impl Told {
    /// This call's usage, given the conversation's running totals before it.
    pub fn usage(&self, before: Usage) -> Usage {
        let mut usage = self.own;
        usage.add(
            self.running
                .map(|running| running.since(before))
                .unwrap_or_default(),
        );
        usage
    }

    fn say(&mut self, reply: String) {
        if !reply.trim().is_empty() {
            self.activity.push(Activity::Said(reply.clone()));
            self.reply = reply;
        }
    }

    /// For a reply that comes in pieces, once it is whole.
    fn show_reply(&mut self) {
        if !self.reply.trim().is_empty() {
            self.activity.push(Activity::Said(self.reply.clone()));
        }
    }

    fn tool(&mut self, name: &str, input: &ToolInput) {
        // Words before a tool call are not the final reply.
        self.reply.clear();
        self.activity.push(Activity::Tool(input.describe(name)));
    }

    fn notice(&mut self, message: &str) {
        self.activity
            .push(Activity::Notice(text::headline(message, 300)));
    }

    fn deny(&mut self, what: &str) {
        let what = text::headline(what, 200);
        self.notice(&format!("denied: {what}"));
        if self.denials.len() < MAX_DENIALS {
            self.denials.push(what);
        }
    }

    fn fail(&mut self, message: impl Into<String>, http_status: Option<u16>) {
        self.closing = Some(Closing::Error {
            message: text::head(&message.into(), 4000).to_owned(),
            http_status,
        });
    }
}

/// The arguments that best say what a tool call does, under the names that the CLIs give them.
#[derive(Default, Deserialize)]
struct ToolInput {
    command: Option<Lenient>,
    file_path: Option<Lenient>,
    #[serde(rename = "filePath")]
    file_path_camel: Option<Lenient>,
    pattern: Option<Lenient>,
    path: Option<Lenient>,
    url: Option<Lenient>,
    query: Option<Lenient>,
    description: Option<Lenient>,
}

/// Any JSON: the model chooses a tool's arguments, and an odd one must not spoil the event.
type Lenient = serde_json::Value;

impl ToolInput {
    fn describe(&self, name: &str) -> String {
        let Self {
            command,
            file_path,
            file_path_camel,
            pattern,
            path,
            url,
            query,
            description,
        } = self;
        let telling = [
            command,
            file_path,
            file_path_camel,
            pattern,
            path,
            url,
            query,
            description,
        ];
        let detail = telling
            .into_iter()
            .flatten()
            .find_map(Lenient::as_str)
            .unwrap_or_default();
        format!(
            "{} {}",
            text::headline(name, 60),
            text::headline(detail, 200)
        )
        .trim_end()
        .to_owned()
    }
}

/// Decodes a stream that arrives in chunks, cut anywhere.
pub struct Decoder {
    format: Format,
    line: Vec<u8>,
    skipping: bool,
    pub told: Told,
}

impl Decoder {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            line: Vec::new(),
            skipping: false,
            told: Told::default(),
        }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.skipping |= self.line.len() + part.len() > MAX_LINE_BYTES;
            if !self.skipping {
                self.line.extend_from_slice(part);
            }
            if part.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    /// opencode may tell of a usage limit only in its log, and then wait for ever.
    pub fn overhear(&mut self, stderr: &[u8]) {
        if self.format != Format::Opencode {
            return;
        }
        let stderr = String::from_utf8_lossy(stderr);
        if let Some(start) = stderr.to_ascii_lowercase().find("usage limit reached") {
            self.told.fail(
                stderr[start..]
                    .split(['"', '\n'])
                    .next()
                    .unwrap_or_default(),
                None,
            );
            self.told.is_hopeless = true;
        }
    }

    pub fn end_line(&mut self) {
        let (line, told) = (String::from_utf8_lossy(&self.line), &mut self.told);
        if std::mem::take(&mut self.skipping) {
            // It may have been the final reply, for which an earlier message must not pass.
            told.reply.clear();
            told.notice("skipped an event of more than 20 MiB");
        } else {
            // Lines that are not events of a known shape are noise, or news that this version does not need.
            let _ = match self.format {
                Format::Text => Ok(()),
                Format::Acp | Format::Bridge => {
                    serde_json::from_str(&line).map(|message| bridge::read(message, told))
                }
                Format::Claude => {
                    serde_json::from_str(&line).map(|event| claude::read(event, told))
                }
                Format::Codex => serde_json::from_str(&line).map(|event| codex::read(event, told)),
                Format::Gemini => {
                    serde_json::from_str(&line).map(|event| gemini::read(event, told))
                }
                Format::Opencode => {
                    serde_json::from_str(&line).map(|event| opencode::read(event, told))
                }
                Format::Kimi => serde_json::from_str(&line).map(|event| kimi::read(event, told)),
                Format::Pi => serde_json::from_str(&line).map(|event| pi::read(event, told)),
            };
        }
        self.line.clear();
    }

    /// Why the call failed, if it did. Success takes both the closing event and a clean exit.
    pub fn judge(
        &self,
        exit_code: Option<i32>,
        stderr: &str,
        patterns: &[ErrorPattern],
    ) -> Option<Failure> {
        let told = &self.told;
        let (error, http_status) = match &told.closing {
            Some(Closing::Success) if told.reply.len() > MAX_OUTPUT_BYTES => {
                return Some(Failure::new(
                    FailureKind::Unknown,
                    "its reply is over the limit of 16 MiB",
                ));
            }
            Some(Closing::Success) if exit_code == Some(0) => return None,
            Some(Closing::Error {
                message,
                http_status,
            }) => (Some(message.as_str()), *http_status),
            _ => (None, None),
        };
        let mut failure = classify(
            &Evidence {
                error,
                http_status,
                stderr,
                exit_code,
            },
            patterns,
        );
        if let (Some(kind), Some(message)) = (told.known_kind, error) {
            failure = Failure::new(kind, text::headline(message, 500));
        }
        if let Some((kind, resets_at)) = told
            .limit
            .filter(|(kind, _)| *kind == FailureKind::Quota || *kind == failure.kind)
        {
            (failure.kind, failure.resets_at) = (kind, resets_at);
        }
        if let (FailureKind::NoAnswer, Some(denial)) = (failure.kind, told.denials.last()) {
            failure.message = format!("it stopped without an answer after being denied: {denial}");
        }
        Some(failure)
    }
}
