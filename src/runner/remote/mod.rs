//! Calls that are made on other machines. Temporal hands each to a `flow runner`, and git carries all that is large.
//!
//! The engine pushes an *order*, and starts an activity that only names it: a *delivery*. A runner fetches the order,
//! makes the call as [`Local`](super::Local) would anywhere, and pushes a *result*.
//!
//! Temporal retries nothing. When a delivery is lost the engine makes another, first to the runner that had the call,
//! where it may still be running. So a broken connection never has a call paid for twice.

mod carriage;
mod delivery;
mod job;
mod kit;
mod link;
mod logs;
mod queues;
mod record;
mod sender;
mod station;
mod tenant;
mod wire;

pub use carriage::{public, unusable};
pub use link::Link;
pub use queues::roll_call;
pub use record::{bid_farewell, cancel, remove_refs};
pub use sender::Remote;
pub use station::Station;

use crate::error::{Cause, Error};

/// The run stops, and can be resumed.
fn unreachable(message: impl Into<String>) -> Error {
    Error {
        cause: Cause::Unreachable,
        ..Error::new(message)
    }
}
