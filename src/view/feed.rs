//! The latest messages and errors of a run, which the monitor and the cockpit list.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::Serialize;

use super::messages::{self, Message};
use super::notice::Level;
use crate::base::text;
use crate::model::swarm::SwarmEvent;
use crate::model::{Event, FailureKind, PanelVerdict, Record, RunStatus};
use crate::store::RunState;
use crate::view::unit::distinct_label;

/// How many of a run's latest messages are kept.
pub const FEED_LENGTH: usize = 100;
const ERRORS_KEPT: usize = 20;

/// One message in a feed.
#[derive(Clone, Serialize)]
pub struct FeedItem {
    /// The number of its event in the journal.
    pub seq: u64,
    pub at: Timestamp,
    /// One printable line, without colours.
    pub text: String,
    /// Whether it reports something that went wrong.
    pub is_trouble: bool,
}

/// A run's latest messages and its latest errors, each oldest first.
#[derive(Default)]
pub struct Feed {
    pub items: VecDeque<FeedItem>,
    pub errors: VecDeque<FeedItem>,
}

impl Feed {
    /// Adds the messages for an event, and returns them. `state` must have had the event applied.
    ///
    /// An event that is not recent counts only if it is an error, which keeps a long run quick to
    /// open.
    pub fn note(&mut self, state: &RunState, record: &Record, is_recent: bool) -> Vec<FeedItem> {
        let is_error = is_error(state, &record.event);
        if !is_recent && !is_error {
            return Vec::new();
        }
        let items: Vec<_> = messages::for_event(state, &record.event)
            .into_iter()
            .map(|message| FeedItem {
                seq: record.seq,
                at: record.at,
                text: plain_line(state, message),
                is_trouble: is_error,
            })
            .collect();
        // A call's start is left out, since the dashboards have a row for each call that runs.
        if is_recent && !matches!(record.event, Event::CallStarted { .. }) {
            append_keeping_last(&mut self.items, &items, FEED_LENGTH);
        }
        if is_error {
            append_keeping_last(&mut self.errors, &items, ERRORS_KEPT);
        }
        items
    }
}

fn append_keeping_last(list: &mut VecDeque<FeedItem>, new_items: &[FeedItem], max_length: usize) {
    list.extend(new_items.iter().cloned());
    let excess = list.len().saturating_sub(max_length);
    list.drain(..excess);
}

/// A message as one line without colours, after the path of the unit that it is about.
fn plain_line(state: &RunState, message: Message) -> String {
    let text = match message.level {
        Level::Note => message.text,
        Level::Warning => format!("{} {}", message.level.label(), message.text),
    };
    let text = console::strip_ansi_codes(&text);
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let line = match message.path {
        Some(path) => format!("{}: {}", distinct_label(state, &path), lines.join(" · ")),
        None => lines.join(" · "),
    };
    text::headline(&line, 600)
}

/// Whether an event belongs among the errors. A check that fails in a round does not: that is
/// normal.
fn is_error(state: &RunState, event: &Event) -> bool {
    match event {
        Event::CallEnded { id, outcome } => {
            let failure = outcome.failure.as_ref();
            let has_failed = failure.is_some_and(|it| it.kind != FailureKind::Interrupted);
            let call = state.calls.get(id);
            has_failed && call.is_some_and(|call| call.request.work.model().is_some())
        }
        Event::Reviewed { review, .. } => review.verdict == PanelVerdict::Inconclusive,
        Event::PhaseEnded { conclusion, .. } => conclusion.has_failed(),
        Event::Swarm {
            change: SwarmEvent::AttemptEnded { end, .. },
            ..
        } => !end.outcome.completes(),
        Event::RunEnded { ending } => ending.status == RunStatus::Failed,
        Event::Healed { .. } => true,
        _ => false,
    }
}
