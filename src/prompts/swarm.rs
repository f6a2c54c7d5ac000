//! The prompts of a swarm.

use serde::Serialize;
use serde_json::json;

use super::render;
use crate::store::swarm::RedCheck;
use crate::template::show;
use crate::text;
use crate::workflow::task::Task;

const TASK_FORMAT: &str = include_str!("../../templates/task-format.md").trim_ascii_end();

/// The context block.
#[derive(Serialize)]
pub struct Situation {
    pub branch: String,
    pub head: String,
    pub check: Option<String>,
    pub red: Option<RedCheck>,
    pub recent: String,
    /// Headings, each with its lines.
    pub queue: Vec<(&'static str, Vec<String>)>,
}

#[derive(Serialize)]
pub struct WorkerBrief<'a> {
    pub assignment: &'a str,
    pub has_task: bool,
    pub can_plan: bool,
    pub may_continue: bool,
    pub is_reviewed: bool,
    /// How earlier attempts at the task ended.
    pub failures: Vec<String>,
    pub situation: Situation,
}

#[derive(Serialize)]
pub struct PlannerBrief<'a> {
    pub goal: &'a str,
    pub workers: usize,
    pub roles: String,
    /// How many more tasks may wait.
    pub room: usize,
    pub is_last: bool,
    pub has_outcomes: bool,
    pub situation: Situation,
}

pub fn worker(brief: &WorkerBrief) -> String {
    let mut data = json!(brief);
    (data["situation"], data["task_format"]) = (
        render("situation", &brief.situation).into(),
        TASK_FORMAT.into(),
    );
    data["assignment"] = brief.assignment.trim_end().into();
    render("worker", &data)
}

pub fn planner(brief: &PlannerBrief) -> String {
    let mut data = json!(brief);
    (data["situation"], data["task_format"]) = (
        render("situation", &brief.situation).into(),
        TASK_FORMAT.into(),
    );
    (data["workers"], data["room"]) = (
        text::count(brief.workers, "worker").into(),
        text::count(brief.room, "task").into(),
    );
    data["goal"] = brief.goal.trim_end().into();
    render("planner", &data)
}

pub fn task(task: &Task) -> String {
    let mut data = json!(task);
    data["files"] = task.files.join(", ").into();
    data["other"] = task
        .other
        .iter()
        .map(|(key, value)| format!("{key}: {}", show(value)))
        .collect();
    if task
        .description
        .trim_start_matches(['#', ' '])
        .starts_with(task.summary.trim_end_matches('…'))
    {
        data["summary"] = "".into();
    }
    render("task", &data)
}

/// What reviewers are told was asked, of work that the merge queue sent back.
pub fn after_return(assignment: &str, account: &str) -> String {
    render(
        "after-return",
        &json!({ "assignment": assignment.trim_end(), "account": account }),
    )
}

pub fn plan_again(errors: &[String]) -> String {
    render(
        "plan-again",
        &json!({ "errors": errors, "task_format": TASK_FORMAT }),
    )
}

pub fn carry_on(is_last: bool) -> String {
    render("carry-on", &json!({ "is_last": is_last }))
}
