//! Runs an eval in this process: it first tries each task's tests, and then makes the attempts.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::attempt::{AttemptRunner, Progress};
use super::folder::EvalFolder;
use super::judge::Judge;
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::remove_all;
use crate::base::lock::Lock;
use crate::base::text;
use crate::engine::SharedBudget;
use crate::model::Event;
use crate::model::eval::{Eval, UnusableTask};
use crate::service::{Listener, Project, Runs, Service, Update};
use crate::view::eval::{EvalResults, Unfinished};

/// An eval that is recorded and locked.
pub struct ReadyEval {
    folder: EvalFolder,
    _lock: Lock,
    eval: RefCell<Eval>,
    budget: Rc<SharedBudget>,
}

pub enum EvalUpdate<'a> {
    /// The tests of the next task are about to be tried on its base and its solution.
    TryingTask {
        eval: &'a Eval,
    },
    TaskLeftOut(&'a UnusableTask),
    /// Every task has been tried, and the attempts are next.
    Attempting {
        eval: &'a Eval,
    },
    /// The attempt with this index has a result, or has met an outage.
    AttemptEnded {
        eval: &'a Eval,
        index: usize,
    },
    /// What one of the runs has to say, such as that it waits for a usage limit.
    Notice {
        run: &'a str,
        message: &'a str,
    },
}

type Report = Rc<dyn Fn(EvalUpdate<'_>)>;

pub(super) fn no_usable_task(unusable: &[UnusableTask]) -> Error {
    let reasons = unusable
        .iter()
        .take(10)
        .map(|it| format!("\n{}: {}", it.task, it.why));
    let message = format!("no task can be used{}", String::from_iter(reasons));
    Error::usage(text::printable(&message))
        .help("mend the tasks or the project's setup, or make other tasks with `flow eval mine`")
}

impl ReadyEval {
    pub(super) fn new(folder: EvalFolder, lock: Lock, eval: Eval) -> Result<Self> {
        folder.save(&eval)?;
        Ok(Self {
            budget: Rc::new(SharedBudget::new(eval.budget, eval.time_worked)),
            folder,
            _lock: lock,
            eval: eval.into(),
        })
    }

    pub fn eval(&self) -> std::cell::Ref<'_, Eval> {
        self.eval.borrow()
    }

    /// Makes the attempts that have no result. `stop` ends the running calls, and keeps their work.
    pub async fn run(self, stop: &CancellationToken, report: Report) -> Result<EvalResults> {
        if !self.eval().is_finished() {
            match self.work(stop, &report).await {
                Err(_) if stop.is_cancelled() => {}
                worked => worked?,
            }
            self.change(|_| {})?;
        }
        let eval = self.eval();
        if eval.wanted_attempts().next().is_none() {
            self.folder.remove()?;
            return Err(no_usable_task(&eval.unusable_tasks));
        }
        let unfinished = Unfinished {
            is_live: false,
            over_budget: self.budget.why_exceeded(),
            flags_for_more: self.budget.flags_for_more(),
        };
        Ok(EvalResults::of(&eval, &self.folder.home.dir, unfinished))
    }

    async fn work(&self, stop: &CancellationToken, report: &Report) -> Result<()> {
        let service = Service {
            home: self.folder.home.clone(),
            project: Project::containing(&self.eval().project)?,
            listener: self.listener(report.clone()),
        };
        let (repo, _) = service.repository_with_history().await?;
        let runs = Runs::open(&service.home)?;
        for row in runs.store.runs(None, None)? {
            // A damaged run is reported with its attempt.
            if let Ok(state) = runs.store.load(&row.id) {
                self.budget.observe(&state);
            }
        }
        let judges_spec = self.eval().judge.clone();
        let secret_names = self.eval().secret_names.clone();
        let runner = AttemptRunner {
            ready: self,
            service: &service,
            runs,
            repo,
            judge: Judge {
                service: &service,
                spec: &judges_spec,
                secret_names: &secret_names,
                stop,
            },
            judging: tokio::sync::Mutex::new(()),
            budget: &self.budget,
        };
        self.try_tasks(&runner, report).await?;
        report(EvalUpdate::Attempting { eval: &self.eval() });

        let mut pending = Vec::from_iter(self.eval().wanted_attempts().map(|(index, _)| index));
        pending.retain(|index| self.eval().attempts[*index].result.is_none());
        let (settings, _) = service.compile_in_clone(&mut judges_spec.clone()).await?;
        let machines_cap = settings.plan.machine_caps.total;
        let width = machines_cap.min(settings.plan.concurrency.total.unwrap_or(machines_cap));
        let attempts = futures_util::stream::iter(pending);
        let attempts = attempts.map(|index| Box::pin(self.attempt(&runner, index, report)));
        // All are awaited even after an error, since dropping an engine would look like a crash.
        let saved: Vec<_> = attempts
            .buffer_unordered(width.max(1) as usize)
            .collect()
            .await;
        saved.into_iter().collect()
    }

    /// Keeps the budget up to date, and passes each notice on once.
    fn listener(&self, report: Report) -> Listener {
        let budget = self.budget.clone();
        let passed_on = RefCell::new(HashSet::new());
        Listener::new(move |update| {
            let Update::Recorded { state, event } = update else {
                return;
            };
            budget.observe(state);
            if let Event::Notice { message } = event
                && passed_on.borrow_mut().insert(message.clone())
            {
                report(EvalUpdate::Notice {
                    run: &state.id,
                    message,
                });
            }
        })
    }

    /// Finds the tasks that cannot tell a solution from none, before any agent is paid for one.
    async fn try_tasks(&self, runner: &AttemptRunner<'_>, report: &Report) -> Result<()> {
        let dir = self.folder.home.clone_of("tasks");
        let untried = self
            .eval()
            .tasks
            .iter()
            .skip(self.eval().tried_tasks)
            .cloned()
            .collect::<Vec<_>>();
        for task in untried {
            report(EvalUpdate::TryingTask { eval: &self.eval() });
            remove_all(&dir).on("remove", &dir)?;
            let clone = runner.repo.clone_up_to(&task.base, &dir).await?;
            clone.fetch_from(&runner.repo, &task.solution).await?;
            let flaw = runner.judge.find_flaw(&clone, &task).await?;
            let unusable = flaw.map(|flaw| UnusableTask {
                task: task.id,
                why: flaw.to_string(),
            });
            if let Some(unusable) = &unusable {
                report(EvalUpdate::TaskLeftOut(unusable));
            }
            self.change(|eval| {
                eval.tried_tasks += 1;
                eval.unusable_tasks.extend(unusable);
            })?;
        }
        // The clone holds a solution, which must not lie beside the agents.
        remove_all(&dir).on("remove", &dir)
    }

    /// An error means that the eval cannot be stored. Any other only holds up its own attempt.
    async fn attempt(
        &self,
        runner: &AttemptRunner<'_>,
        index: usize,
        report: &Report,
    ) -> Result<()> {
        let had_met_error = self.eval().attempts[index].has_met_error;
        let mut has_met_error = false;
        let progress = match runner.advance(index).await {
            Ok(progress) => progress,
            Err(_) if runner.judge.stop.is_cancelled() => Progress::Postponed,
            Err(error) if runner.judge.may_pass(&error) => Progress::Outage(error.to_string()),
            // An error that comes twice would keep the eval from ever finishing.
            Err(error) if had_met_error => Progress::Ended(runner.left_out(index, &error)),
            Err(error) => {
                has_met_error = true;
                Progress::Outage(error.message)
            }
        };
        let (outage, result) = match progress {
            Progress::Postponed => return Ok(()),
            Progress::Outage(why) => (Some(why), None),
            Progress::Ended(result) => (None, Some(result)),
        };
        let has_ended = result.is_some();
        self.change(|eval| {
            let attempt = &mut eval.attempts[index];
            attempt.outage = outage;
            attempt.has_met_error = has_met_error;
            attempt.result = result;
        })?;
        if has_ended {
            runner.remove_files_of(index);
        }
        report(EvalUpdate::AttemptEnded {
            eval: &self.eval(),
            index,
        });
        Ok(())
    }

    /// Changes the record, and stores it.
    pub(super) fn change(&self, change: impl FnOnce(&mut Eval)) -> Result<()> {
        let mut eval = self.eval.borrow_mut();
        change(&mut eval);
        let spent = self.budget.spent();
        eval.time_worked = spent.time;
        eval.spent_usd = spent.usd.max(eval.spent_usd);
        self.folder.save(&eval)
    }
}
