//! The tools that look at runs, and those that steer one.

use std::time::{Duration, Instant};

use serde_json::json;

use super::reply::{Refusal, Reply};
use super::{arguments, next_step};
use crate::base::error::Error;
use crate::frontend::action::Action;
use crate::model::RunStatus;
use crate::service::{Runs, Service, find_phase};
use crate::store::RunState;
use crate::view::brief::{ListedRun, RunBrief};

/// Clients give up on a call after 60 seconds.
const MAX_WAIT_SECONDS: u64 = 45;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const DEFAULT_RUNS_LISTED: u32 = 10;
const MAX_RUNS_LISTED: u32 = 100;

const AFTER_REFUSED_ACTION: &str = "\
Do what the error says. Where it names `flow tell`, `flow continue` or `flow answer`, use tell_run, \
continue_run or answer_question. Other commands are for the user. get_run shows the run as it is now.";

/// One of this project's runs, as it was last read.
pub struct OwnRun {
    runs: Runs,
    pub state: RunState,
    pub status: RunStatus,
}

impl OwnRun {
    /// The user has let the client into one project, so another project's run is refused.
    pub fn load(service: &Service, written: &str) -> Result<Self, Refusal> {
        let refuse =
            |error| Refusal::new(error, "Call list_runs for the ids of this project's runs.");
        let runs = Runs::open(&service.home)?;
        let (state, status) = runs.load(&service.project, Some(written)).map_err(refuse)?;
        if state.origin.project != service.project.root {
            let message = format!("run {} belongs to another project", state.id);
            return Err(refuse(Error::usage(message)));
        }
        Ok(Self {
            runs,
            state,
            status,
        })
    }

    fn refresh(&mut self) -> Result<(), Error> {
        self.status = self.runs.refresh(&mut self.state)?;
        Ok(())
    }

    pub fn brief(&self) -> RunBrief {
        RunBrief::of(&self.state, self.status)
    }

    pub fn reply(&self) -> Reply {
        let brief = self.brief();
        Reply::new(&brief, next_step::for_run(&brief))
    }
}

pub fn get(service: &Service, arguments: &arguments::GetRun) -> Result<Reply, Refusal> {
    let run = OwnRun::load(service, &arguments.run)?;
    let Some(phase) = &arguments.phase else {
        return Ok(run.reply());
    };
    let latest_try = find_phase(&run.state, phase)?.pop();
    let conclusion = latest_try.and_then(|path| run.state.conclusion(&path));
    let result = conclusion.map(|conclusion| conclusion.result.public());
    let result = result.unwrap_or_else(|| "The phase has no result yet.".into());
    Ok(run.reply().with("phase_result", result))
}

pub async fn wait(
    service: &Service,
    arguments: arguments::WaitForRun,
    is_cancelled: impl Fn() -> bool,
) -> Result<Reply, Refusal> {
    let seconds = arguments.timeout_seconds.unwrap_or(MAX_WAIT_SECONDS);
    let deadline = Instant::now() + Duration::from_secs(seconds.min(MAX_WAIT_SECONDS));
    let mut run = OwnRun::load(service, &arguments.run)?;
    let is_working = |run: &OwnRun| {
        let has_question = !run.state.questions.is_empty() && run.state.stopping.is_none();
        let has_ended = run.state.ending.is_some() || run.status == RunStatus::Crashed;
        !has_ended && !has_question
    };
    while is_working(&run) && Instant::now() < deadline && !is_cancelled() {
        tokio::time::sleep(POLL_INTERVAL).await;
        run.refresh()?;
    }
    Ok(run.reply())
}

pub fn list(service: &Service, arguments: &arguments::ListRuns) -> Result<Reply, Refusal> {
    let limit = arguments.limit.unwrap_or(DEFAULT_RUNS_LISTED);
    let runs = Runs::open(&service.home)?;
    let project = Some(service.project.root.as_path());
    let rows = runs
        .store
        .runs(project, Some(limit.clamp(1, MAX_RUNS_LISTED)))?;
    let rows = runs.with_statuses(rows)?;
    let listed: Vec<_> = rows
        .iter()
        .map(|(row, status)| ListedRun::of(row, *status))
        .collect();
    let next = match listed.is_empty() {
        true => "This project has no runs. list_workflows shows what can be started.",
        false => "Call get_run for more about one of them.",
    };
    Ok(Reply::new(json!({ "runs": listed }), next))
}

pub async fn perform(service: &Service, written: &str, action: Action) -> Result<Reply, Refusal> {
    let mut run = OwnRun::load(service, written)?;
    // `flow answer` would make such a run go on, but only the user may undo a stop.
    let is_halted = matches!(run.status, RunStatus::Stopped | RunStatus::Crashed);
    if is_halted && matches!(action, Action::Answer { .. }) {
        let error = Error::usage(format!("run {} is {}", run.state.id, run.status));
        let next = "Call get_run, whose `user_commands` say how the user can make it go on.";
        return Err(Refusal::new(error, next));
    }
    let outcome = action.perform(service, run.state.id.clone()).await;
    let message = outcome.map_err(|error| Refusal::new(error, AFTER_REFUSED_ACTION))?;
    run.refresh()?;
    Ok(run.reply().with("message", message))
}
