//! The coordinator's choices: who gets which task, when the planner is asked, and what is merged next.

use jiff::Timestamp;

use super::{Coordinator, Halt};
use crate::compile::plan::Worker;
use crate::store::swarm::{Stage, SwarmEvent, SwarmState, TaskState};

impl Coordinator<'_> {
    /// Journals all that can begin now. Says whether there is work that only waits for a worker's rest to end.
    pub(super) fn decide(&self) -> Result<bool, Halt> {
        loop {
            let Some(choice) = self.next_choice() else {
                return Ok(self.is_work_ahead());
            };
            let claimed = match &choice {
                SwarmEvent::Assigned { task: Some(id), .. } => Some(id.clone()),
                _ => None,
            };
            match claimed {
                Some(id)
                    if self
                        .state()
                        .task(&id)
                        .is_some_and(|task| self.is_withdrawn(task)) =>
                {
                    self.record(SwarmEvent::TaskWithdrawn { id })?
                }
                Some(id) => self.record(choice).and_then(|()| self.file_away(&id))?,
                None => self.record(choice)?,
            }
        }
    }

    fn next_choice(&self) -> Option<SwarmEvent> {
        let state = &*self.state();
        let merges = &state.merges;
        let members = merges.suspects.front().unwrap_or(&merges.waiting);
        if merges.batch.is_none() && !members.is_empty() {
            return Some(SwarmEvent::BatchOpened {
                members: members.clone(),
            });
        }
        // Of those whose conflicts share a file only one could merge, so they take turns and each is paid for once.
        let is_contested = |file| {
            state
                .open
                .iter()
                .any(|id| state.attempt(*id).contested.contains(file))
        };
        let may_go_back = |id: &&_| match &state.attempt(**id).stage {
            Stage::Returned(setback) => !setback.files().iter().any(is_contested),
            _ => false,
        };
        if let Some(&attempt) = state.open.iter().find(may_go_back) {
            return Some(SwarmEvent::HandedBack { attempt });
        }
        // Each open attempt may hold a worktree, and one that queues for long starts from an old commit.
        if state.planning.asked.is_some() || state.open.len() >= 2 * self.engine.width.0 as usize {
            return None;
        }
        let now = Timestamp::now();
        let is_free = |&index: &usize| {
            state.workers[index].attempt.is_none() && !self.is_resting(state, index, now)
        };
        let free: Vec<usize> = self.active(state).filter(is_free).collect();
        if state.attempts.is_empty() && self.is_planner_due(state) {
            return Some(SwarmEvent::PlannerAsked);
        }
        let ready = if free.is_empty() && !state.open.is_empty() {
            return None;
        } else {
            state.ready()
        };
        if let Some((task, worker)) = ready
            .iter()
            .find_map(|task| Some((task, self.choose(state, task, &free)?)))
        {
            return Some(SwarmEvent::Assigned {
                task: Some(task.task.id.clone()),
                worker,
            });
        }
        let is_dry = state.open.is_empty()
            && ready
                .iter()
                .all(|task| self.fit_for(state, task).is_empty());
        if is_dry && self.is_planner_due(state) {
            return Some(SwarmEvent::PlannerAsked);
        }
        let worker = free
            .into_iter()
            .find(|&index| self.may_explore(state, index))?;
        (ready.is_empty() && state.waiting() == 0)
            .then_some(SwarmEvent::Assigned { task: None, worker })
    }

    /// An attempt outlives a reload that removes its worker, and goes to the last that is left.
    pub(super) fn worker(&self, index: usize) -> &Worker {
        &self.swarm.workers[index.min(self.swarm.workers.len() - 1)]
    }

    /// Those that have not retired or broken down.
    fn active(&self, state: &SwarmState) -> impl Iterator<Item = usize> {
        let is_active = |(worker, state): (&Worker, &crate::store::swarm::WorkerState)| {
            state.breakdown.is_none() && worker.max_tasks.is_none_or(|most| state.taken < most)
        };
        (0..self.swarm.workers.len())
            .filter(move |&index| is_active((self.worker(index), &state.workers[index])))
    }

    pub(super) fn has_workers(&self) -> bool {
        self.active(&self.state()).next().is_some()
    }

    fn is_resting(&self, state: &SwarmState, index: usize, now: Timestamp) -> bool {
        let rest = self.worker(index).wait_between;
        let rested = |since| now.duration_since(since).unsigned_abs();
        state.workers[index]
            .rests_since
            .is_some_and(|since| rested(since) < rest)
    }

    fn may_explore(&self, state: &SwarmState, index: usize) -> bool {
        self.worker(index).can_plan
            && !state.workers[index].is_dry
            && state.planning.error.is_none()
    }

    /// The workers that may take a task, busy or not: those with its role, and of them those that have not failed it.
    fn fit_for(&self, state: &SwarmState, task: &TaskState) -> Vec<usize> {
        let role = task
            .task
            .role
            .as_ref()
            .filter(|role| self.swarm.kinds().any(|kind| kind.roles.contains(role)));
        let has_role =
            |&index: &usize| role.is_none_or(|role| self.worker(index).roles.contains(role));
        let (tried, untried): (Vec<_>, Vec<_>) = self
            .active(state)
            .filter(has_role)
            .partition(|index| task.tried_by.contains(index));
        if untried.is_empty() { tried } else { untried }
    }

    /// Prefers another kind than those that failed it, then keeps specialists free, then spreads the work.
    fn choose(&self, state: &SwarmState, task: &TaskState, free: &[usize]) -> Option<usize> {
        let has_failed = |kind| {
            task.tried_by
                .iter()
                .any(|&other| std::ptr::eq(self.worker(other), kind))
        };
        let fit = self
            .fit_for(state, task)
            .into_iter()
            .filter(|index| free.binary_search(index).is_ok());
        fit.min_by_key(|&index| {
            (
                has_failed(self.worker(index)),
                self.worker(index).roles.len(),
                state.workers[index].taken,
            )
        })
    }

    fn is_planner_due(&self, state: &SwarmState) -> bool {
        let planning = &state.planning;
        self.swarm.planner.as_ref().is_some_and(|planner| {
            (planning.counted_calls == 0 || planning.has_news)
                && planning.counted_calls < planner.max_calls
                && planning.error.is_none()
                && self.active(state).next().is_some()
                && state.waiting() < planner.max_pending as usize
        })
    }

    /// It does not ask who rests now: a rest may have ended since the last choice was looked for.
    fn is_work_ahead(&self) -> bool {
        let state = &*self.state();
        let rests = |&index: &usize| {
            state.workers[index].attempt.is_none() && !self.worker(index).wait_between.is_zero()
        };
        let resting: Vec<usize> = self.active(state).filter(rests).collect();
        let has_room =
            state.planning.asked.is_none() && state.open.len() < 2 * self.engine.width.0 as usize;
        !resting.is_empty()
            && has_room
            && (state
                .ready()
                .iter()
                .any(|task| self.choose(state, task, &resting).is_some())
                || (resting.iter().any(|&index| self.may_explore(state, index))
                    && state.waiting() == 0))
    }
}
