//! Imports a gsd-2 step workflow.
//!
//! Each step becomes an agent phase. A step that iterates gets a phase before it to list its items,
//! and a step that a person reviews gets a question after it.

mod params;
mod pattern;
mod verify;

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::fields::Fields;
use super::values::{escape_tags, join_paragraphs, to_id};
use crate::base::text;
use params::Params;
use verify::Verification;

/// A script that prints, for each line of `$SOURCE` that `$PATTERN` matches, the first group or
/// else the whole match.
const LIST_MATCHES_SCRIPT: &str = r#"while IFS= read -r line || [ -n "$line" ]; do
  if [[ $line =~ $PATTERN ]]; then echo "${BASH_REMATCH[1]:-${BASH_REMATCH[0]}}"; fi
done <"$SOURCE"
"#;

/// What other steps need to know of a step that they name.
struct StepSummary {
    produced_files: Vec<String>,
    /// The id of the last of the phases that the step becomes.
    last_phase: String,
}

/// The summary of every step, by the step's id as it is written.
type StepSummaries = HashMap<String, StepSummary>;

pub fn convert(workflow: &Fields) -> Value {
    // The version is read only so that it is not reported as left out.
    workflow.text("version");

    let mut params = Params::default();
    let mut inputs = Map::new();
    if let Some(declared) = workflow.map("params") {
        for name in declared.at.keys() {
            params.names.push(name.to_owned());
            inputs.insert(to_id(name), json!({ "default": declared.text(name) }));
        }
    }

    let steps = workflow.list("steps");
    let summaries = summarise(&steps);
    let mut phases = Map::new();
    for step in &steps {
        for (id, phase) in convert_step(step, &summaries, &params) {
            if phases.insert(id.clone(), phase).is_some() {
                let message = format!("two phases would have the id `{id}`");
                step.error("id", message, "rename a step, and import again");
            }
        }
    }
    json!({
        "name": workflow.text("name"),
        "description": workflow.text("description"),
        "inputs": Some(inputs).filter(|inputs| !inputs.is_empty()),
        "phases": phases,
    })
}

fn summarise(steps: &[Fields]) -> StepSummaries {
    let mut summaries = HashMap::new();
    for step in steps {
        let name = step.required_text("id");
        let mut last_phase = to_id(&name);
        if is_reviewed_by_person(step) {
            last_phase = approval_id(&last_phase);
        }
        let summary = StepSummary {
            produced_files: step.texts("produces"),
            last_phase,
        };
        summaries.insert(name, summary);
    }
    summaries
}

/// The phases that a step becomes, by id and in order.
fn convert_step(
    step: &Fields,
    summaries: &StepSummaries,
    params: &Params,
) -> IndexMap<String, Value> {
    let id = to_id(&step.required_text("id"));
    let context = steps_named_by(step, "context_from", summaries);
    let mut earlier_steps = steps_named_by(step, "requires", summaries);
    earlier_steps.extend(steps_named_by(step, "depends_on", summaries));
    earlier_steps.extend(&context);
    let needs: IndexSet<_> = earlier_steps.iter().map(|step| &step.last_phase).collect();

    let mut phases = IndexMap::new();
    let mut prompt = vec![params.to_template(&step.required_text("prompt"))];
    let mut phase = json!({ "description": step.text("name"), "needs": needs });
    if let Some(iterate) = step.map("iterate") {
        let items_id = format!("{id}_items");
        let lines = format!("phases[\"{items_id}\"].output.split('\\n')");
        phase["needs"] = json!([items_id]);
        phase["for_each"] = format!("{lines}.filter(line, line != '')").into();
        phase["sequential"] = true.into();
        prompt.push("Do this for: {{item}}".to_owned());
        phases.insert(items_id, items_phase(&iterate, &needs, params));
    }
    for file in context.iter().flat_map(|step| &step.produced_files) {
        prompt.push(context_paragraph(&params.to_template(file)));
    }
    phase["prompt"] = json!(join_paragraphs(prompt));

    let verification = Verification::read(step, params);
    phase["check"] = verification.to_check();
    phase["review"] = verification.to_review();
    phases.insert(id.clone(), phase);
    if is_reviewed_by_person(step) {
        phases.insert(approval_id(&id), approval_phase(&id));
    }
    phases
}

/// The steps that are listed under `key`. A name that is no step's is reported.
fn steps_named_by<'a>(
    step: &Fields,
    key: &str,
    summaries: &'a StepSummaries,
) -> Vec<&'a StepSummary> {
    let mut named = Vec::new();
    for name in step.texts(key) {
        if let Some(summary) = summaries.get(&name) {
            named.push(summary);
        } else {
            let help = text::suggest(&name, summaries.keys().map(String::as_str));
            step.error(key, format!("there is no step `{name}`"), help);
        }
    }
    named
}

/// A command phase that prints the items of `iterate`, one on each line.
fn items_phase(iterate: &Fields, needs: &IndexSet<&String>, params: &Params) -> Value {
    let pattern =
        pattern::read_as_posix(iterate).unwrap_or_else(|| iterate.required_text("pattern"));
    let env = json!({
        "SOURCE": params.to_template(&iterate.required_text("source")),
        "PATTERN": escape_tags(&pattern),
    });
    json!({ "needs": needs, "env": env, "run": LIST_MATCHES_SCRIPT })
}

/// A paragraph that shows an earlier step's file, or only names it if `{{file}}` cannot read it.
fn context_paragraph(file: &str) -> String {
    if file.contains(['{', '"']) || file.ends_with('/') {
        format!("Read {file} first.")
    } else {
        format!("This is {file}:\n\n{{{{file \"{file}\"}}}}")
    }
}

fn is_reviewed_by_person(step: &Fields) -> bool {
    let policy = step.at.key("verify").get("policy");
    policy.is_some_and(|policy| policy.spelling() == "human-review")
}

fn approval_id(id: &str) -> String {
    format!("{id}_approval")
}

/// A question that asks a person to accept the work of the phase `id`.
fn approval_phase(id: &str) -> Value {
    let question = format!(
        "Accept the work of {id}? `flow diff --phase {id}` shows it.\n\n\
         {{{{phases.{id}.output}}}}\n"
    );
    json!({ "needs": [id], "ask": question })
}
