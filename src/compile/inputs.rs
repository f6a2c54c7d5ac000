//! Checks inputs' declarations, and gives them their values.

use serde_json::{Map, Value};

use super::Bindings;
use crate::template::show;
use crate::text;
use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::document::Document;
use crate::workflow::node::At;
use crate::workflow::root::{Input, InputType, Workflow};
use crate::workflow::{built_in, syntax};

pub fn bind(
    workflow: &Document<Workflow>,
    bindings: Bindings,
    diagnostics: &mut Diagnostics,
) -> Map<String, Value> {
    let (declared, at) = (&workflow.value.inputs.0, workflow.at().key("inputs"));
    let (given, mut values) = (bindings.inputs, Map::new());
    for (name, input) in declared {
        let at = at.key(name);
        let is_sound = is_sound(name, input, at, diagnostics);
        let written: Vec<_> = given
            .into_iter()
            .flatten()
            .filter(|(key, _)| key == name)
            .collect();
        match (written.as_slice(), &input.default) {
            _ if !is_sound => {}
            // As when a shell variable is not set. A user's own workflow may want that.
            ([(_, text)], None)
                if text.trim().is_empty() && built_in::text(&at.source.path).is_some() =>
            {
                diagnostics
                    .error(
                        Code::Input,
                        at.key_place(),
                        format!("the input `{name}` is empty"),
                    )
                    .help(format!(
                        "write {name}=\"…\", or {name}=@FILE to read it from a file"
                    ));
            }
            ([(_, text)], _) => match parse(input, text) {
                Ok(value) => drop(values.insert(name.clone(), value)),
                Err((why, help)) => {
                    diagnostics
                        .error(
                            Code::Input,
                            at.key_place(),
                            format!("the input `{name}` {why}"),
                        )
                        .help(help);
                }
            },
            ([_, _, ..], _) => {
                diagnostics
                    .error(
                        Code::Input,
                        at.key_place(),
                        format!("the input `{name}` is given twice"),
                    )
                    .help("give it once");
            }
            ([], Some(default)) => drop(values.insert(name.clone(), default.clone())),
            ([], None)
                if given.is_some_and(|given| {
                    !given
                        .iter()
                        .any(|(key, _)| is_slip_for(key, name, workflow))
                }) =>
            {
                let about = input
                    .description
                    .as_ref()
                    .map(|about| format!(" ({about})"))
                    .unwrap_or_default();
                diagnostics.error(Code::Input, at.key_place(), format!("the input `{name}` has no value{about}")).help(
                    match bindings.are_stored {
                        true => "a run keeps the inputs that it began with, so give this one a `default`".to_owned(),
                        false => format!("add {name}=VALUE to the command, or {name}=@FILE to read it from a file"),
                    },
                );
            }
            ([], None) => {}
        }
    }
    let lost_all = workflow.at().lost("inputs") || bindings.are_stored;
    for (name, _) in given
        .into_iter()
        .flatten()
        .filter(|(name, _)| !declared.contains_key(name) && !at.lost(name) && !lost_all)
    {
        diagnostics
            .error(
                Code::UnknownInput,
                workflow.at().get("inputs").map(At::key_place),
                format!("the workflow has no input `{name}`"),
            )
            .help(text::suggest(name, declared.keys().map(String::as_str)));
    }
    values
}

/// Reports what is wrong with a declaration.
pub fn is_sound(name: &str, input: &Input, at: At, diagnostics: &mut Diagnostics) -> bool {
    at.dropped().is_empty() && check_declaration(name, input, at, diagnostics)
}

/// The input's value, given one from `with`. Text is read as on the command line, and null stands for the default.
pub fn admit(input: &Input, value: Value) -> Result<Value, (String, String)> {
    let misfit = |shown: &str| {
        (
            format!("must be {}, not {shown}", described(input.kind)),
            "pass another value, or change the input's `type`".to_owned(),
        )
    };
    match value {
        Value::Null => input.default.clone().ok_or_else(|| misfit("null")),
        Value::Array(_) | Value::Object(_) if !fits(input.kind, &value) => {
            Err(misfit(&text::headline(&value.to_string(), 60)))
        }
        _ => parse(input, &show(&value)),
    }
}

fn is_slip_for(given: &str, name: &str, workflow: &Document<Workflow>) -> bool {
    !workflow.value.inputs.0.contains_key(given) && text::closest(given, [name]).is_some()
}

fn options(input: &Input) -> &[Value] {
    match &input.options {
        Some(Value::Array(options)) => options,
        other => other.as_slice(),
    }
}

fn check_declaration(name: &str, input: &Input, at: At, diagnostics: &mut Diagnostics) -> bool {
    let default = input
        .default
        .iter()
        .filter(|default| !default.is_null())
        .map(|default| (default, at.key("default")));
    let listed = options(input)
        .iter()
        .enumerate()
        .map(|(index, option)| (option, at.key("options").item(index)));
    let misfit = default
        .clone()
        .chain(listed)
        .find(|(value, _)| !fits(input.kind, value));
    if let Some((value, at)) = misfit {
        let types = ["string", "integer", "number", "boolean", "array", "object"];
        let fitting = types.iter().find(|kind| {
            serde_json::from_value((**kind).into()).is_ok_and(|kind| fits(kind, value))
        });
        diagnostics
            .error(
                Code::InvalidValue,
                at.place(),
                format!("this is not {}, as `{name}` must be", described(input.kind)),
            )
            .help(format!(
                "change the value, or set `type: {}`",
                fitting.unwrap_or(&"string")
            ));
        return false;
    }
    for (default, at) in default {
        if let Err((why, help)) = check_option(input, default) {
            diagnostics
                .error(
                    Code::InvalidValue,
                    at.place(),
                    format!("the default of `{name}` {why}"),
                )
                .help(help);
            return false;
        }
    }
    true
}

fn parse(input: &Input, written: &str) -> Result<Value, (String, String)> {
    let value = match input.kind {
        // A file's last newline is no part of the option that it names.
        InputType::String if check_option(input, &written.into()).is_err() => {
            Some(written.trim_end_matches('\n').into())
        }
        InputType::String => Some(Value::from(written)),
        _ => syntax::loose_json(written).or_else(|| serde_saphyr::from_str(written).ok()),
    };
    let value = value
        .filter(|value| fits(input.kind, value))
        .ok_or_else(|| {
            let example = match input.kind {
                InputType::Array => r#"write it as JSON, as in '["a", "b"]'"#,
                InputType::Object => r#"write it as JSON, as in '{"key": "value"}'"#,
                InputType::Boolean => "write true or false",
                _ => "write it in digits, as in 3",
            };
            (
                format!(
                    "must be {}, not `{}`",
                    described(input.kind),
                    text::headline(written, 60)
                ),
                example.to_owned(),
            )
        })?;
    check_option(input, &value)?;
    Ok(value)
}

fn check_option(input: &Input, value: &Value) -> Result<(), (String, String)> {
    let options = options(input);
    let is_same = |option: &Value| {
        option == value || (value.is_number() && option.as_f64() == value.as_f64())
    };
    if options.is_empty() || options.iter().any(is_same) {
        return Ok(());
    }
    let names: Vec<_> = options
        .iter()
        .map(|option| format!("`{}`", show(option)))
        .collect();
    Err((
        format!("cannot be `{}`", text::headline(&show(value), 60)),
        format!("choose from {}", text::list(names, 40)),
    ))
}

fn fits(kind: InputType, value: &Value) -> bool {
    match kind {
        InputType::String => value.is_string(),
        InputType::Integer => value.is_i64(),
        InputType::Number => value.is_number(),
        InputType::Boolean => value.is_boolean(),
        InputType::Array => value.is_array(),
        InputType::Object => value.is_object(),
    }
}

pub fn described(kind: InputType) -> &'static str {
    match kind {
        InputType::String => "a string",
        InputType::Integer => "an integer",
        InputType::Number => "a number",
        InputType::Boolean => "a boolean",
        InputType::Array => "an array",
        InputType::Object => "an object",
    }
}
