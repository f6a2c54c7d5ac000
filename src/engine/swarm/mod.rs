//! A swarm: workers that take tasks from a queue, and a merge queue that brings their work
//! together.
//!
//! Its coordinator journals each choice that `dispatch` makes, and then runs whatever the journal
//! says is under way: the planner (`planning`), the workers (`attempt`) and a batch
//! (`merge_queue`).
//!
//! On a resume, finished calls return at once, so the same choices would come in another order.
//! Choices are therefore read from the journal, and never made a second time.

mod attempt;
mod conclusion;
mod coordination;
mod dispatch;
mod earlier_runs;
mod intake;
mod merge_queue;
mod opening;
mod planning;
mod prompting;
mod reopening;
mod task_files;
mod worker_reply;

use std::cell::{Ref, RefCell};

use serde_json::Value;

use super::context::Context;
use super::{Abort, Engine, Halt};
use crate::language::plan::{Phase, Swarm};
use crate::model::swarm::SwarmEvent;
use crate::model::{CommitId, Conclusion, Event, UnitPath};
use crate::store::swarm::SwarmState;
use crate::store::task_folder::{Folder, Scanner};

/// Runs one swarm. All that it must remember across a crash is in its [`SwarmState`].
struct Coordinator<'a> {
    engine: &'a Engine<'a>,
    context: &'a Context,
    phase: &'a Phase,
    swarm: &'a Swarm,
    /// The commit that the swarm's phase started from.
    start: &'a CommitId,
    /// The task folder, from `queue.dir`.
    folder: Option<Folder>,
    scanner: RefCell<Scanner>,
    /// Why each file in `pending/` that is not a task was skipped, as of the latest scan.
    skipped_files: RefCell<Vec<String>>,
    /// A commit, and the files that the last few commits up to it changed. It saves asking git
    /// again for each worker.
    recently_changed: RefCell<Option<(CommitId, Vec<String>)>>,
}

impl Engine<'_> {
    pub(super) async fn run_swarm(
        &self,
        context: &Context,
        phase: &Phase,
        swarm: &Swarm,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let Some(start) = start else {
            let error = "a swarm needs worktrees, and this run has no isolation";
            return Err(Abort::Fail(error.to_owned()));
        };
        let project = self.journal.state().origin.project.clone();
        let folder = swarm.dir.as_ref().map(|dir| Folder(project.join(dir)));
        let in_use =
            || Abort::Fail("another swarm of this run is working on its `queue.dir`".to_owned());
        let _folder_lock = match &folder {
            Some(folder) => Some(folder.lock_for_swarm()?.ok_or_else(in_use)?),
            None => None,
        };
        let coordinator = Coordinator {
            engine: self,
            context,
            phase,
            swarm,
            start,
            folder,
            scanner: RefCell::default(),
            skipped_files: RefCell::default(),
            recently_changed: RefCell::default(),
        };
        coordinator.run().await
    }
}

impl Coordinator<'_> {
    async fn run(&self) -> Result<Conclusion, Abort> {
        self.open().await?;
        let mut error = None;
        match self.prepare().await {
            Ok(()) => self.coordinate().await?,
            Err(Abort::Fail(why)) => error = Some(why),
            Err(halt) => return Err(halt),
        }
        let skipped_files = self.skipped_files.take();
        self.record(SwarmEvent::Closed { skipped_files })?;
        let caveats = self.caveats_of_result().await?;
        Ok(self.conclude(error, caveats))
    }

    /// The swarm's state. Never hold it across an `await` or a [`record`](Self::record).
    fn state(&self) -> Ref<'_, SwarmState> {
        Ref::map(self.engine.journal.state(), |state| {
            &state.swarms[&self.context.path]
        })
    }

    /// The swarm's commit, which holds all the work that has merged.
    fn head(&self) -> CommitId {
        self.state().head.as_ref().unwrap_or(self.start).clone()
    }

    fn record(&self, change: SwarmEvent) -> Result<(), Halt> {
        let path = self.context.path.clone();
        self.engine.record(Event::Swarm { path, change })
    }

    /// Journals a message for the user, unless the run already has the same one.
    fn notice(&self, message: &str) -> Result<(), Halt> {
        let message = format!("`{}`: {message}", self.context.path.public());
        self.engine.notice_once(message)
    }

    /// The context of a part of the swarm, such as an attempt, that began with the event `seq`.
    /// `task` is what templates see as `task`.
    async fn part_context(&self, path: UnitPath, seq: u64, task: Value) -> Result<Context, Abort> {
        let mut context = self.context.at(path);
        context.unit.started_seq = seq;
        // A part gets a new path each time that it is tried, so it has only one generation.
        context.unit.generation = 0;
        context.loop_start = None;
        context.calls.task = task["id"].as_str().map(str::to_owned);
        context = context.with_variable("task", task);
        if self.swarm.reads_queue {
            context = context.with_variable("queue", self.state().queue_at(seq));
        }
        self.engine
            .with_phase_settings(context, self.phase, Some(self.start))
            .await
    }
}
