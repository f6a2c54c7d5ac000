//! How each event changes a swarm's state.

use std::rc::Rc;

use jiff::Timestamp;

use super::{
    Attempt, AttemptEnd, AttemptId, AttemptOutcome, BatchEnd, NewTask, Opening, Planning, Setback,
    Stage, SwarmEvent, SwarmState, TaskSource, TaskStatus, WorkerState,
};
use crate::store::conclusion::Rounds;
use crate::store::path::UnitPath;

impl SwarmState {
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
                (self.is_start_checked, self.red) = (true, red.clone())
            }
            SwarmEvent::EarlierTasks { tasks } => self.earlier.clone_from(tasks),
            SwarmEvent::TasksAdded { tasks, source } => self.add(tasks, *source),
            SwarmEvent::TaskWithdrawn { id } => {
                self.tasks
                    .get_mut(id)
                    .into_iter()
                    .for_each(|task| task.set(TaskStatus::Withdrawn, seq));
            }
            SwarmEvent::TaskRequeued { id } => {
                let failed = self
                    .tasks
                    .get_mut(id)
                    .filter(|task| task.status == TaskStatus::Failed);
                failed.into_iter().for_each(|task| task.requeue(None, seq));
            }
            SwarmEvent::PlannerAsked => {
                let Planning {
                    calls,
                    counted_calls,
                    ..
                } = self.planning;
                self.planning = Planning {
                    calls: calls + 1,
                    counted_calls: counted_calls + 1,
                    asked: Some(seq),
                    ..Planning::default()
                };
            }
            SwarmEvent::PlannerFailed { error } => {
                (self.planning.asked, self.planning.error) = (None, Some(error.clone()))
            }
            SwarmEvent::Assigned { task, worker } => {
                self.assign(path, task.as_deref(), *worker, at)
            }
            SwarmEvent::Submitted { attempt, rounds } => {
                if let Some(submitted) = self.attempts.get_mut(attempt.0) {
                    (submitted.stage, submitted.rounds) = (Stage::Queued, Some(rounds.clone()));
                    if !submitted.was_returned {
                        crate::text::head(rounds.reply.trim(), 4000)
                            .clone_into(&mut submitted.account);
                    }
                    self.merges.waiting.push(*attempt);
                }
            }
            SwarmEvent::BatchOpened { members } => {
                let merges = &mut self.merges;
                merges.suspects.retain(|suspects| suspects != members);
                merges.waiting.retain(|waiting| !members.contains(waiting));
                (merges.batch, merges.batches, merges.opened_seq) =
                    (Some(members.clone()), merges.batches + 1, seq);
            }
            SwarmEvent::BatchEnded(end) => self.end_batch(end, at),
            SwarmEvent::HandedBack { attempt } => self.hand_back(*attempt),
            SwarmEvent::AttemptEnded {
                attempt,
                end,
                rounds,
            } => self.end_attempt(*attempt, end, rounds.clone(), at),
            SwarmEvent::Closed { unfit } => (self.is_closed, self.unfit) = (true, unfit.clone()),
        }
    }

    fn open(&mut self, opening: &Opening) {
        match self.opening.take() {
            Some(before) if before.basis != opening.basis => {
                let added: Vec<_> = self
                    .added_by_people()
                    .map(|task| NewTask { task, file: None })
                    .collect();
                *self = Self {
                    seq: self.seq,
                    ..Self::default()
                };
                self.add(&added, TaskSource::Person);
            }
            Some(before) => {
                if before.inputs != opening.inputs {
                    (self.is_start_checked, self.planning.counted_calls) = (false, 0);
                }
                if self.is_closed
                    && (before.generation != opening.generation || before.inputs != opening.inputs)
                {
                    self.try_again();
                }
            }
            None => {}
        }
        self.workers.resize(
            self.workers.len().max(opening.workers.len()),
            WorkerState::default(),
        );
        // Whoever resumed the run may have logged in meanwhile.
        self.workers
            .iter_mut()
            .for_each(|worker| worker.breakdown = None);
        self.head.get_or_insert_with(|| opening.start.clone());
        (self.opening, self.is_closed, self.unfit) = (Some(opening.clone()), false, Vec::new());
    }

    fn try_again(&mut self) {
        for task in self
            .tasks
            .values_mut()
            .filter(|task| task.status == TaskStatus::Failed)
        {
            let has_work = |id: &AttemptId| self.attempts[id.0].rounds.is_some();
            task.requeue(task.attempts.last().copied().filter(has_work), self.seq);
        }
        self.workers.fill(WorkerState::default());
        self.is_start_checked &= self.red.is_none();
        if self.planning.error.take().is_some() {
            (self.planning.counted_calls, self.planning.has_news) =
                (self.planning.counted_calls.saturating_sub(1), true);
        }
    }

    fn add(&mut self, tasks: &[NewTask], source: TaskSource) {
        let mut follows = None;
        match source {
            TaskSource::Planner => self.planning.asked = None,
            TaskSource::Worker { attempt, call } => {
                self.heeded.insert(call);
                follows = self
                    .attempts
                    .get_mut(attempt.0)
                    .map(|by| by.tasks_added += tasks.len())
                    .map(|()| attempt);
            }
            TaskSource::Workflow | TaskSource::Folder | TaskSource::Person => {}
        }
        for NewTask { task, file } in tasks {
            if self
                .task(&task.id)
                .is_none_or(|known| known.status != TaskStatus::Current)
            {
                let added = self.put(task.clone(), file.clone(), TaskStatus::Pending);
                added.follows = follows;
                added.source.get_or_insert(source);
            }
        }
    }

    fn assign(&mut self, swarm: &UnitPath, task: Option<&str>, worker: usize, at: Timestamp) {
        let (id, seq) = (AttemptId(self.attempts.len()), self.seq);
        let (Some(head), Some(state)) = (self.head.clone(), self.workers.get_mut(worker)) else {
            return;
        };
        (state.attempt, state.taken) = (Some(id), state.taken + 1);
        let mut task = task.and_then(|task| self.tasks.get_mut(task));
        let path = match &mut task {
            Some(task) => {
                task.set(TaskStatus::Current, seq);
                task.attempts.push(id);
                swarm
                    .task(&task.task.id)
                    .attempt(task.attempts.len() as u32)
            }
            None => swarm.part(
                "explore",
                self.attempts
                    .iter()
                    .filter(|other| other.task.is_none())
                    .count() as u32
                    + 1,
            ),
        };
        let earlier = task
            .as_ref()
            .and_then(|task| self.attempts.get(task.picks_up?.0));
        let rounds = earlier.and_then(|earlier| earlier.rounds.clone());
        let attempt = Attempt {
            path,
            task: task.map(|task| task.task.clone()),
            worker,
            seq,
            base: earlier.map_or(head, |earlier| earlier.base.clone()),
            stage: Stage::Working(None),
            spare_rounds: rounds.as_ref().map_or(0, |rounds| {
                rounds.done - u32::from(!rounds.is_workers_turn())
            }),
            rounds,
            contested: Vec::new(),
            was_returned: false,
            account: String::new(),
            tasks_added: 0,
            started_at: at,
        };
        self.attempts.push(attempt);
        self.open.insert(id);
    }

    fn end_batch(&mut self, end: &BatchEnd, at: Timestamp) {
        let mut members = self.merges.batch.take().unwrap_or_default();
        if let Some(head) = &end.head {
            (self.head, self.red) = (Some(head.clone()), None);
        }
        for &id in &end.merged {
            let Some(rounds) = self
                .attempts
                .get(id.0)
                .and_then(|attempt| attempt.rounds.clone())
            else {
                continue;
            };
            let reply = std::mem::take(&mut self.attempts[id.0].account);
            self.end_attempt(
                id,
                &AttemptEnd {
                    reply,
                    ..AttemptEnd::of(AttemptOutcome::Merged, Some(&rounds))
                },
                None,
                at,
            );
        }
        for (id, setback) in &end.returned {
            if let Some(attempt) = self.attempts.get_mut(id.0) {
                (attempt.stage, attempt.contested) = (Stage::Returned(setback.clone()), Vec::new());
            }
        }
        let (first, second) = end.suspects.split_at(end.suspects.len().div_ceil(2));
        [second, first]
            .iter()
            .filter(|half| !half.is_empty())
            .for_each(|half| self.merges.suspects.push_front(half.to_vec()));
        members.retain(|id| {
            self.attempts
                .get(id.0)
                .is_some_and(|attempt| matches!(attempt.stage, Stage::Queued))
                && !end.suspects.contains(id)
        });
        self.merges.waiting.splice(0..0, members);
    }

    fn hand_back(&mut self, id: AttemptId) {
        let (Some(attempt), Some(head)) = (self.attempts.get_mut(id.0), self.head.clone()) else {
            return;
        };
        let Stage::Returned(setback) = attempt.stage.clone() else {
            return;
        };
        attempt.contested = setback.files().to_vec();
        attempt.spare_rounds += u32::from(matches!(setback, Setback::Conflict { .. }));
        (attempt.stage, attempt.base, attempt.was_returned) =
            (Stage::Working(Some(setback)), head, true);
    }

    fn end_attempt(
        &mut self,
        id: AttemptId,
        end: &AttemptEnd,
        rounds: Option<Rc<Rounds>>,
        at: Timestamp,
    ) {
        let Some(attempt) = self
            .attempts
            .get_mut(id.0)
            .filter(|_| self.open.remove(&id))
        else {
            return;
        };
        (attempt.stage, attempt.rounds) = (Stage::Ended(end.clone()), rounds);
        self.planning.has_news = true;
        let max_attempts = self
            .opening
            .as_ref()
            .map_or(1, |opening| opening.max_attempts);
        let worker = &mut self.workers[attempt.worker];
        (worker.attempt, worker.rests_since) = (None, Some(at));
        worker.breakdown = end.error.clone().filter(|_| end.is_breakdown);
        let Some(task) = attempt
            .task
            .as_ref()
            .and_then(|task| self.tasks.get_mut(&task.id))
        else {
            match &end.error {
                Some(error) => worker
                    .failed_searches
                    .extend((!end.is_breakdown).then(|| error.clone())),
                None => worker.failed_searches.clear(),
            }
            let found_nothing =
                end.outcome == AttemptOutcome::NoChanges && attempt.tasks_added == 0;
            worker.is_dry = found_nothing || worker.failed_searches.len() >= max_attempts as usize;
            return;
        };
        // Work that only lacks a verdict, or whose worker broke down, is not paid for again.
        let is_unjudged = |rounds: &Rc<Rounds>| end.is_breakdown || !rounds.is_workers_turn();
        task.picks_up = attempt
            .rounds
            .as_ref()
            .is_some_and(is_unjudged)
            .then_some(id);
        task.tried_by
            .extend((!end.is_breakdown).then_some(attempt.worker));
        let status = match end.outcome {
            AttemptOutcome::Merged | AttemptOutcome::NoChanges => TaskStatus::Complete,
            _ if task.tried_by.len() >= max_attempts as usize => TaskStatus::Failed,
            _ => TaskStatus::Pending,
        };
        task.set(status, self.seq);
    }
}
