//! Guesses what an eval will cost, from the project's past runs of the same workflows.

use crate::base::error::Result;
use crate::model::Cost;
use crate::model::eval::{Eval, Variant};
use crate::service::stats::StatsRequest;
use crate::service::{Runs, Service};
use crate::view::eval::{Estimate, VariantEstimate};
use crate::view::stats::CountedRun;

impl Service {
    pub(super) fn estimate(&self, eval: &Eval, notices: &mut Vec<String>) -> Result<Estimate> {
        let store = Runs::open(&self.home)?.store;
        let past_runs = self.counted_runs(&store, &StatsRequest::default(), notices)?;
        let past_evals =
            Vec::from_iter(self.stored_evals().evals.into_iter().map(|(_, eval)| eval));
        let mut variants = Vec::new();
        for (index, variant) in eval.variants.iter().enumerate() {
            // Runs on tasks of this kind say more than everyday ones.
            let mut costs = whole_costs(costs_in_evals(variant, &past_evals));
            if costs.is_empty() && variant.baseline.is_none() {
                costs = whole_costs(costs_of_runs(variant, &past_runs));
            }
            let attempts = eval.wanted_attempts().map(|(_, attempt)| attempt);
            let runs = attempts
                .filter(|it| it.variant == index && it.result.is_none())
                .count();
            let mean = (!costs.is_empty()).then(|| costs.iter().sum::<f64>() / costs.len() as f64);
            variants.push(VariantEstimate {
                name: variant.name.clone(),
                runs,
                past_runs: costs.len(),
                cost_usd: mean.map(|mean| mean * runs as f64),
            });
        }
        Ok(Estimate::new(eval, variants))
    }
}

/// A run with an unpriced call is left out, since its known cost is too low.
fn whole_costs(costs: Vec<Cost>) -> Vec<f64> {
    costs
        .into_iter()
        .filter_map(|cost| cost.divided_by(1))
        .collect()
}

fn costs_in_evals(variant: &Variant, evals: &[Eval]) -> Vec<Cost> {
    let is_same = |other: &Variant| {
        other.workflow == variant.workflow && other.spec.agents == variant.spec.agents
    };
    let mut costs = Vec::new();
    for eval in evals {
        let attempts = eval
            .attempts
            .iter()
            .filter(|it| is_same(&eval.variants[it.variant]));
        costs.extend(attempts.filter_map(|it| Some(it.result.as_ref()?.cost)));
    }
    costs
}

fn costs_of_runs(variant: &Variant, runs: &[CountedRun]) -> Vec<Cost> {
    let is_of_workflow = |run: &&CountedRun| {
        run.summary.workflow == variant.workflow && run.summary.status.is_finished()
    };
    runs.iter()
        .filter(is_of_workflow)
        .map(|run| run.figures.calls.cost)
        .collect()
}
