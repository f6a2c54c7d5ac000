//! How each harness has fared in recent runs, and what it has cost. No harness is run to find out.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::compile::UserSettings;
use crate::harness::FailureKind;
use crate::machine::CoolDown;
use crate::runner::CallId;
use crate::store::RunState;
use crate::text;
use crate::ui::board::Machine;

#[derive(Clone, Default, Serialize)]
struct Use {
    calls: u32,
    failed: u32,
    unpriced: u32,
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

impl Use {
    fn add(&mut self, other: &Self) {
        (self.calls, self.failed, self.unpriced) = (
            self.calls + other.calls,
            self.failed + other.failed,
            self.unpriced + other.unpriced,
        );
        self.cost_usd = [self.cost_usd, other.cost_usd]
            .into_iter()
            .flatten()
            .reduce(|one, other| one + other);
        self.last_failure = [self.last_failure.take(), other.last_failure.clone()]
            .into_iter()
            .flatten()
            .max_by_key(|failure| failure.at);
        self.last_success_at = self.last_success_at.max(other.last_success_at);
    }
}

/// One run's calls, by harness.
#[derive(Clone)]
pub struct HarnessUse(HashMap<String, Use>);

impl HarnessUse {
    pub fn of(state: &RunState) -> Self {
        let mut uses = HashMap::<String, Use>::new();
        for call in state
            .calls
            .values()
            .filter(|call| call.failure_kind() != Some(FailureKind::Interrupted))
        {
            let (Some(model), Some(outcome), Some(at)) =
                (call.request.work.model(), &call.outcome, call.ended_at)
            else {
                continue;
            };
            let failure = outcome
                .failure
                .as_ref()
                .map(|failure| text::headline(&failure.to_string(), 300));
            uses.entry(model.harness.clone()).or_default().add(&Use {
                calls: 1,
                failed: failure.is_some().into(),
                unpriced: (outcome.ran && outcome.usage.cost_usd.is_none()).into(),
                cost_usd: outcome.usage.cost_usd,
                last_success_at: failure.is_none().then_some(at),
                last_failure: failure.map(|message| LastFailure {
                    at,
                    run: state.id.clone(),
                    call: call.id,
                    message,
                }),
            });
        }
        Self(uses)
    }
}

#[derive(Serialize)]
pub struct HarnessCard {
    name: String,
    health: &'static str,
    note: Option<String>,
    slots: usize,
    cap: Option<u32>,
    cool_downs: Vec<CoolDown>,
    #[serde(flatten)]
    recent: Use,
}

/// Those of the user's config, and those that only a workflow defines. The busiest come first.
pub fn harnesses(
    settings: &UserSettings,
    machine: &Machine,
    uses: &[HarnessUse],
) -> Vec<HarnessCard> {
    let used = uses
        .iter()
        .flat_map(|uses| uses.0.keys())
        .chain(&machine.slots)
        .map(String::as_str);
    let names: indexmap::IndexSet<_> = settings.harnesses.names().chain(used).collect();
    let card = |name: &str| {
        let mut recent = Use::default();
        uses.iter()
            .filter_map(|uses| uses.0.get(name))
            .for_each(|one| recent.add(one));
        let cool_downs: Vec<_> = machine
            .cool_downs
            .iter()
            .filter(|cool_down| cool_down.harness == name)
            .cloned()
            .collect();
        let missing = settings
            .harnesses
            .get(name)
            .and_then(|harness| harness.why_missing());
        let health = match recent.last_failure.as_ref().map(|failure| failure.at) {
            _ if !cool_downs.is_empty() => "cooling down",
            _ if missing.is_some() => "unavailable",
            failed_at if failed_at > recent.last_success_at => "failing",
            _ if recent.calls == 0 => "unused",
            _ => "healthy",
        };
        HarnessCard {
            name: name.to_owned(),
            health,
            note: missing,
            slots: machine
                .slots
                .iter()
                .filter(|harness| *harness == name)
                .count(),
            cap: settings.machine_caps().per_harness.get(name).copied(),
            cool_downs,
            recent,
        }
    };
    let mut cards: Vec<_> = names.into_iter().map(card).collect();
    cards.sort_by_key(|card| {
        (
            std::cmp::Reverse(card.recent.calls),
            card.health == "unavailable",
        )
    });
    cards
}
