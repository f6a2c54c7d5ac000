//! The task board of each swarm: a column of tasks for each status, and a row for each worker.

use serde::Serialize;

use super::Page;
use crate::base::text;
use crate::model::UnitPath;
use crate::model::swarm::AttemptOutcome;
use crate::store::RunState;
use crate::store::swarm::{Figures, TaskFigures, WorkerFigures, worker_id};
use crate::view::status::ShownTaskStatus::{self, Blocked, Complete, Current, Failed, Pending};

const TASKS_IN_A_COLUMN: usize = 200;
const MAX_DEPENDENCIES: usize = 20;

#[derive(Serialize)]
pub struct TaskBoard {
    path: UnitPath,
    columns: [Column; 5],
    workers: Vec<WorkerRow>,
}

#[derive(Serialize)]
struct Column {
    status: ShownTaskStatus,
    tasks: Page<TaskCard>,
}

#[derive(Serialize)]
struct TaskCard {
    id: String,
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
    let mut boards = Vec::new();
    for (path, swarm) in state.current_swarms() {
        let figures = state.figures(swarm);
        boards.push(TaskBoard {
            path: path.clone(),
            columns: [Pending, Current, Complete, Failed, Blocked]
                .map(|status| column(path, &figures, status)),
            workers: figures.workers.iter().map(worker_row).collect(),
        });
    }
    boards
}

/// The tasks with one status. A long column shows the first pending tasks, or the last of any
/// others.
fn column(swarm_path: &UnitPath, figures: &Figures, status: ShownTaskStatus) -> Column {
    let tasks = status.tasks(figures);
    let page = if status == Pending {
        Page::first(tasks, TASKS_IN_A_COLUMN)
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
        phase: swarm_path.task(&task.id).public(),
        summary: text::headline(&task.summary, 200),
        group: task.group.as_ref().map(|group| text::headline(group, 40)),
        depends_on: dependencies.map(|id| text::headline(id, 100)).collect(),
        attempts: figures.state.attempts.len(),
        worker: figures.last.map(|attempt| worker_id(attempt.worker)),
        outcome: figures.outcome(),
        problem: problem.map(|problem| text::headline(problem, 300)),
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
