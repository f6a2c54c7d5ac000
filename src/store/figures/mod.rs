//! What `flow stats` needs to know of a run. It all follows from the run's events, and `cache` keeps
//! it so that those are read only once.

mod authors;
mod cache;
mod reviewers;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CallState, RunState};
use crate::model::{CommitId, Cost, KeepChanges, Landing, Range, RestartCause};
pub use authors::AuthorFigures;
pub(super) use cache::forget_figures;
pub use reviewers::ReviewerFigures;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunFigures {
    pub is_mocked: bool,
    /// All of its calls to agents.
    pub calls: Calls,
    /// By the name of each model.
    pub authors: BTreeMap<String, AuthorFigures>,
    pub reviewers: BTreeMap<String, ReviewerFigures>,
    /// None for a run that could make no commit, such as one that only reviews.
    pub delivery: Option<Delivery>,
}

/// Where a run's work was meant to go, and what that work is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    /// The branch that it was to land on, or else the one that the user was on.
    pub target: Option<String>,
    /// The commit that the run first started from.
    pub first_base: CommitId,
    /// What the run's own branch holds. None if it made no branch.
    pub work: Option<Range>,
    /// Whether flow saw the work's pull request being merged, which a clone may not show yet.
    pub was_seen_merged: bool,
}

/// The count and the cost of some calls.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Calls {
    pub calls: u32,
    /// Those that failed. One that was interrupted has not.
    pub failed_calls: u32,
    #[serde(flatten)]
    pub cost: Cost,
}

impl Calls {
    pub fn count(&mut self, call: &CallState) {
        let cost = if call.is_paid_for() {
            Cost::of_one_call(call.cost_usd())
        } else {
            Cost::default()
        };
        self.add(Self {
            calls: 1,
            failed_calls: u32::from(call.failure().is_some() && !call.was_interrupted()),
            cost,
        });
    }

    pub fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.failed_calls += other.failed_calls;
        self.cost.add(other.cost);
    }

    /// All of the run's calls to agents.
    pub fn of_run(state: &RunState) -> Self {
        let mut calls = Self::default();
        for call in state.calls.values().filter(|call| call.is_paid_for()) {
            calls.count(call);
        }
        calls
    }
}

impl RunFigures {
    pub fn of(state: &RunState) -> Self {
        Self {
            is_mocked: state.run_spec.mock.is_some(),
            calls: Calls::of_run(state),
            authors: authors::by_model(state),
            reviewers: reviewers::by_model(state),
            delivery: state
                .origin
                .base
                .as_ref()
                .and_then(|base| delivery_of(state, base)),
        }
    }
}

fn delivery_of(state: &RunState, base: &CommitId) -> Option<Delivery> {
    let may_write_files = |call: &CallState| {
        call.request.role.is_author() && call.request.keep != KeepChanges::Nothing
    };
    if state.branch.is_none() && !state.calls.values().any(may_write_files) {
        return None;
    }
    let target = match (&state.landing, &state.origin.fork_point) {
        (Some(Landing::Merged { into, .. }), _) => Some(into),
        (_, Some(fork_point)) => Some(&fork_point.branch),
        _ => state.origin.began_on.as_ref(),
    };
    let start = state.merged_base().unwrap_or(base);
    let follow_ups = state.follow_ups.iter();
    let mut restarts = follow_ups.filter_map(|own| own.follow_up.restart.as_ref());
    let was_merged_earlier = restarts.any(|it| matches!(it.cause, RestartCause::Merged));
    let tip = state.branch.as_ref().map(|(_, tip)| tip);
    Some(Delivery {
        target: target.cloned(),
        first_base: state.first_base.clone()?,
        work: tip.filter(|tip| *tip != start).map(|tip| Range {
            from: start.clone(),
            to: tip.clone(),
        }),
        was_seen_merged: state.following.is_merged || was_merged_earlier,
    })
}
