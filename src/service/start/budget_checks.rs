//! Warns of the harnesses whose spending a run's budget cannot see.

use indexmap::IndexSet;

use crate::base::text::WARNING;
use crate::harness::Reporting;
use crate::language::plan::{AgentUse, Plan};
use crate::model::{Budget, Model, Transport, unpriced_harness_warning};

/// A notice for each harness that `budget.usd` or `budget.tokens` would not stop.
pub fn unseen_spending(plan: &Plan, budget: Budget) -> Vec<String> {
    let phases = plan.graph.all_phases();
    let mut budgets_of_phases = phases.iter().filter_map(|entry| entry.phase.budget);
    let has_dollars = budget.usd.is_some() || budgets_of_phases.any(|it| it.usd.is_some());
    if !has_dollars && budget.tokens.is_none() {
        return Vec::new();
    }
    let mut notices = IndexSet::new();
    for (model, transport) in models_of(plan) {
        let Some(harness) = plan.harnesses.get(&model.harness) else {
            continue;
        };
        let name = &model.harness;
        let tokens = harness.tells_tokens(transport);
        if has_dollars {
            notices.extend(about_dollars(
                name,
                harness.tells_cost(model, transport),
                tokens,
            ));
        }
        if budget.tokens.is_some() {
            notices.extend(about_tokens(name, tokens));
        }
    }
    Vec::from_iter(notices)
}

fn about_dollars(harness: &str, cost: Reporting, tokens: Reporting) -> Option<String> {
    let fix = match tokens {
        Reporting::Never => "`budget.calls` and `budget.time` still bound it",
        _ => "give the harness `prices`, or set `budget.tokens`",
    };
    match cost {
        Reporting::Always => None,
        Reporting::Sometimes => Some(format!(
            "`budget.usd` sees only the calls for which {harness} reports a cost; {fix}"
        )),
        Reporting::Never => Some(format!("{}; {fix}", unpriced_harness_warning(harness))),
    }
}

fn about_tokens(harness: &str, tokens: Reporting) -> Option<String> {
    match tokens {
        Reporting::Always => None,
        Reporting::Sometimes => Some(format!(
            "`budget.tokens` sees only the calls for which {harness} reports tokens"
        )),
        Reporting::Never => Some(format!(
            "{WARNING}`budget.tokens` cannot see what {harness} uses, since that reports no tokens"
        )),
    }
}

/// Each model that the plan may call on this machine, with the transport that its agent asks for.
fn models_of(plan: &Plan) -> Vec<(&Model, Option<Transport>)> {
    let mut named = Vec::new();
    for AgentUse { agent, review, .. } in plan.local_agent_uses() {
        let seats = review.iter().flat_map(|review| &review.seats);
        for agent in agent.into_iter().chain(seats.map(|seat| &seat.agent)) {
            named.extend(agent.chain.iter().map(|model| (model, agent.transport)));
        }
        let fallbacks = review.iter().flat_map(|review| &review.fallback);
        named.extend(fallbacks.map(|model| (model, None)));
    }
    let installed = Vec::from_iter(plan.harnesses.installed_auto());
    let mut models = Vec::new();
    for (model, transport) in named {
        if model.is_auto() {
            models.extend(installed.iter().map(|model| (*model, transport)));
        } else {
            models.push((model, transport));
        }
    }
    models
}
