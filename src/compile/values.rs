//! Compiles the kinds of value that many keys share.

use std::time::Duration;

use serde_json::Value;

use super::Compiler;
use super::plan::{Bound, Command, Env, OutputSchema, Outputs, Uses};
use super::references::RESERVED_NAMES;
use crate::template::{self, Expression, Segment, Template};
use crate::text;
use crate::workflow::diagnostic::Code;
use crate::workflow::document::steps;
use crate::workflow::forms::{self, Count, Length, Named, Strings, Text, TextOrList};
use crate::workflow::node::{At, Kind};
use crate::workflow::root::InputType;
use crate::workflow::source::Place;

const MAX_COUNT: u32 = 10_000;
const SCHEMA_KEYWORDS: &str = "type enum const properties required items additionalProperties patternProperties propertyNames \
    minProperties maxProperties prefixItems additionalItems minItems maxItems uniqueItems contains minContains maxContains \
    minLength maxLength pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf allOf anyOf oneOf not if \
    then else dependencies dependentRequired dependentSchemas unevaluatedProperties unevaluatedItems definitions title \
    description default examples deprecated readOnly writeOnly contentEncoding contentMediaType contentSchema";

impl Compiler<'_> {
    pub(super) fn template(&mut self, at: At) -> Bound<Template> {
        self.template_from(&at.spelling(), &at.place())
    }

    pub(super) fn optional_template(
        &mut self,
        text: Option<&str>,
        at: At,
    ) -> Option<Bound<Template>> {
        text.map(|text| self.template_from(text, &at.place()))
    }

    fn template_from(&mut self, text: &str, place: &Place) -> Bound<Template> {
        let (code, references) = Template::compile(text, place, self.files, self.diagnostics);
        Bound {
            code,
            uses: self.check_references(&references),
        }
    }

    pub(super) fn expression(&mut self, text: &str, at: At) -> Bound<Expression> {
        let (mut code, references) = Expression::compile(text, &at.place(), self.diagnostics);
        let numbers = self
            .workflow
            .value
            .inputs
            .0
            .iter()
            .filter(|(name, input)| input.kind == InputType::Number && text.contains(*name));
        code.doubles = numbers.map(|(name, _)| name.clone()).collect();
        Bound {
            code,
            uses: self.check_references(&references),
        }
    }

    /// The parts of `prompt_file`, then `prompt`, of the map at `at`.
    pub(super) fn prompt(
        &mut self,
        files: Option<&Strings>,
        text: Option<&str>,
        at: At,
    ) -> Vec<Bound<Template>> {
        let mut parts = Vec::new();
        for (index, name) in files.iter().flat_map(|files| &files.0).enumerate() {
            match self.files.read_beside(at.source, name) {
                Ok(source) => parts.push(self.template_from(&source.text, &Place::whole(&source))),
                Err(why) => {
                    let place = at.key("prompt_file").item(index).place();
                    self.diagnostics
                        .error(
                            Code::UnreadableFile,
                            place,
                            format!("cannot read `{name}`: {why}"),
                        )
                        .help(at.source.hint_for(name));
                }
            }
        }
        parts.extend(self.optional_template(text, at.key("prompt")));
        parts
    }

    pub(super) fn env(&mut self, env: Option<&forms::Env>, at: At) -> Env {
        env.iter()
            .flat_map(|env| env.0.keys())
            .map(|name| (name.clone(), self.template(at.key(name))))
            .collect()
    }

    pub(super) fn outputs(&mut self, outputs: &Named<Text>, at: At) -> Outputs {
        outputs
            .0
            .iter()
            .map(|(name, Text(text))| (name.clone(), self.expression(text, at.key(name))))
            .collect()
    }

    pub(super) fn command(&mut self, written: &TextOrList, at: At) -> Command {
        match written {
            TextOrList::List(words) => {
                if let Some(Text(program)) = words
                    .first()
                    .filter(|Text(word)| word.contains(' ') && !word.contains(['/', '{']))
                {
                    self.diagnostics
                        .error(Code::InvalidValue, at.item(0).place(), format!("`{program}` is not the name of a program"))
                        .help("a list is one program and its arguments; for several commands, write a script with `&&` or under `|`");
                }
                Command::Argv(
                    (0..words.len())
                        .map(|index| self.template(at.item(index)))
                        .collect(),
                )
            }
            TextOrList::Text(Text(script)) => {
                self.refuse_tags_in_script(script, at);
                Command::Script(script.clone())
            }
        }
    }

    /// The items of a literal `for_each`.
    pub(super) fn listed_item(&mut self, at: At) -> Value {
        match &at.node.kind {
            // As a number, `3.10` would become `3.1`.
            Kind::Number(number) if number.to_string() != at.spelling() => {
                return at.spelling().into();
            }
            Kind::String(text)
                if template::tags(text)
                    .any(|tag| self.names_data(&text[tag.start..tag.start + tag.len])) =>
            {
                self.diagnostics
                    .error(
                        Code::Template,
                        at.place(),
                        "the items of a list are not templates, so this tag stays as it is",
                    )
                    .help("write the list as an expression, as in \"[inputs.first, 'second']\"")
                    .as_warning();
            }
            _ => {}
        }
        at.node.to_json()
    }

    fn names_data(&self, tag: &str) -> bool {
        let inside = tag.trim_matches(['{', '}', '~', ' ']);
        let is_ours = |name: &str| {
            name == "item"
                || RESERVED_NAMES.contains(&name)
                || self.scope.variables.iter().any(|(ours, _)| ours == name)
        };
        // Go's templates have an `index` too, but only with arguments.
        tag.ends_with("}}")
            && (is_ours(inside)
                || inside.starts_with("file ")
                || inside.split([' ', '(']).any(|word| {
                    word.split_once(['.', '['])
                        .is_some_and(|(root, _)| is_ours(root))
                }))
    }

    fn refuse_tags_in_script(&mut self, script: &str, at: At) {
        for span in template::tags(script) {
            let tag = &script[span.start..span.start + span.len];
            if self.names_data(tag) {
                let shown = text::headline(tag, 80);
                self.diagnostics
                    .error(Code::TemplatedScript, at.place().within(script, span), "shell scripts are never templated, so that a reply cannot become a command")
                    .help(format!("pass it through `env: {{ VALUE: '{shown}' }}` and use \"$VALUE\"; or use `stdin`, or the argv form, `[program, '{shown}']`"));
            }
        }
    }

    /// A duration that may be 0.
    pub(super) fn wait(&mut self, wait: Option<&forms::Wait>, at: At) -> Option<Duration> {
        let forms::Wait(length) = wait?;
        if length.parse() == Ok(Duration::ZERO) {
            Some(Duration::ZERO)
        } else {
            self.duration(Some(length), at)
        }
    }

    pub(super) fn duration(&mut self, length: Option<&Length>, at: At) -> Option<Duration> {
        let parsed = length?.parse().and_then(|length| {
            if length.is_zero() {
                Err("a time limit cannot be 0".to_owned())
            } else {
                Ok(length)
            }
        });
        let report = |why: &String| {
            self.diagnostics
                .error(Code::InvalidValue, at.place(), why)
                .help("write it as in 90s, 10m or 1h 30m");
        };
        parsed.inspect_err(report).ok()
    }

    /// None where it is absent, wrong, or not known until the run has its inputs.
    pub(super) fn count(&mut self, count: Option<&Count>, at: At) -> Option<u32> {
        let value = match count? {
            Count::Number(number) => Value::from(*number as u64),
            Count::Tag(tag) => self.lone_tag(tag, at.place())?,
        };
        let number = value
            .as_u64()
            .or_else(|| value.as_str()?.trim().parse().ok());
        let count = number
            .and_then(|number| u32::try_from(number).ok())
            .filter(|count| (1..=MAX_COUNT).contains(count));
        if count.is_none() {
            let message = format!(
                "this must be a whole number from 1 to {MAX_COUNT}, not {}",
                text::headline(&value.to_string(), 60)
            );
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("change the number, or the input that gives it");
        }
        count
    }

    /// The value of a tag such as `{{inputs.n}}`, if it is known yet.
    pub(super) fn lone_tag(&mut self, tag: &str, place: Place) -> Option<Value> {
        let inside = tag
            .trim()
            .strip_prefix("{{")
            .and_then(|rest| rest.strip_suffix("}}"))
            .unwrap_or_default()
            .trim();
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-".contains(c))
        };
        let names: Vec<&str> = inside
            .split('.')
            .map(|name| name.trim_matches(['[', ']']))
            .collect();
        if names.len() < 2 || names[0] != "inputs" || !names.iter().all(|name| is_name(name)) {
            self.diagnostics
                .error(
                    Code::Template,
                    place,
                    "only one lone tag over `inputs` can stand here",
                )
                .help("it is checked before the run starts; write it as \"{{inputs.name}}\"");
            return None;
        }
        let path: Vec<_> = names
            .iter()
            .map(|name| Segment::Field((*name).to_owned()))
            .collect();
        if let Err(mistake) = self.follow(&path, &mut Uses::default()) {
            self.report_at(place, mistake);
            return None;
        }
        if let Some(given_at) = self.late_inputs.get(names[1]) {
            let message = format!(
                "the called workflow must know `{}` before the run starts",
                names[1]
            );
            self.diagnostics
                .error(Code::Input, given_at.clone(), message)
                .help("give it a plain value, or one of this workflow's own inputs");
            return None;
        }
        let pointer: String = names[2..].iter().map(|name| format!("/{name}")).collect();
        let value = self
            .inputs
            .get(names[1])?
            .pointer(&pointer)
            .cloned()
            .unwrap_or_default();
        // A null default stands for a value that the command line must give.
        Some(value).filter(|value| !value.is_null() || self.bindings.inputs.is_some())
    }

    /// JSON Schema ignores what it does not know, so a slip would let any output pass.
    fn warn_of_unknown_keywords(&mut self, schema: At) {
        for key in schema
            .keys()
            .filter(|key| !key.starts_with('$') && !key.starts_with("x-"))
        {
            if !SCHEMA_KEYWORDS.split(' ').any(|keyword| keyword == key) {
                let near = text::closest(key, SCHEMA_KEYWORDS.split(' '));
                let help = near.map_or_else(
                    || "a field belongs under `properties`".to_owned(),
                    |near| format!("did you mean `{near}`?"),
                );
                self.diagnostics
                    .error(
                        Code::UnknownKey,
                        schema.key(key).key_place(),
                        format!("`{key}` means nothing in a JSON Schema"),
                    )
                    .help(help)
                    .as_warning();
            }
        }
        let properties = schema
            .get("properties")
            .into_iter()
            .flat_map(|all| all.keys().map(move |name| all.key(name)));
        properties
            .chain(schema.get("items"))
            .for_each(|inner| self.warn_of_unknown_keywords(inner));
    }

    pub(super) fn output_schema(&mut self, schema: Option<&Value>, at: At) -> Option<OutputSchema> {
        let schema = schema?;
        self.warn_of_unknown_keywords(at);
        match jsonschema::validator_for(schema) {
            Ok(validator) => Some(OutputSchema {
                schema: schema.clone(),
                validator,
            }),
            Err(error) => {
                let path = steps(error.instance_path().as_str());
                let at = path.iter().fold(at, |at, step| at.step(step));
                let types = [
                    "string", "integer", "number", "boolean", "array", "object", "null",
                ];
                let help = match path.last() {
                    Some(key) if key == "type" => text::suggest(&at.spelling(), types),
                    _ => {
                        "write it as in { type: object, properties: { count: { type: integer } } }"
                            .to_owned()
                    }
                };
                let message = format!(
                    "`output_schema` is not a valid JSON Schema: {}",
                    text::headline(&error.to_string(), 200)
                );
                self.diagnostics
                    .error(Code::InvalidValue, at.place(), message)
                    .help(help);
                None
            }
        }
    }
}
