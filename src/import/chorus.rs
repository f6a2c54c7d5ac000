//! A chorus template.

use serde_json::{Map, Value, json};

use super::{Fields, chain, id_of, literal, paragraphs};

const HARNESSES: [(&str, &str); 8] = [
    ("anthropic", "claude"),
    ("openai", "codex"),
    ("google", "gemini"),
    ("moonshot", "kimi"),
    ("opencode", "opencode"),
    ("openrouter", "openrouter"),
    ("local", "ollama"),
    ("any", "auto"),
];
const PERSONAS: [(&str, &str); 10] = [
    ("sentinel", "security"),
    ("cartographer", "portability"),
    ("accountant", "cost"),
    ("profiler", "performance"),
    ("inspector", "tests"),
    ("quartermaster", "dependencies"),
    ("concierge", "first-use"),
    ("conservator", "design"),
    ("librarian", "docs"),
    ("translator", "wording"),
];
const NO_EFFECT: [&str; 6] = [
    "author",
    "agreementThreshold",
    "onThresholdMet",
    "maxRounds",
    "yoloDefault",
    "estimatedBaselineTokens",
];

fn look_up(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table
        .iter()
        .find(|(theirs, _)| *theirs == name)
        .map(|(_, ours)| *ours)
}

fn models(slot: &Fields) -> Vec<String> {
    let (lineage, names) = (
        slot.text("lineage").unwrap_or_else(|| "any".to_owned()),
        slot.texts("models"),
    );
    let harness = look_up(&HARNESSES, &lineage).unwrap_or_else(|| {
        slot.warn(
            "lineage",
            format!("flow has no harness for the lineage `{lineage}`, so `auto` takes its place"),
            "define one under `harnesses`",
        );
        "auto"
    });
    if harness == "auto" && !names.is_empty() {
        slot.warn(
            "models",
            format!("left out: the models {}", names.join(", ")),
            "`auto` takes each harness's default model",
        );
    }
    if names.is_empty() || harness == "auto" {
        return vec![harness.to_owned()];
    }
    names
        .iter()
        .map(|name| {
            format!(
                "{harness}:{}",
                name.strip_prefix(&format!("{harness}:")).unwrap_or(name)
            )
        })
        .collect()
}

fn agent(slot: &Fields, fallback: &[String]) -> Value {
    let model = chain(models(slot).into_iter().chain(fallback.to_vec()));
    let persona = slot.text("persona").and_then(|name| {
        look_up(&PERSONAS, &name).or_else(|| {
            slot.warn(
                "persona",
                format!("left out: the persona `{name}`"),
                "write its brief in a Markdown file, and name that as `persona`",
            );
            None
        })
    });
    if persona.is_some() {
        json!({ "model": model, "persona": persona })
    } else {
        model
    }
}

/// The panel, and whether it only advises.
fn review(phase: &Fields, fallback: &[String]) -> Option<(Value, bool)> {
    let reviewer = phase.map("reviewer")?;
    let (quorum, is_cross) = (
        reviewer.number("require").unwrap_or(1),
        reviewer.flag("crossLineage").unwrap_or(true),
    );
    let candidates: Vec<_> = reviewer
        .list("candidates")
        .iter()
        .map(|seat| agent(seat, &[]))
        .collect();
    if quorum == 0 && !candidates.is_empty() {
        reviewer.warn(
            "require",
            "a quorum is at least 1",
            "`on_exhausted: accept` lets the work through without it",
        );
    }
    if quorum > 0 && candidates.is_empty() {
        reviewer.warn(
            "require",
            "no reviewer is named, so this phase is not reviewed",
            "add `review: {}` to have one",
        );
    }
    let review = json!({ "candidates": candidates, "quorum": quorum.max(1), "cross_lineage": is_cross.then_some(true), "fallback": fallback });
    (!candidates.is_empty()).then_some((review, quorum == 0))
}

/// The parts of a prompt that show it earlier phases.
fn shown(phase: &Fields, earlier: &Map<String, Value>) -> Vec<String> {
    let Some(inputs) = phase.map("inputs") else {
        return Vec::new();
    };
    let (included, excluded) = (inputs.texts("include"), inputs.texts("exclude"));
    if !excluded.is_empty() {
        let help =
            "their replies are kept out of its prompt, but their commits are in its worktree";
        inputs.warn(
            "exclude",
            format!(
                "this phase can still read the files of {}",
                excluded.join(", ")
            ),
            help,
        );
    }
    let show = |name: &String| {
        let id = id_of(name);
        if !earlier.contains_key(&id) {
            inputs.warn(
                "include",
                format!("left out: `{name}`, which is no earlier phase"),
                "check its id",
            );
            return None;
        }
        Some(format!(
            "What the phase {id} gave:\n\n{{{{phases.{id}.output}}}}"
        ))
    };
    included
        .iter()
        .filter(|name| !excluded.contains(name))
        .filter_map(show)
        .collect()
}

pub fn convert(template: &Fields) -> Value {
    template.leave_out(&NO_EFFECT, "these have no effect on a run in chorus either");
    let fallback = template.map("fallback");
    let [of_doers, of_seats] = ["doer", "reviewer"].map(|key| {
        fallback
            .iter()
            .flat_map(|all| all.list(key))
            .flat_map(|slot| models(&slot))
            .collect::<Vec<_>>()
    });
    let (mut phases, mut inputs) = (Map::new(), Map::new());
    for phase in template.list("phases") {
        let (id, title) = (id_of(&phase.required("id")), phase.text("title"));
        let brief = || {
            [title.clone(), phase.text("description")]
                .into_iter()
                .flatten()
                .map(|text| literal(&text))
        };
        let (mut review, only_advises) = review(&phase, &of_seats).unzip();
        let (iterate, shown) = (phase.map("iterate"), shown(&phase, &phases));
        let mut converted = json!({ "description": title, "needs": phases.keys().next_back() });
        if phase.text("kind").as_deref() == Some("review_only") {
            let artifact = phase.map("artifact");
            let about: Vec<_> = artifact
                .iter()
                .flat_map(|artifact| [artifact.text("label"), artifact.text("hint")])
                .flatten()
                .collect();
            inputs.insert(
                "artifact".to_owned(),
                json!({ "description": Some(about.join(". ")).filter(|about| !about.is_empty()) }),
            );
            let review = review.get_or_insert(json!({}));
            (review["subject"], review["prompt"]) = (
                "{{inputs.artifact}}".into(),
                json!(paragraphs(brief().chain(shown))),
            );
        } else {
            inputs.insert("goal".to_owned(), json!({ "description": "The request" }));
            converted["agent"] = phase.map("doer").map_or_else(
                || chain(["auto".to_owned()].into_iter().chain(of_doers.clone())),
                |doer| agent(&doer, &of_doers),
            );
            converted["prompt"] = json!(paragraphs(
                brief()
                    .chain(["The request:\n\n{{inputs.goal}}".to_owned()])
                    .chain(shown)
            ));
            let rounds = iterate
                .as_ref()
                .and_then(|iterate| iterate.number("maxRounds"))
                .unwrap_or(2);
            let exhausted = iterate.as_ref().and_then(|iterate| {
                match iterate.text("onDisagreement")?.as_str() {
                    "continue" => None,
                    "escalate" => Some("ask"),
                    "accept-doer" => Some("accept"),
                    other => {
                        iterate.warn(
                            "onDisagreement",
                            format!("left out: `onDisagreement: {other}`"),
                            "a rejection fails the phase",
                        );
                        None
                    }
                }
            });
            if review.is_some() {
                converted["max_rounds"] = rounds.into();
                converted["on_exhausted"] = json!(if only_advises == Some(true) {
                    Some("accept")
                } else {
                    exhausted
                });
            } else {
                phase.leave_out(&["iterate"], "with no review there is only one round");
            }
        }
        converted["review"] = json!(review);
        converted["timeout"] = json!(
            phase
                .number("timeoutMs")
                .map(|milliseconds| format!("{}s", milliseconds.div_ceil(1000)))
        );
        if phases.insert(id.clone(), converted).is_some() {
            phase.error(
                "id",
                format!("two phases have the id `{id}`"),
                "rename one, and import again",
            );
        }
    }
    let (id, name) = (template.text("id"), template.text("name"));
    json!({
        "name": id.clone().or(name.clone()),
        "description": paragraphs(name.filter(|_| id.is_some()).into_iter().chain(template.text("description"))),
        "inputs": inputs,
        "phases": phases,
        "land": template.map("ship").and_then(|ship| land(&ship, id.as_deref().unwrap_or("chorus"))),
    })
}

fn land(ship: &Fields, template: &str) -> Option<Value> {
    let translate = |key: &str| {
        let written = literal(&ship.text(key)?)
            .replace("{template}", template)
            .replace("{templateId}", template);
        if written.replace("{chatId}", "").contains('{') {
            ship.warn(
                key,
                format!("a token in `{key}` is left as text"),
                "flow knows {chatId} and {template}",
            );
        }
        Some(written.replace("{chatId}", "{{run.id}}"))
    };
    let land = json!({ "via": "pr", "into": ship.text("baseBranch"), "branch": translate("branchPattern"), "title": translate("titleTemplate") });
    ship.flag("enabled").unwrap_or(false).then_some(land)
}
