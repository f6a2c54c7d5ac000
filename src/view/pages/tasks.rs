//! The task board of each swarm: a column of tasks for each status, and a row for each worker.

use serde::Serialize;

use super::Page;
use crate::base::text;
use crate::model::swarm::AttemptOutcome;
use crate::model::{CaveatKind, Segment, UnitPath};
use crate::store::RunState;
use crate::store::swarm::{Figures, SwarmState, TaskFigures, WorkerFigures, worker_id};
use crate::view::board::SwarmCard;
use crate::view::format::{cost_fields, printable_excerpt};
use crate::view::status::ShownTaskStatus::{self, Blocked, Complete, Current, Failed, Pending};

const TASKS_IN_A_COLUMN: usize = 200;
const MAX_DEPENDENCIES: usize = 20;
const MAX_PROBLEM_BYTES: usize = 4000;

#[derive(Serialize)]
pub struct TaskBoard {
    path: UnitPath,
    progress: SwarmCard,
    columns: [Column; 5],
    workers: Vec<WorkerRow>,
}

#[derive(Serialize)]
struct Column {
    status: ShownTaskStatus,
    tasks: Page<TaskCard>,
}

#[derive(Serialize)]
pub(super) struct TaskCard {
    id: String,
    status: &'static str,
    /// The path of the page that shows the task's calls.
    phase: String,
    summary: String,
    group: Option<String>,
    depends_on: Vec<String>,
    attempts: usize,
    /// The worker of the latest attempt.
    worker: Option<String>,
    outcome: Option<AttemptOutcome>,
    /// Why the task is blocked, or why its latest attempt failed.
    problem: Option<String>,
    caveats: Vec<ShownCaveat>,
    #[serde(flatten, serialize_with = "cost_fields")]
    cost_usd: Option<f64>,
}

#[derive(Serialize)]
struct ShownCaveat {
    kind: CaveatKind,
    message: String,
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
    #[serde(flatten, serialize_with = "cost_fields")]
    cost_usd: Option<f64>,
}

pub fn task_boards(state: &RunState, swarms: &[(UnitPath, SwarmState)]) -> Vec<TaskBoard> {
    let mut boards = Vec::new();
    for (path, swarm) in swarms {
        let figures = state.figures(swarm);
        boards.push(TaskBoard {
            path: path.clone(),
            progress: SwarmCard::without_workers(path, &figures),
            columns: [Pending, Current, Complete, Failed, Blocked]
                .map(|status| column(path, &figures, status)),
            workers: figures.workers.iter().map(worker_row).collect(),
        });
    }
    boards
}

/// The card of the task at `path`. None if that is not the path of a task.
pub(super) fn task_at(
    state: &RunState,
    swarms: &[(UnitPath, SwarmState)],
    path: &UnitPath,
) -> Option<TaskCard> {
    let parent = path.parent()?;
    let mut latest_first = swarms.iter().rev();
    let (swarm_path, swarm) =
        latest_first.find(|(it, _)| *it == parent || it.public() == parent.as_str())?;
    let figures = state.figures(swarm);
    let mut tasks = figures.tasks.iter();
    let task = tasks.find(|task| Segment::Task(&task.state.task.id) == path.last_segment())?;
    Some(task_card(swarm_path, task))
}

/// The tasks with one status. A long column shows the first pending tasks, or the last of any
/// others.
fn column(swarm_path: &UnitPath, figures: &Figures, status: ShownTaskStatus) -> Column {
    let tasks = status.tasks(figures);
    let page = if status == Pending {
        Page::after(tasks, 0, TASKS_IN_A_COLUMN)
    } else {
        Page::from_end(tasks, TASKS_IN_A_COLUMN, 0)
    };
    Column {
        status,
        tasks: page.map(|task| task_card(swarm_path, task)),
    }
}

fn task_card(swarm_path: &UnitPath, figures: &TaskFigures) -> TaskCard {
    let task = &figures.state.task;
    let dependencies = task.depends_on.iter().take(MAX_DEPENDENCIES);
    let problem = figures.problem.as_ref();
    TaskCard {
        id: task.id.clone(),
        status: figures.status,
        phase: swarm_path.task(&task.id).to_string(),
        summary: text::headline(&task.summary, 200),
        group: task.group.as_ref().map(|group| text::headline(group, 40)),
        depends_on: dependencies.map(|id| text::headline(id, 100)).collect(),
        attempts: figures.state.attempts.len(),
        worker: figures.last.map(|attempt| worker_id(attempt.worker)),
        outcome: figures.outcome(),
        problem: problem.map(|problem| printable_excerpt(problem, MAX_PROBLEM_BYTES)),
        caveats: Vec::from_iter(figures.caveats().iter().map(|caveat| ShownCaveat {
            kind: caveat.kind,
            message: text::headline(caveat.text(), 1000),
        })),
        cost_usd: figures.effort.cost_usd,
    }
}

fn worker_row(worker: &WorkerFigures) -> WorkerRow {
    WorkerRow {
        id: worker.id.clone(),
        model: text::headline(&worker.model, 60),
        merged: worker.merged,
        rejected: worker.rejected,
        errors: worker.errors,
        review_rounds: worker.effort.review_rounds,
        seconds: worker.effort.time.as_secs_f64(),
        cost_usd: worker.effort.cost_usd,
    }
}
