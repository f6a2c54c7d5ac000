//! The form with which a person starts a workflow.

use serde::Serialize;

use crate::base::text;
use crate::language::plan::Plan;
use crate::language::workflow::root::{Input, InputType};

#[derive(Serialize)]
pub struct StartForm {
    description: Option<String>,
    inputs: Vec<InputField>,
    /// The names to which the run can give another model.
    agents: Vec<String>,
}

#[derive(Serialize)]
struct InputField {
    name: String,
    description: Option<String>,
    /// Its type, as the workflow writes that.
    kind: String,
    /// None if the input is required.
    default: Option<String>,
    /// The values to choose from. Empty if any may be typed.
    options: Vec<String>,
}

pub fn start_form(plan: &Plan) -> StartForm {
    StartForm {
        description: plan.description.clone(),
        inputs: plan.declared_inputs.iter().map(input_field).collect(),
        agents: plan.names_in_use(),
    }
}

fn input_field((name, input): (&String, &Input)) -> InputField {
    let shown = |value| text::show(value).into_owned();
    let options = match input.options.as_ref().and_then(|it| it.as_array()) {
        Some(options) => options.iter().map(shown).collect(),
        None if input.kind == InputType::Boolean => vec!["true".to_owned(), "false".to_owned()],
        None => Vec::new(),
    };
    InputField {
        name: name.clone(),
        description: input.description.clone(),
        kind: format!("{:?}", input.kind).to_lowercase(),
        default: input.default.as_ref().map(shown),
        options,
    }
}
