//! Checks that the models which a run needs can answer on this machine.

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::language::plan::{AgentUse, Plan, Review};
use crate::model::{Failure, FailureKind, Model};
use crate::service::compiled_run::CompiledRun;

/// Refuses a run that is sure to need a model which cannot answer.
///
/// Otherwise it gives a notice for each harness that is missing, or that may bill an API key.
pub fn check_harnesses(plan: &Plan, probe_failures: &[(Model, Failure)]) -> Result<Vec<String>> {
    let mut checker = ModelChecker {
        plan,
        auto: plan.harnesses.first_installed(),
        probe_failures,
        why_missing: IndexMap::new(),
    };
    for AgentUse {
        path,
        agent,
        review,
        is_sure_to_run,
        ..
    } in plan.local_agent_uses()
    {
        let author_problems = agent.and_then(|agent| checker.why_none_can_answer(&agent.chain));
        let panel_problems = review.and_then(|review| checker.why_panel_cannot_approve(review));
        let can_run = author_problems.is_none() && panel_problems.is_none();
        if can_run || !is_sure_to_run {
            continue;
        }
        let mut problems = author_problems.unwrap_or_default();
        problems.extend(panel_problems.unwrap_or_default());
        problems.dedup();
        let help = "`flow doctor` shows what is installed; \
                    `--agent NAME=MODEL` puts another model in an agent's or a harness's place";
        let message = format!("`{path}` cannot run: {}", problems.join("; "));
        return Err(Error::usage(message).help(help));
    }
    Ok(checker.into_notices())
}

struct ModelChecker<'a> {
    plan: &'a Plan,
    /// The model that `auto` stands for. None if no agent CLI is installed.
    auto: Option<&'a Model>,
    probe_failures: &'a [(Model, Failure)],
    /// Each harness that has been looked for, with the reason if it is missing.
    why_missing: IndexMap<String, Option<String>>,
}

impl ModelChecker<'_> {
    fn why_cannot_answer(&mut self, model: &Model) -> Option<String> {
        let model = match self.auto {
            Some(auto) if model.is_auto() => auto,
            _ => model,
        };
        let why_missing = self
            .why_missing
            .entry(model.harness.clone())
            .or_insert_with(|| look_for_harness(self.plan, &model.harness));
        if why_missing.is_some() {
            return why_missing.clone();
        }
        // A model that has only reached its usage limit can be waited for.
        let mut failures = self.probe_failures.iter();
        let (failed_model, failure) = failures.find(|(failed_model, failure)| {
            failed_model.is_same_as(model) && failure.kind != FailureKind::Quota
        })?;
        Some(format!("{failed_model}: {failure}"))
    }

    /// The problem of each model in a chain, or None if some model can answer.
    fn why_none_can_answer(&mut self, chain: &[Model]) -> Option<Vec<String>> {
        // Models after the first that can answer are checked too, so that the user hears of each
        // missing harness.
        let problems: Vec<_> = chain
            .iter()
            .map(|model| self.why_cannot_answer(model))
            .collect();
        problems.into_iter().collect()
    }

    /// The problems of a panel's empty seats, or None if enough seats can be filled.
    fn why_panel_cannot_approve(&mut self, review: &Review) -> Option<Vec<String>> {
        let seats = review.seats.len();
        let mut spare_models = 0;
        for model in &review.fallback {
            if self.why_cannot_answer(model).is_none() {
                // A named fallback fills one seat, while `auto` can fill any number.
                spare_models += if model.is_auto() { seats } else { 1 };
            }
        }
        let mut problems = Vec::new();
        let mut empty_seats = 0;
        let mut empty_required_seats = 0;
        for seat in &review.seats {
            if let Some(seat_problems) = self.why_none_can_answer(&seat.agent.chain) {
                problems.extend(seat_problems);
                empty_seats += 1;
                empty_required_seats += usize::from(seat.required);
            }
        }
        let lacks_quorum = seats - empty_seats + spare_models < review.quorum as usize;
        (lacks_quorum || empty_required_seats > spare_models).then_some(problems)
    }

    fn into_notices(self) -> Vec<String> {
        let mut notices = Vec::new();
        for (name, why_missing) in self.why_missing {
            if let Some(why) = why_missing {
                notices.push(why);
            } else if let Some(harness) = self.plan.harnesses.get(&name)
                && harness.has_tools()
                && let Some(key) = harness.key_in_use()
            {
                notices.push(format!(
                    "{key} is set, so {name} may bill that API key and not a subscription"
                ));
            }
        }
        notices
    }
}

/// Says why the harness cannot be used, if it cannot. The only name that a plan has no harness for
/// is `auto`.
fn look_for_harness(plan: &Plan, name: &str) -> Option<String> {
    if let Some(harness) = plan.harnesses.get(name) {
        return harness.why_missing();
    }
    let candidates = plan.harnesses.auto.iter().map(|model| &model.harness);
    Some(format!(
        "`auto` finds no agent installed (it looks for {})",
        text::list(candidates, 10)
    ))
}

/// Refuses a `resume --agent` whose models are all missing, since the run would keep that binding
/// and fail on it.
///
/// The run's other models are not checked, because they may have done their work already.
pub fn check_rebound_agents(compiled: &CompiledRun, bindings: &[(String, String)]) -> Result<()> {
    let plan = &compiled.plan;
    if bindings.is_empty() || compiled.mock.is_some() || !plan.queues().is_empty() {
        return Ok(());
    }
    let why_missing = |written: &str| {
        if plan.named_agents.iter().any(|name| name == written.trim()) {
            return None;
        }
        let model: Model = written.parse().ok()?;
        plan.harnesses.get(&model.harness)?.why_missing()
    };
    for (name, chain) in bindings {
        let problems: Option<Vec<String>> = chain.split(',').map(why_missing).collect();
        if let Some(problems) = problems {
            let problems = problems.join("; ");
            let message = format!("`--agent {name}={chain}` cannot work: {problems}");
            return Err(Error::usage(message).help("`flow doctor` shows what is installed"));
        }
    }
    Ok(())
}
