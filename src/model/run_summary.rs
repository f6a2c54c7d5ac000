//! The summary that is stored for each run.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::RunStatus;

/// A copy of the little that a list of runs shows, so that listing them reads no events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    pub workflow: String,
    pub status: RunStatus,
    /// Why the run ended as it did, if its engine gave a reason.
    pub reason: Option<String>,
    /// The process id of the run's latest engine.
    pub pid: Option<u32>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// The branch that holds the run's result, once flow has made it.
    pub branch: Option<String>,
    /// How many calls to agents have started.
    pub calls: u32,
    pub cost_usd: Option<f64>,
    /// How many calls to agents ended with no price, and so are missing from `cost_usd`.
    pub unpriced_calls: u32,
}
