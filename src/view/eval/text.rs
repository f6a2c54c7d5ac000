//! The results of an eval as text.

use indexmap::IndexMap;

use super::comparison::{Comparison, ComparisonVerdict};
use super::{AttemptRow, EvalResults, VariantResults};
use crate::base::text::{self, shell_word};
use crate::model::RunStatus;
use crate::model::eval::{AttemptVerdict, Eval, UnusableTask};
use crate::view::chart::{Chart, ChartRow, Rate};
use crate::view::format::{cost_cell, cost_of_each, left_out, or_dash, rate_cell, seconds_cell};
use crate::view::{coloured_status, table};

const MAX_LISTED: usize = 10;
const MAX_NAME_CHARS: usize = 60;

/// An eval as the cockpit shows it.
#[derive(serde::Serialize)]
pub struct EvalPage {
    headline: String,
    chart: Chart,
    /// The comparisons, and then the remarks.
    sentences: Vec<String>,
}

impl EvalResults {
    pub fn page(&self) -> EvalPage {
        EvalPage {
            headline: console::strip_ansi_codes(&self.headline()).into_owned(),
            chart: self.chart(),
            sentences: [self.comparisons(), self.remarks()].concat(),
        }
    }

    pub fn text(&self) -> String {
        let chart = self.chart();
        let paragraphs = [
            vec![self.headline()],
            vec![chart.table(), chart.legend.to_owned()],
            self.comparisons(),
            self.remarks(),
            self.next_steps(),
        ];
        let paragraphs = paragraphs.iter().filter(|lines| !lines.is_empty());
        Vec::from_iter(paragraphs.map(|lines| lines.join("\n"))).join("\n\n")
    }

    fn headline(&self) -> String {
        let ended = self
            .attempts
            .iter()
            .filter(|it| it.verdict.is_some())
            .count();
        let status = match self.status {
            RunStatus::Succeeded => console::style("finished".to_owned()).green(),
            status => coloured_status(status),
        };
        let runs = text::count(self.attempts.len(), "run");
        format!("{}: {status}, with results for {ended} of {runs}", self.id)
    }

    fn chart(&self) -> Chart {
        let row = |variant: &VariantResults| ChartRow {
            cells: variant.cells(),
            rate: Rate::of(variant.solved, variant.attempted, variant.interval),
        };
        Chart {
            headings: &[
                "Variant",
                "Solved",
                "Wrong",
                "Cost",
                "Cost for each solved",
                "Time for each run",
            ],
            rate_name: "Tasks solved",
            rows: self.variants.iter().map(row).collect(),
            legend: "Brackets hold 95% intervals. A wrong run succeeded, but did not pass the hidden tests.",
        }
    }

    fn comparisons(&self) -> Vec<String> {
        let variants = self.variants.iter();
        variants
            .filter_map(VariantResults::comparison_line)
            .collect()
    }

    /// What is not counted, why runs failed, and why the eval has stopped.
    fn remarks(&self) -> Vec<String> {
        let mut lines = unusable_lines(&self.unusable_tasks);
        let mut by_reason = IndexMap::<_, Vec<String>>::new();
        for attempt in &self.attempts {
            let label = match (attempt.verdict, &attempt.why) {
                (None, Some(_)) => "Not counted until a resume",
                (Some(AttemptVerdict::LeftOut), _) => "Not counted",
                (Some(AttemptVerdict::Failed), _) => "Failed",
                _ => continue,
            };
            let key = (label, attempt.why.as_deref().unwrap_or_default());
            by_reason.entry(key).or_default().push(attempt.name());
        }
        by_reason
            .sort_by_key(|(label, _), names| (*label == "Failed", std::cmp::Reverse(names.len())));
        for ((label, why), names) in by_reason.iter().take(MAX_LISTED) {
            lines.push(format!(
                "{label}: {} ({})",
                text::list(names, 3),
                text::headline(why, 200)
            ));
        }
        lines.extend(left_out(by_reason.len(), MAX_LISTED));
        let is_counted =
            |it: &AttemptRow| it.verdict.is_some_and(|it| it != AttemptVerdict::LeftOut);
        if let Some(usd) = self
            .cost_usd
            .filter(|_| !self.attempts.iter().all(is_counted))
        {
            let spent = text::dollars(usd);
            lines.push(format!(
                "It has spent {spent} in all, besides any unpriced calls."
            ));
        }
        lines.extend(
            self.reason
                .iter()
                .map(|reason| format!("It stopped, since {reason}")),
        );
        lines
    }

    fn next_steps(&self) -> Vec<String> {
        let id = &self.id;
        let mut steps = Vec::new();
        if self.status == RunStatus::Stopped {
            let flags = self
                .flags_for_more
                .as_ref()
                .map(|flags| format!(" {flags}"));
            let resume = format!("flow resume {id}{}", flags.unwrap_or_default());
            steps.push((resume, "go on, keeping what is done"));
        }
        steps.push((
            format!("flow report {id} --json"),
            "list each run, with its verdict",
        ));
        let row = |(command, purpose)| vec![format!("  {command}"), format!("# {purpose}")];
        let folder = shell_word(&self.folder.to_string_lossy());
        vec![
            format!(
                "Next:\n{}",
                table(&Vec::from_iter(steps.into_iter().map(row)))
            ),
            format!("  FLOW_HOME={folder} flow logs RUN"),
        ]
    }
}

pub(super) fn unusable_lines(tasks: &[UnusableTask]) -> Vec<String> {
    let line = |it: &UnusableTask| {
        text::headline(&format!("Task {} is left out: {}", it.task, it.why), 400)
    };
    let lines = tasks.iter().take(MAX_LISTED).map(line);
    lines.chain(left_out(tasks.len(), MAX_LISTED)).collect()
}

impl VariantResults {
    fn cells(&self) -> Vec<String> {
        let name = match &self.model {
            Some(model) => format!("{} ({model})", self.name),
            None => self.name.clone(),
        };
        vec![
            text::headline(&name, MAX_NAME_CHARS),
            rate_cell(self.solved, self.attempted, self.interval),
            or_dash((self.attempted > 0).then_some(self.wrong)),
            cost_cell(self.cost),
            cost_of_each(self.cost, self.solved),
            or_dash(self.seconds.map(seconds_cell)),
        ]
    }

    fn comparison_line(&self) -> Option<String> {
        let Comparison {
            with,
            better,
            worse,
            same,
            p_value,
            verdict,
        } = self.comparison.as_ref()?;
        let [name, with] = [&self.name, with].map(|it| text::headline(it, MAX_NAME_CHARS));
        let conclusion = match verdict {
            ComparisonVerdict::Better => format!("{name} solves more than {with}"),
            ComparisonVerdict::Worse => format!("{name} solves fewer than {with}"),
            ComparisonVerdict::TooFewTasks => {
                format!("The tasks are too few to tell {name} from {with}")
            }
        };
        let evidence = match *p_value {
            None => return Some(format!("{conclusion}: no task has a result for both.")),
            Some(p_value) if p_value < 0.001 => "p < 0.001".to_owned(),
            Some(p_value) => format!("p = {p_value:.3}"),
        };
        let better = text::count(*better as usize, "task");
        Some(format!(
            "{conclusion}: it did better on {better}, worse on {worse}, and the same on {same} ({evidence})."
        ))
    }
}

impl AttemptRow {
    /// Such as `task on 1a2b-fix`, with the number of a repeat after the first.
    fn name(&self) -> String {
        let [variant, task] =
            [&self.variant, &self.task].map(|it| text::headline(it, MAX_NAME_CHARS));
        match self.repeat {
            1 => format!("{variant} on {task}"),
            repeat => format!("{variant} on {task}, repeat {repeat}"),
        }
    }
}

/// The line of progress for an attempt that has a result, or has met an outage.
pub fn attempt_line(eval: &Eval, index: usize) -> String {
    let row = AttemptRow::of(eval, &eval.attempts[index]);
    let verdict = match row.verdict {
        Some(AttemptVerdict::Solved) => "solved",
        Some(AttemptVerdict::Wrong) => "wrong",
        Some(AttemptVerdict::Failed) => "failed",
        Some(AttemptVerdict::LeftOut) => "not counted",
        None => "outage",
    };
    let run = row.run.as_ref().map(|run| format!(" (run {run})"));
    let why = row
        .why
        .as_ref()
        .map(|why| format!(", {}", text::headline(why, 160)));
    format!(
        "{}{}: {verdict}{}",
        row.name(),
        run.unwrap_or_default(),
        why.unwrap_or_default()
    )
}
