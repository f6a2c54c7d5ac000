//! Compiles the values that must be known before a run starts: durations, counts and lone tags.

use std::time::Duration;

use serde_json::Value;

use super::Compiler;
use crate::base::{globs, text};
use crate::language::plan::Uses;
use crate::loading::diagnostic::Code;
use crate::loading::forms::{Count, Length, Switch, Wait};
use crate::loading::node::At;
use crate::loading::source::Place;
use crate::template::Segment;

const MAX_COUNT: u32 = 10_000;

impl Compiler<'_> {
    /// Compiles a duration that may be 0. None if it is absent or wrong.
    pub(super) fn wait(&mut self, wait: Option<&Wait>, at: At) -> Option<Duration> {
        let Wait(length) = wait?;
        if length.parse() == Ok(Duration::ZERO) {
            return Some(Duration::ZERO);
        }
        self.time_limit(Some(length), at)
    }

    /// Compiles a duration that may not be 0. None if it is absent or wrong.
    pub(super) fn time_limit(&mut self, length: Option<&Length>, at: At) -> Option<Duration> {
        let message = match length?.parse() {
            Ok(Duration::ZERO) => "a time limit cannot be 0".to_owned(),
            Ok(duration) => return Some(duration),
            Err(why) => why,
        };
        self.diagnostics
            .error(Code::InvalidValue, at.place(), message)
            .help("write it as in 90s, 10m or 1h 30m");
        None
    }

    /// Compiles a count. None if it is absent or wrong, or comes from an input with no value yet.
    pub(super) fn count(&mut self, count: Option<&Count>, at: At) -> Option<u32> {
        let value = match count? {
            Count::Number(number) => Value::from(*number as u64),
            Count::Tag(tag) => self.lone_tag(tag, at.place())?,
        };
        let number = match &value {
            Value::String(digits) => digits.trim().parse().ok(),
            other => other.as_u64(),
        };
        if let Some(number) = number
            && let Ok(count @ 1..=MAX_COUNT) = u32::try_from(number)
        {
            return Some(count);
        }
        let message = format!(
            "this must be a whole number from 1 to {MAX_COUNT}, not {}",
            text::headline(&value.to_string(), 60)
        );
        self.diagnostics
            .error(Code::InvalidValue, at.place(), message)
            .help("change the number, or the input that gives it");
        None
    }

    /// None if the switch is absent or wrong, or comes from an input with no value yet.
    pub(super) fn switch(&mut self, switch: Option<&Switch>, at: At) -> Option<bool> {
        let value = match switch? {
            Switch::Set(is_on) => return Some(*is_on),
            Switch::Tag(tag) => self.lone_tag(tag, at.place())?,
        };
        if !value.is_boolean() {
            let shown = text::headline(&value.to_string(), 60);
            let message = format!("this must be true or false, not {shown}");
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("give the input `type: boolean`");
        }
        value.as_bool()
    }

    pub(super) fn check_glob(&mut self, pattern: &str, at: At) {
        if let Err(message) = globs::check(pattern) {
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message);
        }
    }

    /// The value of a text that must be one tag over `inputs`, such as `{{inputs.n}}`. None if it
    /// is wrong, or if the input has no value yet.
    pub(super) fn lone_tag(&mut self, tag: &str, place: Place) -> Option<Value> {
        let names = lone_tag_path(tag).unwrap_or_default();
        let (input, fields) = match names.as_slice() {
            ["inputs", input, fields @ ..] if names.iter().all(|name| is_name(name)) => {
                (*input, fields)
            }
            _ => {
                let message = "only one lone tag over `inputs` can stand here";
                self.diagnostics
                    .error(Code::Template, place, message)
                    .help("it is checked before the run starts; write it as \"{{inputs.name}}\"");
                return None;
            }
        };
        let to_segment = |name: &&str| Segment::Field((*name).to_owned());
        let path: Vec<_> = names.iter().map(to_segment).collect();
        if let Err(error) = self.shape_at(&path, &mut Uses::default()) {
            error.report(place, self.diagnostics);
            return None;
        }
        if let Some(argument_place) = self.runtime_inputs.get(input) {
            let message = format!("the called workflow must know `{input}` before the run starts");
            self.diagnostics
                .error(Code::Input, argument_place.clone(), message)
                .help("give it a plain value, or one of this workflow's own inputs");
            return None;
        }
        let pointer: String = fields.iter().map(|name| format!("/{name}")).collect();
        let value = self.known_inputs.get(input)?.pointer(&pointer);
        let value = value.cloned().unwrap_or_default();
        // When only validating, a null default stands for a value that the command line will give.
        if value.is_null() && self.bindings.inputs.is_none() {
            return None;
        }
        Some(value)
    }
}

/// The path in a text that is one tag and nothing else: `["a", "0"]` for `{{a.[0]}}`.
pub fn lone_tag_path(text: &str) -> Option<Vec<&str>> {
    let inside = text.trim().strip_prefix("{{")?.strip_suffix("}}")?.trim();
    let is_path_character = |c: char| c.is_alphanumeric() || "_-.[]".contains(c);
    if !inside.chars().all(is_path_character) {
        return None;
    }
    let names = inside.split('.').map(|name| name.trim_matches(['[', ']']));
    Some(names.collect())
}

fn is_name(text: &str) -> bool {
    let is_name_character = |c: char| c.is_alphanumeric() || "_-".contains(c);
    !text.is_empty() && text.chars().all(is_name_character)
}
