//! How a unit ended: the result that workflows see, and what the engine needs to go on from it.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Access, Breach, CallId, Caveat, CaveatKind, CommitId, CommittedSecret, Conflict, HandEdit,
    Model, NoteId, Range, Session, TestComparison, WorktreeId,
};
use crate::base::digest::Digest;
use crate::base::text;

/// How the error of a unit begins if its agent has given up. Nothing else on record tells that.
pub const GAVE_UP: &str = "its agent gave up";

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

/// The result of a phase, or of one of its items, tries or passes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PhaseResult {
    pub status: PhaseStatus,
    pub output: Value,
    pub error: Option<String>,
    pub exit_code: Option<i32>,
    pub stderr: Option<String>,
    /// The commit that the phase started from.
    pub start: Option<CommitId>,
    /// The commit that the phase ended at.
    pub commit: Option<CommitId>,
    /// The files that differ between `start` and `commit`.
    pub changed: Option<Vec<String>>,
    pub rounds: Option<u32>,
    pub review: Option<ReviewResult>,
    /// For a question: what the person added to the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The phase's own caveats, and those of the phases, items and tasks inside it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<Caveat>,
    /// Whether the result was stored by a release that recorded no caveats.
    #[serde(default = "true_if_not_stored")]
    pub predates_caveats: bool,
    pub cost_usd: Option<f64>,
    /// For a phase with a list: each item, with its result.
    pub items: Option<Vec<(Value, PhaseResult)>>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

fn true_if_not_stored() -> bool {
    true
}

impl PhaseResult {
    /// The change that the phase made, if it has commits.
    pub fn range(&self) -> Option<Range> {
        Some(Range {
            from: self.start.clone()?,
            to: self.commit.clone()?,
        })
    }

    /// The result as workflows and `--json` see it, except for its `diff`, which is not stored.
    pub fn public(&self) -> Value {
        let with_item = |(item, result): &(Value, PhaseResult)| {
            let mut result = result.public();
            result["item"] = item.clone();
            result
        };
        let items: Option<Value> = self
            .items
            .as_ref()
            .map(|items| items.iter().map(with_item).collect());
        let mut fields = json!({
            "status": self.status,
            "output": self.output,
            "error": self.error,
            "exit_code": self.exit_code,
            "stderr": self.stderr,
            "commit": self.commit,
            "changed": self.changed,
            "rounds": self.rounds,
            "review": self.review,
            "caveats": self.caveats.iter().map(Caveat::public).collect::<Value>(),
            "cost_usd": self.cost_usd,
            "items": items,
            "started_at": self.started_at,
            "ended_at": self.ended_at,
        });
        // A prompt may hold a whole result. If every result had this field, such a prompt in a run
        // of an earlier release would read differently, and a resume would pay for its call again.
        if let Some(note) = &self.note {
            fields["note"] = note.as_str().into();
        }
        fields
    }
}

/// Everything that is journaled when a unit ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conclusion {
    pub result: PhaseResult,
    /// The commits that the unit passes on to the phases that need it. They are merged only when
    /// something starts from them.
    #[serde(rename = "flows")]
    pub passed_on: Vec<CommitId>,
    /// The worktree that the unit last used, which the phases after it prefer.
    #[serde(rename = "site")]
    pub worktree_id: Option<WorktreeId>,
    /// The conversation of the unit's agent, which a later phase may continue.
    pub conversation: Option<Conversation>,
    /// The phase's `message`, if that could be rendered only from this result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Where to pick up, if a resume tries the unit again.
    #[serde(rename = "carry")]
    pub resume_point: Option<ResumePoint>,
    /// For a pass: whether the loop's `until` held. None if it was not tested.
    pub until: Option<bool>,
    /// Whether `allow_failure`, on the unit's phase or one around it, covers this conclusion.
    pub may_fail: bool,
    /// Whether the failure is permanent: another try would fail in the same way.
    #[serde(rename = "is_hopeless")]
    pub is_permanent: bool,
    /// The number of the event of the latest `resume --from` that named this unit or one before it,
    /// or 0.
    pub epoch: u64,
    /// Digest of the unit's definition and of everything that it started from.
    pub inputs: Digest,
    /// Digest of the unit's inputs and result. When it changes, the units that depend on this one
    /// run again.
    pub digest: Digest,
}

impl Conclusion {
    pub fn with_status(status: PhaseStatus, passed_on: &[CommitId]) -> Self {
        Self {
            result: PhaseResult {
                status,
                ..PhaseResult::default()
            },
            passed_on: passed_on.to_vec(),
            ..Self::default()
        }
    }

    pub fn failed(error: impl Into<String>, passed_on: &[CommitId]) -> Self {
        let mut conclusion = Self::with_status(PhaseStatus::Failed, passed_on);
        conclusion.result.error = Some(error.into());
        conclusion
    }

    /// The conclusion of a unit that did not run, because something that it needs had failed.
    pub fn blocked(why: String, passed_on: &[CommitId]) -> Self {
        let mut conclusion = Self::with_status(PhaseStatus::Blocked, passed_on);
        conclusion.result.error = Some(why);
        conclusion
    }

    /// A failure with this error, or a success if there is none. It passes on no commit.
    pub fn from_error(error: Option<String>) -> Self {
        match error {
            Some(error) => Self::failed(error, &[]),
            None => Self::with_status(PhaseStatus::Succeeded, &[]),
        }
    }

    /// Fills in the commits of work from `start`, which is passed on only if it succeeded.
    pub fn with_commits(mut self, start: Option<&CommitId>) -> Self {
        let result = &mut self.result;
        result.start = start.cloned();
        if result.commit.is_none() {
            result.commit = start.cloned();
        }
        let passed_on = match result.status {
            PhaseStatus::Succeeded => result.commit.clone(),
            _ => start.cloned(),
        };
        self.passed_on = Vec::from_iter(passed_on);
        self
    }

    /// Turns the conclusion into a failure with this error.
    pub fn fail(&mut self, error: String) {
        self.result.status = PhaseStatus::Failed;
        self.result.error = Some(error);
    }

    /// The first line of the error, for a message about the unit around this one.
    pub fn error_in_one_line(&self) -> String {
        text::headline(self.result.error.as_deref().unwrap_or_default(), 600)
    }

    /// Whether the unit failed with a review in which a seat asked for changes.
    pub fn is_rejection(&self) -> bool {
        let review = self.result.review.as_ref();
        self.has_failed() && review.is_some_and(ReviewResult::has_objections)
    }

    /// The rounds of an agent's work that has failed.
    pub fn rounds_to_resume(&self) -> Option<&Rounds> {
        match &self.resume_point {
            Some(ResumePoint::Rounds(rounds)) => Some(rounds),
            _ => None,
        }
    }

    /// Whether this is a failure that the run has not moved past.
    pub fn is_retried_by_resume(&self) -> bool {
        self.has_failed() && !self.may_fail && self.until.is_none()
    }

    pub fn has_failed(&self) -> bool {
        self.result.status == PhaseStatus::Failed
    }
}

/// How far a unit had come when it failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResumePoint {
    Rounds(Box<Rounds>),
    /// The answer of each seat of a panel. None for a seat that has given none.
    Seats(Vec<Option<SeatAnswer>>),
    /// How many passes there have been.
    Passes(u32),
}

/// The progress of an agent's work through its rounds, each of which is a turn, a check and a
/// review.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rounds {
    /// Digest of the task and of what the work started from. The rounds can be resumed only while
    /// it stays the same.
    pub basis: Digest,
    /// Digest of the definitions of the check and the review that the work was held to.
    pub gates: Digest,
    pub next: NextStep,
    /// How many rounds have been used.
    pub done: u32,
    /// The latest commit of the work. None in a run without isolation.
    pub head: Option<CommitId>,
    #[serde(rename = "site")]
    pub worktree_id: Option<WorktreeId>,
    pub conversation: Option<Conversation>,
    /// The agent's latest reply.
    pub reply: String,
    /// The phase's `output`, as read from the agent's reply.
    pub output: Value,
    /// The result of each panel so far, after the number of its round.
    pub reviews: Vec<(u32, ReviewResult)>,
    /// The conflict whose markers the agent has yet to remove.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conflict: Option<Conflict>,
    /// What the latest round's check and review left in doubt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<Caveat>,
    #[serde(default)]
    pub confirmation: Confirmation,
    /// How the work broke its guard, if it was sent back for that and no turn has followed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breaches: Vec<Breach>,
    /// The newest commits of other people's work that the agent has merged in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged_in: Vec<CommitId>,
    /// The secrets that the commits up to `head` hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub committed_secrets: Vec<CommittedSecret>,
    /// Whether the agent of `escalate` has taken over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_escalated: bool,
    /// The latest comparison of the old tests with the new. None if the work changes no test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test_comparison: Option<TestComparison>,
    /// The edits by hand that the work holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hand_edits: Vec<HandEdit>,
    /// What the agent's next prompt begins with, since it does not know of the latest edit by hand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preface: Option<String>,
}

/// The state of confirming that the work passes its check in a clean worktree, which holds nothing
/// but its commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confirmation {
    /// What the agent's worktree held besides its latest commit.
    pub leftovers: Vec<String>,
    /// Whether the agent has had the one turn that costs no round.
    pub had_free_turn: bool,
    /// Whether the work has failed the merge queue's check, which is what normally confirms a
    /// worker's work. From then on, the worker's own rounds confirm it first.
    pub failed_in_merge_queue: bool,
}

impl Rounds {
    pub fn is_unconfirmed(&self) -> bool {
        self.caveats
            .iter()
            .any(|caveat| caveat.kind == CaveatKind::Unconfirmed)
    }

    /// Takes back the round that has just ended, so that the next turn repeats it. Returns false,
    /// and does nothing, if the agent has had its free turn.
    pub fn grant_free_turn(&mut self) -> bool {
        if self.confirmation.had_free_turn {
            return false;
        }
        self.confirmation.had_free_turn = true;
        self.done = self.done.saturating_sub(1);
        true
    }

    /// Whether the next step is a turn of the agent that does the work, and not a check or a
    /// review.
    pub fn is_authors_turn(&self) -> bool {
        matches!(self.next, NextStep::Turn { .. })
    }
}

/// What comes next in an agent's rounds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NextStep {
    Turn {
        prompt: String,
        /// Whether the turn starts from files that an earlier turn left unfinished, which the agent
        /// is then told.
        follows_unfinished_work: bool,
    },
    Check,
    Review {
        /// The answer of each seat so far. None for a seat that has given none.
        answers: Vec<Option<SeatAnswer>>,
    },
}

impl NextStep {
    pub fn turn(prompt: String) -> Self {
        Self::Turn {
            prompt,
            follows_unfinished_work: false,
        }
    }
}

/// What an agent has been told and has replied, so that a later call can continue from there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversation {
    /// Every prompt and reply so far, to be repeated to a harness that cannot resume the session.
    pub exchanges: Vec<Exchange>,
    pub last_call: CallId,
    pub model: Model,
    pub access: Access,
    pub session: Option<Session>,
    /// The notes that the agent has been given in this conversation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<NoteId>,
}

/// One prompt and the reply to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub prompt: String,
    pub reply: String,
}

/// The decision of one seat of a panel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    RequestChanges,
}

/// What the reviewer in one seat of a panel answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeatAnswer {
    pub model: Model,
    pub verdict: Verdict,
    pub summary: String,
    pub findings: Vec<Finding>,
}

/// One problem that a reviewer reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Option<String>,
    pub file: Option<String>,
    pub line: Option<u64>,
    pub message: String,
}

/// What an author says has become of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingState {
    Fixed,
    Disputed,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(severity) = &self.severity {
            write!(formatter, "[{severity}] ")?;
        }
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{file}:{line}: ")?,
            (Some(file), None) => write!(formatter, "{file}: ")?,
            (None, _) => {}
        }
        formatter.write_str(&self.message)
    }
}

/// The decision of a panel as a whole.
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

/// The result of one panel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewResult {
    pub verdict: PanelVerdict,
    pub approvals: u32,
    pub findings: Vec<Finding>,
    pub seats: Vec<SeatResult>,
}

impl ReviewResult {
    /// Whether any seat asked for changes.
    pub fn has_objections(&self) -> bool {
        self.objections().next().is_some()
    }

    /// The seats that asked for changes.
    pub fn objections(&self) -> impl Iterator<Item = &SeatResult> {
        self.seats
            .iter()
            .filter(|seat| seat.verdict == Some(Verdict::RequestChanges))
    }
}

/// The numbers of the findings in the last of some work's reviews. They count from 1 through all
/// of its rounds, so that a number means one finding to the author and to every later reviewer.
pub fn numbers_of_latest_findings(reviews: &[(u32, ReviewResult)]) -> std::ops::Range<usize> {
    let mut counts = reviews.iter().map(|(_, review)| review.findings.len());
    let latest = counts.next_back().unwrap_or(0);
    let first = counts.sum::<usize>() + 1;
    first..first + latest
}

impl SeatResult {
    /// The end of a sentence about its model, such as `approved`.
    pub fn describe_verdict(&self) -> &'static str {
        match self.verdict {
            Some(Verdict::Approve) => "approved",
            Some(Verdict::RequestChanges) => "asked for changes",
            None => "gave no verdict",
        }
    }
}

/// One seat's part in the result of a panel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeatResult {
    pub model: Model,
    /// The seat's verdict. None if it gave no answer, and `summary` then says why.
    pub verdict: Option<Verdict>,
    pub summary: String,
}
