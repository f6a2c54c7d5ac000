//! The results of an eval: how often each variant solved its tasks, and what that cost.

mod comparison;
mod estimate;
mod text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::base::statistics::{Interval, Tally, interval_of_groups};
use crate::model::eval::{Attempt, AttemptResult, AttemptVerdict, Eval, UnusableTask};
use crate::model::{Cost, RunStatus};
use comparison::Comparison;
pub use estimate::{Estimate, VariantEstimate};
pub use text::{EvalPage, attempt_line};

/// `--json` prints it as it is.
#[derive(Serialize)]
pub struct EvalResults {
    id: String,
    /// It has succeeded once every attempt has a result, whatever those are.
    pub status: RunStatus,
    /// Why it has stopped, if its budget is the cause.
    reason: Option<String>,
    /// The state folder that holds its runs.
    folder: PathBuf,
    /// The known costs of all of its runs, even of those that do not count.
    cost_usd: Option<f64>,
    variants: Vec<VariantResults>,
    unusable_tasks: Vec<UnusableTask>,
    attempts: Vec<AttemptRow>,
    #[serde(skip)]
    flags_for_more: Option<String>,
}

/// What is known of an eval besides its record. It matters only while that is unfinished.
#[derive(Default)]
pub struct Unfinished {
    pub is_live: bool,
    pub over_budget: Option<String>,
    /// The flags for a budget with which it can go on.
    pub flags_for_more: Option<String>,
}

/// Every figure is of the attempts that count: those that were solved, wrong or failed.
#[derive(Serialize)]
struct VariantResults {
    name: String,
    /// The model that worked alone. None for a workflow.
    model: Option<String>,
    attempted: u32,
    solved: u32,
    interval: Option<Interval>,
    /// How many of its runs succeeded with a result on which the hidden tests fail.
    wrong: u32,
    #[serde(flatten)]
    cost: Cost,
    cost_per_solved: Option<f64>,
    /// The mean for one attempt.
    seconds: Option<f64>,
    /// None for the variant that the others are compared with.
    comparison: Option<Comparison>,
}

#[derive(Serialize)]
struct AttemptRow {
    task: String,
    variant: String,
    repeat: u32,
    run: Option<String>,
    /// None if it has no result yet. `why` then names its outage, if it had one.
    verdict: Option<AttemptVerdict>,
    why: Option<String>,
    cost_usd: Option<f64>,
}

/// A variant's attempts that count, by their task and their repeat.
type Counted<'a> = BTreeMap<(usize, u32), &'a AttemptResult>;

impl EvalResults {
    pub fn of(eval: &Eval, folder: &Path, unfinished: Unfinished) -> Self {
        let status = match (eval.is_finished(), unfinished.is_live) {
            (true, _) => RunStatus::Succeeded,
            (false, true) => RunStatus::Running,
            (false, false) => RunStatus::Stopped,
        };
        let attempts = eval.wanted_attempts();
        Self {
            id: eval.id.clone(),
            status,
            reason: unfinished
                .over_budget
                .filter(|_| status == RunStatus::Stopped),
            folder: folder.to_owned(),
            cost_usd: Some(eval.spent_usd).filter(|usd| *usd > 0.0),
            variants: results_of_variants(eval),
            unusable_tasks: eval.unusable_tasks.clone(),
            attempts: attempts
                .map(|(_, attempt)| AttemptRow::of(eval, attempt))
                .collect(),
            flags_for_more: unfinished.flags_for_more,
        }
    }
}

/// The others are compared with the baseline, or without one with the first workflow.
fn results_of_variants(eval: &Eval) -> Vec<VariantResults> {
    let mut counted = vec![Counted::new(); eval.variants.len()];
    for attempt in &eval.attempts {
        if let Some(result) = &attempt.result
            && result.verdict != AttemptVerdict::LeftOut
        {
            counted[attempt.variant].insert((attempt.task, attempt.repeat), result);
        }
    }
    let baseline = eval.variants.iter().position(|it| it.baseline.is_some());
    let reference = baseline.unwrap_or(0);
    let mut all = Vec::new();
    for (index, variant) in eval.variants.iter().enumerate() {
        let mut results = VariantResults::of(&counted[index], eval.tasks.len());
        results.name.clone_from(&variant.name);
        results.model.clone_from(&variant.baseline);
        if index != reference {
            let name = &eval.variants[reference].name;
            let comparisons = eval.variants.len() - 1;
            results.comparison = Some(Comparison::of(
                &counted[index],
                &counted[reference],
                name,
                comparisons,
            ));
        }
        all.push(results);
    }
    all
}

impl VariantResults {
    fn of(counted: &Counted, task_count: usize) -> Self {
        let mut by_task = vec![Tally::default(); task_count];
        let mut cost = Cost::default();
        let mut seconds = 0.0;
        let mut wrong = 0;
        for ((task, _), result) in counted {
            by_task[*task].count(result.verdict == AttemptVerdict::Solved);
            cost.add(result.cost);
            seconds += result.time.as_secs_f64();
            wrong += u32::from(result.verdict == AttemptVerdict::Wrong);
        }
        let all = Tally::sum(&by_task);
        Self {
            name: String::new(),
            model: None,
            attempted: all.tries,
            solved: all.successes,
            interval: interval_of_groups(&by_task),
            wrong,
            cost,
            cost_per_solved: cost.divided_by(all.successes),
            seconds: (all.tries > 0).then(|| seconds / f64::from(all.tries)),
            comparison: None,
        }
    }
}

impl AttemptRow {
    fn of(eval: &Eval, attempt: &Attempt) -> Self {
        let result = attempt.result.as_ref();
        Self {
            task: eval.tasks[attempt.task].id.clone(),
            variant: eval.variants[attempt.variant].name.clone(),
            repeat: attempt.repeat,
            run: attempt.run.clone(),
            verdict: result.map(|result| result.verdict),
            why: result.map_or(&attempt.outage, |result| &result.why).clone(),
            cost_usd: result.and_then(|result| result.cost.cost_usd),
        }
    }
}

#[cfg(test)]
mod tests;
