//! Hosts an engine: builds what it needs, passes on signals and orders, and reports how it ended.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::prepared::Prepared;
use super::signals::Signals;
use super::{Exit, detach, notify, terminal};
use crate::compile::Plan;
use crate::engine::{Control, Engine, Stop};
use crate::error::Result;
use crate::git::{Range, Repo};
use crate::machine::{Home, Lock};
use crate::runner::{Caps, Runner};
use crate::store::{Ending, Event, Journal, Order, Outline, RunState, RunStatus};
use crate::ui;
use crate::ui::progress::Progress;
use crate::workflow::forms::parse_duration;

const TICK: Duration = Duration::from_millis(100);
/// Given up when the run ends, so that even a full disk has room to record why.
const RESERVE_BYTES: usize = 256 << 10;

/// How many calls runners are taken to have room for, unless the workflow has a cap.
const WIDTH_OF_A_POOL: u32 = 128;

/// How to start an engine.
#[derive(Default, clap::Args)]
pub struct Launch {
    /// Run in the background, and return once it has started
    #[arg(long, short)]
    pub detach: bool,
    /// How long to wait for a detached run to start
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    pub startup_timeout: Duration,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl Launch {
    pub async fn go(
        &self,
        home: Home,
        watched: Watched,
        prepared: Prepared,
        lock: Lock,
        retry: bool,
    ) -> Result<Exit> {
        if self.detach {
            // The engine takes the locks on the task folders for itself.
            drop(prepared);
            return detach::start(&home, &watched.journal, lock, self, retry).await;
        }
        Host {
            home,
            watched,
            retry,
            json: self.json,
            is_detached: false,
        }
        .run(prepared, lock)
        .await
    }
}

/// A journal whose events are shown as they are written.
pub struct Watched {
    pub journal: Journal,
    pub progress: Rc<Progress>,
}

pub fn journal(home: &Home, mut journal: Journal) -> Watched {
    let progress = Rc::new(Progress::new(home.clone()));
    let observer = progress.clone();
    journal.observe(move |state, event| observer.observe(state, event));
    Watched { journal, progress }
}

pub fn engine_started(plan: &Plan) -> Event {
    let phases = plan
        .graph
        .dag
        .node_weights()
        .map(|phase| phase.id.clone())
        .collect();
    let descriptions = plan
        .graph
        .walk()
        .into_iter()
        .filter_map(|(path, phase, _)| Some((path, phase.description.clone()?)))
        .collect();
    let outline = plan
        .graph
        .outline()
        .into_iter()
        .map(|(path, needs)| Outline { path, needs })
        .collect();
    Event::EngineStarted {
        pid: std::process::id(),
        phases,
        descriptions,
        outline,
        budget: plan.budget,
    }
}

pub fn engine<'a>(
    prepared: &'a Prepared,
    journal: &'a Journal,
    runner: &'a dyn Runner,
    control: &'a Control,
) -> Engine<'a> {
    let (plan, caps) = (&prepared.plan, Caps::from(&prepared.plan.concurrency));
    let width = match plan.queues().is_empty() {
        true => (caps.agents.min(plan.machine_caps.total), caps.commands),
        false => [plan.concurrency.total, plan.concurrency.commands]
            .map(|cap| cap.unwrap_or(WIDTH_OF_A_POOL))
            .into(),
    };
    Engine {
        plan,
        journal,
        runner,
        repo: prepared.repo.as_deref(),
        control,
        width,
    }
}

pub struct Host {
    pub home: Home,
    pub watched: Watched,
    /// Whether what failed the run is tried again.
    pub retry: bool,
    pub json: bool,
    pub is_detached: bool,
}

impl Host {
    pub async fn run(self, mut prepared: Prepared, lock: Lock) -> Result<Exit> {
        let Watched { journal, progress } = &self.watched;
        let mut signals = Signals::new()?;
        prepared.lock_folders()?;
        let runner = prepared.runner(&self.home, &journal.state())?;
        let plan = &prepared.plan;
        let reserve = self.home.run(&journal.state().id).join("reserve");
        let _ = std::fs::write(&reserve, vec![0; RESERVE_BYTES]);
        journal.append(engine_started(plan))?;

        let (control, is_interactive, was_interrupted) = (
            Control::default(),
            terminal::is_interactive(),
            Cell::new(false),
        );
        control
            .stays_for_answers
            .set(is_interactive || self.is_detached);
        let engine = engine(&prepared, journal, &*runner, &control);
        let notifier = notify::Notifier {
            home: &self.home,
            plan,
            journal,
            progress,
            told: Default::default(),
        };
        let attend = async {
            let ask = async {
                if is_interactive {
                    terminal::ask_questions(journal, &control, progress).await;
                }
            };
            let note_stop = async {
                // On a full disk this fails, and the run's ending says the same.
                let _ = journal.append(Event::Stopping {
                    reason: control.stopping().await,
                });
            };
            tokio::join!(
                note_stop,
                signals.pass_on(&control, progress, &was_interrupted),
                self.tick(&control, &*runner),
                ask,
                notifier.tell_of_questions()
            );
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            ending = async { control.unless_stopped(runner.open()).await; engine.run(self.retry).await } => ending,
            never = attend => never,
        };
        progress.release();
        progress.clear();
        let _ = std::fs::remove_file(reserve);
        let status = ending.status;
        self.end(ending, &*runner).await?;
        drop(lock);
        self.report(prepared.repo.as_deref()).await;
        notifier.tell_of_end().await;
        Ok(if was_interrupted.get() && status == RunStatus::Stopped {
            Exit::Interrupted
        } else {
            status.into()
        })
    }

    async fn tick(&self, control: &Control, runner: &dyn Runner) {
        let Watched { journal, progress } = &self.watched;
        let run = journal.state().id.clone();
        loop {
            tokio::time::sleep(TICK).await;
            // Whoever sent an order waits to see it carried out, so one that cannot be read is not lost in silence.
            for order in journal.store.take_orders(&run).unwrap_or_default() {
                match order {
                    Order::Stop => {
                        let _ = journal.notice("asked to stop once the running calls have ended");
                        control.stop(Stop::AfterCalls, "stopped by `flow stop`");
                    }
                    Order::Kill => control.stop(Stop::Now, "stopped by `flow kill`"),
                    Order::KillCall(id, why) => control.cancel_call(id, why),
                    Order::Tasks(path, change) => {
                        let is_welcome = {
                            let state = journal.state();
                            state.swarms.get(&path).is_none_or(|swarm| {
                                swarm.takes_tasks(state.conclusion(&path).map(|ended| &**ended))
                            })
                        };
                        if let Some(Err(error)) =
                            is_welcome.then(|| journal.append(Event::Swarm { path, change }))
                        {
                            control.stop(Stop::AfterCalls, &error.to_string());
                        }
                    }
                    Order::Answer(step, answer) => {
                        if let Err(error) = control.answer(journal, step, answer) {
                            control.stop(Stop::AfterCalls, &error.to_string());
                        }
                    }
                }
            }
            runner
                .take_notices()
                .into_iter()
                .for_each(|notice| _ = journal.notice(notice));
            progress.redraw(&journal.state());
        }
    }

    async fn end(&self, ending: Ending, runner: &dyn Runner) -> Result<()> {
        let journal = &self.watched.journal;
        let is_settled = journal.state().open_calls.is_empty();
        let is_over = ending.status.is_finished() && is_settled;
        runner.close(is_settled).await;
        runner
            .take_notices()
            .into_iter()
            .for_each(|notice| _ = journal.notice(notice));
        if is_over && journal.state().recipe.keep_worktrees {
            journal.notice(format!(
                "this run's worktrees are kept in {}",
                self.home.worktrees().display()
            ))?;
        } else if is_over {
            let failure = runner
                .clean_up()
                .await
                .err()
                .map(|error| format!("a worktree was left behind: {error}"));
            runner
                .take_notices()
                .into_iter()
                .chain(failure)
                .try_for_each(|notice| journal.notice(notice))?;
        }
        let (id, why) = (
            journal.state().id.clone(),
            ending.reason.clone().unwrap_or_default(),
        );
        journal.append(Event::RunEnded { ending }).map_err(|error| {
            error.help(
                format!("{why}\nnothing that finished is lost: go on with `flow resume {id}`")
                    .trim_start(),
            )
        })
    }

    async fn report(&self, repo: Option<&Repo>) {
        let journal = &self.watched.journal;
        let range = {
            let state = journal.state();
            state
                .origin
                .base
                .clone()
                .zip(state.branch.clone())
                .map(|(from, (_, to))| Range { from, to })
        };
        let changes = match repo.zip(range) {
            Some((repo, range)) => repo.short_stat(&range).await.ok(),
            None => None,
        };
        ui::say("");
        report(&journal.state(), changes.as_deref(), self.json);
    }
}

pub fn report(state: &RunState, changes: Option<&str>, json: bool) {
    let closing = ui::summary::closing(state, state.status(), changes);
    if json {
        ui::say(closing);
        ui::out_json(&ui::json::run(state, state.status()));
    } else {
        ui::out(closing);
    }
}
