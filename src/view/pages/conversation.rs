//! An agent's call as a conversation: what it said, and between that the tools that it called.

use serde::Serialize;

use super::MAX_TEXT_BYTES;
use crate::exec::keeper::{CallDir, activity_log};
use crate::harness::decode::Activity;
use crate::view::format::readable;
use crate::view::log_tail::read_new_text;
use crate::view::markdown::{self, Node};

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// What `workspace.setup` printed before the call.
    Setup(String),
    Said(Vec<Node>),
    /// The tool calls that followed one another.
    Tools(Vec<String>),
    Notice(String),
}

/// Of a long conversation, this is only the end.
pub fn conversation(dir: &CallDir, is_mocked: bool) -> Vec<Entry> {
    let end_of_log = |dir: &CallDir| {
        read_new_text(&dir.log(), &mut 0, MAX_TEXT_BYTES as u64, false).unwrap_or_default()
    };
    let mut entries = Vec::new();
    let setup_output = end_of_log(&dir.setup());
    if !setup_output.is_empty() {
        entries.push(Entry::Setup(readable(&setup_output)));
    }
    let log = end_of_log(dir);
    let activities = if is_mocked || dir.is_of_text_agent() {
        vec![Activity::Said(log)]
    } else {
        activity_log::read(&log)
    };
    for activity in activities {
        match (activity, entries.last_mut()) {
            (Activity::Tool(call), Some(Entry::Tools(calls))) => calls.push(readable(&call)),
            (Activity::Tool(call), _) => entries.push(Entry::Tools(vec![readable(&call)])),
            (Activity::Notice(notice), _) => entries.push(Entry::Notice(readable(&notice))),
            (Activity::Said(words), _) if words.trim().is_empty() => {}
            (Activity::Said(words), _) => entries.push(Entry::Said(markdown::parse(&words))),
        }
    }
    entries
}
