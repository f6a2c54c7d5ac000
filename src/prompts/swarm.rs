//! The prompts for a swarm's planner and workers.

use serde::Serialize;
use serde_json::json;

use super::render;
use crate::base::text::{self, show};
use crate::model::swarm::FailedCheck;
use crate::model::task::Task;

const TASK_FORMAT: &str = include_str!("../../templates/task-format.md").trim_ascii_end();

/// How much of a failed check's output a repair's reviewer sees. Its worker is shown more.
const REPAIR_OUTPUT_BYTES: usize = 2000;

/// The state of a swarm, as the `<context>` block shows it to the planner and to each worker.
#[derive(Serialize)]
pub struct Situation {
    /// The branch on which the work will end up.
    pub branch: String,
    /// The commit that the agent starts from.
    pub head: String,
    /// The command of the check that work must pass to merge.
    pub check: Option<String>,
    /// How the check fails on `head`, if it already does.
    pub red: Option<FailedCheck>,
    /// The recently changed files.
    pub recent: String,
    /// The queue in sections. Each has a heading, and a line for each of its tasks.
    pub queue: Vec<(&'static str, Vec<String>)>,
}

/// What a worker is told at the start of an attempt.
#[derive(Serialize)]
pub struct WorkerBrief<'a> {
    /// The workflow's instructions, with the task if there is one.
    pub assignment: &'a str,
    /// False when a worker that can plan is called because the queue is empty.
    pub has_task: bool,
    pub can_plan: bool,
    pub can_ask: bool,
    /// Whether the worker may answer `continue` to get another turn.
    pub may_continue: bool,
    pub is_reviewed: bool,
    /// How earlier attempts at the task ended.
    pub failures: Vec<String>,
    pub situation: Situation,
}

/// What the planner is told each time that it is asked for tasks.
#[derive(Serialize)]
pub struct PlannerBrief<'a> {
    pub goal: &'a str,
    /// How many workers there are.
    pub workers: usize,
    /// The roles that the workers have, as one line of text.
    pub roles: String,
    /// How many more tasks may wait in the queue.
    pub room: usize,
    /// Whether this is the last time that the planner is asked.
    pub is_last: bool,
    /// Whether there are outcomes of earlier tasks, for the planner to check against the goal.
    pub has_outcomes: bool,
    pub situation: Situation,
}

/// The first prompt of a worker's attempt.
pub fn worker(brief: &WorkerBrief) -> String {
    let mut data = json!(brief);
    data["assignment"] = brief.assignment.trim_end().into();
    data["situation"] = render("situation", &brief.situation).into();
    data["task_format"] = TASK_FORMAT.into();
    render("worker", &data)
}

/// Asks the planner for tasks.
pub fn planner(brief: &PlannerBrief) -> String {
    let mut data = json!(brief);
    data["goal"] = brief.goal.trim_end().into();
    data["workers"] = text::count(brief.workers, "worker").into();
    data["room"] = text::count(brief.room, "task").into();
    data["situation"] = render("situation", &brief.situation).into();
    data["task_format"] = TASK_FORMAT.into();
    render("planner", &data)
}

/// The `<assigned_task>` block, which describes a task to its worker.
pub fn task(task: &Task) -> String {
    let mut data = json!(task);
    data["files"] = task.files.join(", ").into();
    data["other"] = task
        .other
        .iter()
        .map(|(key, value)| format!("{key}: {}", show(value)))
        .collect();
    let description_opens_with_summary = task
        .description
        .trim_start_matches(['#', ' '])
        .starts_with(task.summary.trim_end_matches('…'));
    if description_opens_with_summary {
        data["summary"] = "".into();
    }
    render("task", &data)
}

/// The description of the task that is to mend a check which failed before any other task.
pub fn repair_task(failed: &FailedCheck) -> String {
    let mut data = json!(failed);
    data["output"] = text::tail(&failed.output, REPAIR_OUTPUT_BYTES).into();
    render("repair-task", &data)
}

/// The task as reviewers are told it, for work that was approved and that the merge queue then sent
/// back. `account` is the worker's reply from when it was approved.
pub fn after_return(assignment: &str, account: &str) -> String {
    let data = json!({ "assignment": assignment.trim_end(), "account": account });
    render("after-return", &data)
}

/// Asks the planner for its tasks again, since they had these errors.
pub fn plan_again(errors: &[String]) -> String {
    let data = json!({ "errors": errors, "task_format": TASK_FORMAT });
    render("plan-again", &data)
}

/// Gives another turn to a worker that has not finished.
pub fn carry_on(is_last_turn: bool) -> String {
    render("carry-on", &json!({ "is_last": is_last_turn }))
}

/// Asks a worker for its status again, since its reply had none that could be read.
pub fn status_again(may_continue: bool) -> String {
    render("status-again", &json!({ "may_continue": may_continue }))
}
