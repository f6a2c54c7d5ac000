//! Chooses the work that `flow open` opens, and finds its last commit.

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::model::{CallId, CommitId, Model, Role, Segment, Session, UnitPath, WorktreeId};
use crate::service::find_phase;
use crate::store::swarm::TaskStatus;
use crate::store::{CallState, RunState};

/// Some work that can be opened. The fields are those of `OpenedWork`.
pub struct Target {
    pub path: UnitPath,
    pub start: CommitId,
    pub commit: CommitId,
    pub after_call: Option<CallId>,
    /// The latest session of the work's agent.
    pub conversation: Option<(Model, Session)>,
    standing: Standing,
}

/// Why a person would open some work, likeliest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Failed,
    Unfinished,
    ChangedFiles,
    Other,
}

impl Target {
    pub fn worktree_of_session(&self) -> Option<WorktreeId> {
        let (_, session) = self.conversation.as_ref()?;
        session.worktree_id.filter(|_| session.runner.is_none())
    }
}

/// The work under `phase` that a person most likely wants.
pub fn find(state: &RunState, phase: Option<&str>) -> Result<Target> {
    let mut targets = units_with_calls(state);
    targets.extend(failed_tasks(state));
    targets.retain(|target| phase.is_none_or(|phase| target.path.is_under(phase)));
    // Of failures the first is wanted, since it may have caused the rest. Otherwise the latest is.
    let first_failure = targets
        .iter()
        .position(|it| it.standing == Standing::Failed);
    let best = match first_failure {
        Some(index) => Some(targets.swap_remove(index)),
        None => targets
            .into_iter()
            .rev()
            .min_by_key(|target| target.standing),
    };
    let Some(mut target) = best else {
        return Err(nothing_to_open(state, phase));
    };
    refuse_if_busy(state, &target.path)?;

    // The work may have gone on from an edit, with no agent's call since.
    let edits = state.hand_edits_of(&target.path, &target.start);
    if let Some(latest) = edits.last()
        && !has_author_run_since(state, &target.path, latest.seq)
        && (!latest.is_taken || state.conclusion(&target.path).is_none())
    {
        target.commit = latest.edit.commit.clone();
    }
    Ok(target)
}

fn has_author_run_since(state: &RunState, path: &UnitPath, seq: u64) -> bool {
    let mut later_calls = state.calls.values().filter(|call| call.seq > seq);
    later_calls.any(|call| {
        call.request.role.is_author() && call.path.is_same_work_as(path) && call.has_run()
    })
}

/// Each phase and item that has made calls of its own, in its latest try and pass.
fn units_with_calls(state: &RunState) -> Vec<Target> {
    let mut calls_by_unit = IndexMap::<&UnitPath, Vec<&CallState>>::new();
    for call in state.calls.values() {
        let is_a_units = matches!(
            call.request.role,
            Role::Agent | Role::Command | Role::Reviewer
        );
        let redone_seq = |path: UnitPath| Some(state.units.get(&path)?.redone_seq);
        let redone_at = call.path.and_ancestors().filter_map(redone_seq).max();
        if is_a_units && state.units.contains_key(&call.path) && Some(call.seq) > redone_at {
            calls_by_unit.entry(&call.path).or_default().push(call);
        }
    }
    let mut latest_by_phase = IndexMap::new();
    for (path, calls) in calls_by_unit {
        if state.can_go_on_with(path) {
            latest_by_phase.insert(path.public(), target_of_unit(state, path, &calls));
        }
    }
    latest_by_phase.into_values().flatten().collect()
}

fn target_of_unit(state: &RunState, path: &UnitPath, calls: &[&CallState]) -> Option<Target> {
    let authors_calls = || calls.iter().filter(|call| call.request.role == Role::Agent);
    let conversation = latest_session(authors_calls().copied());
    if let Some(ended) = state.conclusion(path) {
        let rounds = ended.rounds_to_resume();
        let has_failed =
            ended.has_failed() && path.and_ancestors().all(|it| state.is_unfinished(&it));
        let range = ended.result.range()?;
        return Some(Target {
            path: path.clone(),
            standing: match (has_failed && !ended.may_fail, range.from != range.to) {
                (true, _) => Standing::Failed,
                (false, true) => Standing::ChangedFiles,
                (false, false) => Standing::Other,
            },
            start: range.from,
            // The result leaves out a commit that holds a secret, which a person may want to remove.
            commit: rounds.and_then(|it| it.head.clone()).unwrap_or(range.to),
            after_call: ended.conversation.as_ref().map(|it| it.last_call),
            conversation,
        });
    }

    // A command or a panel that has not ended has no work of its own yet.
    let latest = authors_calls().next_back()?;
    let start = latest.request.own_work_since.as_ref();
    let start = start.or(calls.first()?.request.start.as_ref())?;
    let is_from_that_start =
        |call: &&&CallState| call.request.own_work_since == latest.request.own_work_since;
    let mut answered = authors_calls()
        .filter(is_from_that_start)
        .filter(|it| it.has_succeeded());
    Some(Target {
        path: path.clone(),
        start: start.clone(),
        commit: latest.commit().or(latest.request.start.as_ref())?.clone(),
        after_call: answered.next_back().map(|call| call.id),
        conversation,
        standing: Standing::Unfinished,
    })
}

/// The last attempt at each task that has failed.
fn failed_tasks(state: &RunState) -> Vec<Target> {
    let mut targets = Vec::new();
    for (path, swarm) in state
        .current_swarms()
        .filter(|(path, _)| state.can_go_on_with(path))
    {
        let is_allowed = state.conclusion(path).is_some_and(|ended| ended.may_fail);
        for task in swarm
            .live_tasks()
            .filter(|task| task.status == TaskStatus::Failed)
        {
            let Some(attempt) = swarm.last_attempt(task) else {
                continue;
            };
            let last_commit = attempt.end().and_then(|end| end.commit.as_ref());
            let conversation = attempt
                .rounds
                .as_ref()
                .and_then(|it| it.conversation.as_ref());
            let is_workers =
                |call: &&CallState| call.path == attempt.path && call.request.role == Role::Worker;
            targets.push(Target {
                path: attempt.path.clone(),
                start: attempt.base.clone(),
                commit: last_commit.unwrap_or(&attempt.base).clone(),
                after_call: conversation.map(|it| it.last_call),
                conversation: latest_session(state.calls.values().filter(is_workers)),
                standing: if is_allowed || task.is_repair() {
                    Standing::Other
                } else {
                    Standing::Failed
                },
            });
        }
    }
    targets
}

fn latest_session<'a>(calls: impl Iterator<Item = &'a CallState>) -> Option<(Model, Session)> {
    let with_session = |call: &CallState| {
        let session = call.outcome.as_ref()?.session.clone()?;
        Some((call.request.work.model()?.clone(), session))
    };
    calls.filter_map(with_session).last()
}

fn refuse_if_busy(state: &RunState, path: &UnitPath) -> Result<()> {
    let id = &state.id;
    let phase = path.public();
    if state.running_calls().any(|call| call.path == *path) {
        let message = format!("`{phase}` has a call whose work run {id} has yet to collect");
        let help = format!(
            "`flow resume {id} --detach` collects it, and `flow stop {id}` then stops the run"
        );
        return Err(Error::usage(message).help(help));
    }
    if state
        .questions
        .iter()
        .any(|it| it.path == *path && it.is_from_agent)
    {
        let help = format!("flow answer {} TEXT --run {id}", text::shell_word(&phase));
        return Err(
            Error::usage(format!("the agent of `{phase}` is waiting for an answer")).help(help),
        );
    }
    Ok(())
}

fn nothing_to_open(state: &RunState, phase: Option<&str>) -> Error {
    let id = &state.id;
    if state.finished_work_stands() && state.unfinished_follow_up().is_none() {
        let message = format!(
            "run {id} has a follow-up that has passed or follows its pull request, so its finished work stands"
        );
        return Error::usage(message).help(format!(
            "commit on its branch yourself, or run: flow continue TEXT --run {id}"
        ));
    }
    let Some(phase) = phase else {
        return Error::usage(format!("run {id} has no work that can be opened"))
            .help("only a phase that has made a call, or a task that has failed, can be");
    };
    let is_task = |path: &UnitPath| path.segments().any(|it| matches!(it, Segment::Task(_)));
    let why = match find_phase(state, phase) {
        Err(unknown) => return unknown,
        Ok(found) if found.iter().any(|path| !state.can_go_on_with(path)) => {
            "once a run has a follow-up, finished work stands"
        }
        Ok(found)
            if found
                .iter()
                .any(|path| is_task(path) || state.swarms.contains_key(path)) =>
        {
            "of a swarm, only a task that has failed can be"
        }
        Ok(_) => "it has made no call whose work could be edited",
    };
    Error::usage(format!("`{phase}` cannot be opened: {why}"))
        .help("once the run has succeeded, you can commit on its branch")
}
