//! Lands a run's result: moves one of the user's branches, or pushes. Nothing else in flow does
//! either.

mod backup;
mod checkout;
mod checkout_update;
mod disk;
mod obstacles;
mod remote;
mod transaction;
mod undo;

pub use remote::{HostedRepo, PullRequestRemotes, Replaces};
pub use transaction::{FastForward, LandingLock};
