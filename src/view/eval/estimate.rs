//! `flow eval run --dry-run`: how many runs an eval takes, and what they may cost.

use serde::Serialize;

use super::text::unusable_lines;
use crate::base::text;
use crate::model::eval::{Eval, UnusableTask};
use crate::view::format::or_dash;
use crate::view::{heading, table};

/// `--json` prints it as it is.
#[derive(Serialize)]
pub struct Estimate {
    tasks: usize,
    runs: usize,
    /// None unless every variant has a cost.
    cost_usd: Option<f64>,
    variants: Vec<VariantEstimate>,
    unusable_tasks: Vec<UnusableTask>,
}

#[derive(Serialize)]
pub struct VariantEstimate {
    pub name: String,
    /// The runs that have yet to end.
    pub runs: usize,
    /// The mean cost of its past runs, for each of those.
    pub cost_usd: Option<f64>,
    pub past_runs: usize,
}

impl Estimate {
    pub fn new(eval: &Eval, variants: Vec<VariantEstimate>) -> Self {
        Self {
            tasks: (0..eval.tasks.len())
                .filter(|task| eval.is_usable(*task))
                .count(),
            runs: variants.iter().map(|variant| variant.runs).sum(),
            cost_usd: variants.iter().map(|variant| variant.cost_usd).sum(),
            variants,
            unusable_tasks: eval.unusable_tasks.clone(),
        }
    }

    pub fn text(&self) -> String {
        let mut rows = vec![heading(["VARIANT", "RUNS", "LIKELY COST", "FROM"])];
        for variant in &self.variants {
            rows.push(vec![
                text::headline(&variant.name, 60),
                variant.runs.to_string(),
                or_dash(variant.cost_usd.map(text::dollars)),
                match variant.past_runs {
                    0 => "no past run with a known cost".to_owned(),
                    count => text::count(count, "past run"),
                },
            ]);
        }
        let cost = match self.cost_usd {
            Some(usd) => format!("That may cost about {}.", text::dollars(usd)),
            None => "Their cost cannot be told yet; a budget flag bounds it.".to_owned(),
        };
        let runs = text::count(self.runs, "run");
        let tasks = text::count(self.tasks, "task");
        let mut lines = vec![table(&rows), String::new()];
        lines.extend(unusable_lines(&self.unusable_tasks));
        lines.push(format!("The eval takes {runs}, on {tasks}. {cost}"));
        lines.push("This was a dry run: nothing was started.".to_owned());
        lines.join("\n")
    }
}
