//! The coordinator's loop: it journals choices, and runs the activities that they begin.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;

use super::dispatch::Dispatcher;
use super::{Coordinator, Halt};
use crate::engine::halt::Halts;
use crate::engine::question::MAX_ASKING_AGENTS;
use crate::model::UnitPath;
use crate::model::swarm::{AttemptId, SwarmEvent};
use crate::store::RunState;
use crate::store::swarm::{Stage, SwarmState};

/// How often the task folder is read, and resting workers are looked at.
const TICK: Duration = Duration::from_millis(200);

/// Something that takes time, and that the journal says is under way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Activity {
    Plan,
    Work(AttemptId),
    Merge,
}

fn activities(state: &SwarmState) -> Vec<Activity> {
    let mut activities = Vec::new();
    if state.merges.batch.is_some() {
        activities.push(Activity::Merge);
    }
    if state.planning.asked.is_some() {
        activities.push(Activity::Plan);
    }
    for &id in &state.open {
        if let Stage::Working(_) = state.attempt(id).stage {
            activities.push(Activity::Work(id));
        }
    }
    activities
}

impl Coordinator<'_> {
    /// Runs the swarm until it has nothing more to do.
    pub(super) async fn coordinate(&self) -> Result<(), Halt> {
        let run = async |activity| match activity {
            Activity::Plan => (activity, Box::pin(self.plan()).await),
            Activity::Work(attempt) => (activity, Box::pin(self.work(attempt)).await),
            Activity::Merge => (activity, Box::pin(self.merge()).await),
        };
        let mut running = FuturesUnordered::new();
        // An activity that halts stays in this set, so it is left for the next engine.
        let mut begun = HashSet::new();
        let mut halts = Halts::default();
        let mut last_busy_at = Instant::now();
        let mut folder_read_at = Instant::now();
        loop {
            let reads_folder = running.is_empty() || folder_read_at.elapsed() >= TICK;
            if reads_folder {
                folder_read_at = Instant::now();
            }
            let mut waits_for_rest = false;
            match self.make_choices(reads_folder) {
                Ok(()) => {
                    waits_for_rest = self.dispatcher(&self.state()).has_work_for_resting_worker();
                    for activity in activities(&self.state()) {
                        if begun.insert(activity) {
                            running.push(run(activity));
                        }
                    }
                }
                Err(halt) => halts.add(halt),
            }
            let is_idle = running.is_empty();
            if is_idle && !waits_for_rest {
                let has_waited_for_tasks = last_busy_at.elapsed() >= self.swarm.wait;
                let has_workers = self.dispatcher(&self.state()).has_workers();
                if !halts.is_empty() || has_waited_for_tasks || !has_workers {
                    return halts.into_result();
                }
            }
            let needs_tick = is_idle || waits_for_rest || self.folder.is_some();
            let seq = self.state().seq;
            let asking = self.engine.journal.state().asking_agents().count();
            let has_new_event = |run: &RunState| {
                let has_swarm_event = run.swarms[&self.context.path].seq != seq;
                (has_swarm_event || run.asking_agents().count() != asking).then_some(())
            };
            tokio::select! {
                biased;
                Some((activity, ended)) = running.next() => match ended {
                    Ok(()) => _ = begun.remove(&activity),
                    Err(halt) => halts.add(halt),
                },
                () = self.engine.journal.until(has_new_event) => {}
                () = tokio::time::sleep(TICK), if needs_tick => {}
            }
            if !is_idle {
                last_busy_at = Instant::now();
            }
        }
    }

    fn dispatcher<'s>(&'s self, state: &'s SwarmState) -> Dispatcher<'s> {
        let run = self.engine.journal.state();
        let attempt_at = |path: &UnitPath| {
            let mut open = state.open.iter().copied();
            open.find(|id| state.attempt(*id).path == *path)
        };
        let asking = run.asking_agents().filter_map(attempt_at);
        Dispatcher {
            asking: asking.take(MAX_ASKING_AGENTS).collect(),
            swarm: self.swarm,
            state,
            agents_at_once: self.engine.width.agents,
        }
    }

    /// Journals everything that can begin now.
    fn make_choices(&self, reads_folder: bool) -> Result<(), Halt> {
        self.engine.control.ensure_not_stopping()?;
        if reads_folder {
            self.read_folder()?;
        }
        loop {
            let now = self.engine.journal.now();
            let Some(choice) = self.dispatcher(&self.state()).next_choice(now) else {
                return Ok(());
            };
            let SwarmEvent::Assigned { task: Some(id), .. } = &choice else {
                self.record(choice)?;
                continue;
            };
            let id = id.clone();
            // The folder was last read up to a tick ago.
            if self.has_file_been_removed(&id) {
                self.record(SwarmEvent::TaskWithdrawn { id })?;
            } else {
                self.record(choice)?;
                self.move_task_file(&id)?;
            }
        }
    }
}
