//! Compiles `with`, and checks it against the inputs of the called workflow.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::input_value::{InputError, convert_argument, describe_type};
use super::shape::Shape;
use super::values::lone_tag_path;
use super::{Compiler, inputs, project_check};
use crate::base::text;
use crate::language::plan::{Argument, Uses};
use crate::language::workflow::phase::Phase;
use crate::language::workflow::root::{Input, InputType, Workflow};
use crate::loading::diagnostic::Code;
use crate::loading::document::Document;
use crate::loading::help::Help;
use crate::loading::node::{At, Kind};
use crate::loading::source::Place;
use crate::template::Segment;

/// A phase's `with`, and what it tells of the called workflow's inputs.
#[derive(Default)]
pub struct Arguments {
    pub all: Vec<(String, Argument)>,
    /// The inputs whose values are known before the run.
    pub known_inputs: Map<String, Value>,
    /// The inputs that are computed during the run, each with its place under `with`.
    pub runtime_inputs: HashMap<String, Place>,
}

/// The result of evaluating an argument before the run.
enum EarlyValue {
    Known(Value),
    /// The argument reads an input that has no value here, as when only validating.
    NeedsInput,
    /// The argument reads something that only the run has, such as a phase's result.
    NeedsRun,
}

impl Compiler<'_> {
    /// Compiles the `with` of the phase at `phase_at`. `callee` is None if it could not be loaded.
    pub(super) fn arguments(
        &mut self,
        phase: &Phase,
        phase_at: At,
        callee: Option<&Document<Workflow>>,
    ) -> Arguments {
        let at = phase_at.key("with");
        let mut arguments = Arguments::default();
        let mut with_mistakes = Vec::new();
        for name in phase.with.iter().flat_map(|with| with.0.keys()) {
            let reported_before = self.diagnostics.reported();
            let argument = self.argument(at.key(name));
            arguments.all.push((name.clone(), argument));
            if self.diagnostics.reported() > reported_before {
                with_mistakes.push(name);
            }
        }
        let Some(callee) = callee.filter(|callee| !callee.at().lost("inputs")) else {
            return arguments;
        };

        let project_check = self.shared.project_check.as_deref();
        let declared = &project_check::declared_inputs(&callee.value, project_check);
        let declared_at = callee.at().key("inputs");
        let given_names = arguments.all.iter().map(|(name, _)| name.as_str());
        let unknown: Vec<_> = given_names
            .filter(|name| !declared.contains_key(*name))
            .collect();
        for name in unknown.iter().filter(|name| !declared_at.lost(name)) {
            let message = format!("the called workflow has no input `{name}`");
            self.diagnostics
                .error(Code::UnknownInput, at.key(name).key_place(), message)
                .help(Help::for_name(name, declared.keys().map(String::as_str)));
        }

        for (name, input) in declared {
            let is_valid =
                inputs::check_declaration(name, input, declared_at.key(name), self.diagnostics);
            if !is_valid || with_mistakes.contains(&name) {
                continue;
            }
            let Some((_, argument)) = arguments.all.iter().find(|(given, _)| given == name) else {
                if let Some(default) = &input.default {
                    arguments.known_inputs.insert(name.clone(), default.clone());
                } else {
                    self.report_missing_argument(name, input, &unknown, phase_at);
                }
                continue;
            };
            let early_value = self.evaluate_early(argument);
            let place = at.key(name).place();
            if matches!(early_value, EarlyValue::NeedsRun) {
                arguments.runtime_inputs.insert(name.clone(), place.clone());
            }
            match self.check_argument(input, argument, early_value) {
                Ok(Some(value)) => {
                    arguments.known_inputs.insert(name.clone(), value);
                }
                Ok(None) => {}
                Err(error) => error.report(name, place, self.diagnostics),
            }
        }
        arguments
    }

    pub(super) fn argument(&mut self, at: At) -> Argument {
        match &at.node.kind {
            Kind::String(text) => {
                let names = lone_tag_path(text);
                Argument::Text {
                    template: self.template(at),
                    lone_path: names.map(|names| names.into_iter().map(str::to_owned).collect()),
                }
            }
            Kind::List(items) => {
                let items = (0..items.len()).map(|index| self.argument(at.item(index)));
                Argument::List(items.collect())
            }
            Kind::Map(_) => {
                let field = |key: &str| (key.to_owned(), self.argument(at.key(key)));
                Argument::Map(at.keys().map(field).collect())
            }
            _ => Argument::Plain(at.to_json_as_spelt()),
        }
    }

    /// Reports a required input that `with` lacks, unless a dropped or misspelt key explains it.
    fn report_missing_argument(
        &mut self,
        name: &str,
        input: &Input,
        unknown: &[&str],
        phase_at: At,
    ) {
        let may_be_dropped = !phase_at.dropped().is_empty() || phase_at.key("with").lost(name);
        if may_be_dropped || text::closest(name, unknown.iter().copied()).is_some() {
            return;
        }
        let place = match phase_at.get("with") {
            Some(with) => with.key_place(),
            None => phase_at.key("uses").place(),
        };
        let description = inputs::description_suffix(input);
        let message = format!("the called workflow needs the input `{name}`{description}");
        self.diagnostics
            .error(Code::MissingKey, place, message)
            .help(format!("add `{name}` under `with`"));
    }

    fn evaluate_early(&self, argument: &Argument) -> EarlyValue {
        let Some(names) = self.early_inputs_read_by(argument) else {
            return EarlyValue::NeedsRun;
        };
        if !names
            .iter()
            .all(|name| self.known_inputs.contains_key(*name))
        {
            return EarlyValue::NeedsInput;
        }
        let data = json!({ "inputs": self.known_inputs });
        let value = argument.value(&mut |template| {
            let text = template.code.render_without_files(&data)?;
            Ok((text, data.clone()))
        });
        match value {
            Ok(value) => EarlyValue::Known(value),
            Err(_) => EarlyValue::NeedsRun,
        }
    }

    /// The names of the inputs that an argument reads. None if it reads anything else, or an input
    /// that is itself computed during the run.
    fn early_inputs_read_by<'n>(&self, argument: &'n Argument) -> Option<Vec<&'n str>> {
        let mut names = Vec::new();
        for template in argument.templates() {
            for path in &template.uses.paths {
                let [root, Segment::Field(name), ..] = path.as_slice() else {
                    return None;
                };
                if !root.is_field("inputs") || self.runtime_inputs.contains_key(name) {
                    return None;
                }
                names.push(name.as_str());
            }
        }
        Some(names)
    }

    /// Checks an argument against its input, and returns the input's value if it is known.
    fn check_argument(
        &mut self,
        input: &Input,
        argument: &Argument,
        early_value: EarlyValue,
    ) -> Result<Option<Value>, InputError> {
        let EarlyValue::Known(value) = early_value else {
            if let Some(given) = self.argument_type(argument)
                && !may_convert(given, input.kind)
            {
                return Err(InputError::wrong_type(input, describe_type(given)));
            }
            return Ok(None);
        };
        match convert_argument(input, value) {
            Ok(value) => Ok(Some(value)),
            // When only validating, a null default stands for a value from the command line.
            Err(_) if self.bindings.inputs.is_none() && self.reads_null_input(argument) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn reads_null_input(&self, argument: &Argument) -> bool {
        let names = self.early_inputs_read_by(argument).unwrap_or_default();
        names.iter().any(|name| self.known_inputs[*name].is_null())
    }

    /// The type of an argument whose value is not known, if that much can be told.
    fn argument_type(&mut self, argument: &Argument) -> Option<InputType> {
        match argument {
            Argument::List(_) => Some(InputType::Array),
            Argument::Map(_) => Some(InputType::Object),
            Argument::Text {
                template,
                lone_path: Some(names),
            } => {
                if let [root, name] = names.as_slice()
                    && root == "inputs"
                {
                    return Some(self.workflow.value.inputs.0.get(name)?.kind);
                }
                let [path] = template.uses.paths.as_slice() else {
                    return None;
                };
                match self.shape_at(path, &mut Uses::default()) {
                    Ok(Shape::List(_)) => Some(InputType::Array),
                    Ok(Shape::Record(_)) => Some(InputType::Object),
                    _ => None,
                }
            }
            Argument::Text { .. } | Argument::Plain(_) => None,
        }
    }
}

/// Whether a value of the type `given` may be accepted by an input of the type `wanted`.
fn may_convert(given: InputType, wanted: InputType) -> bool {
    match (given, wanted) {
        _ if given == wanted => true,
        (InputType::Array | InputType::Object, _) => false,
        // Text is parsed as on the command line, and a number or a boolean will do as text.
        (InputType::String, _) | (_, InputType::String) => true,
        (InputType::Integer, InputType::Number) => true,
        _ => false,
    }
}
