//! Tells why a piece of work failed, from its last calls and its last review.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::swarm::{Attempt, SwarmState};
use super::{CallState, PanelRecord, RunState};
use crate::model::swarm::AttemptOutcome;
use crate::model::{FailureKind, GAVE_UP, Model, PanelVerdict, Role, Rounds, UnitPath};

/// The causes that one action of a person's can mend for all of their failures come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FailedBecause {
    Login,
    /// The agent's CLI is missing, or does not know the model.
    Harness,
    UsageLimit,
    /// The model's server kept failing.
    Server,
    Setup,
    Budget,
    /// The agent's call timed out, crashed, or gave no usable reply.
    Agent,
    NoVerdict,
    GaveUp,
    Guard,
    Check,
    Review,
    Merge,
    Command,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub because: FailedBecause,
    /// The model whose call failed, if that is the cause.
    pub model: Option<Model>,
    /// Whether the work never had its chance, so that its failure says nothing of its agents.
    pub is_outage: bool,
}

impl From<FailedBecause> for Diagnosis {
    fn from(because: FailedBecause) -> Self {
        Self {
            because,
            model: None,
            is_outage: false,
        }
    }
}

/// A run's calls and panels by their paths, so that diagnosing all of its units is quick.
pub struct Diagnoser<'a> {
    state: &'a RunState,
    calls: HashMap<&'a UnitPath, Vec<&'a CallState>>,
    latest_panels: HashMap<&'a UnitPath, &'a PanelRecord>,
}

impl<'a> Diagnoser<'a> {
    pub fn new(state: &'a RunState) -> Self {
        let mut calls = HashMap::<_, Vec<_>>::new();
        for call in state.calls.values() {
            calls.entry(&call.path).or_default().push(call);
        }
        let panels = state.panel_records.iter();
        Self {
            state,
            calls,
            latest_panels: panels.map(|panel| (&panel.path, panel)).collect(),
        }
    }

    /// The calls at exactly this path, in order.
    pub fn calls_at(&self, path: &UnitPath) -> &[&'a CallState] {
        self.calls.get(path).map_or(&[], Vec::as_slice)
    }

    /// For a unit that has failed. Of several tries or passes, the last counts.
    pub fn of_unit(&self, path: &UnitPath) -> Diagnosis {
        let path = self.state.innermost_repetition(path);
        if let Some(swarm) = self.state.swarms.get(&path) {
            return self.of_swarm(&path, swarm);
        }
        let Some(ended) = self.state.conclusion(&path).filter(|it| it.has_failed()) else {
            return FailedBecause::Other.into();
        };
        if ended.error_in_one_line().starts_with(GAVE_UP) {
            return FailedBecause::GaveUp.into();
        }
        self.of_work(&path, ended.rounds_to_resume())
    }

    /// For an attempt that has not completed its task.
    pub fn of_attempt(&self, attempt: &Attempt) -> Diagnosis {
        match attempt.end().map(|end| end.outcome) {
            Some(AttemptOutcome::Stuck) => FailedBecause::GaveUp.into(),
            Some(AttemptOutcome::MergeFailed) => FailedBecause::Merge.into(),
            _ => self.of_work(&attempt.path, attempt.rounds.as_deref()),
        }
    }

    /// A worker whose models do not answer fails no task, but leaves the swarm unfinished.
    fn of_swarm(&self, path: &UnitPath, swarm: &SwarmState) -> Diagnosis {
        let has_lost_an_agent =
            swarm.planning.error.is_some() || swarm.workers.iter().any(|it| it.breakdown.is_some());
        let mut calls = self.state.calls.values();
        let last_failed = calls.rfind(|call| {
            call.request.role.is_author() && call.failure().is_some() && call.path.is_in(path)
        });
        match last_failed.filter(|_| has_lost_an_agent) {
            Some(call) => self.of_call(call),
            None => FailedBecause::Other.into(),
        }
    }

    fn of_work(&self, path: &UnitPath, rounds: Option<&Rounds>) -> Diagnosis {
        let calls = self.calls_at(path);
        let failed = failed_since_last_answer(calls);
        let last_seq = calls.last().map_or(0, |call| call.seq);
        if let Some(panel) = self.latest_panels.get(path).filter(|it| it.seq > last_seq) {
            return self.of_panel(panel, &failed);
        }
        match (failed.first(), rounds) {
            (Some(call), _) if call.request.role.is_author() => self.of_chain(&failed),
            (Some(call), _) => self.of_call(call),
            (None, Some(rounds)) if !rounds.breaches.is_empty() => FailedBecause::Guard.into(),
            (None, Some(rounds)) if rounds.conflict.is_some() => FailedBecause::Merge.into(),
            (None, _) => FailedBecause::Other.into(),
        }
    }

    fn of_panel(&self, panel: &PanelRecord, failed: &[&CallState]) -> Diagnosis {
        if panel.review.verdict == PanelVerdict::Approved {
            return FailedBecause::Other.into();
        }
        if panel.review.has_objections() {
            return FailedBecause::Review.into();
        }
        let of_reviewers = failed
            .iter()
            .filter(|call| call.request.role == Role::Reviewer);
        let mut diagnoses = of_reviewers.map(|call| self.of_call(call));
        let cause = diagnoses.find(|it| it.because != FailedBecause::Agent);
        cause.unwrap_or(FailedBecause::NoVerdict.into())
    }

    /// For a turn that no model answered. It is an outage only if it ended as one for every model.
    fn of_chain(&self, failed: &[&CallState]) -> Diagnosis {
        let mut models = HashSet::new();
        let of_authors = failed.iter().filter(|call| call.request.role.is_author());
        let last_of_each = of_authors.filter(|call| models.insert(call.request.work.model()));
        let diagnoses = last_of_each.map(|call| self.of_call(call));
        let first_that_is_no_outage = diagnoses.min_by_key(|it| it.is_outage);
        first_that_is_no_outage.unwrap_or(FailedBecause::Other.into())
    }

    fn of_call(&self, call: &CallState) -> Diagnosis {
        let model = call.request.work.model();
        let of_model = |because, is_outage| Diagnosis {
            because,
            model: model.cloned(),
            is_outage,
        };
        match call.failure_kind() {
            Some(FailureKind::Budget) => FailedBecause::Budget.into(),
            Some(FailureKind::WorkspaceSetup | FailureKind::Workspace) if !call.has_run() => {
                Diagnosis {
                    // On a later commit, it may be an agent's change that breaks the setup.
                    is_outage: call.request.start == self.state.origin.base,
                    ..FailedBecause::Setup.into()
                }
            }
            _ if call.request.role == Role::Check => FailedBecause::Check.into(),
            _ if model.is_none() => FailedBecause::Command.into(),
            Some(FailureKind::Auth) => of_model(FailedBecause::Login, true),
            Some(FailureKind::Setup) => of_model(FailedBecause::Harness, true),
            Some(FailureKind::Quota) => of_model(FailedBecause::UsageLimit, true),
            Some(FailureKind::Transient) => of_model(FailedBecause::Server, true),
            _ => of_model(FailedBecause::Agent, false),
        }
    }
}

/// The calls that have failed since the author last answered, latest first. The checks of
/// `guard.tests` are left out, since they are often meant to fail.
fn failed_since_last_answer<'a>(calls: &[&'a CallState]) -> Vec<&'a CallState> {
    let is_answer = |call: &CallState| call.request.role.is_author() && call.has_succeeded();
    let latest_first = calls.iter().rev().copied();
    let since_answer = latest_first.take_while(|call| !is_answer(call));
    since_answer
        .filter(|call| call.failure().is_some() && call.request.tests.is_none())
        .collect()
}
