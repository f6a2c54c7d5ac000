//! The terms under which a panel sat. They are recorded so that its verdict can be explained after
//! the workflow has changed.

use serde::{Deserialize, Serialize};

use super::Severity;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PanelTerms {
    pub quorum: u32,
    pub cross_lineage: bool,
    /// The review's `block_on`, if a finding has reached it.
    pub blocked_on: Option<Severity>,
    pub seats: Vec<SeatTerms>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SeatTerms {
    pub persona: Option<String>,
    pub required: bool,
}
