//! What is known, before a run, of the data that templates and expressions will see.

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::Value;

use crate::language::workflow::phase::Phase;
use crate::language::workflow::root::InputType;
use crate::loading::help::Help;
use crate::loading::node::At;
use crate::loading::source::Place;
use crate::template::Segment;

const NO_FIELDS: &str = "it has no fields";

/// The keywords with which a JSON Schema may describe more than its `properties` and `items` do.
const EXTENDING_KEYWORDS: [&str; 7] = [
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "patternProperties",
    "prefixItems",
];

/// The type of a value, as far as it is known.
#[derive(Clone, Debug)]
pub enum Shape {
    /// Nothing is known, so every path into the value is accepted.
    Any,
    /// A value with no fields. `help` is shown to someone who asks it for one.
    Scalar {
        help: &'static str,
    },
    /// A string that is one of these words.
    OneOf(&'static [&'static str]),
    List(Rc<Shape>),
    /// A map with these fields and no others. Messages list them in this order.
    Record(Rc<[Field]>),
}

#[derive(Debug)]
pub struct Field {
    pub name: Cow<'static, str>,
    pub shape: Shape,
    /// Where a file declares the field. None for one that flow defines.
    pub declared: Option<Place>,
}

impl Field {
    fn declared_at(name: &str, shape: Shape, at: At) -> Self {
        Self {
            name: name.to_owned().into(),
            shape,
            declared: Some(at.key_place()),
        }
    }
}

/// A field that a path names and the shape does not have.
pub struct MissingField {
    /// The field's position in the path.
    pub position: usize,
    pub help: Box<Help>,
    /// The fields that do exist at that position.
    pub valid_names: Vec<String>,
}

impl Shape {
    pub const SCALAR: Self = Self::Scalar { help: NO_FIELDS };

    fn list(element: Shape) -> Self {
        Self::List(Rc::new(element))
    }

    /// A record that flow defines: the fields that are scalars, and then the others.
    fn record(
        scalars: &[&'static str],
        others: impl IntoIterator<Item = (&'static str, Shape)>,
    ) -> Self {
        let scalars = scalars.iter().map(|name| (*name, Self::SCALAR));
        let field = |(name, shape): (&'static str, Shape)| Field {
            name: name.into(),
            shape,
            declared: None,
        };
        Self::Record(scalars.chain(others).map(field).collect())
    }

    /// The shape of `run`.
    pub fn of_run() -> Self {
        Self::record(&["id", "base", "branch"], [])
    }

    /// The shape of `queue`, in a swarm.
    pub fn of_queue() -> Self {
        let lists = ["pending", "current", "complete", "failed"];
        Self::record(&[], lists.map(|name| (name, Self::list(Self::Any))))
    }

    /// The shape of an input of this type.
    pub fn of_input(kind: InputType) -> Self {
        match kind {
            InputType::Array => Self::list(Self::Any),
            InputType::Object => Self::Any,
            _ => Self::Scalar {
                help: "only an input of `type: object` has fields",
            },
        }
    }

    /// The shape of `phases.<id>`. `callee_outputs` are the outputs of the workflow that the phase
    /// calls, if they are known.
    pub fn of_phase(phase: &Phase, at: At, callee_outputs: Option<&Shape>) -> Self {
        const FILE_LISTS: [&str; 2] = ["added", "changed_tests"];
        let output = Self::of_output(phase, at, callee_outputs);
        let note: &[&str] = if phase.ask.is_some() { &["note"] } else { &[] };
        if phase.for_each.is_none() {
            return Self::of_result(output, Self::Any, &[&FILE_LISTS, note].concat());
        }
        let item_result = Self::of_result(output.clone(), Self::Any, &[&["item"], note].concat());
        Self::of_result(Self::list(output), item_result, &FILE_LISTS)
    }

    /// The shape of the result of one pass of a phase.
    pub fn of_pass(phase: &Phase, at: At, callee_outputs: Option<&Shape>) -> Self {
        let output = Self::of_output(phase, at, callee_outputs);
        let note: &[&str] = if phase.ask.is_some() { &["note"] } else { &[] };
        Self::of_result(output, Self::Any, note)
    }

    /// The shape of a result, given those of its `output` and of each of its `items`.
    fn of_result(output: Shape, item_result: Shape, extra_fields: &[&'static str]) -> Self {
        let scalars = [
            "error",
            "exit_code",
            "stderr",
            "commit",
            "diff",
            "rounds",
            "cost_usd",
            "started_at",
            "ended_at",
        ];
        let status = Self::OneOf(&["succeeded", "failed", "skipped", "blocked"]);
        let mut others = vec![
            ("status", status),
            ("output", output),
            ("changed", Self::list(Self::SCALAR)),
            ("review", Self::of_review()),
            ("caveats", Self::list(Self::of_caveat())),
            ("items", Self::list(item_result)),
        ];
        others.extend(extra_fields.iter().map(|name| (*name, Self::Any)));
        Self::record(&scalars, others)
    }

    fn of_caveat() -> Self {
        let kind = Self::OneOf(&[
            "unconfirmed",
            "waived",
            "dissent",
            "flaky",
            "old_tests_fail",
            "new_tests_idle",
            "unchecked_merge",
        ]);
        Self::record(&["message"], [("kind", kind)])
    }

    fn of_review() -> Self {
        let finding = Self::record(&["severity", "file", "line", "message"], []);
        let seat_verdict = Self::OneOf(&["approve", "request_changes"]);
        let seat = Self::record(&["model", "summary"], [("verdict", seat_verdict)]);
        let verdict = Self::OneOf(&["approved", "rejected", "inconclusive"]);
        let others = [
            ("verdict", verdict),
            ("findings", Self::list(finding)),
            ("seats", Self::list(seat)),
        ];
        Self::record(&["approvals"], others)
    }

    /// The shape of a phase's `output`, which depends on its action.
    fn of_output(phase: &Phase, at: At, callee_outputs: Option<&Shape>) -> Self {
        if !at.dropped().is_empty() {
            return Self::Any;
        }
        if let Some(schema) = &phase.output_schema {
            return Self::of_schema(schema, at.key("output_schema"));
        }
        if phase.phases.is_some() {
            if !at.key("outputs").dropped().is_empty() {
                return Self::Any;
            }
            return Self::of_named_outputs(at.get("outputs"));
        }
        if phase.workers.is_some() || phase.planner.is_some() || phase.queue.is_some() {
            return Self::of_swarm_output();
        }
        if phase.uses.is_some() {
            return callee_outputs.cloned().unwrap_or(Self::Any);
        }
        if phase.ask.is_some() {
            let help = "it is the answer, which has no fields";
            return Self::Scalar { help };
        }
        if phase.prompt.is_some() || phase.prompt_file.is_some() || phase.run.is_some() {
            let help = "it is text; give the phase an `output_schema` to get fields";
            return Self::Scalar { help };
        }
        Self::of_review()
    }

    /// The shape of the output of a group, or of a called workflow, given the cursor at its `outputs`.
    pub fn of_named_outputs(outputs: Option<At>) -> Self {
        let mut fields = Vec::new();
        if let Some(at) = outputs {
            for name in at.keys() {
                fields.push(Field::declared_at(name, Self::Any, at.key(name)));
            }
        }
        Self::Record(fields.into())
    }

    fn of_swarm_output() -> Self {
        let status = Self::OneOf(&["pending", "complete", "failed", "blocked"]);
        let outcome = Self::OneOf(&[
            "merged",
            "no_changes",
            "rejected",
            "merge_failed",
            "stuck",
            "error",
        ]);
        let task = Self::record(
            &["id", "summary", "attempts", "commit", "error"],
            [("status", status), ("outcome", outcome)],
        );
        let worker = Self::record(&["id", "model", "merged", "failed", "cost_usd"], []);
        Self::record(
            &["merged", "failed"],
            [("tasks", Self::list(task)), ("workers", Self::list(worker))],
        )
    }

    /// The shape of the values that match a JSON Schema.
    fn of_schema(schema: &Value, at: At) -> Self {
        let is_extended = EXTENDING_KEYWORDS
            .iter()
            .any(|keyword| schema.get(keyword).is_some());
        let additional = schema.get("additionalProperties");
        if is_extended || additional.is_some_and(|allowed| *allowed != false) {
            return Self::Any;
        }
        if let Value::Object(properties) = &schema["properties"] {
            let mut fields = Vec::new();
            for (name, schema) in properties {
                let at = at.key("properties").key(name);
                fields.push(Field::declared_at(name, Self::of_schema(schema, at), at));
            }
            let required = schema["required"].as_array().into_iter().flatten();
            for name in required.filter_map(Value::as_str) {
                if !properties.contains_key(name) {
                    fields.push(Field::declared_at(name, Self::Any, at.key("required")));
                }
            }
            return Self::Record(fields.into());
        }
        match schema["type"].as_str() {
            Some("array") => Self::list(Self::of_schema(&schema["items"], at.key("items"))),
            Some("string" | "integer" | "number" | "boolean") => Self::SCALAR,
            _ => Self::Any,
        }
    }

    /// The shape of the value that `path` leads to from this one.
    pub fn follow(&self, path: &[Segment]) -> Result<Shape, MissingField> {
        let mut shape = self;
        for (position, segment) in path.iter().enumerate() {
            let missing = |help: &str| MissingField {
                position,
                help: Box::new(help.into()),
                valid_names: Vec::new(),
            };
            shape = match (shape, segment) {
                (Self::List(element), Segment::Element) => element,
                (Self::Any, _) | (_, Segment::Element) => return Ok(Self::Any),
                (Self::List(element), Segment::Field(name)) if name.parse::<usize>().is_ok() => {
                    element
                }
                (Self::List(_), Segment::Field(_)) => {
                    let help = "it is a list: go through it with {{#each}} or map(), or count it \
                                with `len` or size()";
                    return Err(missing(help));
                }
                (Self::OneOf(_), Segment::Field(_)) => return Err(missing(NO_FIELDS)),
                (Self::Scalar { help }, Segment::Field(_)) => return Err(missing(help)),
                (Self::Record(fields), Segment::Field(name)) => {
                    let Some(field) = fields.iter().find(|field| field.name == *name) else {
                        let names = fields.iter().map(|field| &*field.name);
                        return Err(MissingField {
                            position,
                            help: Box::new(Help::for_name(name, names.clone())),
                            valid_names: names.map(str::to_owned).collect(),
                        });
                    };
                    &field.shape
                }
            };
        }
        Ok(shape.clone())
    }
}
