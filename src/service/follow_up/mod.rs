//! Adds a follow-up to a run that has succeeded.

mod start;

use super::compiled_run::CompiledRun;
use super::host::{FailedWork, ReadyRun};
use super::open::refuse_waiting_edits;
use super::person::{refuse_own_agent, validate_words};
use super::resume::SpecChanges;
use super::start::check_rebound_agents;
use super::{RunError, Runs, Service, find_phase, orders};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::engine::choose_source;
use crate::git::History;
use crate::model::{ChangeRequest, Event, FollowUp, OpenedWork, Order, RunStatus};
use crate::store::RunState;

pub struct FollowUpRequest {
    /// A run's id, or a unique prefix of it. None means the project's latest run.
    pub run: Option<String>,
    pub text: String,
    /// The path of the phase whose agent makes the change. None for the last that changed files.
    pub phase: Option<String>,
    pub changes: SpecChanges,
}

pub enum FollowedUp {
    /// The follow-up is on record. The caller must give the run an engine.
    NeedsEngine {
        run: Box<ReadyRun>,
        /// What the person should know about where the change starts.
        notices: Vec<String>,
    },
    /// The run is live and follows its pull request, so its own engine makes the change.
    Requested(Box<RunState>),
}

impl Service {
    pub async fn follow_up(&self, request: &FollowUpRequest) -> Result<FollowedUp, RunError> {
        let runs = Runs::open(&self.home)?;
        let id = runs.find(&self.project, request.run.as_deref())?;
        refuse_own_agent(&id, "continue")?;
        let text = validate_words(&request.text, "the follow-up")?;
        let Some(lock) = runs.lock(&id).await? else {
            return Ok(request_of_live_run(&runs, &id, text, request).await?);
        };
        let state = runs.store.load_whole(&id)?;
        let mut notices = Vec::from_iter(check_has_succeeded(&state, &text)?);
        let phase = request.phase.as_deref().map(|it| it.trim_end_matches('/'));
        if let Some(phase) = phase.filter(|it| state.outline.iter().all(|known| known.path != *it))
        {
            find_phase(&state, phase)?;
        }

        let listener = &self.listener;
        let mut spec = request.changes.applied_to(state.run_spec.clone());
        let compiled = CompiledRun::of_stored_run(&runs.home, &state, &mut spec, listener).await?;
        check_rebound_agents(&compiled, &request.changes.agents)?;
        compiled.check_sandbox(&runs.home, &state.origin).await?;
        let history = compiled.repo.as_deref().map(|repo| repo as &dyn History);
        let source = choose_source(&compiled.plan, &state, history, phase).await?;
        refuse_waiting_edits(&runs.home, &compiled, &state, "a follow-up").await?;
        let opened = state.opened_work.clone();
        let start = start::find(&compiled, &state, &mut notices).await?;

        let has_spec_changed = spec != state.run_spec;
        let run = ReadyRun::new(runs, state, compiled, lock, FailedWork::Keep, listener);
        if has_spec_changed {
            run.journal
                .append(Event::RunSpecChanged { run_spec: spec })?;
        }
        for OpenedWork { worktree_id, .. } in opened {
            let edit = None;
            run.journal
                .append(Event::WorktreeClosed { worktree_id, edit })?;
        }
        let follow_up = FollowUp {
            text,
            source: source.path,
            is_one_of_several: source.is_one_of_several,
            start: start.commit,
            branch_tip: start.branch_tip,
            restart: start.restart,
            causes: Vec::new(),
        };
        run.journal.append(Event::FollowUpAdded { follow_up })?;
        let run = Box::new(run);
        Ok(FollowedUp::NeedsEngine { run, notices })
    }
}

async fn request_of_live_run(
    runs: &Runs,
    id: &str,
    text: String,
    asked: &FollowUpRequest,
) -> Result<FollowedUp> {
    let state = runs.store.load_whole(id)?;
    if !state.is_following() {
        return Err(is_live(id, &text));
    }
    if asked.phase.is_some() || asked.changes.applied_to(state.run_spec.clone()) != state.run_spec {
        let message = format!("run {id} is following its pull request, and takes only a text");
        return Err(Error::usage(message)
            .help(format!("leave out the flags, or first run: flow stop {id}")));
    }
    let receipt = fastrand::u64(1..1 << 53);
    let order = Order::Continue(ChangeRequest { receipt, text });
    orders::send_with_timeout(runs, id, &order).await?;
    let state = runs.store.load_whole(id)?;
    if !state.has_request(receipt) {
        return Err(Error::usage(format!("run {id} ended just now")).help("run the command again"));
    }
    Ok(FollowedUp::Requested(Box::new(state)))
}

fn tell_command(id: &str, text: &str) -> String {
    format!("flow tell {} --run {id}", text::shell_text(text))
}

fn is_live(id: &str, text: &str) -> Error {
    Error::usage(format!(
        "run {id} is live, and takes a follow-up only once it has succeeded"
    ))
    .help(format!(
        "to tell its agents now, run: {}",
        tell_command(id, text)
    ))
}

/// Refuses a run that has work to finish first. A follow-up that has failed may be given up, and
/// this then gives the notice that says so.
fn check_has_succeeded(state: &RunState, text: &str) -> Result<Option<String>> {
    let id = &state.id;
    let is_unlanded = state.ending.as_ref().is_some_and(|it| it.is_unlanded);
    let is_off_branch = state.ending.as_ref().is_some_and(|it| it.branch.is_none());
    let standing = match (state.status(), state.follow_ups.last()) {
        (RunStatus::Succeeded, _) => return Ok(None),
        _ if state.following.ending_if_done.is_some() => return Ok(None),
        // A follow-up that the branch holds cannot be given up. It only has to be landed.
        (RunStatus::Failed, Some(latest)) if is_off_branch => {
            return Ok(Some(format!(
                "`{}` is not on the branch, and is given up; what it did is under refs/flow/{id}/",
                latest.path
            )));
        }
        (RunStatus::Failed, _) if is_unlanded => {
            let help = format!("`flow resume {id}` tries landing again");
            return Err(Error::usage(format!("run {id} has not landed yet")).help(help));
        }
        (RunStatus::Waiting, _) => {
            let help = format!("`flow view {id}` shows the question, and how to answer it");
            return Err(Error::usage(format!("run {id} is waiting for an answer")).help(help));
        }
        (RunStatus::Failed, _) => "has failed",
        _ => "has not finished",
    };
    let message = format!("run {id} {standing}, and takes a follow-up only once it has succeeded");
    Err(Error::usage(message).help(format!(
        "to go on with it, run: flow resume {id}\nto give its agents these words first, run: {}",
        tell_command(id, text)
    )))
}
