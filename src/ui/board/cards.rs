//! What the dashboards are given to draw. The cockpit's page reads these as JSON.

use jiff::Timestamp;
use serde::Serialize;

use crate::machine::CoolDown;
use crate::runner::CallId;
use crate::store::{RunStatus, StepKey, UnitPath};
use crate::ui::news::Item;

#[derive(Serialize)]
pub struct Board {
    pub id: String,
    pub workflow: String,
    pub project: String,
    pub status: RunStatus,
    pub reason: Option<String>,
    /// Of its engine, while it has one.
    pub pid: Option<u32>,
    pub started_at: Timestamp,
    /// For a crashed run, its last sign of life.
    pub ended_at: Option<Timestamp>,
    pub cost_usd: Option<f64>,
    pub unpriced_calls: u32,
    pub calls: u32,
    pub seconds_worked: u64,
    pub budget: Allowance,
    pub branch: Option<String>,
    pub merged_into: Option<String>,
    pub pr_url: Option<String>,
    pub is_stopping: bool,
    pub heals: usize,
    pub phases: Vec<PhaseCard>,
    pub questions: Vec<QuestionCard>,
    pub swarms: Vec<SwarmCard>,
    /// The open calls that are no worker's.
    pub actors: Vec<Actor>,
    pub more_queued: usize,
    pub errors: Vec<Item>,
    pub feed: Vec<Item>,
}

#[derive(Serialize)]
pub struct Allowance {
    pub usd: Option<f64>,
    pub calls: u32,
    pub seconds: Option<u64>,
}

#[derive(Serialize)]
pub struct PhaseCard {
    pub path: UnitPath,
    pub status: String,
    pub needs: Vec<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub cost_usd: Option<f64>,
    pub detail: String,
}

#[derive(Clone, Serialize)]
pub struct QuestionCard {
    /// Tells this question from a later one of the same phase.
    pub step: StepKey,
    pub phase: String,
    pub text: String,
    /// Empty for free text.
    pub options: Vec<String>,
}

#[derive(Serialize)]
pub struct SwarmCard {
    pub path: UnitPath,
    /// How many tasks have each status, in the order of a progress bar.
    pub counts: [(&'static str, usize); 5],
    /// Each with how many of its tasks are complete, and how many it has.
    pub groups: Vec<(String, usize, usize)>,
    /// Empty once the swarm has ended.
    pub workers: Vec<Actor>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Active,
    Quiet,
    Silent,
    #[default]
    Idle,
    Broken,
}

/// A worker, or a call.
#[derive(Default, Serialize)]
pub struct Actor {
    pub name: String,
    pub health: Health,
    pub state: &'static str,
    pub model: String,
    pub call: Option<CallId>,
    pub since: Option<Timestamp>,
    pub cost_usd: Option<f64>,
    pub last_output_at: Option<Timestamp>,
    /// Its task, or its phase.
    pub subject: String,
    pub round: Option<u32>,
    pub activity: String,
}

#[derive(Serialize)]
pub struct Machine {
    /// The harness of each slot in use.
    pub slots: Vec<String>,
    pub cap: u32,
    pub has_waiting: bool,
    pub cool_downs: Vec<CoolDown>,
}
