//! How each event changes the state of a swarm.

use std::rc::Rc;

use jiff::Timestamp;

use super::{Attempt, Planning, Stage, SwarmState, TaskState, TaskStatus, WorkerState};
use crate::base::digest::Digest;
use crate::base::text;
use crate::model::swarm::{
    AttemptEnd, AttemptId, AttemptOutcome, BatchEnd, MergeRejection, NewTask, SwarmEvent,
    SwarmOpening, TaskSource,
};
use crate::model::{CommitId, Rounds, Segment, UnitPath};

/// How much is kept of the reply with which an attempt was first approved.
const MAX_APPROVED_REPLY_BYTES: usize = 4000;

impl SwarmState {
    /// Applies the next event of the swarm at `path`.
    pub(in crate::store) fn apply(
        &mut self,
        path: &UnitPath,
        event: &SwarmEvent,
        seq: u64,
        at: Timestamp,
    ) {
        self.seq = seq;
        match event {
            SwarmEvent::Opened(opening) => self.open(opening),
            SwarmEvent::StartChecked { red } => {
                self.is_start_checked = true;
                self.red.clone_from(red);
                self.was_checked_after_work = self.has_complete_work();
            }
            SwarmEvent::EarlierTasks { tasks } => self.earlier.clone_from(tasks),
            SwarmEvent::TasksAdded { tasks, source } => self.add_tasks(tasks, *source),
            SwarmEvent::TasksFoundDone { tasks, source } => {
                for NewTask { task, file } in tasks {
                    let done = self.put(task.clone(), file.clone(), TaskStatus::Complete);
                    done.source = Some(*source);
                }
            }
            SwarmEvent::TaskWithdrawn { id } => {
                if let Some(task) = self.tasks.get_mut(id) {
                    task.set_status(TaskStatus::Withdrawn, seq);
                }
            }
            SwarmEvent::TaskRequeued { id } => {
                if let Some(task) = self.tasks.get_mut(id)
                    && task.status == TaskStatus::Failed
                {
                    task.requeue(None, seq);
                }
            }
            SwarmEvent::PlannerAsked => {
                self.planning = Planning {
                    calls: self.planning.calls + 1,
                    counted_calls: self.planning.counted_calls + 1,
                    asked: Some(seq),
                    has_news: false,
                    error: None,
                };
            }
            SwarmEvent::PlannerFailed { error } => {
                self.planning.asked = None;
                self.planning.error = Some(error.clone());
            }
            SwarmEvent::Assigned { task, worker } => {
                self.assign(path, task.as_deref(), *worker, at)
            }
            SwarmEvent::Submitted { attempt, rounds } => self.submit(*attempt, rounds),
            SwarmEvent::BatchOpened { members } => self.open_batch(members),
            SwarmEvent::BatchEnded(end) => self.end_batch(end, at),
            SwarmEvent::HandedBack { attempt } => self.hand_back(*attempt),
            SwarmEvent::AttemptEnded {
                attempt,
                end,
                rounds,
            } => {
                self.end_attempt(*attempt, end, rounds.clone(), at);
            }
            SwarmEvent::Closed { skipped_files } => {
                self.is_closed = true;
                self.skipped_files.clone_from(skipped_files);
            }
        }
    }

    /// Makes the next opening with `start_digest` go on from `head`, and not begin afresh.
    pub(in crate::store) fn carry_over(
        &mut self,
        start_digest: &Digest,
        start: &CommitId,
        head: &CommitId,
    ) {
        if let Some(opening) = &mut self.opening {
            opening.basis = start_digest.clone();
            opening.start = start.clone();
            self.head = Some(head.clone());
        }
    }

    /// Has a failed task go on from its last attempt, whose work a person has edited.
    pub(in crate::store) fn requeue_edited_task(&mut self, id: &str, seq: u64) {
        if let Some(task) = self.tasks.get_mut(id)
            && matches!(task.status, TaskStatus::Failed | TaskStatus::Pending)
        {
            task.requeue(task.attempts.last().copied(), seq);
        }
    }

    fn open(&mut self, opening: &SwarmOpening) {
        match self.opening.take() {
            Some(before) if before.basis != opening.basis => self.begin_afresh(),
            Some(before) => {
                let has_changed = before.inputs != opening.inputs;
                if has_changed {
                    self.is_start_checked = false;
                    self.planning.counted_calls = 0;
                }
                let is_retried =
                    self.is_closed && (has_changed || before.generation != opening.generation);
                match &opening.only_tasks {
                    Some(ids) => self.retry_tasks(|task| ids.contains(&task.task.id)),
                    None => self.retry_tasks(|_| is_retried),
                }
                if is_retried {
                    self.retry_all_but_tasks();
                }
            }
            None => {}
        }
        if self.workers.len() < opening.workers.len() {
            self.workers
                .resize(opening.workers.len(), WorkerState::default());
        }
        // Whoever resumed the run may have logged in meanwhile.
        for worker in &mut self.workers {
            worker.breakdown = None;
        }
        self.head.get_or_insert_with(|| opening.start.clone());
        self.opened_seq = self.seq;
        self.opening = Some(opening.clone());
        self.is_closed = false;
        self.skipped_files.clear();
    }

    /// Forgets everything but the tasks that people added.
    fn begin_afresh(&mut self) {
        let kept: Vec<NewTask> = self
            .added_by_people()
            .map(|task| NewTask { task, file: None })
            .collect();
        *self = Self {
            seq: self.seq,
            ..Self::default()
        };
        self.add_tasks(&kept, TaskSource::Person);
    }

    /// Gives another chance to the failed tasks that are chosen.
    fn retry_tasks(&mut self, is_chosen: impl Fn(&TaskState) -> bool) {
        for task in self.tasks.values_mut() {
            // Another repair is added if the check still fails.
            if task.status == TaskStatus::Failed && !task.is_repair() && is_chosen(task) {
                let last_attempt = task.attempts.last().copied();
                let with_work = last_attempt.filter(|id| self.attempts[id.0].rounds.is_some());
                task.requeue(with_work, self.seq);
            }
        }
    }

    /// Gives another chance to the workers, a failed start check and a failed planner.
    fn retry_all_but_tasks(&mut self) {
        self.workers.fill(WorkerState::default());
        if self.red.is_some() {
            self.is_start_checked = false;
        }
        if self.planning.error.is_some() {
            self.planning.error = None;
            self.planning.counted_calls = self.planning.counted_calls.saturating_sub(1);
            self.planning.has_news = true;
        }
    }

    /// Adds tasks as pending. Each replaces any task with its id, unless a worker has that one.
    fn add_tasks(&mut self, tasks: &[NewTask], source: TaskSource) {
        let mut proposed_by = None;
        match source {
            TaskSource::Planner => self.planning.asked = None,
            TaskSource::Worker { attempt: id, call } => {
                self.proposals_taken.insert(call);
                if let Some(attempt) = self.attempts.get_mut(id.0) {
                    attempt.tasks_added += tasks.len();
                    proposed_by = Some(id);
                }
            }
            TaskSource::Repair => self.repair_id = tasks.first().map(|new| new.task.id.clone()),
            TaskSource::Workflow | TaskSource::Folder | TaskSource::Person => {}
        }
        for NewTask { task, file } in tasks {
            let known = self.task(&task.id);
            if known.is_some_and(|known| known.status == TaskStatus::Current) {
                continue;
            }
            let added = self.put(task.clone(), file.clone(), TaskStatus::Pending);
            added.proposed_by = proposed_by;
            // A task that takes the id of a repair is a task like any other.
            if added.is_repair() || added.source.is_none() {
                added.source = Some(source);
            }
        }
    }

    /// Begins an attempt by `worker` at the task `task_id`, or at finding its own work.
    fn assign(&mut self, swarm: &UnitPath, task_id: Option<&str>, worker: usize, at: Timestamp) {
        let Some(head) = self.head.clone() else {
            return;
        };
        let Some(worker_state) = self.workers.get_mut(worker) else {
            return;
        };
        let id = AttemptId(self.attempts.len());
        worker_state.attempt = Some(id);
        let mut task = task_id.and_then(|task_id| self.tasks.get_mut(task_id));
        let is_repair = task.as_ref().is_some_and(|task| task.is_repair());
        if !is_repair {
            worker_state.taken += 1;
        }

        let path = match &mut task {
            Some(task) => {
                task.set_status(TaskStatus::Current, self.seq);
                task.attempts.push(id);
                swarm
                    .task(&task.task.id)
                    .nth_try(task.attempts.len() as u32)
            }
            None => {
                let without_task = self.attempts.iter().filter(|other| other.task.is_none());
                swarm.join(Segment::Explore(without_task.count() as u32 + 1))
            }
        };
        let continued_id = task.as_ref().and_then(|task| task.continues_from);
        let continued = continued_id.and_then(|id| self.attempts.get(id.0));
        let rounds = continued.and_then(|continued| continued.rounds.clone());
        // The rounds of the continued attempt are not held against this one, except for a round
        // that still lacks its check or its review.
        let spare_rounds = match &rounds {
            None => 0,
            Some(rounds) if rounds.is_authors_turn() => rounds.done,
            Some(rounds) => rounds.done - 1,
        };
        let attempt = Attempt {
            path,
            task: task.map(|task| task.task.clone()),
            is_repair,
            worker,
            seq: self.seq,
            base: continued.map_or(head, |continued| continued.base.clone()),
            stage: Stage::Working(None),
            rounds,
            spare_rounds,
            files_in_conflict: Vec::new(),
            was_returned: false,
            approved_reply: String::new(),
            tasks_added: 0,
            started_at: at,
        };
        self.attempts.push(attempt);
        self.open.insert(id);
    }

    fn submit(&mut self, id: AttemptId, rounds: &Rc<Rounds>) {
        let Some(attempt) = self.attempts.get_mut(id.0) else {
            return;
        };
        attempt.stage = Stage::Queued;
        attempt.rounds = Some(rounds.clone());
        if !attempt.was_returned {
            attempt.approved_reply =
                text::head(rounds.reply.trim(), MAX_APPROVED_REPLY_BYTES).to_owned();
        }
        self.merges.waiting.push(id);
    }

    fn open_batch(&mut self, members: &[AttemptId]) {
        let queue = &mut self.merges;
        queue.suspects.retain(|suspects| suspects != members);
        queue.waiting.retain(|waiting| !members.contains(waiting));
        queue.batch = Some(members.to_vec());
        queue.batches += 1;
        queue.opened_seq = self.seq;
    }

    fn end_batch(&mut self, end: &BatchEnd, at: Timestamp) {
        let mut members = self.merges.batch.take().unwrap_or_default();
        if let Some(head) = &end.head {
            self.head = Some(head.clone());
            self.red = None;
        }
        for &id in &end.merged {
            self.end_merged_attempt(id, at);
        }
        for (id, rejection) in &end.returned {
            if let Some(attempt) = self.attempts.get_mut(id.0) {
                attempt.stage = Stage::Returned(rejection.clone());
                attempt.files_in_conflict.clear();
            }
        }
        let (first_half, second_half) = end.suspects.split_at(end.suspects.len().div_ceil(2));
        for half in [second_half, first_half] {
            if !half.is_empty() {
                self.merges.suspects.push_front(half.to_vec());
            }
        }
        // The members that the event says nothing of go back to the front of the queue.
        let is_queued = |id: &AttemptId| {
            let attempt = self.attempts.get(id.0);
            attempt.is_some_and(|attempt| matches!(attempt.stage, Stage::Queued))
        };
        members.retain(|id| is_queued(id) && !end.suspects.contains(id));
        self.merges.waiting.splice(0..0, members);
    }

    fn end_merged_attempt(&mut self, id: AttemptId, at: Timestamp) {
        let Some(attempt) = self.attempts.get_mut(id.0) else {
            return;
        };
        let Some(rounds) = &attempt.rounds else {
            return;
        };
        let mut end = AttemptEnd::of(AttemptOutcome::Merged, Some(rounds));
        end.reply = std::mem::take(&mut attempt.approved_reply);
        self.end_attempt(id, &end, None, at);
    }

    /// Gives an attempt that the merge queue rejected back to its worker.
    fn hand_back(&mut self, id: AttemptId) {
        let Some(head) = self.head.clone() else {
            return;
        };
        let Some(attempt) = self.attempts.get_mut(id.0) else {
            return;
        };
        let Stage::Returned(rejection) = attempt.stage.clone() else {
            return;
        };
        attempt.files_in_conflict = rejection.files().to_vec();
        if matches!(rejection, MergeRejection::Conflict { .. }) {
            attempt.spare_rounds += 1;
        }
        attempt.stage = Stage::Working(Some(rejection));
        attempt.base = head;
        attempt.was_returned = true;
    }

    fn end_attempt(
        &mut self,
        id: AttemptId,
        end: &AttemptEnd,
        rounds: Option<Rc<Rounds>>,
        at: Timestamp,
    ) {
        let was_open = self.open.remove(&id);
        if !was_open {
            return;
        }
        // A worker has several attempts if it took one while another waited for an answer.
        let has_same_worker =
            |other: &AttemptId| self.attempt(*other).worker == self.attempt(id).worker;
        let other_attempt = self.open.iter().copied().rfind(has_same_worker);
        let attempt = &mut self.attempts[id.0];
        attempt.stage = Stage::Ended(end.clone());
        attempt.rounds = rounds;
        self.planning.has_news = true;

        let worker = &mut self.workers[attempt.worker];
        worker.attempt = other_attempt;
        worker.rests_since = Some(at);
        worker.breakdown = if end.is_breakdown {
            end.error.clone()
        } else {
            None
        };

        let max_attempts = self
            .opening
            .as_ref()
            .map_or(1, |opening| opening.max_attempts as usize);
        let task = attempt.task.as_ref();
        match task.and_then(|task| self.tasks.get_mut(&task.id)) {
            Some(task) => {
                task.count_attempt(id, attempt, end);
                task.set_status(task.status_after(end, max_attempts), self.seq);
            }
            None => worker.count_exploration(attempt, end, max_attempts),
        }
    }
}

impl TaskState {
    /// Notes an attempt at this task that has ended.
    fn count_attempt(&mut self, id: AttemptId, attempt: &Attempt, end: &AttemptEnd) {
        // Work that only lacks a verdict, or whose worker broke down, is not paid for again.
        let is_worth_continuing = match &attempt.rounds {
            Some(rounds) => end.is_breakdown || !rounds.is_authors_turn(),
            None => false,
        };
        self.continues_from = is_worth_continuing.then_some(id);
        if !end.is_breakdown {
            self.tried_by.push(attempt.worker);
        }
    }

    fn status_after(&self, end: &AttemptEnd, max_attempts: usize) -> TaskStatus {
        let max_attempts = if self.is_repair() { 1 } else { max_attempts };
        if end.outcome.completes() {
            TaskStatus::Complete
        } else if self.tried_by.len() >= max_attempts {
            TaskStatus::Failed
        } else {
            TaskStatus::Pending
        }
    }
}

impl WorkerState {
    /// Notes the end of an attempt in which this worker was to find its own work.
    fn count_exploration(&mut self, attempt: &Attempt, end: &AttemptEnd, max_attempts: usize) {
        match &end.error {
            None => self.failed_searches.clear(),
            Some(_) if end.is_breakdown => {}
            Some(error) => self.failed_searches.push(error.clone()),
        }
        let found_nothing = end.outcome == AttemptOutcome::NoChanges && attempt.tasks_added == 0;
        self.has_stopped_exploring = found_nothing || self.failed_searches.len() >= max_attempts;
    }
}
