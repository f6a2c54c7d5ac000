//! Imports a chorus template, whose phases run one after another.

mod agents;

use serde_json::{Map, Value, json};

use super::fields::Fields;
use super::values::{escape_tags, join_paragraphs, model_chain, to_id};
use agents::{Fallbacks, Panel, convert_agent, convert_panel};

/// The top-level keys that chorus accepts, but that change nothing in its runs.
const KEYS_WITHOUT_EFFECT: [&str; 6] = [
    "author",
    "agreementThreshold",
    "onThresholdMet",
    "maxRounds",
    "yoloDefault",
    "estimatedBaselineTokens",
];

const DEFAULT_MAX_ROUNDS: u64 = 2;

pub fn convert(template: &Fields) -> Value {
    let why = "these have no effect on a run in chorus either";
    template.leave_out(&KEYS_WITHOUT_EFFECT, why);
    let mut workflow = WorkflowBuilder {
        fallbacks: Fallbacks::read(template),
        inputs: Map::new(),
        phases: Map::new(),
    };
    for phase in template.list("phases") {
        workflow.add_phase(&phase);
    }

    // Where the template has an id, that names the workflow, and its `name` opens the description.
    let id = template.text("id");
    let mut title = template.text("name");
    let name = id.clone().or_else(|| title.take());
    let description = join_paragraphs([title, template.text("description")].into_iter().flatten());
    let land = template
        .map("ship")
        .and_then(|ship| convert_ship(&ship, id.as_deref().unwrap_or("chorus")));
    json!({
        "name": name,
        "description": description,
        "inputs": workflow.inputs,
        "phases": workflow.phases,
        "land": land,
    })
}

/// The phases that have been converted so far, and the inputs that they read.
struct WorkflowBuilder {
    fallbacks: Fallbacks,
    inputs: Map<String, Value>,
    phases: Map<String, Value>,
}

impl WorkflowBuilder {
    fn add_phase(&mut self, phase: &Fields) {
        let id = to_id(&phase.required_text("id"));
        let title = phase.text("title");
        let panel = convert_panel(phase, &self.fallbacks.for_reviewers);
        let iterate = phase.map("iterate");
        let earlier_outputs = self.paragraphs_of_earlier_outputs(phase);
        let instructions = [title.clone(), phase.text("description")]
            .into_iter()
            .flatten();
        let mut prompt: Vec<_> = instructions.map(|text| escape_tags(&text)).collect();

        let previous_id = self.phases.keys().next_back();
        let mut converted = json!({ "description": title, "needs": previous_id });
        if phase.text("kind").as_deref() == Some("review_only") {
            self.inputs
                .insert("artifact".to_owned(), artifact_input(phase));
            prompt.extend(earlier_outputs);
            let mut review = panel.map_or(json!({}), |panel| panel.review);
            review["subject"] = "{{inputs.artifact}}".into();
            review["prompt"] = json!(join_paragraphs(prompt));
            converted["review"] = review;
        } else {
            self.inputs
                .insert("goal".to_owned(), json!({ "description": "The request" }));
            prompt.push("The request:\n\n{{inputs.goal}}".to_owned());
            prompt.extend(earlier_outputs);
            converted["agent"] = self.doer_of(phase);
            converted["prompt"] = json!(join_paragraphs(prompt));
            add_review_rounds(&mut converted, phase, iterate.as_ref(), panel);
        }
        if let Some(milliseconds) = phase.number("timeoutMs") {
            converted["timeout"] = format!("{}s", milliseconds.div_ceil(1000)).into();
        }
        if self.phases.insert(id.clone(), converted).is_some() {
            let message = format!("two phases have the id `{id}`");
            phase.error("id", message, "rename one, and import again");
        }
    }

    fn doer_of(&self, phase: &Fields) -> Value {
        let fallback = &self.fallbacks.for_doers;
        match phase.map("doer") {
            Some(doer) => convert_agent(&doer, fallback),
            None => model_chain(["auto".to_owned()].into_iter().chain(fallback.clone())),
        }
    }

    /// A paragraph for each earlier phase whose output this phase's `inputs` include.
    fn paragraphs_of_earlier_outputs(&self, phase: &Fields) -> Vec<String> {
        let Some(inputs) = phase.map("inputs") else {
            return Vec::new();
        };
        let included = inputs.texts("include");
        let excluded = inputs.texts("exclude");
        if !excluded.is_empty() {
            let names = excluded.join(", ");
            inputs.warn(
                "exclude",
                format!("this phase can still read the files of {names}"),
                "their replies are kept out of its prompt, but their commits are in its worktree",
            );
        }
        let mut paragraphs = Vec::new();
        for name in included.iter().filter(|name| !excluded.contains(name)) {
            let id = to_id(name);
            if self.phases.contains_key(&id) {
                paragraphs.push(format!(
                    "What the phase {id} gave:\n\n{{{{phases.{id}.output}}}}"
                ));
            } else {
                let message = format!("left out: `{name}`, which is no earlier phase");
                inputs.warn("include", message, "check its id");
            }
        }
        paragraphs
    }
}

/// The declaration of the input that holds the text for a `review_only` phase.
fn artifact_input(phase: &Fields) -> Value {
    let Some(artifact) = phase.map("artifact") else {
        return json!({});
    };
    let sentences = [artifact.text("label"), artifact.text("hint")];
    let sentences: Vec<_> = sentences.into_iter().flatten().collect();
    let description = sentences.join(". ");
    if description.is_empty() {
        return json!({});
    }
    json!({ "description": description })
}

/// Gives a converted agent phase its `max_rounds`, `on_exhausted` and `review`, if it has a panel.
fn add_review_rounds(
    converted: &mut Value,
    phase: &Fields,
    iterate: Option<&Fields>,
    panel: Option<Panel>,
) {
    // These are read even with no panel, so that `iterate` is then left out in only one warning.
    let max_rounds = iterate.and_then(|iterate| iterate.number("maxRounds"));
    let mut on_exhausted = iterate.and_then(convert_on_disagreement);
    let Some(panel) = panel else {
        phase.leave_out(&["iterate"], "with no review there is only one round");
        return;
    };
    if panel.only_advises {
        on_exhausted = Some("accept");
    }
    converted["max_rounds"] = max_rounds.unwrap_or(DEFAULT_MAX_ROUNDS).into();
    converted["on_exhausted"] = json!(on_exhausted);
    converted["review"] = panel.review;
}

/// The value of `on_exhausted` for chorus's `onDisagreement`. None leaves flow's default, to fail.
fn convert_on_disagreement(iterate: &Fields) -> Option<&'static str> {
    match iterate.text("onDisagreement")?.as_str() {
        "continue" => None,
        "escalate" => Some("ask"),
        "accept-doer" => Some("accept"),
        other => {
            let message = format!("left out: `onDisagreement: {other}`");
            iterate.warn("onDisagreement", message, "a rejection fails the phase");
            None
        }
    }
}

/// The value of `land` for chorus's `ship`, which opens a pull request if it is enabled.
fn convert_ship(ship: &Fields, template_id: &str) -> Option<Value> {
    let land = json!({
        "via": "pr",
        "into": ship.text("baseBranch"),
        "branch": translate_tokens(ship, "branchPattern", template_id),
        "title": translate_tokens(ship, "titleTemplate", template_id),
    });
    let is_enabled = ship.boolean("enabled").unwrap_or(false);
    is_enabled.then_some(land)
}

/// The text under `key` as a template, with flow's values in place of chorus's `{tokens}`.
fn translate_tokens(ship: &Fields, key: &str, template_id: &str) -> Option<String> {
    let text = escape_tags(&ship.text(key)?)
        .replace("{template}", template_id)
        .replace("{templateId}", template_id);
    let has_unknown_token = text.replace("{chatId}", "").contains('{');
    if has_unknown_token {
        let message = format!("a token in `{key}` is left as text");
        ship.warn(key, message, "flow knows {chatId} and {template}");
    }
    Some(text.replace("{chatId}", "{{run.id}}"))
}
