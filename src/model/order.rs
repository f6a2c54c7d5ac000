//! What another process asks of a live engine, and what the engine replies.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::swarm::SwarmEvent;
use super::{CallId, CancelReason, ChangeRequest, Note, StepKey, UnitPath};

/// Numbers the orders of a state folder, in the order in which they were sent. A number is never
/// used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OrderId(pub i64);

/// A request to a live engine. Other processes must go through the engine, since it alone writes
/// its run's events.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Stop once the running calls have ended.
    Stop,
    /// End the running calls now, and stop.
    Kill,
    /// End one call, and go on with the run.
    KillCall(CallId, CancelReason),
    /// Take this answer to the question with this key.
    Answer(StepKey, Value),
    /// The same, with a note. It is an order of its own, so that an older engine still takes an
    /// answer without one.
    AnswerWithNote(StepKey, Value, String),
    /// Add a task to the swarm at this path, or put a failed one back.
    Tasks(UnitPath, SwarmEvent),
    /// Give this note to the agents that it is for.
    Tell(Note),
    /// Make this change in the next follow-up, if the run follows its pull request.
    Continue(ChangeRequest),
}

impl Order {
    /// An engine of the first release gives no replies, and drops an order that it does not know.
    pub fn is_known_to_first_release(&self) -> bool {
        !matches!(
            self,
            Self::AnswerWithNote(..) | Self::Tell(_) | Self::Continue(_)
        )
    }
}

/// What became of an order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderReply {
    Accepted,
    /// What the order is about has ended, so the engine did nothing.
    TooLate,
    /// The engine is an older flow, which does not know this kind of order.
    Unknown,
    /// The engine tried, and could not write to the journal.
    Failed {
        reason: String,
    },
    /// The engine ended before it read the order. The next process to take the run's lock gives
    /// this reply.
    EngineGone,
}
