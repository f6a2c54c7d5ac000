//! Goes on with a stored run: at a person's request, or to heal a crash.

mod outlook;

use indexmap::IndexSet;

use super::compiled_run::CompiledRun;
use super::host::{FailedWork, ReadyRun};
use super::open::find_edits;
use super::person::refuse_own_agent;
use super::start::{Spending, check_rebound_agents, unseen_spending};
use super::{RunError, Runs, Service, find_phase};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::model::{Event, RunSpec, RunStatus, UnitPath};
use crate::store::RunState;
use crate::view::summary::flags_for_a_larger_budget;
pub use outlook::ResumeOutlook;

#[derive(Default)]
pub struct ResumeRequest {
    /// A run's id, or a unique prefix of it. None means the project's latest run.
    pub run: Option<String>,
    /// The path of a phase that is to be redone from its start, with all that follows it.
    pub redo_from: Option<String>,
    /// The paths of the failed phases, items and tasks to try again. Empty for all of them.
    pub only: Vec<String>,
    pub changes: SpecChanges,
    /// Whether to refuse a run that its budget stopped, unless `changes` gives it a larger one.
    pub needs_budget_left: bool,
}

/// What a resume or a follow-up changes about a run from here on.
#[derive(Default)]
pub struct SpecChanges {
    /// Whether the workflow's files are read again, in place of the run's own copy of them.
    pub reloads_files: bool,
    /// The name of an agent, a harness or `auto`, and the models to use in its place from here on.
    pub agents: Vec<(String, String)>,
    /// Whether every yes-or-no question from here on is answered yes.
    pub answers_yes: bool,
    /// Globs of more files for which the guard is lifted.
    pub allow: Vec<String>,
    pub spending: Spending,
}

pub enum Resumed {
    /// The run has succeeded, and the request asks to redo none of it.
    NothingToDo(Box<RunState>),
    /// The caller must give the run an engine.
    NeedsEngine {
        run: Box<ReadyRun>,
        outlook: ResumeOutlook,
    },
}

/// A crashed run, as a monitor saw it.
#[derive(Clone, Debug)]
pub struct HealRequest {
    pub run: String,
    /// The number of the run's last event when it was seen to have crashed.
    pub last_seq: u64,
}

impl Service {
    /// Prepares a run to go on. Its finished work is kept, and what failed it is tried again.
    pub async fn resume(&self, request: &ResumeRequest) -> Result<Resumed, RunError> {
        let runs = Runs::open(&self.home)?;
        let id = runs.find(&self.project, request.run.as_deref())?;
        if !request.only.is_empty() {
            refuse_own_agent(&id, "resume --only")?;
        }
        let lock = runs.lock(&id).await?.ok_or_else(|| already_running(&id))?;
        let state = runs.store.load_whole(&id)?;
        let failed_work = failures_to_retry(&state, &request.only)?;
        let may_redo_work = request.redo_from.is_some()
            || (request.changes.reloads_files && !state.finished_work_stands());
        let has_succeeded = state.status() == RunStatus::Succeeded;
        let has_untaken_edit = state
            .hand_edits
            .last()
            .is_some_and(|it| it.seq > state.engine_seq);
        if has_succeeded && !may_redo_work && state.opened_work.is_empty() && !has_untaken_edit {
            return Ok(Resumed::NothingToDo(Box::new(runs.store.load(&id)?)));
        }
        if request.needs_budget_left {
            check_has_budget_left(&state, &request.changes)?;
        }
        let redone_unit = match &request.redo_from {
            Some(phase) => unit_to_redo(&state, phase)?,
            None => None,
        };
        let listener = &self.listener;
        let mut spec = request.changes.applied_to(state.run_spec.clone());
        let mut compiled =
            CompiledRun::of_stored_run(&runs.home, &state, &mut spec, listener).await?;
        check_rebound_agents(&compiled, &request.changes.agents)?;
        compiled.check_sandbox(&runs.home, &state.origin).await?;
        compiled.lock_task_folders()?;
        let is_chosen = |path: &UnitPath| match &failed_work {
            FailedWork::RetryOnly(paths) => paths.iter().any(|named| path.is_within(named)),
            _ => true,
        };
        let edits = find_edits(&runs.home, &compiled, &state, is_chosen).await?;

        let calls_here = runs.calls_with_keepers(&state).len();
        let calls_on_runners = state
            .running_calls()
            .filter(|call| call.request.queue.is_some())
            .count();
        let has_spec_changed = spec != state.run_spec;
        let mut warnings = Vec::new();
        if has_spec_changed && compiled.mock.is_none() {
            warnings = unseen_spending(&compiled.plan, spec.budget.or(compiled.plan.budget));
            warnings.retain(|warning| !state.notices.contains(warning));
        }
        let run = ReadyRun::new(runs, state, compiled, lock, failed_work.clone(), listener);
        if has_spec_changed {
            run.journal
                .append(Event::RunSpecChanged { run_spec: spec })?;
        }
        for warning in warnings {
            run.journal.notice(warning)?;
        }
        for (worktree_id, edit) in edits {
            run.journal
                .append(Event::WorktreeClosed { worktree_id, edit })?;
        }
        if let Some(path) = redone_unit {
            run.journal.append(Event::PhaseRedone { path })?;
        }
        let mut outlook = ResumeOutlook::of(
            &run.journal.state(),
            &run.compiled().plan,
            request.redo_from.as_deref(),
            calls_here + calls_on_runners,
        );
        if let FailedWork::RetryOnly(paths) = failed_work {
            outlook.retried = paths;
        }
        let run = Box::new(run);
        Ok(Resumed::NeedsEngine { run, outlook })
    }

    /// The names to which a resume can give another model.
    pub async fn rebindable_names(&self, run: &str) -> Result<Vec<String>> {
        let runs = Runs::open(&self.home)?;
        let plan = runs.plan_of(&runs.find(&self.project, Some(run))?).await;
        Ok(plan.map(|plan| plan.names_in_use()).unwrap_or_default())
    }

    /// Prepares a crashed run to go on as if it had not crashed. Unlike a resume, this retries
    /// nothing that failed.
    ///
    /// Gives None if someone has healed, resumed or stopped the run since it was seen.
    pub async fn heal(&self, request: &HealRequest) -> Result<Option<ReadyRun>, RunError> {
        let runs = Runs::open(&self.home)?;
        let Some(lock) = runs.lock(&request.run).await? else {
            return Ok(None);
        };
        let state = runs.store.load_whole(&request.run)?;
        if state.seq != request.last_seq {
            return Ok(None);
        }
        let listener = &self.listener;
        let mut spec = state.run_spec.clone();
        let mut compiled =
            CompiledRun::of_stored_run(&runs.home, &state, &mut spec, listener).await?;
        compiled.lock_task_folders()?;
        compiled.check_sandbox(&runs.home, &state.origin).await?;
        let number = state.heals.len() as u32 + 1;
        let run = ReadyRun::new(runs, state, compiled, lock, FailedWork::Keep, listener);
        run.journal.append(Event::Healed { number })?;
        Ok(Some(run))
    }
}

impl SpecChanges {
    pub(super) fn applied_to(&self, mut spec: RunSpec) -> RunSpec {
        spec.agents.extend(self.agents.clone());
        spec.yes |= self.answers_yes;
        spec.allow.extend(self.allow.clone());
        self.spending.apply_to(&mut spec);
        if self.reloads_files {
            spec.files.clear();
        }
        spec
    }
}

/// Only a run that its budget stopped is refused. Another may have nothing left to do that costs.
fn check_has_budget_left(state: &RunState, changes: &SpecChanges) -> Result<()> {
    let budget = changes.spending.budget.or(state.budget());
    match flags_for_a_larger_budget(state, budget) {
        Some(flags) if state.was_stopped_by_budget() => {
            let message = format!(
                "run {} has used up its budget, and would stop again",
                state.id
            );
            Err(Error::usage(message).help(format!("give it a larger one, such as {flags}")))
        }
        _ => Ok(()),
    }
}

fn already_running(id: &str) -> Error {
    let help = format!("watch it with `flow logs {id} -f`, or stop it with `flow stop {id}`");
    Error::usage(format!("run {id} is already running")).help(help)
}

/// Refuses a path of `--only` that names no failure which a resume would try again.
fn failures_to_retry(state: &RunState, only: &[String]) -> Result<FailedWork> {
    if only.is_empty() {
        return Ok(FailedWork::Retry);
    }
    let failures = state.retryable_failures();
    let mut paths = IndexSet::new();
    for written in only {
        let is_named = |path: &UnitPath| path.is_under(written);
        let is_outermost = |path: &&UnitPath| {
            let mut around = path.and_ancestors().skip(1);
            is_named(path) && !around.any(|it| is_named(&it) && failures.contains(&it))
        };
        let named: Vec<_> = failures.iter().filter(is_outermost).collect();
        if named.is_empty() {
            find_phase(state, written)?;
            return Err(has_not_failed(written, &failures));
        }
        paths.extend(named.into_iter().map(UnitPath::public));
    }
    Ok(FailedWork::RetryOnly(Vec::from_iter(paths)))
}

fn has_not_failed(written: &str, failures: &[UnitPath]) -> Error {
    let mut help = format!("`--from {}` redoes it", text::shell_word(written));
    if !failures.is_empty() {
        let failed = text::list(failures.iter().map(UnitPath::public), 20);
        help = format!("these have failed: {failed}");
    }
    Error::usage(format!("`{written}` has no failure to try again")).help(help)
}

/// Gives None for a phase that has not started, since there is nothing of it to redo.
fn unit_to_redo(state: &RunState, phase: &str) -> Result<Option<UnitPath>> {
    let Some(path) = find_phase(state, phase)?.into_iter().next() else {
        return Ok(None);
    };
    if state.finished_work_stands() && !state.can_go_on_with(&path) {
        let message = format!(
            "`{}` cannot be redone: once a run has a follow-up or follows its pull request, finished work stands",
            path.public()
        );
        let help = format!(
            "ask for a change with: flow continue TEXT --run {}",
            state.id
        );
        return Err(Error::usage(message).help(help));
    }
    if state.units.contains_key(&path) {
        return Ok(Some(path));
    }
    let message = format!(
        "`{}` is a part of a swarm, and cannot be redone by itself",
        path.public()
    );
    Err(Error::usage(message).help(format!(
        "`--only` tries a failed task again, and `--from {}` redoes them all",
        path.of_phase()
    )))
}
