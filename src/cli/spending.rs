//! The flags that bound what a run spends.

use std::time::Duration;

use crate::compile::plan::Budget;
use crate::store::Recipe;
use crate::workflow::forms::parse_duration;

#[derive(Default, clap::Args)]
pub struct Spending {
    /// Stop once the whole run has cost this many dollars
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    budget_usd: Option<f64>,
    /// Stop once the whole run has made this many agent calls [default: 500]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    budget_calls: Option<u32>,
    /// Stop once the whole run has been at work for this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    budget_time: Option<Duration>,
    /// How long a call may wait for a usage limit to reset [default: 6h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait_for_reset: Option<Duration>,
}

impl Spending {
    pub fn apply_to(&self, recipe: &mut Recipe) {
        recipe.budget = Budget {
            usd: self.budget_usd,
            calls: self.budget_calls,
            time: self.budget_time,
        }
        .or(recipe.budget);
        recipe.wait_for_reset = self.wait_for_reset.or(recipe.wait_for_reset);
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.trim_start_matches('$')
        .parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0)
        .ok_or("write an amount above 0, such as 20 or 0.5")
}
