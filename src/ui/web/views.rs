//! A run's phases, calls and tasks, for the page.

use jiff::Timestamp;
use serde::Serialize;

use super::{Page, shown};
use crate::runner::{CallId, Role, Work};
use crate::store::swarm::{AttemptOutcome, TaskFigures, WorkerFigures, worker_id};
use crate::store::{CallState, RunState, UnitPath};
use crate::template::show;
use crate::text;
use crate::ui::board::{PhaseCard, Scene};

const CALLS_ON_A_PAGE: usize = 200;
const TASKS_IN_A_COLUMN: usize = 200;
const MAX_TEXT_BYTES: usize = 256 << 10;

#[derive(Serialize)]
pub struct PhasePage {
    phase: PhaseCard,
    children: Vec<PhaseCard>,
    error: Option<String>,
    output: Option<String>,
    has_changes: bool,
}

/// A path without its tries and passes leads to the latest. None if the run can have no such phase.
pub fn phase(scene: &Scene, written: &str) -> Option<PhasePage> {
    let (state, exact) = (scene.state, UnitPath::default().phase(written));
    let mut begun = state
        .units
        .keys()
        .chain(state.calls.values().map(|call| &call.path));
    let is_defined = || {
        state
            .outline
            .iter()
            .any(|phase| phase.path == exact.definition())
            || state.phases.iter().any(|id| id == written)
    };
    let path = match state.units.contains_key(&exact) {
        true => &exact,
        false => begun
            .rfind(|path| **path == exact || (!path.is_repetition() && path.public() == written))
            .or_else(|| is_defined().then_some(&exact))?,
    };
    let result = scene.state.conclusion(path).map(|ended| &ended.result);
    let output = result
        .map(|result| &result.output)
        .filter(|output| !output.is_null())
        .map(|output| match output.is_string() {
            true => show(output).into_owned(),
            false => format!("{output:#}"),
        });
    Some(PhasePage {
        phase: scene.phase(path.clone(), &[]),
        children: scene.children(path),
        error: result
            .and_then(|result| result.error.as_deref())
            .map(|error| shown(error, MAX_TEXT_BYTES)),
        output: output.map(|output| shown(&output, MAX_TEXT_BYTES)),
        has_changes: result.is_some_and(|result| {
            result
                .changed
                .as_ref()
                .is_some_and(|files| !files.is_empty())
        }),
    })
}

#[derive(Serialize)]
pub struct CallRow {
    id: CallId,
    phase: String,
    role: Role,
    round: u32,
    model: Option<String>,
    runner: Option<String>,
    status: &'static str,
    error: Option<String>,
    opened_at: Timestamp,
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    cost_usd: Option<f64>,
    input_tokens: u64,
    output_tokens: u64,
}

impl CallRow {
    pub(super) fn of(call: &CallState) -> Self {
        let outcome = call.outcome.as_deref();
        let usage = outcome.map(|outcome| outcome.usage).unwrap_or_default();
        Self {
            id: call.id,
            phase: call.path.public(),
            role: call.request.role,
            round: call.request.round,
            model: call
                .request
                .work
                .model()
                .map(|model| text::headline(&model.to_string(), 60)),
            runner: call.runner.as_ref().map(|name| text::headline(name, 40)),
            status: call.status(),
            error: outcome
                .and_then(|outcome| outcome.failure.as_ref())
                .map(|failure| text::headline(&failure.to_string(), 400)),
            opened_at: call.opened_at,
            started_at: call.started_at,
            ended_at: call.ended_at,
            cost_usd: usage.cost_usd,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
        }
    }
}

pub fn calls(state: &RunState, phase: Option<&str>, page: usize) -> Page<CallRow> {
    let calls = state
        .calls
        .values()
        .filter(|call| phase.is_none_or(|phase| call.path.is_within(phase)));
    Page::of(calls.collect(), CALLS_ON_A_PAGE, page, CallRow::of)
}

#[derive(Serialize)]
pub struct CallPage {
    #[serde(flatten)]
    row: CallRow,
    /// Or the command.
    prompt: String,
    /// Of a call that failed.
    stderr: Option<String>,
}

pub fn call(call: &CallState) -> CallPage {
    let prompt = match &call.request.work {
        Work::Agent { prompt, .. } => shown(prompt, MAX_TEXT_BYTES),
        Work::Command { program, .. } => shown(&program.to_string(), MAX_TEXT_BYTES),
    };
    let failed = call
        .outcome
        .as_ref()
        .filter(|outcome| outcome.failure.is_some() && !outcome.stderr.trim().is_empty());
    CallPage {
        row: CallRow::of(call),
        prompt,
        stderr: failed.map(|outcome| shown(&outcome.stderr, MAX_TEXT_BYTES)),
    }
}

#[derive(Serialize)]
pub struct TaskBoard {
    path: UnitPath,
    columns: Vec<Column>,
    workers: Vec<WorkerRow>,
}

#[derive(Serialize)]
struct Column {
    status: &'static str,
    tasks: Page<TaskCard>,
}

#[derive(Serialize)]
struct TaskCard {
    id: String,
    phase: String,
    summary: String,
    group: Option<String>,
    depends_on: Vec<String>,
    attempts: usize,
    worker: Option<String>,
    outcome: Option<AttemptOutcome>,
    problem: Option<String>,
    cost_usd: Option<f64>,
}

#[derive(Serialize)]
struct WorkerRow {
    id: String,
    model: String,
    merged: u32,
    rejected: u32,
    errors: u32,
    review_rounds: u32,
    seconds: f64,
    cost_usd: Option<f64>,
}

pub fn task_boards(state: &RunState) -> Vec<TaskBoard> {
    let board = |(path, swarm)| {
        let (path, figures): (&UnitPath, _) = (path, state.figures(swarm));
        let card = |figures: &TaskFigures| {
            let task = &figures.state.task;
            TaskCard {
                id: task.id.clone(),
                phase: path.task(&task.id).public(),
                summary: text::headline(&task.summary, 200),
                group: task.group.as_ref().map(|group| text::headline(group, 40)),
                depends_on: task
                    .depends_on
                    .iter()
                    .take(20)
                    .map(|name| text::headline(name, 100))
                    .collect(),
                attempts: figures.state.attempts.len(),
                worker: figures.last.map(|attempt| worker_id(attempt.worker)),
                outcome: figures.outcome(),
                problem: figures
                    .problem
                    .as_ref()
                    .map(|problem| text::headline(problem, 300)),
                cost_usd: figures.effort.cost_usd,
            }
        };
        let column = |status| {
            let tasks: Vec<_> = figures.with_status(status).collect();
            // The first that wait, and the last that have ended.
            let later = if status == "pending" {
                tasks.len().saturating_sub(TASKS_IN_A_COLUMN)
            } else {
                0
            };
            let shown = Page::of(
                tasks[..tasks.len() - later].to_vec(),
                TASKS_IN_A_COLUMN,
                0,
                card,
            );
            Column {
                status,
                tasks: Page { later, ..shown },
            }
        };
        let worker = |worker: &WorkerFigures| WorkerRow {
            id: worker.id.clone(),
            model: text::headline(&worker.model, 60),
            merged: worker.merged,
            rejected: worker.rejected,
            errors: worker.errors,
            review_rounds: worker.effort.review_rounds,
            seconds: worker.effort.time.as_secs_f64(),
            cost_usd: worker.effort.cost_usd,
        };
        TaskBoard {
            path: path.clone(),
            columns: ["pending", "current", "complete", "failed", "blocked"]
                .map(column)
                .into(),
            workers: figures.workers.iter().map(worker).collect(),
        }
    };
    state.current_swarms().map(board).collect()
}
