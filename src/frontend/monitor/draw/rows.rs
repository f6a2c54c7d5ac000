//! The part of the monitor that scrolls: the rows of each run, some of which can be selected.

use std::time::Duration;

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::activity::Columns;
use super::style::{MARGIN, line_with_gaps, status_style, status_symbol};
use super::{Overview, progress};
use crate::base::text;
use crate::model::{CallId, RunStatus, StepKey};
use crate::view::board::{ActivityCard, Board, QuestionCard};
use crate::view::elapsed;

/// The share of a budget's limit from which it is shown in yellow.
const NEARLY_USED_UP: f64 = 0.8;

/// What a selected row stands for. Unlike its position, this stays the same as rows come and go.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// A run, by its id.
    Run(String),
    /// A question, by its run's id and its step.
    Question(String, StepKey),
    WorkerOrCall {
        run: String,
        /// The name on its card, after its swarm's path if it is a worker.
        name: String,
    },
}

impl Target {
    /// The id of the run that the row belongs to.
    pub fn run(&self) -> &str {
        match self {
            Self::Run(run) | Self::Question(run, _) | Self::WorkerOrCall { run, .. } => run,
        }
    }
}

pub struct Row {
    pub line: Line<'static>,
    /// None for a row that cannot be selected.
    pub target: Option<Target>,
    /// The open call that the row shows, which the user can follow or cancel.
    pub call: Option<CallId>,
}

impl Row {
    fn unselectable(line: Line<'static>) -> Self {
        Self {
            line,
            target: None,
            call: None,
        }
    }
}

/// The rows of every run, with an empty row between runs.
pub fn of_runs(overview: &Overview, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for run in &overview.runs {
        if !rows.is_empty() {
            rows.push(Row::unselectable(Line::default()));
        }
        rows.push(Row {
            line: headline(run),
            target: Some(Target::Run(run.id.clone())),
            call: None,
        });
        let mut details = Vec::new();
        if overview.shows_projects {
            details.push(Line::from(format!("{MARGIN}{}", run.project)).dim());
        }
        details.extend(outcome(run));
        details.extend(first_caveat(run));
        details.extend(progress::phases(&run.phases, width));
        rows.extend(details.into_iter().map(Row::unselectable));
        for question in &run.questions {
            rows.push(question_row(run, question));
        }
        rows.extend(activity_rows(run, width));
    }
    rows
}

/// A run's first line: its id, workflow, status, time, and how much of its budget it has used.
fn headline(run: &Board) -> Line<'static> {
    let symbol = status_symbol(run.status);
    let style = status_style(run.status);
    let status = if run.is_stopping && run.pid.is_some() {
        "stopping".to_owned()
    } else {
        run.status.to_string()
    };
    let mut parts = vec![
        Span::styled(format!("{symbol} {}", run.id), style.bold()),
        text::headline(&run.workflow, 20).bold(),
        Span::styled(status, style),
    ];
    if let Some(pid) = run.pid {
        parts.push(format!("pid {pid}").dim());
    }
    parts.push(elapsed(run.started_at, run.ended_at).into());
    parts.extend(budget_use(run));
    if run.unpriced_calls > 0 {
        parts.push(format!("{} unpriced", run.unpriced_calls).dim());
    }
    if run.heals > 0 {
        parts.push(text::count(run.heals, "heal").yellow());
    }
    line_with_gaps(parts)
}

/// A run's cost, calls and time worked, each against its limit.
fn budget_use(run: &Board) -> Vec<Span<'static>> {
    let budget = &run.budget;
    let mut parts = Vec::new();
    if let Some(limit) = budget.usd {
        let spent = run.cost_usd.unwrap_or(0.0);
        let words = format!("{} of {}", text::dollars(spent), text::dollars(limit));
        parts.push(yellow_near_limit(words, spent, limit));
    } else if let Some(spent) = run.cost_usd {
        parts.push(text::dollars(spent).into());
    }
    let words = format!("{}/{} calls", run.calls, budget.calls);
    let calls = f64::from(run.calls);
    parts.push(yellow_near_limit(words, calls, budget.calls.into()));
    if let Some(limit) = budget.seconds {
        let duration = |seconds| text::duration(Duration::from_secs(seconds));
        let worked = run.seconds_worked;
        let words = format!("worked {} of {}", duration(worked), duration(limit));
        parts.push(yellow_near_limit(words, worked as f64, limit as f64));
    }
    parts
}

fn yellow_near_limit(words: String, used: f64, limit: f64) -> Span<'static> {
    if used >= NEARLY_USED_UP * limit {
        words.yellow()
    } else {
        words.into()
    }
}

/// Where the work of a run that succeeded is, or why any other run ended.
fn outcome(run: &Board) -> Option<Line<'static>> {
    let words = match run.status {
        RunStatus::Succeeded => where_the_work_is(run)?,
        RunStatus::Crashed => {
            let reason = run.reason.as_ref()?;
            format!("{reason}; `flow resume {}` goes on", run.id)
        }
        RunStatus::Failed | RunStatus::Stopped => run.reason.clone()?,
        RunStatus::Running | RunStatus::Waiting => return None,
    };
    let line = format!("{MARGIN}{}", text::headline(&words, 400));
    Some(Line::styled(line, status_style(run.status)))
}

fn where_the_work_is(run: &Board) -> Option<String> {
    if let Some(branch) = &run.merged_into {
        return Some(format!("merged into {branch}"));
    }
    if let Some(url) = &run.pr_url {
        return Some(url.clone());
    }
    let branch = run.branch.as_ref()?;
    Some(format!("on the branch {branch}"))
}

fn first_caveat(run: &Board) -> Option<Line<'static>> {
    let first = run.caveats.first()?;
    let label = match run.caveats.len() {
        1 => "caveat,".to_owned(),
        count => format!("{count} caveats, first"),
    };
    Some(Line::from(format!("{MARGIN}{label} {first}")).yellow())
}

fn question_row(run: &Board, question: &QuestionCard) -> Row {
    let text = text::headline(&question.text, 300);
    let line = Line::from(format!("{MARGIN}? {} asks: {text}", question.phase));
    Row {
        line: line.yellow().bold(),
        target: Some(Target::Question(run.id.clone(), question.step.clone())),
        call: None,
    }
}

/// Each swarm's progress and workers, and then the run's other open calls.
fn activity_rows(run: &Board, width: usize) -> Vec<Row> {
    let columns = Columns::for_run(run, width);
    let card_row = |card: &ActivityCard, name: String| Row {
        line: columns.line(card, run),
        target: Some(Target::WorkerOrCall {
            run: run.id.clone(),
            name,
        }),
        call: card.call,
    };
    let mut rows = Vec::new();
    for swarm in &run.swarms {
        for line in progress::swarm(swarm, width) {
            rows.push(Row::unselectable(line));
        }
        for worker in &swarm.workers {
            rows.push(card_row(worker, format!("{}{}", swarm.path, worker.name)));
        }
    }
    for call in &run.open_calls {
        rows.push(card_row(call, call.name.clone()));
    }
    if run.more_queued > 0 {
        let line = Line::from(format!("{MARGIN}◌ {} more queued", run.more_queued));
        rows.push(Row::unselectable(line.dim()));
    }
    rows
}
