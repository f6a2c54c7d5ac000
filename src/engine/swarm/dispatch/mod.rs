//! The coordinator's choices: what is merged next, who gets which task, and when the planner is
//! asked. They are plain functions of the swarm's state.

#[cfg(test)]
mod tests;

use jiff::Timestamp;

use crate::language::plan::{Swarm, Worker};
use crate::model::swarm::{AttemptId, SwarmEvent};
use crate::store::swarm::{Stage, SwarmState, TaskState, TaskStatus};

/// Makes the choices for a swarm in one state. A worker is named by its index.
pub struct Dispatcher<'a> {
    pub swarm: &'a Swarm,
    pub state: &'a SwarmState,
    /// How many calls to agents can run at once.
    pub agents_at_once: u32,
    /// The attempts that wait for a person's answer, and let other work take their places.
    pub asking: Vec<AttemptId>,
}

/// The definition of the worker at `index`. An attempt outlives a reload that removes its worker,
/// and then goes to the last worker that is left.
pub fn worker_at(swarm: &Swarm, index: usize) -> &Worker {
    &swarm.workers[index.min(swarm.workers.len() - 1)]
}

impl Dispatcher<'_> {
    /// The next thing to begin. None if nothing can until something ends, or time passes.
    pub fn next_choice(&self, now: Timestamp) -> Option<SwarmEvent> {
        if let Some(members) = self.next_batch() {
            return Some(SwarmEvent::BatchOpened { members });
        }
        if let Some(attempt) = self.next_to_hand_back() {
            return Some(SwarmEvent::HandedBack { attempt });
        }
        if !self.may_begin_more() {
            return None;
        }
        let state = self.state;
        if let Some(repair) = state.unfinished_repair() {
            return self.assign_repair(repair);
        }
        if !state.has_begun_its_tasks() && self.is_planner_due() {
            return Some(SwarmEvent::PlannerAsked);
        }
        let free: Vec<usize> = self
            .idle_workers()
            .filter(|&worker| !self.is_resting(worker, now))
            .collect();
        if free.is_empty() && !state.open.is_empty() {
            return None;
        }
        let ready = state.ready();
        for task in &ready {
            if let Some(worker) = self.best_worker(task, &free) {
                let task = Some(task.task.id.clone());
                return Some(SwarmEvent::Assigned { task, worker });
            }
        }
        let nobody_can_take = |task: &&TaskState| self.workers_for(task).is_empty();
        let has_run_out = state.open.is_empty() && ready.iter().all(nobody_can_take);
        if has_run_out && self.is_planner_due() {
            return Some(SwarmEvent::PlannerAsked);
        }
        if !ready.is_empty() || state.waiting() > 0 {
            return None;
        }
        let worker = free.into_iter().find(|&worker| self.may_explore(worker))?;
        Some(SwarmEvent::Assigned { task: None, worker })
    }

    /// Nothing else begins until the repair has ended, since nothing else could merge.
    fn assign_repair(&self, repair: &TaskState) -> Option<SwarmEvent> {
        if repair.status != TaskStatus::Pending {
            return None;
        }
        let worker = self.best_worker(repair, &Vec::from_iter(self.idle_workers()))?;
        let task = Some(repair.task.id.clone());
        Some(SwarmEvent::Assigned { task, worker })
    }

    /// Whether there is work that waits only for a worker's `wait_between` to pass.
    ///
    /// It takes no account of the time, since a rest may have ended since the last choice was made.
    pub fn has_work_for_resting_worker(&self) -> bool {
        let takes_rests = |&worker: &usize| !self.worker(worker).wait_between.is_zero();
        let resting: Vec<usize> = self.idle_workers().filter(takes_rests).collect();
        if resting.is_empty() || !self.may_begin_more() {
            return false;
        }
        let ready = self.state.ready();
        let has_task = ready
            .iter()
            .any(|task| self.best_worker(task, &resting).is_some());
        let has_explorer = resting.iter().any(|&worker| self.may_explore(worker));
        has_task || (has_explorer && self.state.waiting() == 0)
    }

    /// Whether any worker can still take a task.
    pub fn has_workers(&self) -> bool {
        self.active_workers().next().is_some()
    }

    /// The members of the next batch. The halves of a batch that failed its check go first.
    fn next_batch(&self) -> Option<Vec<AttemptId>> {
        let merges = &self.state.merges;
        let members = merges.suspects.front().unwrap_or(&merges.waiting);
        (merges.batch.is_none() && !members.is_empty()).then(|| members.clone())
    }

    /// An attempt that the merge queue has rejected, and that may now go back to its worker.
    ///
    /// Of attempts with a conflict in the same file, only one could merge next. So they take turns,
    /// and each resolution is paid for once.
    fn next_to_hand_back(&self) -> Option<AttemptId> {
        let state = self.state;
        let is_being_resolved = |file: &String| {
            let mut attempts = state.open.iter().map(|id| state.attempt(*id));
            attempts.any(|attempt| attempt.files_in_conflict.contains(file))
        };
        let may_go_back = |id: &AttemptId| match &state.attempt(*id).stage {
            Stage::Returned(rejection) => !rejection.files().iter().any(is_being_resolved),
            _ => false,
        };
        state.open.iter().copied().find(may_go_back)
    }

    /// Whether another attempt may begin, or the planner be asked.
    ///
    /// Open attempts are limited because each may hold a worktree, and because one that waits long
    /// for a slot starts from an old commit.
    fn may_begin_more(&self) -> bool {
        let max_open = 2 * self.agents_at_once as usize + self.asking.len();
        self.state.planning.asked.is_none() && self.state.open.len() < max_open
    }

    fn worker(&self, index: usize) -> &Worker {
        worker_at(self.swarm, index)
    }

    /// The workers that have neither reached their `max_tasks` nor broken down.
    fn active_workers(&self) -> impl Iterator<Item = usize> {
        (0..self.swarm.workers.len()).filter(|&index| {
            let state = &self.state.workers[index];
            let max_tasks = self.worker(index).max_tasks;
            state.breakdown.is_none() && max_tasks.is_none_or(|max| state.taken < max)
        })
    }

    /// The active workers that have no attempt under way, or only ones that wait for an answer.
    fn idle_workers(&self) -> impl Iterator<Item = usize> {
        let only_waits = |worker: usize| {
            let open = self.state.open.iter();
            open.filter(|id| self.state.attempt(**id).worker == worker)
                .all(|id| self.asking.contains(id))
        };
        self.active_workers().filter(move |&index| {
            self.state.workers[index].attempt.is_none()
                || (!self.asking.is_empty() && only_waits(index))
        })
    }

    fn is_resting(&self, worker: usize, now: Timestamp) -> bool {
        let Some(since) = self.state.workers[worker].rests_since else {
            return false;
        };
        now.duration_since(since).unsigned_abs() < self.worker(worker).wait_between
    }

    /// Whether a worker may be called with no task, to find its own work.
    fn may_explore(&self, worker: usize) -> bool {
        self.worker(worker).can_plan
            && self.state.workers[worker].attempt.is_none()
            && !self.state.workers[worker].has_stopped_exploring
            && self.state.planning.error.is_none()
    }

    /// The workers that may take a task, busy or not. They have its role, and have not failed it
    /// unless all with that role have.
    fn workers_for(&self, task: &TaskState) -> Vec<usize> {
        // A role that no worker has is ignored.
        let is_known = |role: &&String| {
            self.swarm
                .worker_kinds()
                .any(|kind| kind.roles.contains(role))
        };
        let role = task.task.role.as_ref().filter(is_known);
        let has_role =
            |&worker: &usize| role.is_none_or(|role| self.worker(worker).roles.contains(role));
        let (tried, untried): (Vec<_>, Vec<_>) = self
            .active_workers()
            .filter(has_role)
            .partition(|worker| task.tried_by.contains(worker));
        if untried.is_empty() { tried } else { untried }
    }

    /// The best worker for a task among `free`, which is sorted.
    ///
    /// It prefers a kind of worker that has not failed the task. Ties go to the worker with the
    /// fewest roles, which keeps specialists free, and then to the one that has taken the fewest
    /// tasks.
    fn best_worker(&self, task: &TaskState, free: &[usize]) -> Option<usize> {
        let mut candidates = self.workers_for(task);
        candidates.retain(|worker| free.binary_search(worker).is_ok());
        candidates.into_iter().min_by_key(|&worker| {
            let kind = self.worker(worker);
            let is_same_kind = |&other: &usize| std::ptr::eq(self.worker(other), kind);
            let has_kind_failed = task.tried_by.iter().any(is_same_kind);
            (
                has_kind_failed,
                kind.roles.len(),
                self.state.workers[worker].taken,
            )
        })
    }

    fn is_planner_due(&self) -> bool {
        let Some(planner) = &self.swarm.planner else {
            return false;
        };
        let planning = &self.state.planning;
        (planning.counted_calls == 0 || planning.has_news)
            && planning.counted_calls < planner.max_calls
            && planning.error.is_none()
            && self.has_workers()
            && self.state.waiting() < planner.max_pending as usize
    }
}
