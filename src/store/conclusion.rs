//! How a phase ended: the result that workflows see, and what the engine needs to go on from it.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::git::{CommitId, Conflict, Range};
use crate::harness::Model;
use crate::runner::{CallId, Session, Site};
use crate::workflow::agent::Access;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PhaseStatus {
    Succeeded,
    /// The default, so that nothing succeeds by omission.
    #[default]
    Failed,
    Skipped,
    Blocked,
}

impl fmt::Display for PhaseStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PhaseResult {
    pub status: PhaseStatus,
    pub output: Value,
    pub error: Option<String>,
    pub exit_code: Option<i32>,
    pub stderr: Option<String>,
    pub start: Option<CommitId>,
    pub commit: Option<CommitId>,
    pub changed: Option<Vec<String>>,
    pub rounds: Option<u32>,
    pub review: Option<ReviewResult>,
    pub cost_usd: Option<f64>,
    /// Each item, with its result.
    pub items: Option<Vec<(Value, PhaseResult)>>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl PhaseResult {
    pub fn range(&self) -> Option<Range> {
        Some(Range {
            from: self.start.clone()?,
            to: self.commit.clone()?,
        })
    }

    /// As workflows and `--json` see it, less `diff`.
    pub fn public(&self) -> Value {
        let with_item = |(item, result): &(Value, PhaseResult)| {
            let mut result = result.public();
            result["item"] = item.clone();
            result
        };
        json!({
            "status": self.status,
            "output": self.output,
            "error": self.error,
            "exit_code": self.exit_code,
            "stderr": self.stderr,
            "commit": self.commit,
            "changed": self.changed,
            "rounds": self.rounds,
            "review": self.review,
            "cost_usd": self.cost_usd,
            "items": self.items.as_ref().map(|items| items.iter().map(with_item).collect::<Value>()),
            "started_at": self.started_at,
            "ended_at": self.ended_at,
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conclusion {
    pub result: PhaseResult,
    /// The commits that flow on. They are merged only when something starts from them.
    pub flows: Vec<CommitId>,
    pub site: Option<Site>,
    pub conversation: Option<Conversation>,
    /// Where to pick up, should a resume try this again.
    pub carry: Option<Carry>,
    /// For a pass: whether `until` held, where it was tested.
    pub until: Option<bool>,
    /// Its phase, or one around it, has `allow_failure`.
    pub may_fail: bool,
    /// Another try would fail in the same way.
    pub is_hopeless: bool,
    /// The latest `resume --from` that this comes after.
    pub epoch: u64,
    /// The inputs of the unit that came to this.
    pub inputs: Digest,
    /// Changes when what depends on this must be worked out again.
    pub digest: Digest,
}

impl Conclusion {
    pub fn with_status(status: PhaseStatus, flows: &[CommitId]) -> Self {
        Self {
            result: PhaseResult {
                status,
                ..PhaseResult::default()
            },
            flows: flows.to_vec(),
            ..Self::default()
        }
    }

    pub fn failed(error: impl Into<String>, flows: &[CommitId]) -> Self {
        let mut conclusion = Self::with_status(PhaseStatus::Failed, flows);
        conclusion.result.error = Some(error.into());
        conclusion
    }

    pub fn has_failed(&self) -> bool {
        self.result.status == PhaseStatus::Failed
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Carry {
    Rounds(Box<Rounds>),
    /// The answers that a panel already has.
    Seats(Vec<Option<Answer>>),
    /// How many passes there have been.
    Passes(u32),
}

/// How far an agent phase has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rounds {
    /// Stands for the task and where it began. Rounds on another basis are of no use.
    pub basis: Digest,
    /// Stands for the check and the review that the work was held to.
    pub gates: Digest,
    pub next: Next,
    pub done: u32,
    pub head: Option<CommitId>,
    pub site: Option<Site>,
    pub conversation: Option<Conversation>,
    pub reply: String,
    pub output: Value,
    /// Each panel so far, with its round.
    pub reviews: Vec<(u32, ReviewResult)>,
    /// The conflict whose markers the agent has yet to remove.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conflict: Option<Conflict>,
}

impl Rounds {
    pub fn is_workers_turn(&self) -> bool {
        matches!(self.next, Next::Turn { .. })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Turn {
        prompt: String,
        follows_unfinished_work: bool,
    },
    Check,
    Review {
        answers: Vec<Option<Answer>>,
    },
}

impl Next {
    pub fn turn(prompt: String) -> Self {
        Self::Turn {
            prompt,
            follows_unfinished_work: false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversation {
    /// For a harness that cannot resume it.
    pub exchanges: Vec<Exchange>,
    pub last_call: CallId,
    pub model: Model,
    pub access: Access,
    pub session: Option<Session>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub prompt: String,
    pub reply: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    RequestChanges,
}

/// What one seat said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub model: Model,
    pub verdict: Verdict,
    pub summary: String,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Option<String>,
    pub file: Option<String>,
    pub line: Option<u64>,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.severity
            .iter()
            .try_for_each(|severity| write!(formatter, "[{severity}] "))?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{file}:{line}: ")?,
            (Some(file), None) => write!(formatter, "{file}: ")?,
            (None, _) => {}
        }
        formatter.write_str(&self.message)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PanelVerdict {
    Approved,
    Rejected,
    Inconclusive,
}

impl fmt::Display for PanelVerdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewResult {
    pub verdict: PanelVerdict,
    pub approvals: u32,
    pub findings: Vec<Finding>,
    pub seats: Vec<SeatResult>,
}

impl ReviewResult {
    pub fn objections(&self) -> impl Iterator<Item = &SeatResult> {
        self.seats
            .iter()
            .filter(|seat| seat.verdict == Some(Verdict::RequestChanges))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeatResult {
    pub model: Model,
    /// None for no answer, and `summary` then says why.
    pub verdict: Option<Verdict>,
    pub summary: String,
}
