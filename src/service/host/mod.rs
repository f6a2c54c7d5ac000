//! Runs the engine of a run, in this process or in a detached one, and records how the run ended.

mod detach;
mod notify;
mod orders;

use std::rc::Rc;
use std::time::Duration;

use super::compiled_run::CompiledRun;
use super::{Listener, Runs, Update};
use crate::base::error::Result;
use crate::base::lock::Lock;
pub use crate::engine::FailedWork;
use crate::engine::{Control, SharedBudget};
use crate::exec::Runner;
use crate::machine::Home;
use crate::model::{Ending, Event, RunStatus};
use crate::store::{Journal, RunState};
pub use detach::{DEFAULT_STARTUP_TIMEOUT, ENGINE_COMMAND, take_over_detached_run};
use notify::Notifier;
use orders::OrderReader;

/// How often a running engine looks for orders, and tells its listener to redraw.
const TICK: Duration = Duration::from_millis(100);

/// The size of a file that is deleted when the run ends, so that even a full disk has room to
/// record why it ended.
const RESERVE_BYTES: usize = 256 << 10;

/// A front end's part in a run whose engine is in this process, such as asking questions and
/// passing on Ctrl-C.
pub trait Frontend {
    /// Whether someone may answer a question later, so that the engine should wait and not end the
    /// run as `waiting`.
    fn waits_for_answers(&self) -> bool;

    /// The budget that the run shares with others in this process, if it does.
    fn shared_budget(&self) -> Option<Rc<SharedBudget>> {
        None
    }

    /// Runs beside the engine, and is dropped when the engine finishes.
    async fn run_beside_engine(&mut self, journal: &Journal, control: &Control);
}

/// A run that is recorded, compiled and locked, and only lacks an engine.
#[must_use = "a run that is given no engine is seen as crashed"]
pub struct ReadyRun {
    home: Home,
    pub(super) journal: Journal,
    compiled: CompiledRun,
    lock: Lock,
    failed_work: FailedWork,
    listener: Listener,
}

impl ReadyRun {
    pub(super) fn new(
        runs: Runs,
        state: RunState,
        compiled: CompiledRun,
        lock: Lock,
        failed_work: FailedWork,
        listener: &Listener,
    ) -> Self {
        let mut journal = Journal::new(runs.store, state);
        journal.add_secrets(compiled.secret_values.clone());
        let observer = listener.clone();
        journal.observe(move |state, event| observer.send(Update::Recorded { state, event }));
        Self {
            home: runs.home,
            journal,
            compiled,
            lock,
            failed_work,
            listener: listener.clone(),
        }
    }

    pub(super) fn compiled(&self) -> &CompiledRun {
        &self.compiled
    }

    pub fn state(&self) -> std::cell::Ref<'_, RunState> {
        self.journal.shown_state()
    }

    /// Runs the engine in this process until the run succeeds, fails, stops or has to wait for an
    /// answer.
    pub async fn run_here(mut self, frontend: &mut impl Frontend) -> Result<RunStatus> {
        self.compiled.lock_task_folders()?;
        let keep_warm = self
            .compiled
            .keep_warm(&self.home, &self.journal.state().run_spec);
        let runner = self
            .compiled
            .build_runner(&self.home, &self.journal.state(), keep_warm)?;
        let reserve = self.home.run(&self.journal.state().id).join("reserve");
        // A run can do without its reserve.
        let _ = std::fs::write(&reserve, vec![0; RESERVE_BYTES]);
        self.journal.append(self.compiled.engine_started_event())?;

        let notifier = Notifier::new(
            &self.home,
            &self.compiled.plan,
            &self.journal,
            &self.listener,
        );
        let ending = self.run_engine(&*runner, frontend, &notifier).await;
        self.listener.send(Update::EngineFinished);
        let _ = std::fs::remove_file(reserve);
        let status = ending.status;
        self.release_worktrees(&ending, &*runner).await?;
        self.record_ending(ending)?;
        drop(self.lock);

        let range = self.journal.state().delivered_range();
        let changes = match (&self.compiled.repo, range) {
            (Some(repo), Some(range)) => repo.short_stat(&range).await.ok(),
            _ => None,
        };
        self.listener.send(Update::RunEnded {
            state: &self.journal.shown_state(),
            changes: changes.as_deref(),
        });
        notifier.notify_of_ending().await;
        Ok(status)
    }

    async fn run_engine(
        &self,
        runner: &dyn Runner,
        frontend: &mut impl Frontend,
        notifier: &Notifier<'_>,
    ) -> Ending {
        let control = Control::default();
        let waits_for_answers = frontend.waits_for_answers();
        control.stays_for_answers.set(waits_for_answers);
        control.shared_budget.replace(frontend.shared_budget());
        let engine = self.compiled.build_engine(&self.journal, runner, &control);
        let run = async {
            control.unless_stopped(runner.open()).await;
            engine.run(&self.failed_work).await
        };
        let beside_engine = async {
            tokio::join!(
                self.record_stop_request(&control),
                frontend.run_beside_engine(&self.journal, &control),
                self.tick_for_ever(&control, runner),
                notifier.notify_of_questions()
            );
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ending = run => ending,
            never = beside_engine => never,
        }
    }

    /// Records at once that the run was told to stop, so that it is not healed if it crashes while
    /// stopping.
    async fn record_stop_request(&self, control: &Control) {
        let reason = control.stopping().await;
        // This fails on a full disk. The run's ending then gives the same reason.
        let _ = self.journal.append(Event::Stopping { reason });
    }

    async fn tick_for_ever(&self, control: &Control, runner: &dyn Runner) {
        let mut orders = OrderReader::new(&self.journal, &self.compiled.plan, control);
        loop {
            tokio::time::sleep(TICK).await;
            orders.carry_out_new_orders();
            self.record_notices_if_possible(runner);
            self.listener.send(Update::Tick {
                state: &self.journal.shown_state(),
            });
        }
    }

    /// A notice that cannot be written is no reason to stop the run.
    fn record_notices_if_possible(&self, runner: &dyn Runner) {
        for notice in runner.take_notices() {
            let _ = self.journal.notice(notice);
        }
    }

    /// Closes the runner, and removes the worktrees unless a resume may need them or the user wants
    /// them kept.
    async fn release_worktrees(&self, ending: &Ending, runner: &dyn Runner) -> Result<()> {
        let has_no_open_calls = self.journal.state().open_calls.is_empty();
        runner.close(has_no_open_calls).await;
        self.record_notices_if_possible(runner);
        if !(ending.status.is_finished() && has_no_open_calls) {
            return Ok(());
        }
        if self.journal.state().run_spec.keep_worktrees {
            let dir = self.home.worktrees();
            let notice = format!("this run's worktrees are kept in {}", dir.display());
            return self.journal.notice(notice);
        }
        let removed = runner.clean_up().await;
        for notice in runner.take_notices() {
            self.journal.notice(notice)?;
        }
        if let Err(error) = removed {
            let notice = format!("a worktree was left behind: {error}");
            self.journal.notice(notice)?;
        }
        Ok(())
    }

    fn record_ending(&self, ending: Ending) -> Result<()> {
        let id = self.journal.state().id.clone();
        let reason = ending.reason.as_deref().unwrap_or_default();
        let reason = self.journal.masker().mask(reason);
        let help =
            format!("{reason}\nnothing that finished is lost: go on with `flow resume {id}`");
        self.journal
            .append(Event::RunEnded { ending })
            .map_err(|error| error.help(help.trim_start()))
    }
}
