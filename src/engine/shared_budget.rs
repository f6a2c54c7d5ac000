//! One budget for several runs whose engines are in this process, as those of an eval are.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::model::{Budget, Spent};
use crate::store::RunState;

pub struct SharedBudget {
    limits: Budget,
    spent_by_run: RefCell<HashMap<String, Spent>>,
    time_worked_before: Duration,
    began: Instant,
}

impl SharedBudget {
    pub fn new(limits: Budget, time_worked_before: Duration) -> Self {
        Self {
            limits,
            spent_by_run: RefCell::default(),
            time_worked_before,
            began: Instant::now(),
        }
    }

    /// Takes note of what a run has spent. It must be told of each of the run's events.
    pub fn observe(&self, state: &RunState) {
        let spent = state.spent_until(state.last_event_at);
        let mut spent_by_run = self.spent_by_run.borrow_mut();
        spent_by_run.insert(state.id.clone(), spent);
    }

    /// The time is that on the clock, however many runs were at work in it.
    pub fn spent(&self) -> Spent {
        let mut all = Spent {
            time: self.time_worked_before + self.began.elapsed(),
            ..Spent::default()
        };
        for spent in self.spent_by_run.borrow().values() {
            all.agent_calls = all.agent_calls.saturating_add(spent.agent_calls);
            all.usd += spent.usd;
            all.tokens = all.tokens.saturating_add(spent.tokens);
        }
        all
    }

    /// Why no more calls to agents may start. Commands may, so that what is paid for gets a result.
    pub fn why_exceeded(&self) -> Option<String> {
        self.limits.why_exceeded(&self.spent(), true)
    }

    pub fn has_dollars(&self) -> bool {
        self.limits.usd.is_some()
    }

    pub fn flags_for_more(&self) -> Option<String> {
        self.limits.flags_for_more(&self.spent())
    }
}
