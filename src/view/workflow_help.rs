//! What `flow run NAME --help` prints: a workflow's description, inputs and agents.

use super::table;
use crate::base::text;
use crate::language::plan::Plan;
use crate::language::workflow::root::Input;

/// The help for a workflow. `written_name` is its name or path as the user wrote it.
pub fn usage(plan: &Plan, written_name: &str) -> String {
    let mut paragraphs = Vec::new();
    if let Some(description) = &plan.description {
        paragraphs.push(text::printable(description.trim()).into_owned());
    }
    let mut command = format!("flow run {}", text::shell_word(written_name));
    let mut rows = Vec::new();
    for (name, input) in &plan.declared_inputs {
        if input.default.is_none() {
            command += &format!(" {name}=…");
        }
        rows.push(input_row(name, input));
    }
    paragraphs.push(format!("Usage: {command} [OPTIONS]"));
    if rows.is_empty() {
        paragraphs.push("It has no inputs.".to_owned());
    } else {
        paragraphs.push(format!("Inputs:\n{}", table(&rows)));
    }
    if !plan.named_agents.is_empty() {
        let names = plan.named_agents.join(", ");
        paragraphs.push(format!("Agents, for --agent NAME=MODEL: {names}"));
    }
    paragraphs.push("`flow run --help` lists the options.".to_owned());
    paragraphs.join("\n\n")
}

fn input_row(name: &str, input: &Input) -> Vec<String> {
    let mut rules = match &input.default {
        None => "required".to_owned(),
        Some(default) if default.is_null() || *default == "" => "optional".to_owned(),
        Some(default) => format!("default: {}", text::show(default)),
    };
    if let Some(options) = &input.options {
        rules += &format!("; one of {options}");
    }
    let description = input.description.as_deref().unwrap_or_default();
    let one_line = format!("{description} [{rules}]").replace('\n', " ");
    vec![
        format!("  {name}"),
        format!("{:?}", input.kind).to_lowercase(),
        text::headline(&one_line, 400),
    ]
}
