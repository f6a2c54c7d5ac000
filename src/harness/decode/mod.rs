//! Reads the event streams of the agent CLIs.

mod bridge;
mod claude;
mod codex;
mod decoded;
mod gemini;
mod kimi;
mod opencode;
mod pi;
#[cfg(test)]
mod tests;

use serde::de::DeserializeOwned;

use super::failure::{Evidence, classify};
use crate::base::text;
use crate::model::{ErrorPattern, Failure, FailureKind, Format};
pub use decoded::{Activity, Decoded};
use decoded::{Ending, ReportedLimit, ToolInput, UncountedMessages};

/// The limit on a reply, and so on a phase's `output`.
pub const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// The limit on one event, which leaves room for the largest reply and its escapes. Longer lines
/// are the output of tools, and are skipped in order to bound memory.
const MAX_LINE_BYTES: usize = 20 << 20;

/// Decodes a stream of events, one on each line, that arrives in chunks which may be cut anywhere.
pub struct Decoder {
    format: Format,
    /// The part of the current line that has arrived.
    line: Vec<u8>,
    /// Whether the current line has passed [`MAX_LINE_BYTES`].
    is_skipping_line: bool,
    pub decoded: Decoded,
}

impl Decoder {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            line: Vec::new(),
            is_skipping_line: false,
            decoded: Decoded::default(),
        }
    }

    /// Decodes the next chunk of standard output.
    pub fn feed(&mut self, chunk: &[u8]) {
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.is_skipping_line |= self.line.len() + part.len() > MAX_LINE_BYTES;
            if !self.is_skipping_line {
                self.line.extend_from_slice(part);
            }
            if part.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    /// Looks for a usage limit in the next chunk of standard error. opencode may report one only
    /// there, and then wait for ever.
    pub fn feed_stderr(&mut self, stderr: &[u8]) {
        if self.format != Format::Opencode {
            return;
        }
        let stderr = String::from_utf8_lossy(stderr);
        if let Some(start) = stderr.to_ascii_lowercase().find("usage limit reached") {
            let message = stderr[start..].split(['"', '\n']).next();
            self.decoded.fail(message.unwrap_or_default(), None);
            self.decoded.should_abort = true;
        }
    }

    /// Decodes the current line as it stands. Call this at the end of the stream too.
    pub fn end_line(&mut self) {
        let decoded = &mut self.decoded;
        if std::mem::take(&mut self.is_skipping_line) {
            // The line may have been the final reply, so an earlier message must not pass for that.
            decoded.reply.clear();
            decoded.add_notice("skipped an event of more than 20 MiB");
        } else {
            let line = String::from_utf8_lossy(&self.line);
            match self.format {
                Format::Text => {}
                Format::Acp | Format::Bridge => read_event(&line, bridge::read, decoded),
                Format::Claude => read_event(&line, claude::read, decoded),
                Format::Codex => read_event(&line, codex::read, decoded),
                Format::Gemini => read_event(&line, gemini::read, decoded),
                Format::Opencode => read_event(&line, opencode::read, decoded),
                Format::Kimi => read_event(&line, kimi::read, decoded),
                Format::Pi => read_event(&line, pi::read, decoded),
            }
        }
        self.line.clear();
    }

    /// Why the call failed, if it did. Success needs both the closing event and a clean exit.
    pub fn failure(
        &self,
        exit_code: Option<i32>,
        stderr: &str,
        patterns: &[ErrorPattern],
    ) -> Option<Failure> {
        let decoded = &self.decoded;
        let mut evidence = Evidence {
            error: None,
            http_status: None,
            stderr,
            exit_code,
        };
        match &decoded.ending {
            Some(Ending::Success) if decoded.reply.len() > MAX_OUTPUT_BYTES => {
                let message = "its reply is over the limit of 16 MiB";
                return Some(Failure::new(FailureKind::Unknown, message));
            }
            Some(Ending::Success) if exit_code == Some(0) => return None,
            Some(Ending::Error {
                message,
                http_status,
            }) => {
                evidence.error = Some(message);
                evidence.http_status = *http_status;
            }
            _ => {}
        }
        let mut failure = match (decoded.known_kind, evidence.error) {
            (Some(kind), Some(message)) => Failure::new(kind, text::headline(message, 500)),
            _ => classify(&evidence, patterns),
        };
        if let Some(limit) = &decoded.limit
            && (limit.kind == FailureKind::Quota || limit.kind == failure.kind)
        {
            failure.kind = limit.kind;
            failure.resets_at = limit.resets_at;
        }
        if failure.kind == FailureKind::NoAnswer
            && let Some(denial) = decoded.denials.last()
        {
            failure.message = format!("it stopped without an answer after being denied: {denial}");
        }
        Some(failure)
    }
}

/// Passes a line to `read` if it is an event of a known shape. Any other line is noise, or an event
/// that this version of flow does not need.
fn read_event<E: DeserializeOwned>(line: &str, read: fn(E, &mut Decoded), decoded: &mut Decoded) {
    if let Ok(event) = serde_json::from_str(line) {
        read(event, decoded);
    }
}
