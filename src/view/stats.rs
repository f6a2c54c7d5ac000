//! `flow stats`: the figures of many runs, added up by model, by reviewer or by workflow.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::chart::{Chart, ChartRow, Rate};
use super::format::{cost_cell, cost_of_each, or_dash, rate_cell};
use crate::base::statistics::{Interval, Tally};
use crate::base::text;
use crate::model::{Cost, RunStatus, RunSummary};
use crate::store::figures::{AuthorFigures, Calls, ReviewerFigures, RunFigures};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupedBy {
    #[default]
    Model,
    Reviewer,
    Workflow,
}

pub struct CountedRun {
    pub id: String,
    pub project: PathBuf,
    pub summary: RunSummary,
    pub figures: RunFigures,
    /// None if the run has not ended, if it was to change nothing, or if git cannot tell.
    pub has_reached_target: Option<bool>,
}

/// `--json` prints the list of rows as it is.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Stats {
    Authors(Vec<AuthorRow>),
    Reviewers(Vec<ReviewerRow>),
    Workflows(Vec<WorkflowRow>),
}

#[derive(Serialize)]
pub struct AuthorRow {
    name: String,
    #[serde(flatten)]
    calls: Calls,
    jobs: u32,
    first_round_passes: Option<u32>,
    /// Of the share of its jobs that pass in the first round.
    interval: Option<Interval>,
    rounds: Option<u32>,
    failures: Option<u32>,
}

#[derive(Serialize)]
pub struct ReviewerRow {
    name: String,
    #[serde(flatten)]
    calls: Calls,
    reviews: u32,
    rejections: u32,
    silences: u32,
    raised: u32,
    /// None if no other seat has ever given a verdict beside it.
    unique: Option<u32>,
    /// Both are None if no author has marked any of its findings.
    fixed: Option<u32>,
    disputed: Option<u32>,
}

#[derive(Serialize)]
pub struct WorkflowRow {
    name: String,
    runs: u32,
    succeeded: u32,
    #[serde(flatten)]
    calls: Calls,
    /// The runs of which it is known whether their work reached its target.
    ended_with_target: u32,
    landed: Option<u32>,
    /// Of the share of those that did.
    interval: Option<Interval>,
    cost_per_landed: Option<f64>,
    #[serde(skip)]
    cost_of_ended: Cost,
}

impl Stats {
    pub fn of(runs: &[CountedRun], by: GroupedBy) -> Self {
        match by {
            GroupedBy::Model => {
                let mut sums = BTreeMap::<&String, AuthorFigures>::new();
                for (model, figures) in runs.iter().flat_map(|run| &run.figures.authors) {
                    sums.entry(model).or_default().add(figures);
                }
                Self::Authors(sums.into_iter().map(AuthorRow::new).collect())
            }
            GroupedBy::Reviewer => {
                let mut sums = BTreeMap::<&String, ReviewerFigures>::new();
                for (model, figures) in runs.iter().flat_map(|run| &run.figures.reviewers) {
                    sums.entry(model).or_default().add(figures);
                }
                Self::Reviewers(sums.into_iter().map(ReviewerRow::new).collect())
            }
            GroupedBy::Workflow => {
                let mut groups = BTreeMap::<&String, Vec<&CountedRun>>::new();
                for run in runs {
                    groups.entry(&run.summary.workflow).or_default().push(run);
                }
                Self::Workflows(groups.into_iter().map(WorkflowRow::new).collect())
            }
        }
    }

    pub fn chart(&self) -> Chart {
        match self {
            Self::Authors(rows) => Chart {
                headings: &[
                    "Model",
                    "Calls",
                    "Cost",
                    "Jobs",
                    "Passed first round",
                    "Rounds",
                    "Failures",
                ],
                rate_name: "Jobs that passed in their first round",
                rows: rows.iter().map(AuthorRow::chart_row).collect(),
                legend: "A job is a phase, an item or a try at a task, with a check or a review. Brackets hold 95% intervals.",
            },
            Self::Reviewers(rows) => Chart {
                headings: &[
                    "Reviewer",
                    "Calls",
                    "Cost",
                    "Reviews",
                    "Rejections",
                    "Silences",
                    "Raised",
                    "Unique",
                    "Fixed",
                    "Disputed",
                ],
                rate_name: "Reviews that asked for changes",
                rows: rows.iter().map(ReviewerRow::chart_row).collect(),
                legend: "A finding is unique if no other seat of its panel had it. Fixed and disputed are the authors' own words.",
            },
            Self::Workflows(rows) => Chart {
                headings: &[
                    "Workflow",
                    "Runs",
                    "Succeeded",
                    "Cost",
                    "Landed",
                    "Cost for each landed",
                ],
                rate_name: "Runs whose work has landed",
                rows: rows.iter().map(WorkflowRow::chart_row).collect(),
                legend: "Work has landed once it is merged, squashed or rebased into its target branch. Brackets hold 95% intervals.",
            },
        }
    }

    /// The table, and a few lines on how to read it. None if it has no row.
    pub fn text(&self) -> Option<String> {
        let chart = self.chart();
        let hint = match self {
            Self::Authors(_) => "\n`--by reviewer` and `--by workflow` show more.",
            Self::Reviewers(_) | Self::Workflows(_) => "",
        };
        (!chart.rows.is_empty()).then(|| format!("{}\n\n{}{hint}", chart.table(), chart.legend))
    }
}

impl AuthorRow {
    fn new((name, figures): (&String, AuthorFigures)) -> Self {
        let if_any_job = |count: u32| (figures.jobs > 0).then_some(count);
        let passes = Tally {
            successes: figures.first_round_passes,
            tries: figures.jobs,
        };
        Self {
            name: name.clone(),
            calls: figures.calls,
            jobs: figures.jobs,
            first_round_passes: if_any_job(figures.first_round_passes),
            interval: passes.interval(),
            rounds: if_any_job(figures.rounds),
            failures: if_any_job(figures.failures),
        }
    }

    fn chart_row(&self) -> ChartRow {
        let passes = self.first_round_passes.unwrap_or(0);
        let rate = Rate::of(passes, self.jobs, self.interval);
        ChartRow {
            cells: self.cells(),
            rate,
        }
    }

    fn cells(&self) -> Vec<String> {
        vec![
            text::headline(&self.name, 60),
            calls_cell(self.calls),
            cost_cell(self.calls.cost),
            self.jobs.to_string(),
            rate_cell(
                self.first_round_passes.unwrap_or(0),
                self.jobs,
                self.interval,
            ),
            or_dash(self.rounds),
            or_dash(self.failures),
        ]
    }
}

impl ReviewerRow {
    fn new((name, figures): (&String, ReviewerFigures)) -> Self {
        let has_marks = figures.fixed + figures.disputed > 0;
        Self {
            name: name.clone(),
            calls: figures.calls,
            reviews: figures.reviews,
            rejections: figures.rejections,
            silences: figures.silences,
            raised: figures.raised,
            unique: (figures.shared_reviews > 0).then_some(figures.unique),
            fixed: has_marks.then_some(figures.fixed),
            disputed: has_marks.then_some(figures.disputed),
        }
    }

    fn chart_row(&self) -> ChartRow {
        let rejections = Tally {
            successes: self.rejections,
            tries: self.reviews,
        };
        let rate = Rate::of(self.rejections, self.reviews, rejections.interval());
        ChartRow {
            cells: self.cells(),
            rate,
        }
    }

    fn cells(&self) -> Vec<String> {
        vec![
            text::headline(&self.name, 60),
            calls_cell(self.calls),
            cost_cell(self.calls.cost),
            self.reviews.to_string(),
            self.rejections.to_string(),
            self.silences.to_string(),
            self.raised.to_string(),
            or_dash(self.unique),
            or_dash(self.fixed),
            or_dash(self.disputed),
        ]
    }
}

impl WorkflowRow {
    fn new((name, runs): (&String, Vec<&CountedRun>)) -> Self {
        let mut calls = Calls::default();
        let mut succeeded = 0;
        let mut landed = Tally::default();
        let mut cost_of_ended = Cost::default();
        for run in &runs {
            calls.add(run.figures.calls);
            succeeded += u32::from(run.summary.status == RunStatus::Succeeded);
            if let Some(has_reached) = run.has_reached_target {
                landed.count(has_reached);
                cost_of_ended.add(run.figures.calls.cost);
            }
        }
        Self {
            name: name.clone(),
            runs: runs.len() as u32,
            succeeded,
            calls,
            ended_with_target: landed.tries,
            landed: (landed.tries > 0).then_some(landed.successes),
            interval: landed.interval(),
            cost_per_landed: cost_of_ended.divided_by(landed.successes),
            cost_of_ended,
        }
    }

    fn chart_row(&self) -> ChartRow {
        let rate = Rate::of(
            self.landed.unwrap_or(0),
            self.ended_with_target,
            self.interval,
        );
        ChartRow {
            cells: self.cells(),
            rate,
        }
    }

    fn cells(&self) -> Vec<String> {
        let landed = self.landed.unwrap_or(0);
        vec![
            text::headline(&self.name, 60),
            self.runs.to_string(),
            self.succeeded.to_string(),
            cost_cell(self.calls.cost),
            rate_cell(landed, self.ended_with_target, self.interval),
            cost_of_each(self.cost_of_ended, landed),
        ]
    }
}

/// Such as `12 (2 failed)`.
pub(super) fn calls_cell(calls: Calls) -> String {
    match calls.failed_calls {
        0 => calls.calls.to_string(),
        failed => format!("{} ({failed} failed)", calls.calls),
    }
}
