//! Checks the declarations of inputs, and gives the inputs their values from the command line.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::Bindings;
use super::input_value::{self, InputError, check_option, describe_type, has_type};
use crate::base::text;
use crate::language::workflow::root::Input;
use crate::loading::built_in;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::node::At;

/// The values of the outermost workflow's inputs, from the command line or from their defaults.
/// `root` is the cursor at the root of its file.
pub fn bind(
    declared: &IndexMap<String, Input>,
    root: At,
    bindings: Bindings,
    diagnostics: &mut Diagnostics,
) -> Map<String, Value> {
    let given = bindings.inputs.unwrap_or_default();
    let given_names = given.iter().map(|(name, _)| name.as_str());
    let unknown: Vec<_> = given_names
        .filter(|name| !declared.contains_key(*name))
        .collect();

    let mut values = Map::new();
    for (name, input) in declared {
        let at = root.key("inputs").key(name);
        if !check_declaration(name, input, at, diagnostics) {
            continue;
        }
        let texts: Vec<_> = given
            .iter()
            .filter(|(given_name, _)| given_name == name)
            .map(|(_, text)| text.as_str())
            .collect();
        match value_of(name, input, &texts, at) {
            Ok(Some(value)) => {
                values.insert(name.clone(), value);
            }
            Ok(None) => {
                // A misspelt name is reported below, as an unknown input.
                let is_misspelling = |other: &&str| text::closest(other, [name.as_str()]).is_some();
                if bindings.inputs.is_some() && !unknown.iter().any(is_misspelling) {
                    no_value_error(name, input, bindings).report(name, at.key_place(), diagnostics);
                }
            }
            Err(error) => error.report(name, at.key_place(), diagnostics),
        }
    }

    if bindings.inputs_are_stored || root.lost("inputs") {
        return values;
    }
    for name in unknown {
        if !root.key("inputs").lost(name) {
            let place = root.get("inputs").map(At::key_place);
            let message = format!("the workflow has no input `{name}`");
            diagnostics
                .error(Code::UnknownInput, place, message)
                .help(text::suggest(name, declared.keys().map(String::as_str)));
        }
    }
    values
}

/// An input's value, from the texts that the command line gives for it. None if there is no text
/// and no default.
fn value_of(
    name: &str,
    input: &Input,
    texts: &[&str],
    at: At,
) -> Result<Option<Value>, InputError> {
    let text = match texts {
        [] => return Ok(input.default.clone()),
        [text] => text,
        _ => {
            return Err(InputError {
                problem: "is given twice".to_owned(),
                help: "give it once".to_owned(),
            });
        }
    };
    // An empty value often comes from a shell variable that is not set. Only the built-in workflows
    // refuse it, because a user's own may want it.
    let is_built_in = built_in::text(&at.source.path).is_some();
    if is_built_in && input.default.is_none() && text.trim().is_empty() {
        return Err(InputError {
            problem: "is empty".to_owned(),
            help: format!("write {name}=\"…\", or {name}=@FILE to read it from a file"),
        });
    }
    input_value::parse(input, text).map(Some)
}

fn no_value_error(name: &str, input: &Input, bindings: Bindings) -> InputError {
    let help = if bindings.inputs_are_stored {
        "a run keeps the inputs that it began with, so give this one a `default`".to_owned()
    } else {
        format!("add {name}=VALUE to the command, or {name}=@FILE to read it from a file")
    };
    let problem = format!("has no value{}", description_suffix(input));
    InputError { problem, help }
}

/// The input's description in brackets, to end a message with. It is empty if there is none.
pub fn description_suffix(input: &Input) -> String {
    match &input.description {
        Some(description) => format!(" ({description})"),
        None => String::new(),
    }
}

/// Reports the first mistake in an input's declaration, and returns whether it has none.
pub fn check_declaration(name: &str, input: &Input, at: At, diagnostics: &mut Diagnostics) -> bool {
    if !at.dropped().is_empty() {
        return false;
    }
    let default = input.default.as_ref().filter(|value| !value.is_null());
    if let Some(default) = default
        && !check_type(name, input, default, at.key("default"), diagnostics)
    {
        return false;
    }
    for (index, option) in input_value::options(input).iter().enumerate() {
        let at = at.key("options").item(index);
        if !check_type(name, input, option, at, diagnostics) {
            return false;
        }
    }
    if let Some(default) = default
        && let Err(error) = check_option(input, default)
    {
        let message = format!("the default of `{name}` {}", error.problem);
        diagnostics
            .error(Code::InvalidValue, at.key("default").place(), message)
            .help(error.help);
        return false;
    }
    true
}

/// Reports a default or an option that lacks the input's type, and returns whether it has it.
fn check_type(
    name: &str,
    input: &Input,
    value: &Value,
    at: At,
    diagnostics: &mut Diagnostics,
) -> bool {
    if has_type(value, input.kind) {
        return true;
    }
    let actual_type = match value {
        Value::String(_) | Value::Null => "string",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let message = format!(
        "this is not {}, as `{name}` must be",
        describe_type(input.kind)
    );
    diagnostics
        .error(Code::InvalidValue, at.place(), message)
        .help(format!("change the value, or set `type: {actual_type}`"));
    false
}
