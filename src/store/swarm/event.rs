//! What a swarm journals. Part of the stored format.

use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::git::CommitId;
use crate::runner::CallId;
use crate::store::{PanelVerdict, Rounds};
use crate::workflow::task::Task;

/// Counts from 0, in the order of assignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AttemptId(pub(super) usize);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SwarmEvent {
    /// Each time that an engine takes the swarm up.
    Opened(Opening),
    StartChecked {
        red: Option<RedCheck>,
    },
    EarlierTasks {
        tasks: Vec<EarlierTask>,
    },
    TasksAdded {
        tasks: Vec<NewTask>,
        source: TaskSource,
    },
    TaskWithdrawn {
        id: String,
    },
    TaskRequeued {
        id: String,
    },
    PlannerAsked,
    PlannerFailed {
        error: String,
    },
    Assigned {
        task: Option<String>,
        worker: usize,
    },
    Submitted {
        attempt: AttemptId,
        rounds: Rc<Rounds>,
    },
    BatchOpened {
        members: Vec<AttemptId>,
    },
    BatchEnded(BatchEnd),
    /// Its worker now builds on the swarm's newest commit.
    HandedBack {
        attempt: AttemptId,
    },
    /// With its `rounds` if another attempt could go on from them.
    AttemptEnded {
        attempt: AttemptId,
        end: AttemptEnd,
        rounds: Option<Rc<Rounds>>,
    },
    /// With what is wrong with each file that is still in `pending/` and is not a task.
    Closed {
        unfit: Vec<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    /// Stands for what the swarm starts from. On another basis it begins afresh.
    pub basis: Digest,
    /// Stands for that and its definition.
    pub inputs: Digest,
    pub generation: u32,
    pub start: CommitId,
    /// The first model of each.
    pub workers: Vec<String>,
    pub max_attempts: u32,
    pub dir: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RedCheck {
    pub command: String,
    /// Such as "exited with code 1".
    pub how: String,
    pub output: String,
}

/// A file that another run left in `complete/` or `failed/`. Tasks may depend on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierTask {
    pub id: String,
    pub group: Option<String>,
    pub is_complete: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewTask {
    pub task: Rc<Task>,
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskSource {
    Workflow,
    Folder,
    Person,
    Planner,
    Worker { attempt: AttemptId, call: CallId },
}

/// Members that it does not name go back to waiting.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BatchEnd {
    /// The swarm's new commit.
    pub head: Option<CommitId>,
    pub merged: Vec<AttemptId>,
    pub returned: Vec<(AttemptId, Setback)>,
    /// They were red together, and are tried in halves.
    pub suspects: Vec<AttemptId>,
}

/// Why the merge queue sent work back.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    Conflict {
        files: Vec<String>,
    },
    Red(RedCheck),
    /// The check could not be run.
    Unchecked {
        error: String,
    },
}

impl Setback {
    pub fn files(&self) -> &[String] {
        if let Self::Conflict { files } = self {
            files
        } else {
            &[]
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptOutcome {
    Merged,
    NoChanges,
    Rejected,
    MergeFailed,
    Stuck,
    Error,
}

impl AttemptOutcome {
    pub fn completes(self) -> bool {
        matches!(self, Self::Merged | Self::NoChanges)
    }
}

impl fmt::Display for AttemptOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptEnd {
    pub outcome: AttemptOutcome,
    pub error: Option<String>,
    /// Its worker's last commit.
    pub commit: Option<CommitId>,
    /// The ref that holds work which did not merge.
    pub kept_at: Option<String>,
    /// The start of its worker's last reply.
    pub reply: String,
    /// Its last review did not approve.
    pub is_unapproved: bool,
    /// The worker cannot work at all, which is not held against the task.
    pub is_breakdown: bool,
}

impl AttemptEnd {
    pub fn of(outcome: AttemptOutcome, rounds: Option<&Rounds>) -> Self {
        let review = rounds.and_then(|rounds| rounds.reviews.last());
        Self {
            outcome,
            error: None,
            commit: rounds.and_then(|rounds| rounds.head.clone()),
            kept_at: None,
            reply: rounds
                .map_or("", |rounds| crate::text::head(rounds.reply.trim(), 1000))
                .to_owned(),
            is_unapproved: review
                .is_some_and(|(_, review)| review.verdict != PanelVerdict::Approved),
            is_breakdown: false,
        }
    }
}
