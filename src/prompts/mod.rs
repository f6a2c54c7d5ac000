//! flow's own prompts. Their words are in `templates/`.

mod swarm;

use std::sync::LazyLock;

use handlebars::Handlebars;
use serde::Serialize;
use serde_json::{Value, json};

use crate::compile::plan::Persona;
use crate::git::Conflict;
use crate::store::swarm::RedCheck;
use crate::store::{Exchange, PanelVerdict, ReviewResult};
pub use swarm::{
    PlannerBrief, Situation, WorkerBrief, after_return, carry_on, plan_again, planner, task, worker,
};

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../templates/", $name, ".md")))),*] };
}

static TEMPLATES: LazyLock<Handlebars> = LazyLock::new(|| {
    let mut registry = Handlebars::new();
    registry.register_escape_fn(handlebars::no_escape);
    registry.set_strict_mode(true);
    let all = templates![
        "after-return",
        "answer-file",
        "attached-diff",
        "by-file",
        "carry-on",
        "changes-requested",
        "check-failed",
        "conflict",
        "markers-remain",
        "output-again",
        "output-schema",
        "plan-again",
        "planner",
        "recap",
        "review",
        "situation",
        "task",
        "unfinished",
        "verdict-again",
        "worker"
    ];
    for (name, text) in all {
        registry
            .register_template_string(name, text.trim_end())
            .expect("the built-in prompts parse");
    }
    registry
});

const VERDICT_FORMAT: &str = include_str!("../../templates/verdict-format.md").trim_ascii_end();

fn render(name: &str, data: &impl Serialize) -> String {
    TEMPLATES
        .render(name, data)
        .expect("the built-in prompts name only the data that they are given")
}

/// The parts of a prompt, with a blank line between them.
pub fn join(parts: impl IntoIterator<Item = String>) -> String {
    parts
        .into_iter()
        .reduce(|joined, part| format!("{}\n\n{part}", joined.trim_end()))
        .unwrap_or_default()
}

macro_rules! personas {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../templates/personas/", $name, ".md")))),*] };
}

pub const PERSONAS: [(&str, &str); 10] = personas![
    "security",
    "portability",
    "cost",
    "performance",
    "tests",
    "dependencies",
    "first-use",
    "design",
    "docs",
    "wording"
];

pub fn with_persona(persona: Option<&Persona>, prompt: &str) -> String {
    join(
        persona
            .map(|persona| persona.text.clone())
            .into_iter()
            .chain([prompt.to_owned()]),
    )
}

/// What a reviewer is told.
#[derive(Default, Serialize)]
pub struct Brief<'a> {
    pub task: &'a str,
    pub reply: &'a str,
    pub subject: Option<&'a str>,
    pub diff: &'a str,
    pub diff_is_cut: bool,
    pub changed: &'a [String],
    pub has_history: bool,
    pub check: Option<&'a str>,
    pub focus: &'a str,
}

pub fn review(brief: &Brief, earlier: &[(u32, ReviewResult)]) -> String {
    let rounds = earlier
        .iter()
        .filter(|(_, review)| review.verdict != PanelVerdict::Approved)
        .map(|(round, review)| json!({ "round": round, "points": ([objections(review), findings(review)].concat()) }));
    let mut data = json!(brief);
    data["earlier"] = rounds.collect();
    data["verdict_format"] = VERDICT_FORMAT.into();
    render("review", &data)
}

fn objections(review: &ReviewResult) -> Vec<String> {
    review
        .objections()
        .map(|seat| seat.summary.clone())
        .filter(|summary| !summary.is_empty())
        .collect()
}

fn findings(review: &ReviewResult) -> Vec<String> {
    review.findings.iter().map(ToString::to_string).collect()
}

pub fn verdict_again() -> String {
    render(
        "verdict-again",
        &json!({ "verdict_format": VERDICT_FORMAT }),
    )
}

pub fn changes_requested(review: &ReviewResult, is_last: bool) -> String {
    render(
        "changes-requested",
        &json!({ "objections": objections(review), "findings": findings(review), "is_last": is_last }),
    )
}

pub fn check_failed(red: &RedCheck, once_merged: bool, is_last: bool) -> String {
    let mut data = json!(red);
    (data["once_merged"], data["is_last"]) = (once_merged.into(), is_last.into());
    render("check-failed", &data)
}

/// For the worker whose work it is.
pub fn conflict(conflict: &Conflict) -> String {
    describe_conflict(conflict, true, &[])
}

/// For a resolver, with what is known of the work that came to each side.
pub fn resolve(conflict: &Conflict, origins: &[String]) -> String {
    describe_conflict(conflict, false, origins)
}

fn describe_conflict(conflict: &Conflict, is_own: bool, origins: &[String]) -> String {
    let mut data = json!(conflict);
    (data["is_own"], data["origins"]) = (is_own.into(), origins.into());
    render("conflict", &data)
}

pub fn markers_remain(files: &[String]) -> String {
    render("markers-remain", &json!({ "files": files }))
}

pub fn with_schema(prompt: &str, schema: &Value) -> String {
    render(
        "output-schema",
        &json!({ "prompt": prompt, "schema": schema.to_string() }),
    )
}

pub fn output_again(errors: &[String], schema: &Value) -> String {
    render(
        "output-again",
        &json!({ "errors": errors, "schema": schema.to_string() }),
    )
}

pub fn with_recap(exchanges: &[Exchange], prompt: &str) -> String {
    render(
        "recap",
        &json!({ "exchanges": exchanges, "prompt": prompt }),
    )
}

pub fn after_unfinished_work(prompt: &str) -> String {
    render("unfinished", &json!({ "prompt": prompt }))
}

pub fn with_answer_file(prompt: &str, path: &str) -> String {
    render("answer-file", &json!({ "prompt": prompt, "path": path }))
}

pub fn by_file(path: &str) -> String {
    render("by-file", &json!({ "path": path }))
}

pub fn attached_diff(path: &str) -> String {
    format!("\n\n{}", render("attached-diff", &json!({ "path": path })))
}
