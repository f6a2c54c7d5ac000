//! What engines and runners say to each other.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kit::Kit;
use super::logs::Excerpt;
use crate::git::CommitId;
use crate::harness::{Failure, Model};
use crate::keeper::{Cancel, Live};
use crate::runner::call::{CallId, Outcome, Request, RunnerId};

/// Raise it with any change to this file, or to what it holds, within one release.
const PROTOCOL: u32 = 1;
/// Tests set this to play another version.
const PRETEND_VERSION: &str = "__FLOW_VERSION";

pub const ORDER_FILE: &str = "order.json";
pub const OUTCOME_FILE: &str = "outcome.json";

pub fn version() -> String {
    std::env::var(PRETEND_VERSION)
        .unwrap_or_else(|_| format!("{}+{PROTOCOL}", env!("CARGO_PKG_VERSION")))
}

/// The same in every version, as are [`Reply`] and [`Answer::Refused`], so that any runner can refuse any message.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub version: String,
    pub message: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    RollCall,
    Call(Ticket),
    /// The run has ended, so its worktrees can go, unless it has been resumed and has sent a later call.
    Farewell {
        run: String,
        last_call: CallId,
    },
}

/// Where to find an order. Part of the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub run: String,
    pub call: CallId,
    pub delivery: u32,
    pub base: CommitId,
    pub git_remote: String,
    /// So that a runner can hand the call back without fetching it.
    pub model: Option<Model>,
    /// It is delivered only to be ended.
    pub cancel: Option<Cancel>,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub runner: RunnerId,
    pub answer: Answer,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// With the harnesses that it has installed.
    Present(Vec<String>),
    /// The result is this commit, under this ref of the remote.
    Done(CommitId, String),
    /// It has no room.
    Busy,
    /// It is draining, and takes nothing new.
    Leaving,
    /// It lacks the harness, or that is cooling down.
    Unable(Failure),
    /// The call was ended from outside, as when its machine shuts down.
    Lost,
    /// The call was made, but its result cannot be pushed.
    Unsent(String),
    Refused(String),
    Goodbye,
}

/// A heartbeat's details.
#[derive(Serialize, Deserialize)]
pub struct Beat {
    pub runner: RunnerId,
    pub live: Live,
    pub logs: [Excerpt; 2],
}

#[derive(Serialize, Deserialize)]
pub struct Returns {
    pub outcome: Outcome,
    pub notices: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub request: Request,
    pub kit: Kit,
    /// All that still keep a worktree. A runner frees those of any other.
    pub holders: Vec<String>,
}

/// How the names of a call's refs begin, here and on the remote. No other ref of a run's has a dot.
pub fn refs_of(run: &str, call: CallId) -> String {
    format!("refs/flow/{run}/call.{call}.")
}

/// Runners with no room for a call still answer on this one.
pub fn roll_call_queue(queue: &str) -> String {
    format!("{queue}.roll-call")
}
