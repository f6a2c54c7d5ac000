//! The page of harnesses: how each has done in recent runs, and what it has cost.
//!
//! It is all worked out from journals and settings. No harness is run to find out.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::Serialize;

use crate::base::text;
use crate::language::compile::UserSettings;
use crate::machine::CoolDown;
use crate::model::{CallId, FailureKind, Outcome};
use crate::store::RunState;
use crate::view::board::Machine;
use crate::view::format::cost_fields;
use crate::view::total_cost;

/// The totals of some calls to one harness.
#[derive(Clone, Default, Serialize)]
struct CallTotals {
    calls: u32,
    failed: u32,
    unpriced: u32,
    #[serde(flatten, serialize_with = "cost_fields")]
    cost_usd: Option<f64>,
    last_failure: Option<LastFailure>,
    last_success_at: Option<Timestamp>,
}

#[derive(Clone, Serialize)]
struct LastFailure {
    at: Timestamp,
    run: String,
    call: CallId,
    message: String,
}

impl CallTotals {
    fn of_one_call(run_id: &str, call: CallId, outcome: &Outcome, ended_at: Timestamp) -> Self {
        let has_failed = outcome.failure.is_some();
        Self {
            calls: 1,
            failed: u32::from(has_failed),
            unpriced: u32::from(outcome.ran && outcome.usage.cost_usd.is_none()),
            cost_usd: outcome.usage.cost_usd,
            last_failure: outcome.failure.as_ref().map(|failure| LastFailure {
                at: ended_at,
                run: run_id.to_owned(),
                call,
                message: text::headline(&failure.to_string(), 300),
            }),
            last_success_at: (!has_failed).then_some(ended_at),
        }
    }

    fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.failed += other.failed;
        self.unpriced += other.unpriced;
        self.cost_usd = total_cost([self.cost_usd, other.cost_usd]);
        if other.last_failure_at() >= self.last_failure_at() {
            self.last_failure.clone_from(&other.last_failure);
        }
        self.last_success_at = self.last_success_at.max(other.last_success_at);
    }

    fn last_failure_at(&self) -> Option<Timestamp> {
        self.last_failure.as_ref().map(|failure| failure.at)
    }
}

/// The totals of one run's agent calls, by harness. Open and interrupted calls are left out.
#[derive(Clone)]
pub struct HarnessUse(HashMap<String, CallTotals>);

impl HarnessUse {
    pub fn of(state: &RunState) -> Self {
        let mut by_harness = HashMap::<String, CallTotals>::new();
        for call in state.calls.values() {
            if let Some(model) = call.request.work.model()
                && let Some(outcome) = &call.outcome
                && let Some(ended_at) = call.ended_at
                && call.failure_kind() != Some(FailureKind::Interrupted)
            {
                let one_call = CallTotals::of_one_call(&state.id, call.id, outcome, ended_at);
                let totals = by_harness.entry(model.harness.clone()).or_default();
                totals.add(&one_call);
            }
        }
        Self(by_harness)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum HarnessHealth {
    #[serde(rename = "cooling down")]
    CoolingDown,
    /// It is not installed, or has no API key.
    Unavailable,
    /// Its latest call failed.
    Failing,
    Unused,
    Healthy,
}

#[derive(Serialize)]
pub struct HarnessCard {
    name: String,
    health: HarnessHealth,
    /// Why the harness is unavailable, if it is.
    note: Option<String>,
    /// How many slots its calls hold.
    slots: usize,
    /// The most slots that its calls may hold, if the user has set a limit.
    cap: Option<u32>,
    cool_downs: Vec<CoolDown>,
    #[serde(flatten)]
    recent_calls: CallTotals,
}

/// A card for each harness in the user's settings, and for each that only a workflow defines.
///
/// Those with the most calls in `recent_runs` come first.
pub fn harnesses(
    settings: &UserSettings,
    machine: &Machine,
    recent_runs: &[HarnessUse],
) -> Vec<HarnessCard> {
    let mut names: IndexSet<&str> = settings.harnesses.names().collect();
    for run in recent_runs {
        names.extend(run.0.keys().map(String::as_str));
    }
    names.extend(machine.slots.iter().map(String::as_str));
    let mut cards: Vec<_> = names
        .into_iter()
        .map(|name| card(name, settings, machine, recent_runs))
        .collect();
    cards.sort_by_key(|card| {
        let is_unavailable = card.health == HarnessHealth::Unavailable;
        (Reverse(card.recent_calls.calls), is_unavailable)
    });
    cards
}

fn card(
    name: &str,
    settings: &UserSettings,
    machine: &Machine,
    recent_runs: &[HarnessUse],
) -> HarnessCard {
    let mut recent_calls = CallTotals::default();
    for totals in recent_runs.iter().filter_map(|run| run.0.get(name)) {
        recent_calls.add(totals);
    }
    let cool_downs: Vec<_> = machine
        .cool_downs
        .iter()
        .filter(|cool_down| cool_down.harness == name)
        .cloned()
        .collect();
    let definition = settings.harnesses.get(name);
    let why_missing = definition.and_then(|harness| harness.why_missing());
    let health = if !cool_downs.is_empty() {
        HarnessHealth::CoolingDown
    } else if why_missing.is_some() {
        HarnessHealth::Unavailable
    } else if recent_calls.last_failure_at() > recent_calls.last_success_at {
        HarnessHealth::Failing
    } else if recent_calls.calls == 0 {
        HarnessHealth::Unused
    } else {
        HarnessHealth::Healthy
    };
    let own_slots = machine.slots.iter().filter(|harness| *harness == name);
    HarnessCard {
        name: name.to_owned(),
        health,
        note: why_missing,
        slots: own_slots.count(),
        cap: settings.machine_caps().per_harness.get(name).copied(),
        cool_downs,
        recent_calls,
    }
}
