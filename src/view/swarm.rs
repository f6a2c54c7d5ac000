//! A swarm as text: the tables of its workers and tasks, and what went wrong with its tasks.

use super::format::with_detail;
use super::status::ShownTaskStatus::{self, Blocked, Complete, Current, Failed, Pending};
use super::{coloured_status, heading, indent, table};
use crate::base::text;
use crate::store::RunState;
use crate::store::swarm::{Figures, TaskFigures, worker_id};

const MAX_GROUPS: usize = 30;

/// How many tasks have each status, such as `3 complete, 1 failed`.
pub fn tally(figures: &Figures) -> String {
    let mut counts = Vec::new();
    for status in [Complete, Current, Pending, Blocked, Failed] {
        let count = status.tasks(figures).len();
        if count > 0 {
            counts.push(format!("{count} {status}"));
        }
    }
    if counts.is_empty() {
        return "no tasks".to_owned();
    }
    counts.join(", ")
}

/// A section for each swarm of a run, with its workers and at most `max_tasks` of its tasks.
pub(super) fn sections(state: &RunState, max_tasks: usize) -> Vec<String> {
    let mut sections = Vec::new();
    for (path, swarm) in state.current_swarms() {
        let figures = state.figures(swarm);
        let title = format!("{}: {}", console::style(path).bold(), tally(&figures));
        let mut parts = vec![title, workers(&figures)];
        if !figures.tasks.is_empty() {
            parts.push(tasks(&figures, max_tasks));
        }
        sections.push(parts.join("\n\n") + "\n");
    }
    sections
}

fn workers(figures: &Figures) -> String {
    let mut rows = vec![heading([
        "WORKER",
        "MODEL",
        "MERGED",
        "REJECTED",
        "ERRORS",
        "REVIEW ROUNDS",
        "TIME",
        "COST",
    ])];
    for worker in &figures.workers {
        let effort = worker.effort;
        rows.push(vec![
            worker.id.clone(),
            text::headline(&worker.model, 40),
            worker.merged.to_string(),
            worker.rejected.to_string(),
            worker.errors.to_string(),
            effort.review_rounds.to_string(),
            text::duration(effort.time),
            effort.cost_usd.map(text::dollars).unwrap_or_default(),
        ]);
    }
    table(&rows)
}

/// The table of a swarm's tasks, and the progress of each group of them.
///
/// If there are more than `max_tasks`, failed tasks come first, and complete ones are cut first.
pub fn tasks(figures: &Figures, max_tasks: usize) -> String {
    let mut shown: Vec<_> = figures.tasks.iter().collect();
    let left_out = shown.len().saturating_sub(max_tasks);
    if left_out > 0 {
        shown.sort_by_key(|task| (Complete.matches(task), !Failed.matches(task)));
        shown.truncate(max_tasks);
    }
    let mut rows = vec![heading([
        "TASK", "STATUS", "OUTCOME", "ATTEMPTS", "WORKER", "TIME", "COST", "SUMMARY",
    ])];
    rows.extend(shown.into_iter().map(task_row));
    let mut lines = vec![table(&rows)];
    if left_out > 0 {
        lines.push(format!(
            "… and {left_out} more: `flow tasks` lists them all"
        ));
    }
    let mut groups = Vec::new();
    for (name, (complete, total)) in figures.groups() {
        groups.push(format!("{} {complete}/{total}", text::headline(name, 40)));
    }
    if !groups.is_empty() {
        lines.push(format!("Groups: {}", text::list(groups, MAX_GROUPS)));
    }
    lines.join("\n")
}

fn task_row(task: &TaskFigures) -> Vec<String> {
    let was_attempted = task.last.is_some();
    let if_attempted = |cell: String| if was_attempted { cell } else { String::new() };
    let mut outcome = Vec::from_iter(task.outcome().map(|outcome| outcome.to_string()));
    outcome.extend(task.caveats().iter().map(|caveat| caveat.kind.to_string()));
    outcome.dedup();
    let worker = task.last.map(|attempt| worker_id(attempt.worker));
    vec![
        text::headline(&task.state.task.id, 100),
        coloured_status(task.status).to_string(),
        outcome.join(", "),
        if_attempted(task.state.attempts.len().to_string()),
        worker.unwrap_or_default(),
        if_attempted(text::duration(task.effort.time)),
        task.effort.cost_usd.map(text::dollars).unwrap_or_default(),
        text::headline(&task.state.task.summary, 70),
    ]
}

/// Lines that say why each task failed or is blocked, and which are left once the swarm has ended.
pub fn problems(figures: &Figures, has_ended: bool, max_tasks: usize) -> Vec<String> {
    let mut lines = problems_with_status(figures, Failed, "failed", max_tasks);
    lines.extend(problems_with_status(
        figures,
        Blocked,
        "is blocked",
        max_tasks,
    ));
    let pending = Pending.tasks(figures);
    if has_ended && !pending.is_empty() {
        let ids = pending.iter().map(|task| &task.state.task.id);
        lines.push(format!("  Left pending: {}", text::list(ids, max_tasks)));
    }
    lines
}

/// A line `Task <id> <verb>: <why>` for each task with a status, and where its work is kept.
fn problems_with_status(
    figures: &Figures,
    status: ShownTaskStatus,
    verb: &str,
    max_tasks: usize,
) -> Vec<String> {
    let tasks = status.tasks(figures);
    let mut lines = Vec::new();
    for task in tasks.iter().take(max_tasks) {
        let label = format!("  Task {} {verb}", task.state.task.id);
        let why = indent(task.problem.as_deref().unwrap_or_default(), "      ");
        lines.push(with_detail(label, why.trim_start()));
        if let Some(end) = task.last.and_then(|attempt| attempt.end())
            && let Some(git_ref) = &end.kept_at
        {
            lines.push(format!("      Its work is kept at {git_ref}"));
        }
    }
    let left_out = tasks.len().saturating_sub(max_tasks);
    if left_out > 0 {
        lines.push(format!("  … and {left_out} more {status}"));
    }
    lines
}
