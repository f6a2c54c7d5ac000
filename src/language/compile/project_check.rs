//! The project file's `check`: the command that fills each workflow's input `check`.

use indexmap::IndexMap;
use serde_json::Value;

use super::Bindings;
use crate::language::workflow::project::ProjectFile;
use crate::language::workflow::root::{Input, InputType, Workflow};
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::document::Document;
use crate::loading::forms::{CommandOr, Text, TextOrList};
use crate::model::Program;

/// The name of the input that the project's check fills.
pub const CHECK_INPUT: &str = "check";

/// The project's check, as a shell script. None if it has none, or if `check=""` turns it off.
pub fn command(
    project_file: &Document<ProjectFile>,
    bindings: Bindings,
    diagnostics: &mut Diagnostics,
) -> Option<String> {
    let at = project_file.at().key("check");
    let (written, at) = match project_file.value.check.as_ref()? {
        CommandOr::Command(run) => (run, at),
        CommandOr::Map(map) => (map.run.as_ref()?, at.key("run")),
    };
    let script = match written {
        TextOrList::Text(Text(script)) => script.clone(),
        TextOrList::List(words) => {
            let words = (0..words.len()).map(|index| at.item(index).spelling());
            Program::Argv(words.collect()).to_string()
        }
    };
    if script.contains("{{inputs.") || script.contains("{{ inputs.") {
        let message = "the project's check is not a template";
        diagnostics
            .error(Code::TemplatedScript, at.place(), message)
            .help("write the command itself; it becomes the value of the input `check`");
    }
    let turns_it_off =
        |(name, value): &(String, String)| name == CHECK_INPUT && value.trim().is_empty();
    let is_off = bindings.inputs.unwrap_or_default().iter().any(turns_it_off);
    (!is_off).then_some(script)
}

/// Whether the project's check would be the value of the workflow's input `check`, if nobody gave
/// another.
pub fn takes_it(workflow: &Workflow) -> bool {
    let Some(input) = workflow.inputs.0.get(CHECK_INPUT) else {
        return false;
    };
    let has_no_default = match &input.default {
        None | Some(Value::Null) => true,
        Some(default) => default.as_str().is_some_and(|text| text.trim().is_empty()),
    };
    has_no_default && input.kind == InputType::String && input.options.is_none()
}

/// The workflow's inputs, with the project's check as the default of `check` where that has none.
pub fn declared_inputs(workflow: &Workflow, command: Option<&str>) -> IndexMap<String, Input> {
    let mut inputs = workflow.inputs.0.clone();
    if let Some(command) = command
        && takes_it(workflow)
    {
        inputs[CHECK_INPUT].default = Some(command.into());
    }
    inputs
}
