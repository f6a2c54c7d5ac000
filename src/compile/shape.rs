//! What is known, before a run, of the data that templates and expressions will see.

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::Value;

use crate::template::Segment;
use crate::text;
use crate::workflow::node::At;
use crate::workflow::phase::Phase;
use crate::workflow::root::InputType;

#[derive(Clone, Debug)]
pub enum Shape {
    Any,
    /// A value with no fields, and a hint for someone who asks it for one.
    Plain(&'static str),
    /// One of these words.
    Word(&'static [&'static str]),
    List(Rc<Shape>),
    Record(Rc<[(Cow<'static, str>, Shape)]>),
}

const PLAIN: Shape = Shape::Plain("it has no fields");

/// A field that is not there.
pub struct Miss {
    /// Its position in the path that was followed.
    pub position: usize,
    pub help: String,
    pub known: Vec<String>,
}

impl Shape {
    fn list(element: Shape) -> Self {
        Self::List(Rc::new(element))
    }

    fn record(
        plain: &[&'static str],
        others: impl IntoIterator<Item = (&'static str, Shape)>,
    ) -> Self {
        let fields = plain.iter().map(|name| (*name, PLAIN)).chain(others);
        Self::Record(fields.map(|(name, shape)| (name.into(), shape)).collect())
    }

    fn written_record<'a>(fields: impl Iterator<Item = (&'a str, Shape)>) -> Self {
        Self::Record(
            fields
                .map(|(name, shape)| (name.to_owned().into(), shape))
                .collect(),
        )
    }

    pub fn plain() -> Self {
        PLAIN
    }

    pub fn of_run() -> Self {
        Self::record(&["id", "base", "branch"], [])
    }

    pub fn of_queue() -> Self {
        Self::record(
            &[],
            ["pending", "current", "complete", "failed"].map(|name| (name, Self::list(Self::Any))),
        )
    }

    fn of_swarm() -> Self {
        let words = [
            (
                "status",
                Self::Word(&["pending", "complete", "failed", "blocked"]),
            ),
            (
                "outcome",
                Self::Word(&[
                    "merged",
                    "no_changes",
                    "rejected",
                    "merge_failed",
                    "stuck",
                    "error",
                ]),
            ),
        ];
        let task = Self::record(&["id", "summary", "attempts", "commit", "error"], words);
        let worker = Self::record(&["id", "model", "merged", "failed", "cost_usd"], []);
        Self::record(
            &["merged", "failed"],
            [("tasks", Self::list(task)), ("workers", Self::list(worker))],
        )
    }

    pub fn of_input(kind: InputType) -> Self {
        match kind {
            InputType::Array => Self::list(Self::Any),
            InputType::Object => Self::Any,
            _ => Self::Plain("only an input of `type: object` has fields"),
        }
    }

    /// `phases.<id>`. `called` is the outputs of the workflow that it uses, where they are known.
    pub fn of_phase(phase: &Phase, at: At, called: Option<&[String]>) -> Self {
        let output = Self::of_output(phase, at, called);
        match phase.for_each {
            Some(_) => Self::result(
                Self::list(output.clone()),
                Self::result(output, Self::Any, true),
                false,
            ),
            None => Self::result(output, Self::Any, false),
        }
    }

    /// The result of one item, or one pass.
    pub fn of_pass(phase: &Phase, at: At, called: Option<&[String]>) -> Self {
        Self::result(Self::of_output(phase, at, called), Self::Any, false)
    }

    fn result(output: Shape, item_result: Shape, has_item: bool) -> Self {
        let plain = [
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
        let others = [
            (
                "status",
                Self::Word(&["succeeded", "failed", "skipped", "blocked"]),
            ),
            ("output", output),
            ("changed", Self::list(PLAIN)),
            ("review", Self::of_review()),
            ("items", Self::list(item_result)),
        ];
        Self::record(
            &plain,
            others
                .into_iter()
                .chain(has_item.then_some(("item", Self::Any))),
        )
    }

    fn of_review() -> Self {
        let finding = Self::record(&["severity", "file", "line", "message"], []);
        let seat = Self::record(
            &["model", "summary"],
            [("verdict", Self::Word(&["approve", "request_changes"]))],
        );
        Self::record(
            &["approvals"],
            [
                (
                    "verdict",
                    Self::Word(&["approved", "rejected", "inconclusive"]),
                ),
                ("findings", Self::list(finding)),
                ("seats", Self::list(seat)),
            ],
        )
    }

    fn of_output(phase: &Phase, at: At, called: Option<&[String]>) -> Self {
        let outputs = phase.outputs.iter().flat_map(|outputs| outputs.0.keys());
        match &phase.output_schema {
            _ if !at.dropped().is_empty() => Self::Any,
            Some(schema) => Self::of_schema(schema),
            None if phase.phases.is_some() && !at.key("outputs").dropped().is_empty() => Self::Any,
            None if phase.phases.is_some() => {
                Self::written_record(outputs.map(|name| (&**name, Self::Any)))
            }
            None if phase.workers.is_some() || phase.planner.is_some() || phase.queue.is_some() => {
                Self::of_swarm()
            }
            None if phase.uses.is_some() => called.map_or(Self::Any, |names| {
                Self::written_record(names.iter().map(|name| (&**name, Self::Any)))
            }),
            None if phase.ask.is_some() => Self::Plain("it is the answer, which has no fields"),
            None if phase.prompt.is_none()
                && phase.prompt_file.is_none()
                && phase.run.is_none() =>
            {
                Self::of_review()
            }
            None => Self::Plain("it is text; give the phase an `output_schema` to get fields"),
        }
    }

    fn of_schema(schema: &Value) -> Self {
        let may_add_fields = [
            "$ref",
            "allOf",
            "anyOf",
            "oneOf",
            "if",
            "patternProperties",
            "prefixItems",
        ];
        let is_open = may_add_fields
            .iter()
            .any(|keyword| schema.get(keyword).is_some())
            || schema
                .get("additionalProperties")
                .is_some_and(|others| *others != false);
        match (&schema["properties"], schema["type"].as_str()) {
            _ if is_open => Self::Any,
            (Value::Object(properties), _) => {
                let required = schema["required"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str);
                let described = properties
                    .iter()
                    .map(|(name, schema)| (&**name, Self::of_schema(schema)));
                Self::written_record(
                    described.chain(
                        required
                            .filter(|name| !properties.contains_key(*name))
                            .map(|name| (name, Self::Any)),
                    ),
                )
            }
            (_, Some("array")) => Self::list(Self::of_schema(&schema["items"])),
            (_, Some("string" | "integer" | "number" | "boolean")) => PLAIN,
            _ => Self::Any,
        }
    }

    pub fn follow(&self, path: &[Segment]) -> Result<Shape, Miss> {
        let mut shape = self;
        for (position, segment) in path.iter().enumerate() {
            let miss = |help: &str| Miss {
                position,
                help: help.to_owned(),
                known: Vec::new(),
            };
            shape = match (shape, segment) {
                (Self::Any, _)
                | (Self::Plain(_) | Self::Word(_) | Self::Record(_), Segment::Element) => {
                    return Ok(Self::Any);
                }
                (Self::List(element), Segment::Element) => element,
                (Self::List(element), Segment::Field(name)) if name.parse::<usize>().is_ok() => {
                    element
                }
                (Self::List(_), Segment::Field(_)) => {
                    return Err(miss(
                        "it is a list: go through it with {{#each}} or map(), or count it with `len` or size()",
                    ));
                }
                (Self::Word(_), Segment::Field(_)) => return Err(miss("it has no fields")),
                (Self::Plain(hint), Segment::Field(_)) => return Err(miss(hint)),
                (Self::Record(fields), Segment::Field(name)) => {
                    let known = || fields.iter().map(|(known, _)| &**known);
                    let miss = || Miss {
                        known: known().map(str::to_owned).collect(),
                        ..miss(&text::suggest(name, known()))
                    };
                    &fields
                        .iter()
                        .find(|(known, _)| known == name)
                        .ok_or_else(miss)?
                        .1
                }
            };
        }
        Ok(shape.clone())
    }
}
