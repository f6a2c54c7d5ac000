//! Converts a value to the type of an input, and checks it against the input's `options`.

use serde_json::Value;

use crate::base::text::{self, show};
use crate::language::workflow::root::{Input, InputType};
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::source::Place;
use crate::loading::syntax;

/// Why a value does not suit an input.
pub struct InputError {
    /// The end of a sentence about the input, such as "must be a number, not `x`".
    pub problem: String,
    pub help: String,
}

impl InputError {
    /// The error for a value under `with` that has the wrong type. `given` describes the value.
    pub fn wrong_type(input: &Input, given: &str) -> Self {
        Self {
            problem: format!("must be {}, not {given}", describe_type(input.kind)),
            help: "pass another value, or change the input's `type`".to_owned(),
        }
    }

    /// Reports the error for the input with this name.
    pub fn report(self, name: &str, place: Place, diagnostics: &mut Diagnostics) {
        let message = format!("the input `{name}` {}", self.problem);
        diagnostics
            .error(Code::Input, place, message)
            .help(self.help);
    }
}

/// The input's value, given a value under `with`. Text is parsed as on the command line, and null
/// stands for the default.
pub fn convert_argument(input: &Input, value: Value) -> Result<Value, InputError> {
    match value {
        Value::Null => {
            let default = input.default.clone();
            default.ok_or_else(|| InputError::wrong_type(input, "null"))
        }
        Value::Array(_) | Value::Object(_) if !has_type(&value, input.kind) => Err(
            InputError::wrong_type(input, &text::headline(&value.to_string(), 60)),
        ),
        _ => parse(input, &show(&value)),
    }
}

/// The input's value, given its text on the command line.
pub fn parse(input: &Input, written: &str) -> Result<Value, InputError> {
    let parsed = match input.kind {
        // An option that is read from a file has a final newline, which is no part of the option.
        InputType::String if check_option(input, &written.into()).is_err() => {
            Some(written.trim_end_matches('\n').into())
        }
        InputType::String => Some(Value::from(written)),
        _ => syntax::loose_json(written).or_else(|| serde_saphyr::from_str(written).ok()),
    };
    if let Some(value) = parsed
        && has_type(&value, input.kind)
    {
        check_option(input, &value)?;
        return Ok(value);
    }
    let help = match input.kind {
        InputType::Array => r#"write it as JSON, as in '["a", "b"]'"#,
        InputType::Object => r#"write it as JSON, as in '{"key": "value"}'"#,
        InputType::Boolean => "write true or false",
        _ => "write it in digits, as in 3",
    };
    let shown = text::headline(written, 60);
    Err(InputError {
        problem: format!("must be {}, not `{shown}`", describe_type(input.kind)),
        help: help.to_owned(),
    })
}

/// The values that the input allows. It is empty if any value is allowed.
pub fn options(input: &Input) -> &[Value] {
    match &input.options {
        Some(Value::Array(options)) => options,
        one_or_none => one_or_none.as_slice(),
    }
}

/// Checks that the value is one of the input's `options`, if it has any.
pub fn check_option(input: &Input, value: &Value) -> Result<(), InputError> {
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
    Err(InputError {
        problem: format!("cannot be `{}`", text::headline(&show(value), 60)),
        help: format!("choose from {}", text::list(names, 40)),
    })
}

pub fn has_type(value: &Value, kind: InputType) -> bool {
    match kind {
        InputType::String => value.is_string(),
        InputType::Integer => value.is_i64(),
        InputType::Number => value.is_number(),
        InputType::Boolean => value.is_boolean(),
        InputType::Array => value.is_array(),
        InputType::Object => value.is_object(),
    }
}

pub fn describe_type(kind: InputType) -> &'static str {
    match kind {
        InputType::String => "a string",
        InputType::Integer => "an integer",
        InputType::Number => "a number",
        InputType::Boolean => "a boolean",
        InputType::Array => "an array",
        InputType::Object => "an object",
    }
}
