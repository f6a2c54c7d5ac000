//! What has been learnt from an agent's event stream, in the same form for every CLI.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::base::text;
use crate::model::{FailureKind, Usage};

const MAX_DENIALS: usize = 20;
const MAX_RECENT_MESSAGES: usize = 256;

/// What a stream has said so far.
#[derive(Debug, Default, PartialEq)]
pub struct Decoded {
    pub session: Option<String>,
    pub reply: String,
    /// What the agent tried and was not allowed to do.
    pub denials: Vec<String>,
    pub activity: Vec<Activity>,
    /// Usage that the CLI counts for this call alone.
    pub(super) call_usage: Usage,
    /// Usage that the CLI counts over the whole conversation.
    pub conversation_totals: Option<Usage>,
    pub(super) uncounted: UncountedMessages,
    /// Whether the CLI has tasks running, after which it will take another turn.
    pub(super) has_background_tasks: bool,
    pub(super) ending: Option<Ending>,
    /// Whether no more events are expected, so that the process has no reason to stay.
    pub is_complete: bool,
    /// Whether the CLI is going on with what cannot succeed, and may as well be ended now.
    pub should_abort: bool,
    /// How many of opencode's steps in a row had a stream that ended early.
    pub(super) broken_steps_in_a_row: u32,
    /// The kind of the failure, where that need not be worked out from its message.
    pub(super) known_kind: Option<FailureKind>,
    pub(super) limit: Option<ReportedLimit>,
}

/// Something that a person watching would want to see.
#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    Said(String),
    Tool(String),
    Notice(String),
}

/// How the agent's turn ended, by the CLI's own account.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ending {
    Success,
    Error {
        message: String,
        http_status: Option<u16>,
    },
}

/// A rate limit or a usage limit that the CLI reported explicitly.
#[derive(Debug, PartialEq)]
pub(super) struct ReportedLimit {
    pub kind: FailureKind,
    pub resets_at: Option<Timestamp>,
}

impl Decoded {
    /// This call's usage, given the conversation's running totals before it.
    pub fn usage(&self, before: Usage) -> Usage {
        let mut usage = self.call_usage;
        usage.add(self.uncounted.usage);
        if let Some(totals) = self.conversation_totals {
            usage.add(totals.since(before));
        }
        usage
    }

    /// Replaces the reply, unless the new one is blank.
    pub(super) fn set_reply(&mut self, reply: String) {
        if !reply.trim().is_empty() {
            self.activity.push(Activity::Said(reply.clone()));
            self.reply = reply;
        }
    }

    /// Adds the reply to the activity. This is for a reply that came in pieces, once it is whole.
    pub(super) fn show_reply(&mut self) {
        if !self.reply.trim().is_empty() {
            self.activity.push(Activity::Said(self.reply.clone()));
        }
    }

    pub(super) fn add_tool_call(&mut self, name: &str, input: &ToolInput) {
        // Words before a tool call are not the final reply.
        self.reply.clear();
        self.activity.push(Activity::Tool(input.describe(name)));
    }

    pub(super) fn add_notice(&mut self, message: &str) {
        self.activity
            .push(Activity::Notice(text::headline(message, 300)));
    }

    pub(super) fn add_denial(&mut self, what: &str) {
        let what = text::headline(what, 200);
        self.add_notice(&format!("denied: {what}"));
        if self.denials.len() < MAX_DENIALS {
            self.denials.push(what);
        }
    }

    pub(super) fn fail(&mut self, message: impl Into<String>, http_status: Option<u16>) {
        self.ending = Some(Ending::Error {
            message: text::head(&message.into(), 4000).to_owned(),
            http_status,
        });
    }

    pub(super) fn fail_as(&mut self, kind: FailureKind, message: impl Into<String>) {
        self.fail(message, None);
        self.known_kind = Some(kind);
    }
}

/// The usage of the messages that no closing event has counted yet. For a call that is cut short,
/// this is all the usage that is known.
#[derive(Debug, Default, PartialEq)]
pub(super) struct UncountedMessages {
    /// The ids of the latest messages, so that each is counted once. A message is printed again for
    /// each of its blocks, in among the messages of other sub-agents.
    recent_ids: VecDeque<String>,
    usage: Usage,
}

impl UncountedMessages {
    pub fn add(&mut self, id: &str, usage: Usage) {
        let id = text::head(id, 200);
        if self.recent_ids.iter().any(|recent| recent == id) {
            return;
        }
        self.recent_ids.push_front(id.to_owned());
        self.recent_ids.truncate(MAX_RECENT_MESSAGES);
        self.usage.add(usage);
    }
}

/// The arguments that best say what a tool call does, under the names that the CLIs give them.
///
/// Each may be any JSON, since the model chooses them, and an odd one must not spoil the event.
#[derive(Default, Deserialize)]
pub(super) struct ToolInput {
    command: Option<Value>,
    file_path: Option<Value>,
    #[serde(rename = "filePath")]
    file_path_camel: Option<Value>,
    pattern: Option<Value>,
    path: Option<Value>,
    url: Option<Value>,
    query: Option<Value>,
    description: Option<Value>,
}

impl ToolInput {
    pub fn for_command(command: String) -> Self {
        Self {
            command: Some(command.into()),
            ..Self::default()
        }
    }

    /// The tool's name, followed by the most informative of its arguments.
    pub fn describe(&self, tool_name: &str) -> String {
        let best_first = [
            &self.command,
            &self.file_path,
            &self.file_path_camel,
            &self.pattern,
            &self.path,
            &self.url,
            &self.query,
            &self.description,
        ];
        let detail = best_first.into_iter().flatten().find_map(Value::as_str);
        let detail = text::headline(detail.unwrap_or_default(), 200);
        let name = text::headline(tool_name, 60);
        format!("{name} {detail}").trim_end().to_owned()
    }
}
