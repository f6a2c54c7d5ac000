//! Turns chorus's doers and reviewers into agents and review panels.

use serde_json::{Value, json};

use crate::language::import::fields::Fields;
use crate::language::import::values::model_chain;

fn harness_for(lineage: &str) -> Option<&'static str> {
    match lineage {
        "anthropic" => Some("claude"),
        "openai" => Some("codex"),
        "google" => Some("gemini"),
        "moonshot" => Some("kimi"),
        "opencode" => Some("opencode"),
        "openrouter" => Some("openrouter"),
        "local" => Some("ollama"),
        "any" => Some("auto"),
        _ => None,
    }
}

/// The built-in persona that has the same concern as one of chorus's.
fn persona_for(name: &str) -> Option<&'static str> {
    match name {
        "sentinel" => Some("security"),
        "cartographer" => Some("portability"),
        "accountant" => Some("cost"),
        "profiler" => Some("performance"),
        "inspector" => Some("tests"),
        "quartermaster" => Some("dependencies"),
        "concierge" => Some("first-use"),
        "conservator" => Some("design"),
        "librarian" => Some("docs"),
        "translator" => Some("wording"),
        _ => None,
    }
}

/// The model strings to add to the end of every chain, from the template's `fallback`.
#[derive(Default)]
pub struct Fallbacks {
    pub for_doers: Vec<String>,
    pub for_reviewers: Vec<String>,
}

impl Fallbacks {
    pub fn read(template: &Fields) -> Self {
        let Some(fallback) = template.map("fallback") else {
            return Self::default();
        };
        let models_under = |key| fallback.list(key).iter().flat_map(model_strings).collect();
        Self {
            for_doers: models_under("doer"),
            for_reviewers: models_under("reviewer"),
        }
    }
}

/// The model strings for one of chorus's agents, which names a `lineage` and perhaps `models`.
fn model_strings(agent: &Fields) -> Vec<String> {
    let lineage = agent.text("lineage").unwrap_or_else(|| "any".to_owned());
    let models = agent.texts("models");
    let harness = harness_for(&lineage).unwrap_or_else(|| {
        let message =
            format!("flow has no harness for the lineage `{lineage}`, so `auto` takes its place");
        agent.warn("lineage", message, "define one under `harnesses`");
        "auto"
    });
    if models.is_empty() {
        return vec![harness.to_owned()];
    }
    if harness == "auto" {
        let message = format!("left out: the models {}", models.join(", "));
        agent.warn(
            "models",
            message,
            "`auto` takes each harness's default model",
        );
        return vec![harness.to_owned()];
    }
    let prefix = format!("{harness}:");
    models
        .iter()
        .map(|model| format!("{prefix}{}", model.strip_prefix(&prefix).unwrap_or(model)))
        .collect()
}

/// Converts a doer or a reviewer, and adds the `fallback` models to the end of its chain.
pub fn convert_agent(agent: &Fields, fallback: &[String]) -> Value {
    let mut models = model_strings(agent);
    models.extend_from_slice(fallback);
    let chain = model_chain(models);
    let Some(name) = agent.text("persona") else {
        return chain;
    };
    let Some(persona) = persona_for(&name) else {
        agent.warn(
            "persona",
            format!("left out: the persona `{name}`"),
            "write its brief in a Markdown file, and name that as `persona`",
        );
        return chain;
    };
    json!({ "model": chain, "persona": persona })
}

/// A phase's reviewers.
pub struct Panel {
    /// The value of the phase's `review` key.
    pub review: Value,
    /// Whether chorus requires no approval, so that the work goes on whatever the panel says.
    pub only_advises: bool,
}

/// Converts a phase's `reviewer`. None if it names no candidates.
pub fn convert_panel(phase: &Fields, fallback: &[String]) -> Option<Panel> {
    let reviewer = phase.map("reviewer")?;
    let quorum = reviewer.number("require").unwrap_or(1);
    let is_cross_lineage = reviewer.boolean("crossLineage").unwrap_or(true);
    let candidates: Vec<_> = reviewer
        .list("candidates")
        .iter()
        .map(|candidate| convert_agent(candidate, &[]))
        .collect();
    if candidates.is_empty() {
        if quorum > 0 {
            reviewer.warn(
                "require",
                "no reviewer is named, so this phase is not reviewed",
                "add `review: {}` to have one",
            );
        }
        return None;
    }
    let only_advises = quorum == 0;
    if only_advises {
        reviewer.warn(
            "require",
            "a quorum is at least 1",
            "`on_exhausted: accept` lets the work through without it",
        );
    }
    let review = json!({
        "candidates": candidates,
        "quorum": quorum.max(1),
        "cross_lineage": is_cross_lineage.then_some(true),
        "fallback": fallback,
    });
    Some(Panel {
        review,
        only_advises,
    })
}
