//! The messages that engines and runners exchange, and the names of the refs and queues they use.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::logs::Excerpt;
use super::workflow_bundle::WorkflowBundle;
use crate::model::keeper::LiveStatus;
use crate::model::{CallId, CancelReason, CommitId, Failure, Model, Outcome, Request, RunnerId};

/// The protocol's number within one release. Raise it whenever anything here is serialized
/// differently, including the types that these messages hold.
const PROTOCOL: u32 = 4;
/// The environment variable with which tests make flow claim to be another version.
const PRETEND_VERSION: &str = "__FLOW_VERSION";

/// The file in a request's commit that holds the [`RemoteRequest`].
pub const REQUEST_FILE: &str = "order.json";
/// The file in a result's commit that holds the [`RemoteResult`].
pub const OUTCOME_FILE: &str = "outcome.json";

/// The version that an engine and a runner must have in common.
pub fn version() -> String {
    std::env::var(PRETEND_VERSION)
        .unwrap_or_else(|_| format!("{}+{PROTOCOL}", env!("CARGO_PKG_VERSION")))
}

/// A [`Message`] with its sender's version.
///
/// This type, [`Reply`] and [`Answer::Refused`] are the same in every version, so that any runner
/// can refuse any message.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub version: String,
    pub message: Value,
}

/// What an engine sends to a runner.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Asks whether any runner serves the queue.
    #[serde(rename = "roll_call")]
    Ping,
    Call(DeliveryHeader),
    /// The runner can remove the run's worktrees, unless the run has since been resumed and has
    /// sent a call later than `last_call`.
    #[serde(rename = "farewell")]
    RunEnded {
        run: String,
        last_call: CallId,
    },
}

/// Tells a runner where to find a call's request. Part of the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeliveryHeader {
    pub run: String,
    pub call: CallId,
    /// Which of the call's deliveries this is, from 1. It is 0 until the first is sent.
    pub delivery: u32,
    /// The commit that the run started from.
    pub base: CommitId,
    pub git_remote: String,
    /// The call's model, so that a runner can decline the call without fetching it.
    pub model: Option<Model>,
    /// Set if the call is delivered only in order to cancel it.
    pub cancel: Option<CancelReason>,
}

/// What a runner sends back for a [`Message`].
#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub runner: RunnerId,
    pub answer: Answer,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// The answer to a ping, with the names of the harnesses that the runner has installed.
    #[serde(rename = "present")]
    Serving(Vec<String>),
    /// The call's result is this commit, under this ref of the git remote.
    Done(CommitId, String),
    /// The runner has no free slot.
    Busy,
    /// The runner is finishing the calls that it has, and takes no new ones.
    #[serde(rename = "leaving")]
    Draining,
    /// The runner lacks the call's harness, or the model is in a cool-down there.
    #[serde(rename = "unable")]
    ModelUnavailable(Failure),
    /// The call was ended from outside, as when its machine shuts down.
    #[serde(rename = "lost")]
    Interrupted,
    /// The call was made, but its result cannot be pushed, for this reason.
    #[serde(rename = "unsent")]
    PushFailed(String),
    /// The runner cannot act on the message, for this reason.
    Refused(String),
    /// The answer to [`Message::RunEnded`].
    #[serde(rename = "goodbye")]
    Acknowledged,
}

/// What a runner reports regularly while it makes a call.
#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    pub runner: RunnerId,
    pub live: LiveStatus,
    /// The ends of the setup's log and of the call's log.
    pub logs: [Excerpt; 2],
}

/// What the engine pushes for a runner to make a call.
#[derive(Serialize, Deserialize)]
pub struct RemoteRequest {
    pub request: Request,
    #[serde(rename = "kit")]
    pub bundle: WorkflowBundle,
    /// Every holder that still keeps a worktree. A runner frees the worktrees of all others.
    pub holders: Vec<String>,
}

/// What a runner pushes once it has made a call.
#[derive(Serialize, Deserialize)]
pub struct RemoteResult {
    pub outcome: Outcome,
    /// Messages for the user.
    pub notices: Vec<String>,
}

/// The names of one call's refs, which are the same in every repository that has them.
pub struct CallRefs {
    /// How each name begins. No other ref of a run has a dot in its name.
    pub prefix: String,
}

impl CallRefs {
    pub fn new(run: &str, call: CallId) -> Self {
        let prefix = format!("refs/flow/{run}/call.{call}.");
        Self { prefix }
    }

    /// The pattern that matches all of the call's refs.
    pub fn all(&self) -> String {
        format!("{}*", self.prefix)
    }

    pub fn request(&self) -> String {
        format!("{}order", self.prefix)
    }

    /// How the name of a pushed result begins. A dot and the number of its delivery follow.
    pub fn result_prefix(&self) -> String {
        format!("{}result", self.prefix)
    }

    /// The ref under which a runner keeps the result, so that it outlasts a failed push.
    pub fn saved_result(&self) -> String {
        format!("{}unsent", self.prefix)
    }
}

/// The queue that carries the pings for `queue`, so that a runner with no free slot still answers.
pub fn queue_for_pings(queue: &str) -> String {
    format!("{queue}.roll-call")
}
