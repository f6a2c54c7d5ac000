//! A swarm as its events tell it. Its coordinator keeps no other state, so a resume goes on from exactly here.

mod backlog;
mod event;
mod figures;
mod fold;

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::rc::Rc;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::conclusion::Rounds;
use super::path::UnitPath;
use crate::git::CommitId;
use crate::runner::CallId;
use crate::workflow::task::Task;
pub use event::{
    AttemptEnd, AttemptId, AttemptOutcome, BatchEnd, EarlierTask, NewTask, Opening, RedCheck,
    Setback, SwarmEvent, TaskSource,
};
pub use figures::{Figures, TaskFigures, WorkerFigures, worker_id};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskStatus {
    Pending,
    Current,
    Complete,
    Failed,
    /// Its file was taken out of the folder.
    Withdrawn,
}

#[derive(Clone, Debug)]
pub struct TaskState {
    pub task: Rc<Task>,
    /// Its name in the queue's folder.
    pub file: Option<String>,
    pub status: TaskStatus,
    /// Each status and text, with the event that brought it.
    history: Vec<(u64, TaskStatus, Rc<Task>)>,
    pub attempts: Vec<AttemptId>,
    /// The workers of the attempts that count towards `max_attempts`.
    pub tried_by: Vec<usize>,
    /// The attempt whose work the next one goes on from.
    pub picks_up: Option<AttemptId>,
    /// The attempt that proposed it, whose own work it may build on.
    follows: Option<AttemptId>,
    /// Who first added it.
    source: Option<TaskSource>,
}

impl TaskState {
    fn set(&mut self, status: TaskStatus, seq: u64) {
        self.status = status;
        self.history.push((seq, status, self.task.clone()));
    }

    fn requeue(&mut self, picks_up: Option<AttemptId>, seq: u64) {
        (self.tried_by, self.picks_up) = (Vec::new(), picks_up);
        self.set(TaskStatus::Pending, seq);
    }

    /// With its text at the time. None before it was added.
    pub fn status_at(&self, seq: u64) -> Option<(TaskStatus, &Task)> {
        self.history
            .iter()
            .rfind(|(since, ..)| *since <= seq)
            .map(|(_, status, task)| (*status, &**task))
    }

    /// Whether it comes from `queue.tasks`.
    pub fn is_listed(&self) -> bool {
        matches!(self.source, Some(TaskSource::Workflow))
    }
}

#[derive(Clone, Debug)]
pub enum Stage {
    /// With what the merge queue sent it back for, if it did.
    Working(Option<Setback>),
    Queued,
    /// It waits for its turn to put this right.
    Returned(Setback),
    Ended(AttemptEnd),
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub path: UnitPath,
    /// None for a worker that was called to find its own work.
    pub task: Option<Rc<Task>>,
    pub worker: usize,
    pub seq: u64,
    /// The swarm's commit that its work is built on.
    pub base: CommitId,
    pub stage: Stage,
    /// As they were when it last left its worker.
    pub rounds: Option<Rc<Rounds>>,
    /// Rounds that do not count against `max_rounds`.
    pub spare_rounds: u32,
    /// The files of the conflict that it is resolving.
    pub contested: Vec<String>,
    pub was_returned: bool,
    /// The start of the reply with which it was first approved.
    pub account: String,
    pub tasks_added: usize,
    pub started_at: Timestamp,
}

impl Attempt {
    pub fn end(&self) -> Option<&AttemptEnd> {
        if let Stage::Ended(end) = &self.stage {
            Some(end)
        } else {
            None
        }
    }

    pub fn label(&self) -> &str {
        self.task.as_ref().map_or(self.path.name(), |task| &task.id)
    }
}

#[derive(Clone, Debug, Default)]
pub struct WorkerState {
    pub attempt: Option<AttemptId>,
    pub taken: u32,
    pub rests_since: Option<Timestamp>,
    /// It is not to be called with no task again: such a call added and changed nothing, or too many failed.
    pub is_dry: bool,
    /// Why each such call failed, since the last that did not.
    pub failed_searches: Vec<String>,
    /// Why it can get no answer from any of its models.
    pub breakdown: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Planning {
    pub calls: u32,
    /// Those that count towards `max_calls`.
    pub counted_calls: u32,
    /// The event that asked it, while it has not answered.
    pub asked: Option<u64>,
    /// An attempt has ended since it was last asked.
    pub has_news: bool,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct MergeQueue {
    pub waiting: Vec<AttemptId>,
    /// The parts of red batches, which go first.
    pub suspects: VecDeque<Vec<AttemptId>>,
    pub batch: Option<Vec<AttemptId>>,
    pub batches: u32,
    /// The event that opened the latest batch.
    pub opened_seq: u64,
}

#[derive(Clone, Debug, Default)]
pub struct SwarmState {
    /// None while it only holds tasks that were added before it began.
    pub opening: Option<Opening>,
    pub head: Option<CommitId>,
    pub is_start_checked: bool,
    /// How `head` fails the check. Only a starting commit can.
    pub red: Option<RedCheck>,
    pub earlier: Vec<EarlierTask>,
    pub tasks: IndexMap<String, TaskState>,
    pub attempts: Vec<Attempt>,
    pub open: BTreeSet<AttemptId>,
    pub workers: Vec<WorkerState>,
    pub planning: Planning,
    pub merges: MergeQueue,
    /// The calls whose proposed tasks have been queued.
    pub heeded: HashSet<CallId>,
    pub is_closed: bool,
    /// Why files were skipped, once it has closed.
    pub unfit: Vec<String>,
    /// Its latest event.
    pub seq: u64,
}

impl SwarmState {
    /// Whether a task that is added now would be taken up, by this engine or by a resume.
    pub fn takes_tasks(&self, ended: Option<&super::Conclusion>) -> bool {
        ended.map_or(!self.is_closed, |ended| {
            ended.has_failed() && !ended.may_fail
        })
    }

    pub fn attempt(&self, id: AttemptId) -> &Attempt {
        &self.attempts[id.0]
    }

    pub fn last_attempt(&self, task: &TaskState) -> Option<&Attempt> {
        task.attempts.last().map(|id| self.attempt(*id))
    }

    pub fn live_tasks(&self) -> impl Iterator<Item = &TaskState> {
        self.tasks
            .values()
            .filter(|task| task.status != TaskStatus::Withdrawn)
    }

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
                picks_up: None,
                follows: None,
                source: None,
            });
        (known.task, known.file, known.tried_by, known.picks_up) = (task, file, Vec::new(), None);
        known.set(status, self.seq);
        known
    }
}
