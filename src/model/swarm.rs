//! The events that a swarm journals, and the types in them.

use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::task::Task;
use super::{CallId, Caveat, CommitId, PanelVerdict, Rounds};
use crate::base::digest::Digest;
use crate::base::text;

/// How much of a worker's last reply is kept when its attempt ends.
const MAX_REPLY_BYTES: usize = 1000;

/// The id of the task that `on_red_start: repair` adds.
pub const REPAIR_TASK_ID: &str = "repair";

/// The number of an attempt. It counts from 0 within a swarm, in the order of assignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AttemptId(pub usize);

/// A choice that a swarm's coordinator has made, or a result that it has received.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SwarmEvent {
    /// An engine has taken the swarm up, at its start or on a resume.
    Opened(SwarmOpening),
    /// The check has been run on the swarm's commit, before any worker starts.
    StartChecked {
        /// How the check failed. None if it passed.
        red: Option<FailedCheck>,
    },
    /// The task folder holds these tasks from other runs.
    EarlierTasks {
        tasks: Vec<EarlierTask>,
    },
    TasksAdded {
        tasks: Vec<NewTask>,
        source: TaskSource,
    },
    /// These tasks say in their `status` that they are finished, so they are not run.
    TasksFoundDone {
        tasks: Vec<NewTask>,
        source: TaskSource,
    },
    /// A task is no longer wanted, as when its file was taken out of the task folder.
    TaskWithdrawn {
        id: String,
    },
    /// A task that has failed is to be tried again.
    TaskRequeued {
        id: String,
    },
    PlannerAsked,
    PlannerFailed {
        error: String,
    },
    /// A worker begins an attempt.
    Assigned {
        /// The id of the task. None if the worker is to find its own work.
        task: Option<String>,
        worker: usize,
    },
    /// An attempt's work has entered the merge queue.
    Submitted {
        attempt: AttemptId,
        rounds: Rc<Rounds>,
    },
    /// The merge queue begins to merge and check these attempts together.
    BatchOpened {
        members: Vec<AttemptId>,
    },
    BatchEnded(BatchEnd),
    /// An attempt that the merge queue rejected has gone back to its worker, who now builds on the
    /// swarm's newest commit.
    HandedBack {
        attempt: AttemptId,
    },
    /// An attempt has ended in another way than by merging.
    AttemptEnded {
        attempt: AttemptId,
        end: AttemptEnd,
        /// The attempt's rounds, if another attempt could go on from them.
        rounds: Option<Rc<Rounds>>,
    },
    /// The swarm has nothing more to do.
    Closed {
        /// What is wrong with each file that is still in `pending/` and is not a task.
        #[serde(rename = "unfit")]
        skipped_files: Vec<String>,
    },
}

/// What a swarm starts from, each time that an engine takes it up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SwarmOpening {
    /// Digest of the starting commit, the results before the swarm, and the epoch. When it changes,
    /// the swarm begins afresh, unless its work has been carried over.
    pub basis: Digest,
    /// Digest of the swarm's definition and of what it starts from. When only the definition
    /// changes, the swarm keeps its work.
    pub inputs: Digest,
    pub generation: u32,
    pub start: CommitId,
    /// For each worker, the first model of its chain.
    pub workers: Vec<String>,
    pub max_attempts: u32,
    /// The task folder, from `queue.dir`.
    pub dir: Option<PathBuf>,
    /// The failed tasks that `resume --only` has named. None if the resume named none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_tasks: Option<Vec<String>>,
}

/// A check that ran and did not pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedCheck {
    pub command: String,
    /// How the command ended, such as "exited with code 1".
    pub how: String,
    pub output: String,
}

/// A task whose file another run left in `complete/` or `failed/`. This swarm's tasks may depend on
/// it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierTask {
    pub id: String,
    pub group: Option<String>,
    pub is_complete: bool,
}

/// A task that is being added to a swarm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewTask {
    pub task: Rc<Task>,
    /// The name of the task's file in the task folder, if it has one.
    pub file: Option<String>,
}

/// Who added a task.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskSource {
    /// The workflow lists it under `queue.tasks`.
    Workflow,
    /// Its file was found in the task folder.
    Folder,
    /// A person added it with `flow tasks add`.
    Person,
    Planner,
    /// flow added it, to mend a check that failed at the start.
    Repair,
    /// A worker proposed it in the reply to `call`.
    Worker {
        attempt: AttemptId,
        call: CallId,
    },
}

/// The merge of a batch's members, before it is checked.
#[derive(Default, Serialize, Deserialize)]
pub struct MergedBatch {
    /// None if every member conflicts.
    pub commit: Option<CommitId>,
    /// The members that the commit holds.
    #[serde(rename = "clean")]
    pub unconflicted: Vec<AttemptId>,
    pub conflicts: Vec<(AttemptId, MergeRejection)>,
}

/// How a batch of the merge queue ended. Its members that are not named here go back to waiting.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BatchEnd {
    /// The swarm's new commit, if anything merged.
    pub head: Option<CommitId>,
    pub merged: Vec<AttemptId>,
    /// The attempts that go back to their workers, each with the reason.
    pub returned: Vec<(AttemptId, MergeRejection)>,
    /// The attempts that failed the check together. They are tried again in halves, to find the one
    /// at fault.
    pub suspects: Vec<AttemptId>,
}

/// Why the merge queue sent work back.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeRejection {
    Conflict {
        files: Vec<String>,
    },
    /// The check failed on the merged work.
    Red(FailedCheck),
    /// The check could not be run.
    Unchecked {
        error: String,
    },
}

impl MergeRejection {
    /// The files in conflict. There are none if the check was the reason.
    pub fn files(&self) -> &[String] {
        if let Self::Conflict { files } = self {
            files
        } else {
            &[]
        }
    }
}

/// The way in which an attempt ended.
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
    /// Whether an attempt with this outcome completes its task.
    pub fn completes(self) -> bool {
        matches!(self, Self::Merged | Self::NoChanges)
    }
}

impl fmt::Display for AttemptOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What is recorded of an attempt that has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptEnd {
    pub outcome: AttemptOutcome,
    pub error: Option<String>,
    /// The worker's last commit.
    pub commit: Option<CommitId>,
    /// The ref that holds work which did not merge.
    pub kept_at: Option<String>,
    /// The start of the worker's last reply.
    pub reply: String,
    /// Whether the attempt's last review did not approve.
    pub is_unapproved: bool,
    /// Whether the worker can get no answer from any of its models, which is not held against the
    /// task.
    pub is_breakdown: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<Caveat>,
}

impl AttemptEnd {
    pub fn of(outcome: AttemptOutcome, rounds: Option<&Rounds>) -> Self {
        let last_review = rounds.and_then(|rounds| rounds.reviews.last());
        let reply = rounds.map_or("", |rounds| rounds.reply.trim());
        Self {
            outcome,
            error: None,
            commit: rounds.and_then(|rounds| rounds.head.clone()),
            kept_at: None,
            reply: text::head(reply, MAX_REPLY_BYTES).to_owned(),
            is_unapproved: last_review
                .is_some_and(|(_, review)| review.verdict != PanelVerdict::Approved),
            is_breakdown: false,
            caveats: rounds.map_or(Vec::new(), |rounds| rounds.caveats.clone()),
        }
    }
}
