//! Makes one attempt of an eval: it starts or resumes its run, and has the result judged.
//!
//! The run's own journal says how far it has come, so this can be done again after any crash.

use std::rc::Rc;

use tokio_util::sync::CancellationToken;

use super::GOAL_INPUT;
use super::judge::{Checked, Judge, last_line};
use super::running::ReadyEval;
use super::standing::{Standing, standing_of};
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::remove_all;
use crate::base::text;
use crate::engine::{Control, SharedBudget, Stop};
use crate::git::Repo;
use crate::model::eval::{AttemptResult, AttemptVerdict, EvalTask};
use crate::model::{Range, RunStatus};
use crate::service::host::{Frontend, ReadyRun};
use crate::service::resume::{HealRequest, ResumeRequest, Resumed};
use crate::service::start::new_run_id;
use crate::service::{Runs, Service};
use crate::store::figures::Calls;
use crate::store::{Journal, RunState};

pub(super) struct AttemptRunner<'a> {
    pub ready: &'a ReadyEval,
    /// Its state folder is the eval's own.
    pub service: &'a Service,
    pub runs: Runs,
    /// The user's repository, which is only read.
    pub repo: Repo,
    pub judge: Judge<'a>,
    /// Results are judged one at a time, so that their tests do not contend for a port.
    pub judging: tokio::sync::Mutex<()>,
    pub budget: &'a Rc<SharedBudget>,
}

pub(super) enum Progress {
    Ended(AttemptResult),
    /// It has no result yet, for a reason that says nothing of its workflow.
    Outage(String),
    /// The eval has been stopped, or has used up its budget.
    Postponed,
}

impl AttemptRunner<'_> {
    /// Takes the attempt as far as it can now go.
    pub async fn advance(&self, index: usize) -> Result<Progress> {
        if self.judge.stop.is_cancelled() {
            return Ok(Progress::Postponed);
        }
        let run = match self.state_of(index)? {
            Some(state) => self.resume(&state).await?,
            None => self.start(index).await?,
        };
        if let Some(run) = run {
            let mut frontend = EvalFrontend {
                stop: self.judge.stop,
                budget: self.budget,
            };
            Box::pin(run.run_here(&mut frontend)).await?;
        }
        let Some(state) = self.state_of(index)? else {
            return Ok(Progress::Postponed);
        };
        let ended = |verdict, why: &str| Ok(Progress::Ended(result_of(&state, verdict, Some(why))));
        let is_eval_stopped =
            self.judge.stop.is_cancelled() || self.budget.why_exceeded().is_some();
        match standing_of(&state) {
            Standing::Succeeded => self.judge_result(&self.task_of(index), &state).await,
            Standing::Outage { why, .. } => Ok(Progress::Outage(why)),
            // The run may have been stopped with the eval, when it needed no more of its own budget.
            _ if is_eval_stopped && state.status() == RunStatus::Stopped => Ok(Progress::Postponed),
            Standing::Failed(why) => ended(AttemptVerdict::Failed, &why),
            Standing::LeftOut(why) => ended(AttemptVerdict::LeftOut, &why),
            Standing::Unfinished(why) if state.status() == RunStatus::Failed => {
                Err(Error::new(why))
            }
            Standing::Unfinished(why) => Ok(Progress::Outage(why)),
        }
    }

    /// The result of an attempt that is given up after an error.
    pub fn left_out(&self, index: usize, error: &Error) -> AttemptResult {
        let state = self.state_of(index).ok().flatten().unwrap_or_default();
        result_of(&state, AttemptVerdict::LeftOut, Some(&error.message))
    }

    fn run_of(&self, index: usize) -> Option<String> {
        self.ready.eval().attempts[index].run.clone()
    }

    fn task_of(&self, index: usize) -> EvalTask {
        let eval = self.ready.eval();
        eval.tasks[eval.attempts[index].task].clone()
    }

    /// None if its run has not begun.
    fn state_of(&self, index: usize) -> Result<Option<RunState>> {
        match self.run_of(index) {
            Some(run) if self.runs.store.last_seq(&run)? > 0 => {
                self.runs.store.load(&run).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// None if the budget has no room for another run.
    async fn start(&self, index: usize) -> Result<Option<ReadyRun>> {
        if self.budget.why_exceeded().is_some() {
            return Ok(None);
        }
        self.remove_files_of(index);
        let id = new_run_id();
        self.ready
            .change(|eval| eval.attempts[index].run = Some(id.clone()))?;
        let task = self.task_of(index);
        let dir = self.runs.home.clone_of(&id);
        let clone = self.repo.clone_up_to(&task.base, &dir).await?;
        let spec = {
            let eval = self.ready.eval();
            let mut spec = eval.variants[eval.attempts[index].variant].spec.clone();
            spec.inputs.retain(|(name, _)| name != GOAL_INPUT);
            spec.inputs.push((GOAL_INPUT.to_owned(), task.goal));
            spec.wait_for_reset = eval.wait_for_reset;
            spec.clone = Some(clone.root);
            spec
        };
        Ok(Some(
            self.service.start_in_clone(&id, spec, &task.base).await?,
        ))
    }

    /// None if the run needs no engine.
    async fn resume(&self, state: &RunState) -> Result<Option<ReadyRun>> {
        let standing = standing_of(state);
        if let Standing::Outage { paths, .. } = standing {
            let mut request = ResumeRequest {
                run: Some(state.id.clone()),
                only: paths,
                ..ResumeRequest::default()
            };
            request.changes.spending.wait_for_reset = self.ready.eval().wait_for_reset;
            return Ok(match self.service.resume(&request).await? {
                Resumed::NeedsEngine { run, .. } => Some(*run),
                Resumed::NothingToDo(_) => None,
            });
        }
        if state.status() != RunStatus::Stopped && !matches!(standing, Standing::Unfinished(_)) {
            return Ok(None);
        }
        // Unlike a resume, a heal tries nothing again that has failed.
        let request = HealRequest {
            run: state.id.clone(),
            last_seq: state.seq,
        };
        Ok(self.service.heal(&request).await?)
    }

    async fn judge_result(&self, task: &EvalTask, state: &RunState) -> Result<Progress> {
        let ended =
            |verdict, why: Option<&str>| Ok(Progress::Ended(result_of(state, verdict, why)));
        let commit = state.ending.as_ref().and_then(|it| it.commit.as_ref());
        let Some(commit) = commit.filter(|commit| **commit != task.base) else {
            return ended(AttemptVerdict::Wrong, Some("it changed nothing"));
        };
        let _turn = self.judging.lock().await;
        let clone = Repo::at(&self.runs.home.clone_of(&state.id)).await?;
        let change = Range {
            from: task.base.clone(),
            to: commit.clone(),
        };
        let patch = self.runs.home.run(&state.id).join("change.diff");
        clone.write_diff(&change, &patch, true).await?;
        clone.fetch_from(&self.repo, &task.solution).await?;
        match self.judge.run_hidden_tests(&clone, commit, task).await? {
            Checked::Passes => ended(AttemptVerdict::Solved, None),
            Checked::Fails(output) => {
                let log = self.runs.home.run(&state.id).join("hidden-tests.log");
                std::fs::write(&log, &output).on("write", &log)?;
                let why = format!("the hidden tests fail: {}", last_line(&output));
                ended(AttemptVerdict::Wrong, Some(&why))
            }
            Checked::Flaky => ended(
                AttemptVerdict::LeftOut,
                Some("the hidden tests are flaky on its result"),
            ),
            Checked::SetupFails(output) => {
                let why = format!("the setup fails: {}", last_line(&output));
                // If it fails on the solution too, a registry is down, and the work is not to blame.
                match self.judge.check(&clone, &task.solution, task).await? {
                    Checked::SetupFails(_) => Ok(Progress::Outage(why)),
                    _ => ended(AttemptVerdict::Wrong, Some(&why)),
                }
            }
        }
    }

    /// Removes the clone and the worktrees of the attempt's run. Its journal and its logs stay.
    pub fn remove_files_of(&self, index: usize) {
        let Some(run) = self.run_of(index) else {
            return;
        };
        let home = &self.runs.home;
        let worktrees = home
            .list_worktrees()
            .into_iter()
            .filter(|(own, _)| *own == run);
        let worktrees = worktrees.map(|(_, number)| home.worktree(&run, number));
        for dir in worktrees.chain([home.clone_of(&run)]) {
            // What is left goes with the eval's folder.
            let _ = remove_all(&dir);
        }
    }
}

fn result_of(state: &RunState, verdict: AttemptVerdict, why: Option<&str>) -> AttemptResult {
    AttemptResult {
        verdict,
        why: why.map(|why| text::headline(why, 300)),
        cost: Calls::of_run(state).cost,
        time: state.time_running(),
    }
}

/// Nobody is there to answer a question.
struct EvalFrontend<'a> {
    stop: &'a CancellationToken,
    budget: &'a Rc<SharedBudget>,
}

impl Frontend for EvalFrontend<'_> {
    fn waits_for_answers(&self) -> bool {
        false
    }

    fn shared_budget(&self) -> Option<Rc<SharedBudget>> {
        Some(self.budget.clone())
    }

    async fn run_beside_engine(&mut self, _: &Journal, control: &Control) {
        self.stop.cancelled().await;
        control.stop(Stop::Now, "its eval was stopped");
    }
}
