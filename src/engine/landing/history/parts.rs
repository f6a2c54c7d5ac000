//! Finds the parts of a run's work, each of which is to become one tidy commit.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::message::CommitMessage;
use crate::base::text;
use crate::engine::reply::blocks;
use crate::language::plan::{Action, Continues, Phase, Plan};
use crate::model::swarm::AttemptOutcome;
use crate::model::{CommitId, Model, PhaseStatus, Role, UnitPath};
use crate::store::{CallState, RunState};

/// The work of one phase, item, task or follow-up.
pub struct Part {
    pub path: UnitPath,
    pub start: CommitId,
    pub end: CommitId,
    /// The message that the workflow or the author gave it.
    pub message: Option<CommitMessage>,
    /// What it was asked to do, for want of a message.
    pub purpose: Option<String>,
    /// The models that wrote it. There are none for a command.
    pub models: IndexSet<Model>,
    /// The newest commits of other people's work that its agent merged in.
    pub merged_in: Vec<CommitId>,
    /// Whether a later pass of its loop goes on with its conversation, and so describes it too.
    pub is_revised_by_later_pass: bool,
}

/// The parts that passed and that end at one of `commits`, in the order of those commits.
pub fn find(plan: &Plan, state: &RunState, commits: &[CommitId]) -> Vec<Part> {
    let finder = Finder {
        state,
        phases: HashMap::from_iter(
            plan.graph
                .all_phases()
                .into_iter()
                .map(|it| (it.path, it.phase)),
        ),
        calls: calls_that_wrote(state),
    };
    let mut parts = finder.of_units();
    parts.extend(finder.of_tasks());
    let positions: HashMap<_, _> = commits.iter().zip(0..).collect();
    parts.retain(|part| part.start != part.end && positions.contains_key(&part.end));
    parts.sort_by_key(|part| positions[&part.end]);
    parts.dedup_by(|later, earlier| later.end == earlier.end);
    parts
}

/// The calls of authors and of `run` phases that succeeded, by their unit.
fn calls_that_wrote(state: &RunState) -> HashMap<&UnitPath, Vec<&CallState>> {
    let mut calls = HashMap::<_, Vec<_>>::new();
    for call in state.calls.values().filter(|call| call.has_succeeded()) {
        if matches!(
            call.request.role,
            Role::Agent | Role::Worker | Role::Command
        ) {
            calls.entry(&call.path).or_default().push(call);
        }
    }
    calls
}

/// The agents' replies among a unit's calls. A worker's turn on a merge with newer work is left out,
/// since it describes a conflict and not the task.
fn replies_about_work<'a>(calls: &[&'a CallState]) -> Vec<&'a str> {
    let mut replies = Vec::new();
    let mut last_commit = None;
    for call in calls.iter().filter(|it| it.request.work.model().is_some()) {
        let is_on_merge = call.request.role == Role::Worker
            && last_commit.is_some_and(|last| call.request.start.as_ref() != Some(last));
        if !is_on_merge {
            replies.extend(call.outcome.as_ref().map(|it| it.output.as_str()));
        }
        last_commit = call.commit();
    }
    replies
}

struct Finder<'a> {
    state: &'a RunState,
    /// Each phase, by the path of its definition.
    phases: HashMap<String, &'a Phase>,
    calls: HashMap<&'a UnitPath, Vec<&'a CallState>>,
}

impl Finder<'_> {
    /// A group, a loop or a swarm makes no call itself, so it is no part.
    fn of_units(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        for (path, unit) in &self.state.units {
            let Some(ended) = &unit.ended else { continue };
            let result = &ended.result;
            let (PhaseStatus::Succeeded, Some(range)) = (result.status, result.range()) else {
                continue;
            };
            let Some(mut part) = self.part(path, range.from, range.to) else {
                continue;
            };
            if let Some(message) = &ended.message {
                part.message = Some(CommitMessage::of(message));
            }
            if let Some(own) = self.state.follow_up_at(path) {
                part.purpose = Some(own.follow_up.purpose().to_owned());
            }
            parts.push(part);
        }
        parts
    }

    fn of_tasks(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        for attempt in self.state.swarms.values().flat_map(|swarm| &swarm.attempts) {
            let merged = attempt
                .end()
                .filter(|end| end.outcome == AttemptOutcome::Merged);
            if let Some(end) = merged.and_then(|end| end.commit.clone())
                && let Some(mut part) = self.part(&attempt.path, attempt.base.clone(), end)
            {
                let task = attempt.task.as_ref();
                part.purpose = task.map(|task| text::headline(&task.summary, 200));
                parts.push(part);
            }
        }
        parts
    }

    fn part(&self, path: &UnitPath, start: CommitId, end: CommitId) -> Option<Part> {
        let calls = self.calls.get(path)?;
        let phase = self.phases.get(&path.definition());
        let outcomes = || calls.iter().filter_map(|call| call.outcome.as_deref());
        let models: IndexSet<_> = calls
            .iter()
            .filter_map(|it| it.request.work.model())
            .collect();

        // A call holds a message of flow's own, unless its phase has one.
        let has_message = phase.is_some_and(|phase| phase.message.is_some());
        let of_workflow = calls.last()?.request.keep.message().filter(|_| has_message);
        let mut replies = replies_about_work(calls).into_iter().rev();
        let of_author = replies.find_map(blocks::commit_message);
        let continues_itself = |phase: &&Phase| match &phase.action {
            Action::Agent(action) => matches!(action.continues, Some(Continues::Itself)),
            _ => false,
        };
        Some(Part {
            path: path.clone(),
            start,
            end,
            message: of_workflow
                .map(CommitMessage::of)
                .or(of_author.map(CommitMessage::of_model))
                .filter(|message| !message.subject.is_empty()),
            purpose: phase.and_then(|phase| phase.description.clone()),
            merged_in: outcomes().flat_map(|it| it.merged_in.clone()).collect(),
            models: models.into_iter().cloned().collect(),
            is_revised_by_later_pass: phase.is_some_and(continues_itself),
        })
    }
}
