//! Compiles `with`, and holds it to the called workflow's inputs.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::plan::{Argument, Bound, Uses};
use super::shape::Shape;
use super::{Compiler, inputs};
use crate::template::{Segment, Template};
use crate::text;
use crate::workflow::diagnostic::Code;
use crate::workflow::document::Document;
use crate::workflow::node::{At, Kind};
use crate::workflow::phase::Phase;
use crate::workflow::root::{Input, InputType, Workflow};
use crate::workflow::source::Place;

#[derive(Default)]
pub struct Arguments {
    pub all: Vec<(String, Argument)>,
    /// The callee's inputs whose values are known now.
    pub known: Map<String, Value>,
    /// Those that only a run can tell.
    pub late: HashMap<String, Place>,
}

/// The path of a text that is one tag and nothing else.
fn lone_path(text: &str) -> Option<Vec<String>> {
    let inside = text.trim().strip_prefix("{{")?.strip_suffix("}}")?.trim();
    let is_path = inside
        .chars()
        .all(|character| character.is_alphanumeric() || "_-.[]".contains(character));
    is_path.then(|| {
        inside
            .split('.')
            .map(|name| name.trim_matches(['[', ']']).to_owned())
            .collect()
    })
}

impl Compiler<'_> {
    pub(super) fn arguments(
        &mut self,
        phase: &Phase,
        phase_at: At,
        callee: Option<&Document<Workflow>>,
    ) -> Arguments {
        let (at, mut arguments) = (phase_at.key("with"), Arguments::default());
        let given = phase.with.iter().flat_map(|with| with.0.keys());
        let mut faulty = Vec::new();
        for name in given {
            let before = self.diagnostics.reported();
            arguments
                .all
                .push((name.clone(), self.argument(at.key(name))));
            faulty.extend((self.diagnostics.reported() > before).then_some(name));
        }
        let Some(callee) = callee.filter(|callee| !callee.at().lost("inputs")) else {
            return arguments;
        };
        let (declared, declared_at) = (&callee.value.inputs.0, callee.at().key("inputs"));
        let unknown: Vec<_> = arguments
            .all
            .iter()
            .map(|(name, _)| &**name)
            .filter(|name| !declared.contains_key(*name))
            .collect();
        for name in unknown.iter().filter(|name| !declared_at.lost(name)) {
            self.diagnostics
                .error(
                    Code::UnknownInput,
                    at.key(name).key_place(),
                    format!("the called workflow has no input `{name}`"),
                )
                .help(text::suggest(name, declared.keys().map(String::as_str)));
        }
        for (name, input) in declared {
            if !inputs::is_sound(name, input, declared_at.key(name), self.diagnostics)
                || faulty.contains(&name)
            {
                continue;
            }
            let Some((_, argument)) = arguments.all.iter().find(|(given, _)| given == name) else {
                let may_be_meant = !phase_at.dropped().is_empty()
                    || at.lost(name)
                    || text::closest(name, unknown.iter().copied()).is_some();
                if input.default.is_none() && !may_be_meant {
                    let about = input
                        .description
                        .as_ref()
                        .map(|about| format!(" ({about})"))
                        .unwrap_or_default();
                    let place = phase_at
                        .get("with")
                        .map_or(phase_at.key("uses").place(), At::key_place);
                    self.diagnostics
                        .error(
                            Code::MissingKey,
                            place,
                            format!("the called workflow needs the input `{name}`{about}"),
                        )
                        .help(format!("add `{name}` under `with`"));
                }
                arguments
                    .known
                    .extend(input.default.clone().map(|default| (name.clone(), default)));
                continue;
            };
            let reads = argument
                .templates()
                .into_iter()
                .flat_map(|template| &template.uses.paths)
                .map(|path| match path.as_slice() {
                    [Segment::Field(root), Segment::Field(name), ..]
                        if root == "inputs" && !self.late_inputs.contains_key(name) =>
                    {
                        Some(name)
                    }
                    _ => None,
                });
            let reads: Option<Vec<_>> = reads.collect();
            let data = json!({ "inputs": self.inputs });
            let value = match &reads {
                Some(names) if names.iter().any(|name| !self.inputs.contains_key(*name)) => None,
                Some(_) => Some(argument.value(&mut |template| {
                    Ok((template.code.render_without_files(&data)?, data.clone()))
                })),
                None => Some(Err(String::new())),
            };
            arguments.late.extend(
                matches!(value, Some(Err(_))).then(|| (name.clone(), at.key(name).place())),
            );
            let misfit = match value
                .and_then(Result::ok)
                .map(|value| inputs::admit(input, value))
            {
                Some(Ok(value)) => arguments.known.insert(name.clone(), value).and(None),
                // A null default of the caller's stands for a value that the command line will give.
                Some(Err(_))
                    if self.bindings.inputs.is_none()
                        && reads.is_some_and(|names| {
                            names.iter().any(|name| self.inputs[*name].is_null())
                        }) =>
                {
                    None
                }
                Some(Err(misfit)) => Some(misfit),
                None => self.misfit_by_shape(input, argument),
            };
            if let Some((why, help)) = misfit {
                self.diagnostics
                    .error(
                        Code::Input,
                        at.key(name).place(),
                        format!("the input `{name}` {why}"),
                    )
                    .help(help);
            }
        }
        arguments
    }

    fn argument(&mut self, at: At) -> Argument {
        match &at.node.kind {
            Kind::String(text) => Argument::Text(self.template(at), lone_path(text)),
            Kind::List(items) => Argument::List(
                (0..items.len())
                    .map(|index| self.argument(at.item(index)))
                    .collect(),
            ),
            Kind::Map(_) => Argument::Map(
                at.keys()
                    .map(|key| (key.to_owned(), self.argument(at.key(key))))
                    .collect(),
            ),
            _ => Argument::Plain(at.to_json_as_spelt()),
        }
    }

    /// What can be told of a value that is not known yet.
    fn misfit_by_shape(&mut self, input: &Input, argument: &Argument) -> Option<(String, String)> {
        let kind = match argument {
            Argument::List(_) => InputType::Array,
            Argument::Map(_) => InputType::Object,
            Argument::Text(Bound::<Template> { uses, .. }, Some(path)) => {
                match (&path[..], uses.paths.as_slice()) {
                    ([root, name], _) if root == "inputs" => {
                        self.workflow.value.inputs.0.get(name)?.kind
                    }
                    (_, [path]) => match self.follow(path, &mut Uses::default()).ok()? {
                        Shape::List(_) => InputType::Array,
                        Shape::Record(_) => InputType::Object,
                        _ => return None,
                    },
                    _ => return None,
                }
            }
            _ => return None,
        };
        let may_fit = match (kind, input.kind) {
            (given, wanted) if given == wanted => true,
            (InputType::Array | InputType::Object, _) => false,
            // Text is read as on the command line, and a number or a boolean will do as text.
            (InputType::String, _)
            | (_, InputType::String)
            | (InputType::Integer, InputType::Number) => true,
            _ => false,
        };
        let why = format!(
            "must be {}, not {}",
            inputs::described(input.kind),
            inputs::described(kind)
        );
        (!may_fit).then(|| {
            (
                why,
                "pass another value, or change the input's `type`".to_owned(),
            )
        })
    }
}
