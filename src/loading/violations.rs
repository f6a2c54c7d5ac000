//! Turns what a schema refuses into diagnostics in plain words, each with a hint and a repair.

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as ErrorKind};
use serde_json::Value;

use super::diagnostic::{Code, Diagnostics};
use super::document::steps;
use super::forms::{DURATION_PATTERN, TAG_PATTERN, VARIABLE_PATTERN};
use super::help::Help;
use super::node::At;
use super::repair::Repair;
use super::source::Place;
use crate::base::text;

/// Keys of flow's, each with the names that other tools have for it.
const SYNONYMS: &[(&str, &[&str])] = &[
    (
        "needs",
        &["depends_on", "dependencies", "deps", "after", "requires"],
    ),
    ("run", &["command", "cmd", "script", "shell"]),
    ("if", &["when", "condition"]),
    ("phases", &["steps", "jobs", "stages"]),
    ("agent", &["model"]),
    ("description", &["name"]),
    ("allow_failure", &["continue_on_error", "continue-on-error"]),
    (
        "candidates",
        &["reviewers", "seats", "agent", "agents", "model"],
    ),
    ("for_each", &["matrix"]),
    ("uses", &["workflow", "call", "include"]),
    ("with", &["inputs", "args", "params"]),
];

/// Keys that are suggested for their synonyms, but that a repair does not rename a synonym to.
const NOT_RENAMED_TO: [&str; 2] = ["phases", "agent"];

/// Keys that are often written one level too high, each with the key that it belongs under.
const PARENT_KEYS: &[(&str, &str)] = &[
    ("tasks", "queue"),
    ("max_attempts", "queue"),
    ("count", "workers"),
    ("resolver", "workspace"),
    ("setup", "workspace"),
    ("quorum", "review"),
];

/// A value that the schema refuses.
struct Violation<'a> {
    /// The keys and indexes that lead from the root of the document to the value.
    path: Vec<String>,
    at: At<'a>,
    value: &'a Value,
    /// The part of the schema that refuses the value.
    rule: &'a Value,
}

/// What is wrong with a value, and how to fix it.
struct Explanation {
    /// The rest of a sentence whose subject is the value, such as "must be at least 1".
    problem: String,
    help: Help,
}

/// Reports one of the validator's errors, and returns the repairs that take it out of the document.
pub fn report(
    error: &ValidationError,
    schema: &Value,
    root: At,
    diagnostics: &mut Diagnostics,
) -> Vec<Repair> {
    let path = steps(error.instance_path().as_str());
    let violation = Violation {
        at: path.iter().fold(root, |at, segment| at.step(segment)),
        path,
        value: error.instance(),
        rule: rule_of(error, schema),
    };
    let has_dropped_keys = !violation.at.dropped().is_empty();
    match error.kind() {
        ErrorKind::AdditionalProperties { unexpected } => {
            let report_key = |key: &String| violation.report_unknown_key(key, diagnostics);
            return unexpected.iter().map(report_key).collect();
        }
        ErrorKind::PropertyNames { error } => {
            return vec![violation.report_invalid_name(error, diagnostics)];
        }
        // What is missing may be a key that was dropped, whose mistake is reported already.
        ErrorKind::Required { .. } | ErrorKind::MinProperties { .. } if has_dropped_keys => {}
        ErrorKind::Required { property } => {
            violation.report_missing_key(property.as_str().unwrap_or_default(), diagnostics);
        }
        other => violation.report_invalid_value(other, diagnostics),
    }
    vec![Repair::drop_key(violation.path)]
}

/// The part of the schema that holds the keyword which an error is about.
fn rule_of<'a>(error: &ValidationError, schema: &'a Value) -> &'a Value {
    let keyword_path = error.schema_path().as_str();
    let (rule_path, _keyword) = keyword_path.rsplit_once('/').unwrap_or_default();
    schema.pointer(rule_path).unwrap_or(&Value::Null)
}

impl Violation<'_> {
    fn report_unknown_key(&self, key: &str, diagnostics: &mut Diagnostics) -> Repair {
        let known: Vec<&str> = match self.rule["properties"].as_object() {
            Some(properties) => properties.keys().map(String::as_str).collect(),
            None => Vec::new(),
        };
        let similar_key = text::closest(key, known.iter().copied());
        let synonym = SYNONYMS
            .iter()
            .find(|(ours, theirs)| theirs.contains(&key) && known.contains(ours))
            .map(|(ours, _)| *ours);
        let parent_key = PARENT_KEYS
            .iter()
            .find(|(child, parent)| *child == key && known.contains(parent))
            .map(|(_, parent)| *parent);
        // YAML reads `{prompt: look, then fix}` as having the key `then fix`, with no value.
        let is_text_after_comma = key.contains(' ') && self.value[key].is_null();

        let help = match (similar_key, parent_key) {
            (None, Some(parent)) => format!("it belongs under `{parent}`").into(),
            (None, None) if is_text_after_comma => {
                "between braces, a comma ends a value: quote the text that holds it".into()
            }
            _ => match synonym.or(similar_key) {
                // The fix would write the key twice.
                Some(meant) if self.at.get(meant).is_some() => text::did_you_mean(meant).into(),
                Some(meant) => Help::did_you_mean(key, meant),
                None => text::list_choices(&known).into(),
            },
        };
        let place = self.at.key(key).key_place();
        diagnostics
            .error(Code::UnknownKey, place, format!("unknown key `{key}`"))
            .help(help);

        let intended_key = synonym
            .filter(|ours| !NOT_RENAMED_TO.contains(ours))
            .or(similar_key);
        Repair {
            path: self.path_to(key),
            rename_to: intended_key.map(str::to_owned),
        }
    }

    /// Reports a key that the user chose, such as a phase's id, and that is not a valid name.
    fn report_invalid_name(
        &self,
        error: &ValidationError,
        diagnostics: &mut Diagnostics,
    ) -> Repair {
        let name = error.instance().as_str().unwrap_or_default();
        let allowed = match error.kind() {
            ErrorKind::Pattern { pattern } if pattern == VARIABLE_PATTERN => {
                "letters, digits and `_`"
            }
            _ => "letters, digits, `_` and `-`",
        };
        let message = format!("`{name}` is not a valid name");
        diagnostics
            .error(Code::InvalidValue, self.at.key(name).key_place(), message)
            .help(format!("use {allowed}, starting with a letter or `_`"));
        Repair::drop_key(self.path_to(name))
    }

    fn report_missing_key(&self, key: &str, diagnostics: &mut Diagnostics) {
        let description = self.rule["properties"][key]["description"].as_str();
        let message = format!("{} has no `{key}`", self.subject());
        diagnostics
            .error(Code::MissingKey, self.first_line(), message)
            .help(format!("add `{key}`. {}", description.unwrap_or_default()));
    }

    fn report_invalid_value(&self, kind: &ErrorKind, diagnostics: &mut Diagnostics) {
        let Explanation { problem, help } = self.explain(kind);
        let message = format!("{} {problem}", self.subject());
        diagnostics
            .error(Code::InvalidValue, self.first_line(), message)
            .help(help);
    }

    fn explain(&self, kind: &ErrorKind) -> Explanation {
        let shown = self.shown_value();
        let with_description = |problem: String| Explanation {
            problem,
            help: self.description().into(),
        };
        match kind {
            ErrorKind::Enum { .. } | ErrorKind::Type { .. }
                if let Some(options) = self.rule["enum"].as_array() =>
            {
                let options: Vec<String> = options.iter().map(option_as_text).collect();
                Explanation {
                    problem: format!("cannot be `{shown}`"),
                    help: Help::for_name(&shown, options.iter().map(String::as_str)),
                }
            }
            ErrorKind::Type { kind } => self.explain_wrong_type(kind),
            ErrorKind::Pattern { pattern } => explain_unmatched_pattern(pattern, &shown),
            ErrorKind::Minimum { limit } => with_description(format!("must be at least {limit}")),
            ErrorKind::Maximum { limit } => with_description(format!("must be at most {limit}")),
            ErrorKind::ExclusiveMinimum { limit } => {
                with_description(format!("must be more than {limit}"))
            }
            ErrorKind::MinItems { .. }
            | ErrorKind::MinLength { .. }
            | ErrorKind::MinProperties { .. } => with_description("is empty".to_owned()),
            _ => with_description(format!("cannot be `{shown}`")),
        }
    }

    fn explain_wrong_type(&self, allowed: &TypeKind) -> Explanation {
        let mut wanted: Vec<&str> = match allowed {
            TypeKind::Single(one) => vec![one.as_str()],
            TypeKind::Multiple(many) => many.iter().map(|one| one.as_str()).collect(),
        };
        let takes_text = wanted.contains(&"string");
        if takes_text {
            // A boolean is then allowed only as a spelling of text, as in `run: true`.
            wanted.retain(|name| !["string", "boolean"].contains(name));
            wanted.insert(0, "string");
        }
        let shown = self.shown_value();
        let help = match self.value {
            Value::Null if wanted.contains(&"object") => {
                "give it a value; `{}` takes every default".to_owned()
            }
            Value::Null => "give it a value, or remove it".to_owned(),
            Value::Number(_) if wanted.contains(&"array") => self.description().to_owned(),
            Value::Bool(_) | Value::Number(_) if takes_text => format!("quote it: \"{shown}\""),
            Value::Object(_) if takes_text => {
                "if it is text that holds `: ` or starts with `{`, quote it".to_owned()
            }
            _ => self.description().to_owned(),
        };
        let found = match self.value {
            Value::Null => "empty".to_owned(),
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a map".to_owned(),
            Value::String(_) => format!("the text `{shown}`"),
            Value::Bool(_) | Value::Number(_) => format!("`{shown}`"),
        };
        let wanted: Vec<&str> = wanted.into_iter().map(type_in_words).collect();
        Explanation {
            problem: format!("must be {}, not {found}", wanted.join(" or ")),
            help: help.into(),
        }
    }

    /// How a message refers to the value: by its key, or as an item of the nearest key.
    fn subject(&self) -> String {
        let is_key = |segment: &&String| segment.parse::<usize>().is_err();
        match self.path.iter().rfind(is_key) {
            Some(key) if self.path.last() == Some(key) => format!("`{key}`"),
            Some(key) => format!("this item of `{key}`"),
            None => "the file".to_owned(),
        }
    }

    /// The value as a message quotes it. Text with white space at either end is shown as JSON, so
    /// that the white space can be seen.
    fn shown_value(&self) -> String {
        const WIDTH: usize = 60;
        match self.value.as_str() {
            Some(written) if written.trim() == written => text::headline(written, WIDTH),
            _ => text::headline(&self.value.to_string(), WIDTH),
        }
    }

    /// What the schema says that the value is for.
    fn description(&self) -> &str {
        let description = self.rule["description"].as_str();
        description.unwrap_or("see docs/language.md")
    }

    /// The place of the value's first line.
    fn first_line(&self) -> Place {
        let mut place = self.at.place();
        place.span.len = place.text().lines().next().map_or(0, str::len);
        place
    }

    /// The path to one of the value's keys.
    fn path_to(&self, key: &str) -> Vec<String> {
        let mut path = self.path.clone();
        path.push(key.to_owned());
        path
    }
}

fn explain_unmatched_pattern(pattern: &str, shown: &str) -> Explanation {
    match pattern {
        DURATION_PATTERN => Explanation {
            problem: format!("must be a duration, not `{shown}`"),
            help: "write it as in 90s, 10m or 1h 30m".into(),
        },
        TAG_PATTERN => Explanation {
            problem: format!("must be a whole number, not the text `{shown}`"),
            help: "write a number without quotes, or one lone tag such as \"{{inputs.n}}\"".into(),
        },
        _ => Explanation {
            problem: format!("cannot be `{shown}`"),
            help: "use letters, digits, `_` and `-`, starting with a letter or `_`".into(),
        },
    }
}

fn option_as_text(option: &Value) -> String {
    match option {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The words that messages use for one of JSON Schema's types.
fn type_in_words(name: &str) -> &'static str {
    match name {
        "string" => "text",
        "integer" => "a whole number",
        "number" => "a number",
        "boolean" => "true or false",
        "array" => "a list",
        "object" => "a map",
        _ => "null",
    }
}
