//! The state of a swarm, as its events tell it. Its coordinator keeps no other state, so a resume
//! goes on from exactly here.

mod backlog;
mod figures;
mod fold;

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::rc::Rc;

use indexmap::IndexMap;
use jiff::Timestamp;

use crate::base::digest::Digest;
use crate::model::swarm::{
    AttemptEnd, AttemptId, EarlierTask, FailedCheck, MergeRejection, SwarmOpening, TaskSource,
};
use crate::model::task::Task;
use crate::model::{CallId, CommitId, Conclusion, Rounds, UnitPath};
pub use figures::{Figures, TaskFigures, WorkerFigures, worker_id};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskStatus {
    Pending,
    /// A worker has an attempt at the task under way.
    Current,
    Complete,
    Failed,
    /// The task is no longer wanted, as when its file was taken out of the task folder.
    Withdrawn,
}

/// The state of one of a swarm's tasks.
#[derive(Clone, Debug)]
pub struct TaskState {
    pub task: Rc<Task>,
    /// The name of the task's file in the task folder, if it has one.
    pub file: Option<String>,
    pub status: TaskStatus,
    /// Each status and text that the task has had, oldest first.
    history: Vec<TaskVersion>,
    pub attempts: Vec<AttemptId>,
    /// The worker of each attempt that counts towards `max_attempts`.
    pub tried_by: Vec<usize>,
    /// The attempt whose work the next attempt goes on from.
    pub continues_from: Option<AttemptId>,
    /// The attempt whose worker proposed the task. The task may build on that attempt's work, so it
    /// waits for that attempt to end.
    proposed_by: Option<AttemptId>,
    /// Who first added the task.
    source: Option<TaskSource>,
}

/// A task's status and text from one event on.
#[derive(Clone, Debug)]
struct TaskVersion {
    since_seq: u64,
    status: TaskStatus,
    task: Rc<Task>,
}

impl TaskState {
    fn set_status(&mut self, status: TaskStatus, seq: u64) {
        self.status = status;
        self.history.push(TaskVersion {
            since_seq: seq,
            status,
            task: self.task.clone(),
        });
    }

    /// Makes the task pending again, with all of its `max_attempts` ahead of it.
    fn requeue(&mut self, continues_from: Option<AttemptId>, seq: u64) {
        self.tried_by.clear();
        self.continues_from = continues_from;
        self.set_status(TaskStatus::Pending, seq);
    }

    /// The task's status and text as they were at event `seq`. None if it had not been added yet.
    pub fn status_at(&self, seq: u64) -> Option<(TaskStatus, &Task)> {
        let version = self
            .history
            .iter()
            .rfind(|version| version.since_seq <= seq)?;
        Some((version.status, &version.task))
    }

    /// Whether the task comes from the workflow's `queue.tasks`.
    pub fn is_listed(&self) -> bool {
        matches!(self.source, Some(TaskSource::Workflow))
    }

    /// Whether flow added the task, under `on_red_start: repair`.
    pub fn is_repair(&self) -> bool {
        matches!(self.source, Some(TaskSource::Repair))
    }
}

/// Where an attempt is on its way from its worker to the swarm's commit.
#[derive(Clone, Debug)]
pub enum Stage {
    /// Its worker has it. If the merge queue sent it back, this holds the reason.
    Working(Option<MergeRejection>),
    /// It is in the merge queue.
    Queued,
    /// The merge queue has rejected it, and it waits for its turn to go back to its worker.
    Returned(MergeRejection),
    Ended(AttemptEnd),
}

/// One worker's attempt at one task.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub path: UnitPath,
    /// The task. None for a worker that was called to find its own work.
    pub task: Option<Rc<Task>>,
    /// Whether the task is the repair of a check that failed at the start.
    pub is_repair: bool,
    /// The index of the worker.
    pub worker: usize,
    /// The event with which the attempt was assigned.
    pub seq: u64,
    /// The swarm's commit on which the attempt's work is built.
    pub base: CommitId,
    pub stage: Stage,
    /// The attempt's rounds, as they were when it last left its worker.
    pub rounds: Option<Rc<Rounds>>,
    /// How many of its rounds do not count against `max_rounds`.
    pub spare_rounds: u32,
    /// The files of the conflict that the worker is resolving.
    pub files_in_conflict: Vec<String>,
    /// Whether the merge queue has ever sent the attempt back to its worker.
    pub was_returned: bool,
    /// The start of the worker's reply from when the work was first approved.
    pub approved_reply: String,
    /// How many tasks the worker has proposed during the attempt.
    pub tasks_added: usize,
    pub started_at: Timestamp,
}

impl Attempt {
    /// How the attempt ended. None while it is under way.
    pub fn end(&self) -> Option<&AttemptEnd> {
        if let Stage::Ended(end) = &self.stage {
            Some(end)
        } else {
            None
        }
    }

    /// What messages call the attempt: its task's id, or a name such as `explore[1]`.
    pub fn label(&self) -> &str {
        self.task.as_ref().map_or(self.path.name(), |task| &task.id)
    }
}

/// The state of one of a swarm's workers.
#[derive(Clone, Debug, Default)]
pub struct WorkerState {
    /// The latest of the attempts that the worker has under way.
    pub attempt: Option<AttemptId>,
    /// How many attempts the worker has begun.
    pub taken: u32,
    /// When the worker's last attempt ended, which is when its `wait_between` began.
    pub rests_since: Option<Timestamp>,
    /// Whether the worker is no longer asked to find its own work, because such an attempt added
    /// and changed nothing, or too many of them failed.
    pub has_stopped_exploring: bool,
    /// The error of each attempt in which the worker was to find its own work, since the last such
    /// attempt that had none.
    pub failed_searches: Vec<String>,
    /// Why the worker can get no answer from any of its models, if it cannot.
    pub breakdown: Option<String>,
}

/// The state of a swarm's planner.
#[derive(Clone, Debug, Default)]
pub struct Planning {
    /// How many times the planner has been asked.
    pub calls: u32,
    /// How many of those times count towards `max_calls`.
    pub counted_calls: u32,
    /// The event with which the planner was asked, for as long as it has not answered.
    pub asked: Option<u64>,
    /// Whether an attempt has ended since the planner was last asked.
    pub has_news: bool,
    /// Why the planner's last call failed, if it did.
    pub error: Option<String>,
}

/// The state of a swarm's merge queue.
#[derive(Clone, Debug, Default)]
pub struct MergeQueue {
    /// The attempts that wait for a batch, in order.
    pub waiting: Vec<AttemptId>,
    /// The halves of batches that failed their check. Each becomes a batch, before any of `waiting`
    /// does.
    pub suspects: VecDeque<Vec<AttemptId>>,
    /// The members of the batch that is under way.
    pub batch: Option<Vec<AttemptId>>,
    /// How many batches have been opened.
    pub batches: u32,
    /// The event that opened the latest batch.
    pub opened_seq: u64,
}

/// The state of a swarm after some number of its events.
#[derive(Clone, Debug, Default)]
pub struct SwarmState {
    /// What the swarm last started from. None while it only holds tasks that were added before it
    /// began.
    pub opening: Option<SwarmOpening>,
    /// The swarm's commit, which holds all the work that has merged.
    pub head: Option<CommitId>,
    /// Whether the check has been run on `head`, as it is before any worker starts.
    pub is_start_checked: bool,
    /// How `head` fails the check, if it does. Only a starting commit can fail it, or work that
    /// merged under another check.
    pub red: Option<FailedCheck>,
    /// Whether some work was already complete when `head` was last checked by itself.
    pub was_checked_after_work: bool,
    /// The event with which the swarm was last opened.
    pub opened_seq: u64,
    /// A digest of each value that the swarm read from other phases, by the value's path. None if
    /// that was not recorded.
    pub data_read: Option<BTreeMap<String, Digest>>,
    /// The tasks that other runs left in the task folder.
    pub earlier: Vec<EarlierTask>,
    /// The tasks by id, in the order in which they were added.
    pub tasks: IndexMap<String, TaskState>,
    /// The id of the task that repairs the check, if one was added.
    repair_id: Option<String>,
    /// Every attempt, at the index that is its id.
    pub attempts: Vec<Attempt>,
    /// The attempts that have not ended.
    pub open: BTreeSet<AttemptId>,
    pub workers: Vec<WorkerState>,
    pub planning: Planning,
    pub merges: MergeQueue,
    /// The workers' calls whose proposed tasks have been added, so that a replay does not add them
    /// again.
    pub proposals_taken: HashSet<CallId>,
    pub is_closed: bool,
    /// Why each file that is left in `pending/` was skipped, once the swarm has closed.
    pub skipped_files: Vec<String>,
    /// The swarm's latest event.
    pub seq: u64,
}

impl SwarmState {
    /// Whether a task that is added now would be taken up, by this engine or by a resume. `ended`
    /// is the conclusion of the swarm's phase, if it has one.
    pub fn takes_tasks(&self, ended: Option<&Conclusion>) -> bool {
        match ended {
            None => !self.is_closed,
            Some(ended) => ended.has_failed() && !ended.may_fail,
        }
    }

    pub fn has_complete_work(&self) -> bool {
        self.attempts
            .iter()
            .any(|attempt| attempt.end().is_some_and(|end| end.outcome.completes()))
    }

    /// As [`has_complete_work`](Self::has_complete_work), without counting a repair.
    pub fn has_completed_a_task(&self) -> bool {
        let attempts = self.attempts.iter().filter(|attempt| !attempt.is_repair);
        let mut ends = attempts.filter_map(Attempt::end);
        ends.any(|end| end.outcome.completes())
    }

    /// Whether there has been an attempt at anything but a repair.
    pub fn has_begun_its_tasks(&self) -> bool {
        self.attempts.iter().any(|attempt| !attempt.is_repair)
    }

    /// The repair that is pending or under way, if there is one.
    pub fn unfinished_repair(&self) -> Option<&TaskState> {
        let repair = self.task(self.repair_id.as_ref()?)?;
        let is_unfinished = matches!(repair.status, TaskStatus::Pending | TaskStatus::Current);
        (is_unfinished && repair.is_repair()).then_some(repair)
    }

    pub fn attempt(&self, id: AttemptId) -> &Attempt {
        &self.attempts[id.0]
    }

    pub fn last_attempt(&self, task: &TaskState) -> Option<&Attempt> {
        task.attempts.last().map(|id| self.attempt(*id))
    }

    /// The tasks that have not been withdrawn.
    pub fn live_tasks(&self) -> impl Iterator<Item = &TaskState> {
        self.tasks
            .values()
            .filter(|task| task.status != TaskStatus::Withdrawn)
    }

    /// The task with this id, unless it has been withdrawn.
    pub fn task(&self, id: &str) -> Option<&TaskState> {
        self.tasks
            .get(id)
            .filter(|task| task.status != TaskStatus::Withdrawn)
    }

    pub fn added_by_people(&self) -> impl Iterator<Item = Rc<Task>> {
        self.live_tasks()
            .filter(|task| matches!(task.source, Some(TaskSource::Person)))
            .map(|state| state.task.clone())
    }

    /// Adds a task, or replaces the one with its id.
    pub fn put(
        &mut self,
        task: Rc<Task>,
        file: Option<String>,
        status: TaskStatus,
    ) -> &mut TaskState {
        let known = self
            .tasks
            .entry(task.id.clone())
            .or_insert_with(|| TaskState {
                task: task.clone(),
                file: None,
                status,
                history: Vec::new(),
                attempts: Vec::new(),
                tried_by: Vec::new(),
                continues_from: None,
                proposed_by: None,
                source: None,
            });
        known.task = task;
        known.file = file;
        known.tried_by.clear();
        known.continues_from = None;
        known.set_status(status, self.seq);
        known
    }
}
