//! A swarm: one coordinator that journals each choice, and then runs whatever the journal says is under way.
//!
//! A replay is instant, so it would make choices in another order. Only the errands are replayed, never the choices.

mod attempt;
mod briefing;
mod dispatch;
mod filing;
mod intake;
mod merging;
mod planning;
mod signal;

use std::cell::{Ref, RefCell};
use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::Value;

use super::action::conclude;
use super::check::{Checked, Trial};
use super::context::Context;
use super::{Abort, Engine, Halt};
use crate::compile::plan::{Phase, Swarm};
use crate::digest::Digest;
use crate::git::CommitId;
use crate::harness::{Failure, FailureKind};
use crate::queue::{Folder, Scanner};
use crate::store::swarm::{AttemptId, Opening, Stage, SwarmEvent, SwarmState};
use crate::store::{Conclusion, Event, UnitPath};
use crate::text;

/// How often the folder is read, and resting workers are looked at.
const TICK: Duration = Duration::from_millis(200);

struct Coordinator<'a> {
    engine: &'a Engine<'a>,
    context: &'a Context,
    phase: &'a Phase,
    swarm: &'a Swarm,
    start: &'a CommitId,
    folder: Option<Folder>,
    scanner: RefCell<Scanner>,
    /// Why each file in `pending/` that is not a task was skipped.
    complaints: RefCell<Vec<String>>,
    /// The files that recent commits changed, and the commit at which that was so.
    recent: RefCell<Option<(CommitId, Vec<String>)>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Errand {
    Plan,
    Work(AttemptId),
    Merge,
}

impl Engine<'_> {
    pub(super) async fn run_swarm(
        &self,
        context: &Context,
        phase: &Phase,
        swarm: &Swarm,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let start = start.ok_or_else(|| {
            Abort::Fail("a swarm needs worktrees, and this run has no isolation".to_owned())
        })?;
        let folder = swarm
            .dir
            .as_ref()
            .map(|dir| Folder(self.journal.state().origin.project.join(dir)));
        let in_use =
            || Abort::Fail("another swarm of this run is working on its `queue.dir`".to_owned());
        let _lock = match &folder {
            Some(folder) => Some(folder.lock_for_swarm()?.ok_or_else(in_use)?),
            None => None,
        };
        let (scanner, complaints, recent) = Default::default();
        let coordinator = Coordinator {
            engine: self,
            context,
            phase,
            swarm,
            start,
            folder,
            scanner,
            complaints,
            recent,
        };
        coordinator.open()?;
        let error = match coordinator.prepare().await {
            Ok(()) => coordinator.coordinate().await.map(|()| None)?,
            Err(Abort::Fail(error)) => Some(error),
            Err(halt) => return Err(halt),
        };
        coordinator.record(SwarmEvent::Closed {
            unfit: coordinator.complaints.take(),
        })?;
        Ok(coordinator.conclude(error))
    }
}

impl Coordinator<'_> {
    /// Never hold this across an `await` or a [`record`](Self::record).
    fn state(&self) -> Ref<'_, SwarmState> {
        Ref::map(self.engine.journal.state(), |state| {
            &state.swarms[&self.context.path]
        })
    }

    fn head(&self) -> CommitId {
        self.state()
            .head
            .clone()
            .unwrap_or_else(|| self.start.clone())
    }

    fn record(&self, change: SwarmEvent) -> Result<(), Halt> {
        self.engine.record(Event::Swarm {
            path: self.context.path.clone(),
            change,
        })
    }

    /// Says it once in the run.
    fn notice(&self, message: &str) -> Result<(), Halt> {
        let message = format!("`{}`: {message}", self.context.path.public());
        let is_told = self.engine.journal.state().notices.contains(&message);
        if is_told {
            Ok(())
        } else {
            self.engine.record(Event::Notice { message })
        }
    }

    /// The context of a part of the swarm that was set going by the event `seq`.
    async fn context_at(&self, path: UnitPath, seq: u64, task: Value) -> Result<Context, Abort> {
        let mut context = Context {
            started_seq: seq,
            task: task["id"].as_str().map(str::to_owned),
            ..self.context.at(path)
        };
        // A part has a path of its own each time that it is tried.
        (context.generation, context.loop_start) = (0, None);
        context = context.with_variable("task", task);
        if self.swarm.reads_queue {
            context = context.with_variable("queue", self.state().queue_at(seq));
        }
        context.env = self
            .engine
            .extend_env(&context, &self.phase.env, Some(self.start))
            .await?
            .into();
        Ok(context)
    }

    fn open(&self) -> Result<(), Halt> {
        let context = self.context;
        let basis = Digest::of(&(self.start, &context.upstream, context.epoch));
        self.put_back_abandoned_files(&basis)?;
        let first_model = |agent| {
            self.engine
                .resolve_chain(context, agent, None)
                .first()
                .map(ToString::to_string)
        };
        self.record(SwarmEvent::Opened(Opening {
            basis,
            inputs: context.inputs.clone(),
            generation: context.generation,
            start: self.start.clone(),
            workers: self
                .swarm
                .workers
                .iter()
                .map(|worker| first_model(&worker.action.agent).unwrap_or_default())
                .collect(),
            max_attempts: self.swarm.max_attempts,
            dir: self.swarm.dir.clone(),
        }))?;
        self.inherit_added_tasks()?;
        self.open_folder()
    }

    /// All that comes before the first call to an agent.
    async fn prepare(&self) -> Result<(), Abort> {
        if self.state().is_start_checked {
            return Ok(());
        }
        self.take_listed_tasks().await?;
        self.warn_of_unlanded_dependencies().await?;
        let seats = self
            .swarm
            .kinds()
            .map(|kind| super::budget::fewest_seats(kind.action.review.as_deref()))
            .min();
        let needed = self.state().waiting() * (1 + seats.unwrap_or(0));
        self.engine.warn_of_calls(self.context, needed)?;
        let (head, path) = (self.head(), self.context.path.clone());
        let context = self
            .context_at(path, self.context.started_seq, Value::Null)
            .await?;
        let context = Context {
            generation: self.context.generation,
            ..context
        };
        let trial = Trial::of(&head, self.phase.timeouts);
        let checked = self
            .engine
            .run_check(&context, self.swarm.check.as_deref(), trial)
            .await?;
        let is_setups = |failure: &&Failure| failure.kind == FailureKind::WorkspaceSetup;
        let red = match checked {
            Checked::Passed => None,
            Checked::Red(_, ref outcome)
                if let Some(failure) = outcome.failure.as_ref().filter(is_setups) =>
            {
                return Err(Abort::Fail(failure.to_string()));
            }
            Checked::Red(red, _) => Some(red),
            Checked::NotRun(error) => return Err(Abort::Fail(error)),
        };
        if let Some(red) = &red {
            self.notice(&format!(
                "the check already fails on the starting commit (`{}` {}); the workers are told, and nothing merges until it passes",
                text::headline(&red.command, 80),
                red.how
            ))?;
        }
        Ok(self.record(SwarmEvent::StartChecked { red })?)
    }

    fn errands(&self) -> Vec<Errand> {
        let state = self.state();
        let working = state
            .open
            .iter()
            .filter(|id| matches!(state.attempt(**id).stage, Stage::Working(_)));
        let others = [
            state.merges.batch.as_ref().map(|_| Errand::Merge),
            state.planning.asked.map(|_| Errand::Plan),
        ];
        others
            .into_iter()
            .flatten()
            .chain(working.map(|id| Errand::Work(*id)))
            .collect()
    }

    async fn coordinate(&self) -> Result<(), Halt> {
        let run = async |errand| match errand {
            Errand::Plan => (errand, Box::pin(self.plan()).await),
            Errand::Work(attempt) => (errand, Box::pin(self.work(attempt)).await),
            Errand::Merge => (errand, Box::pin(self.merge()).await),
        };
        // An errand that halts stays in `begun`, and is left for the next engine.
        let (mut running, mut begun, mut gravest) = (FuturesUnordered::new(), HashSet::new(), None);
        let (mut busy_at, mut read_at) = (Instant::now(), Instant::now());
        loop {
            let reads_folder = running.is_empty() || read_at.elapsed() >= TICK;
            read_at = if reads_folder {
                Instant::now()
            } else {
                read_at
            };
            let decided = self.engine.control.may_go_on().and_then(|()| {
                if reads_folder {
                    self.read_folder()
                } else {
                    Ok(())
                }
            });
            let is_work_ahead = match decided.and_then(|()| self.decide()) {
                Ok(is_work_ahead) => {
                    running.extend(
                        self.errands()
                            .into_iter()
                            .filter(|errand| begun.insert(*errand))
                            .map(&run),
                    );
                    is_work_ahead
                }
                Err(halt) => {
                    gravest = Some(halt.or_graver(gravest));
                    false
                }
            };
            if running.is_empty() && !is_work_ahead {
                if let Some(halt) = gravest {
                    return Err(halt);
                }
                if busy_at.elapsed() >= self.swarm.wait || !self.has_workers() {
                    return Ok(());
                }
            }
            let (seq, is_idle) = (self.state().seq, running.is_empty());
            let has_changed = |state: &crate::store::RunState| {
                (state.swarms[&self.context.path].seq != seq).then_some(())
            };
            tokio::select! {
                biased;
                Some((errand, ended)) = running.next() => match ended {
                    Ok(()) => _ = begun.remove(&errand),
                    Err(halt) => gravest = Some(halt.or_graver(gravest)),
                },
                () = self.engine.journal.until(has_changed) => {}
                () = tokio::time::sleep(TICK), if is_idle || is_work_ahead || self.folder.is_some() => {}
            }
            busy_at = if is_idle { busy_at } else { Instant::now() };
        }
    }

    fn conclude(&self, error: Option<String>) -> Conclusion {
        let (run, state) = (self.engine.journal.state(), self.state());
        let figures = run.figures(&state);
        let failed: Vec<_> = figures.with_status("failed").collect();
        let why = |task: &crate::store::swarm::TaskFigures| {
            text::headline(task.problem.as_deref().unwrap_or_default(), 400)
        };
        let of_tasks = match failed.as_slice() {
            [] => None,
            [only] => Some(format!(
                "the task {} failed: {}",
                only.state.task.id,
                why(only)
            )),
            many => Some(format!(
                "{} tasks failed: {}",
                many.len(),
                text::list(many.iter().map(|task| &task.state.task.id), 10)
            )),
        };
        let of_planner = state
            .planning
            .error
            .as_ref()
            .map(|error| format!("the planner failed: {error}"));
        let has_done_nothing = !state
            .attempts
            .iter()
            .any(|attempt| attempt.end().is_some_and(|end| end.outcome.completes()));
        let breakdown = state
            .workers
            .iter()
            .find_map(|worker| worker.breakdown.as_ref());
        let of_workers = breakdown
            .filter(|_| state.waiting() > 0 || has_done_nothing)
            .map(|why| format!("no worker can go on: {why}"));
        // With nothing done, a success would only hide that every task is malformed or blocked.
        let is_all_unfit = state.pending().next().is_some() || !state.unfit.is_empty();
        let of_queue = (has_done_nothing && is_all_unfit)
            .then(|| "none of its tasks could be started".to_owned());
        let gave_up = state
            .workers
            .iter()
            .filter(|worker| worker.is_dry)
            .find_map(|worker| worker.failed_searches.last());
        let of_explorers =
            gave_up.map(|why| format!("a worker that was called with no task kept failing: {why}"));
        let mut conclusion = conclude(
            error
                .or(of_planner)
                .or(of_tasks)
                .or(of_workers)
                .or(of_queue)
                .or(of_explorers),
        );
        let head = self.head();
        conclusion.flows = vec![head.clone()];
        let result = &mut conclusion.result;
        (result.output, result.start, result.commit) =
            (figures.output(), Some(self.start.clone()), Some(head));
        conclusion
    }
}
