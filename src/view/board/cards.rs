//! The data that the monitor and the cockpit draw.
//!
//! The cockpit's page reads it as JSON, by the types in `frontend/web/page/api.d.ts`, and
//! `flow monitor --json` prints it.

use std::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::machine::{CoolDown, Home, census};
use crate::model::{CallId, RunStatus, StepKey, UnitPath};
use crate::view::feed::FeedItem;
use crate::view::format::cost_fields;
use crate::view::status::{ShownTaskStatus, UnitStatus};

/// One run at a glance.
#[derive(Serialize)]
pub struct Board {
    pub id: String,
    pub workflow: String,
    pub project: String,
    pub status: RunStatus,
    pub reason: Option<String>,
    /// The process id of the run's engine, while it has one.
    pub pid: Option<u32>,
    pub started_at: Timestamp,
    /// When the run ended. For a crashed run, the time of its last event.
    pub ended_at: Option<Timestamp>,
    pub cost_usd: Option<f64>,
    pub unpriced_calls: u32,
    /// How many agent calls the run has made.
    pub calls: u32,
    /// The time during which some call was open, which is what the budget counts.
    pub seconds_worked: u64,
    pub budget: BudgetLimits,
    pub branch: Option<String>,
    pub merged_into: Option<String>,
    pub pr_url: Option<String>,
    /// One line for each caveat.
    pub caveats: Vec<String>,
    pub is_stopping: bool,
    /// How many times the run has been healed since a person last started it.
    pub heals: usize,
    /// The top-level phases.
    pub phases: Vec<PhaseCard>,
    pub questions: Vec<QuestionCard>,
    pub swarms: Vec<SwarmCard>,
    /// The open calls that no worker's card shows: all that are running, and the first few queued.
    #[serde(rename = "actors")]
    pub open_calls: Vec<ActivityCard>,
    /// How many queued calls `open_calls` leaves out.
    pub more_queued: usize,
    pub errors: Vec<FeedItem>,
    pub feed: Vec<FeedItem>,
}

#[derive(Serialize)]
pub struct BudgetLimits {
    pub usd: Option<f64>,
    pub calls: u32,
    pub seconds: Option<u64>,
}

/// A phase, or one of its items, tries or passes.
#[derive(Serialize)]
pub struct PhaseCard {
    pub path: UnitPath,
    /// The last part of its path, followed by its value if it is an item.
    pub name: String,
    pub status: UnitStatus,
    /// For a phase with items: how many have succeeded, such as `3 of 40`.
    pub progress: Option<String>,
    /// The ids of the sibling phases that it needs.
    pub needs: Vec<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    #[serde(flatten, serialize_with = "cost_fields")]
    pub cost_usd: Option<f64>,
    /// A line with the facts of its result, and its description.
    pub detail: String,
}

/// A question that has no answer yet.
#[derive(Clone, Serialize)]
pub struct QuestionCard {
    /// The key that tells this question from a later one of the same phase.
    pub step: StepKey,
    pub phase: String,
    pub text: String,
    /// The answers to choose from. Empty if the answer is free text.
    pub options: Vec<String>,
    /// Whether any text will do, besides the options.
    pub takes_text: bool,
}

#[derive(Serialize)]
pub struct SwarmCard {
    pub path: UnitPath,
    /// How many tasks have each status, in the order of a progress bar.
    pub counts: [(ShownTaskStatus, usize); 5],
    pub groups: Vec<GroupProgress>,
    /// A card for each worker. Empty once the swarm has ended.
    pub workers: Vec<ActivityCard>,
}

impl SwarmCard {
    pub fn count(&self, wanted: ShownTaskStatus) -> usize {
        let entry = self.counts.iter().find(|(status, _)| *status == wanted);
        entry.map_or(0, |(_, count)| *count)
    }
}

/// How many of the tasks in a group are complete. In JSON it is `[name, complete, total]`.
pub struct GroupProgress {
    pub name: String,
    pub complete: usize,
    pub total: usize,
}

impl Serialize for GroupProgress {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.name, self.complete, self.total).serialize(serializer)
    }
}

/// What a swarm's worker, or a single call, is doing.
#[derive(Default, Serialize)]
pub struct ActivityCard {
    /// A worker's id, such as `w0`, or a call's, such as `#12`.
    pub name: String,
    pub health: Health,
    pub state: ActivityState,
    pub model: String,
    /// The call that is open. None for a worker between calls.
    pub call: Option<CallId>,
    /// When a worker's attempt began, or when a call started or was queued.
    pub since: Option<Timestamp>,
    #[serde(flatten, serialize_with = "cost_fields")]
    pub cost_usd: Option<f64>,
    pub last_output_at: Option<Timestamp>,
    /// A worker's task, or a call's phase.
    pub subject: String,
    pub round: Option<u32>,
    /// The latest thing that the call did. Without one, a worker's task summary or why it retired.
    pub activity: String,
}

/// Whether a worker or a call shows signs of progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Its call has written output lately.
    Active,
    /// Its call has written nothing for a short while.
    Quiet,
    /// Its call has written nothing for so long that it may be stuck.
    Silent,
    /// It has no call that is running.
    #[default]
    Idle,
    /// It is a worker none of whose models can answer.
    Broken,
}

/// The word for what a worker or a call is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ActivityState {
    /// The call has yet to start.
    Queued,
    Working,
    Reviewing,
    Planning,
    Resolving,
    Checking,
    /// A command or a setup is running.
    Running,
    /// The call's process has ended, and there is no engine to record that.
    Ended,
    /// The worker has no task.
    #[default]
    Idle,
    /// The worker takes no more tasks, since none of its models can answer.
    Retired,
    /// The worker has a task, but the run has no engine.
    Paused,
    /// The worker's attempt is in the merge queue.
    Merging,
    /// The merge queue has returned the worker's attempt.
    #[serde(rename = "sent back")]
    SentBack,
    /// The worker waits for the answer to a question.
    Asking,
    /// The worker is between two calls.
    Waiting,
}

impl fmt::Display for ActivityState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The slots and cool-downs that all runs on this machine share.
#[derive(Serialize)]
pub struct Machine {
    /// The harness of each slot in use.
    pub slots: Vec<String>,
    /// How many slots there are.
    pub cap: u32,
    /// Whether some run waits for a slot.
    pub has_waiting: bool,
    pub cool_downs: Vec<CoolDown>,
}

impl Machine {
    pub fn of(home: &Home, cap: u32) -> Self {
        let (slots, has_waiting) = census(&home.queue());
        Self {
            slots,
            cap,
            has_waiting,
            cool_downs: CoolDown::all(home),
        }
    }
}
