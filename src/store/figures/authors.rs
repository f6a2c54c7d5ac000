//! How each model has done as an author.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Calls;
use crate::model::{Model, Role};
use crate::store::{CallState, Diagnoser, Diagnosis, RunState};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct AuthorFigures {
    #[serde(flatten)]
    pub calls: Calls,
    /// The phases, items and attempts whose first round it did, and that have passed a check or a
    /// review, or have failed. Those that an outage ended are left out.
    pub jobs: u32,
    pub first_round_passes: u32,
    /// The rounds that those jobs took in all.
    pub rounds: u32,
    pub failures: u32,
}

impl AuthorFigures {
    pub fn add(&mut self, other: &Self) {
        self.calls.add(other.calls);
        self.jobs += other.jobs;
        self.first_round_passes += other.first_round_passes;
        self.rounds += other.rounds;
        self.failures += other.failures;
    }
}

/// An agent's work that has ended.
struct EndedJob<'a> {
    calls: Vec<&'a CallState>,
    /// Rounds that were no fault of the agent's, such as those for a conflict.
    spare_rounds: u32,
    /// None if it passed.
    failure: Option<Diagnosis>,
}

pub fn by_model(state: &RunState) -> BTreeMap<String, AuthorFigures> {
    let mut authors = BTreeMap::<String, AuthorFigures>::new();
    for call in state.calls.values().filter(|call| call.is_paid_for()) {
        if let Some(model) = call.request.work.model()
            && call.request.role != Role::Reviewer
        {
            let author = authors.entry(model.to_string()).or_default();
            author.calls.count(call);
        }
    }
    for job in ended_jobs(state) {
        if let Some((model, figures)) = job.figures() {
            authors.entry(model.to_string()).or_default().add(&figures);
        }
    }
    authors
}

fn ended_jobs(state: &RunState) -> Vec<EndedJob<'_>> {
    let diagnoser = Diagnoser::new(state);
    let mut jobs = Vec::new();
    for (path, unit) in &state.units {
        let Some(ended) = unit.ended.as_ref().filter(|it| it.result.rounds.is_some()) else {
            continue;
        };
        jobs.push(EndedJob {
            calls: diagnoser.calls_at(path).to_vec(),
            spare_rounds: 0,
            failure: ended.has_failed().then(|| diagnoser.of_unit(path)),
        });
    }
    for attempt in state.swarms.values().flat_map(|swarm| &swarm.attempts) {
        let Some(end) = attempt.end() else { continue };
        let mut calls = diagnoser.calls_at(&attempt.path).to_vec();
        // A swarm that has begun afresh uses the paths of its earlier attempts again.
        calls.retain(|call| call.seq > attempt.seq);
        jobs.push(EndedJob {
            calls,
            spare_rounds: attempt.spare_rounds,
            failure: (!end.outcome.completes()).then(|| diagnoser.of_attempt(attempt)),
        });
    }
    jobs
}

impl EndedJob<'_> {
    /// The model that did the first round, and the figures of this one job. None for a job that
    /// does not count.
    fn figures(&self) -> Option<(&Model, AuthorFigures)> {
        let has_role = |call: &CallState, roles: [Role; 2]| roles.contains(&call.request.role);
        let mut calls = self.calls.iter();
        // Work that nothing judges always passes at once, which would flatter its model.
        let was_judged = calls.any(|call| has_role(call, [Role::Check, Role::Reviewer]));
        let counts = match &self.failure {
            Some(failure) => !failure.is_outage,
            None => was_judged,
        };
        if !counts {
            return None;
        }
        let mut turns = self.calls.clone();
        turns.retain(|call| has_role(call, [Role::Agent, Role::Worker]) && call.has_run());
        let first_round = turns.iter().rfind(|call| call.request.round == 1)?;
        let last_round = turns.last()?.request.round;
        let rounds = last_round.saturating_sub(self.spare_rounds).max(1);
        let figures = AuthorFigures {
            calls: Calls::default(),
            jobs: 1,
            first_round_passes: u32::from(self.failure.is_none() && rounds == 1),
            rounds,
            failures: u32::from(self.failure.is_some()),
        };
        Some((first_round.request.work.model()?, figures))
    }
}
