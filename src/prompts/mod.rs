//! The prompts that flow itself writes to agents.
//!
//! Their words are Handlebars templates in `templates/`. Each function here fills one in.

mod author;
mod conflict;
mod delivery;
mod follow_up;
mod guard;
mod persona;
mod pull_request;
mod reviewer;
mod swarm;

use std::sync::LazyLock;

use handlebars::Handlebars;
use serde::Serialize;

pub use author::{
    CheckFailure, act_on_notes, after_refusal, after_unfinished_work, answer, changes_requested,
    check_failed, edited_by_hand, may_ask, may_give_up, output_again, take_over,
    with_commit_message, with_marks, with_notes, with_recap, with_schema,
};
pub use conflict::{conflict, markers_remain, resolve};
pub use delivery::{attached_diff, by_file, with_answer_file};
pub use follow_up::{EarlierWork, FollowUpBrief, earlier_work, follow_up};
pub use guard::{guard_broken, with_check, with_guard};
pub use persona::{Persona, with_persona};
pub use pull_request::*;
pub use reviewer::{
    Brief, GuardedFiles, Guidance, VerdictFlaw, guarded_files, review, verdict_again,
};
pub use swarm::{
    PlannerBrief, Situation, WorkerBrief, after_return, carry_on, plan_again, planner, repair_task,
    status_again, task, worker,
};

/// An array that pairs each name with the text of `templates/<name>.md`.
macro_rules! include_templates {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../templates/", $name, ".md")))),*]
    };
}

static TEMPLATES: LazyLock<Handlebars> = LazyLock::new(|| {
    let mut registry = Handlebars::new();
    registry.register_escape_fn(handlebars::no_escape);
    registry.set_strict_mode(true);
    let templates = include_templates![
        "act-on-notes",
        "after-return",
        "agent-files",
        "answer",
        "answer-file",
        "attached-diff",
        "by-file",
        "carry-on",
        "changes-requested",
        "check-failed",
        "commit-message",
        "conflict",
        "describe",
        "earlier-work",
        "edited-by-hand",
        "follow-up",
        "guard",
        "guard-broken",
        "mark-findings",
        "markers-remain",
        "may-ask",
        "may-give-up",
        "notes",
        "output-again",
        "output-schema",
        "plan-again",
        "planner",
        "pull-request-needs",
        "recap",
        "refused",
        "repair-task",
        "review",
        "situation",
        "status-again",
        "take-over",
        "task",
        "unfinished",
        "verdict-again",
        "with-check",
        "worker"
    ];
    for (name, text) in templates {
        registry
            .register_template_string(name, text.trim_end())
            .expect("the built-in prompts parse");
    }
    registry
});

/// Fills in `templates/<name>.md` with `data`.
fn render(name: &str, data: &impl Serialize) -> String {
    TEMPLATES
        .render(name, data)
        .expect("the built-in prompts name only the data that they are given")
}

/// Joins the parts of a prompt, with a blank line between them.
pub fn join(parts: impl IntoIterator<Item = String>) -> String {
    parts
        .into_iter()
        .reduce(|joined, part| format!("{}\n\n{part}", joined.trim_end()))
        .unwrap_or_default()
}
