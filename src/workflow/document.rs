//! Loads a file against the schema of its type.
//!
//! Whatever the schema refuses is reported and taken out, so the rest can still be checked in the same pass.

use std::rc::Rc;

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Violation};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::diagnostic::{Code, Diagnostics};
use super::forms::{DURATION_PATTERN, TAG_PATTERN, VARIABLE_PATTERN};
use super::node::{At, Kind, Map, Node};
use super::source::{Place, Source};
use super::{schema, syntax};
use crate::text;

/// What other tools call our keys.
const OTHER_NAMES: &[(&str, &[&str])] = &[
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

/// Keys that are often written one level too high.
const HOMES: &[(&str, &str)] = &[
    ("tasks", "queue"),
    ("max_attempts", "queue"),
    ("count", "workers"),
    ("resolver", "workspace"),
    ("setup", "workspace"),
    ("quorum", "review"),
];

pub struct Document<T> {
    pub value: T,
    source: Rc<Source>,
    root: Node,
}

impl<T: DeserializeOwned + JsonSchema> Document<T> {
    pub fn load(source: Rc<Source>, diagnostics: &mut Diagnostics) -> Option<Self> {
        let mut root = syntax::parse(&source, diagnostics)?;
        if matches!(root.kind, Kind::Null) {
            root.kind = Kind::Map(Box::default());
        }
        let schema = schema::of::<T>();
        let validator = jsonschema::draft7::new(&schema).expect("generated schemas are valid");
        loop {
            let json = root.to_json();
            let at = At::root(&source, &root);
            let violations: Vec<_> = validator.iter_errors(&json).collect();
            if violations.is_empty() {
                return match T::deserialize(&json) {
                    Ok(value) => Some(Self {
                        value,
                        source,
                        root,
                    }),
                    Err(error) => {
                        diagnostics.error(Code::InvalidValue, at.place(), error.to_string());
                        None
                    }
                };
            }
            // A missing key is often just a misspelt one, so it waits until those have been put right.
            let is_missing = |violation: &ValidationError| {
                matches!(violation.kind(), Violation::Required { .. })
            };
            let only_missing = violations.iter().all(is_missing);
            let mut repairs = Vec::new();
            for violation in violations
                .iter()
                .filter(|violation| only_missing || !is_missing(violation))
            {
                report(violation, &schema, at, &mut repairs, diagnostics);
            }
            for repair in repairs {
                repair.apply(&mut root)?;
            }
        }
    }
}

impl<T> Document<T> {
    pub fn at(&self) -> At<'_> {
        At::root(&self.source, &self.root)
    }
}

struct Repair {
    path: Vec<String>,
    rename_to: Option<String>,
}

impl Repair {
    /// Renames or drops the innermost key on the path. Fails when the document itself is what is wrong.
    fn apply(mut self, root: &mut Node) -> Option<()> {
        loop {
            let key = self.path.pop()?;
            match self
                .path
                .iter()
                .try_fold(&mut *root, |node, step| node.child_mut(step))
            {
                Some(Node {
                    kind: Kind::Map(map),
                    ..
                }) => {
                    replace_key(map, key, self.rename_to);
                    return Some(());
                }
                Some(_) => {}
                // An earlier repair took out what holds it.
                None => return Some(()),
            }
        }
    }
}

fn replace_key(map: &mut Map, key: String, rename_to: Option<String>) {
    match (map.entries.shift_remove(&key), rename_to) {
        (Some(entry), Some(name)) if !map.entries.contains_key(&name) => {
            drop(map.entries.insert(name, entry))
        }
        _ => map.dropped.push(key),
    }
}

fn report(
    violation: &ValidationError,
    schema: &Value,
    root: At,
    repairs: &mut Vec<Repair>,
    diagnostics: &mut Diagnostics,
) {
    let path = steps(violation.instance_path().as_str());
    let at = path.iter().fold(root, |at, step| at.step(step));
    let subject = match path
        .iter()
        .rev()
        .find(|step| step.parse::<usize>().is_err())
    {
        Some(key) if path.last() == Some(key) => format!("`{key}`"),
        Some(key) => format!("this item of `{key}`"),
        None => "the file".to_owned(),
    };
    let below = |key: &str| {
        path.iter()
            .map(String::as_str)
            .chain([key])
            .map(str::to_owned)
            .collect()
    };
    let rule = rule_of(schema, violation.schema_path().as_str());
    match violation.kind() {
        Violation::AdditionalProperties { unexpected } => {
            let known: Vec<&str> = rule["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| &**key)
                .collect();
            for key in unexpected {
                let slip = text::closest(key, known.iter().copied());
                let synonym = OTHER_NAMES
                    .iter()
                    .find(|(ours, theirs)| theirs.contains(&&**key) && known.contains(ours));
                let home = HOMES
                    .iter()
                    .find(|(stray, home)| stray == key && known.contains(home) && slip.is_none());
                let help = match home {
                    Some((_, home)) => format!("it belongs under `{home}`"),
                    None if slip.is_none()
                        && key.contains(' ')
                        && violation.instance()[key].is_null() =>
                    {
                        "between braces, a comma ends a value: quote the text that holds it"
                            .to_owned()
                    }
                    None => {
                        text::suggest(synonym.map_or(key, |(ours, _)| ours), known.iter().copied())
                    }
                };
                diagnostics
                    .error(
                        Code::UnknownKey,
                        at.key(key).key_place(),
                        format!("unknown key `{key}`"),
                    )
                    .help(help);
                let rename_to = synonym
                    .map(|(ours, _)| *ours)
                    .filter(|ours| !["phases", "agent"].contains(ours))
                    .or(slip);
                repairs.push(Repair {
                    path: below(key),
                    rename_to: rename_to.map(str::to_owned),
                });
            }
            return;
        }
        Violation::PropertyNames { error } => {
            let name = error.instance().as_str().unwrap_or_default();
            let is_variable = matches!(error.kind(), Violation::Pattern { pattern } if pattern == VARIABLE_PATTERN);
            let allowed = if is_variable {
                "letters, digits and `_`"
            } else {
                "letters, digits, `_` and `-`"
            };
            diagnostics
                .error(
                    Code::InvalidValue,
                    at.key(name).key_place(),
                    format!("`{name}` is not a valid name"),
                )
                .help(format!("use {allowed}, starting with a letter or `_`"));
            repairs.push(Repair {
                path: below(name),
                rename_to: None,
            });
            return;
        }
        Violation::Required { .. } | Violation::MinProperties { .. }
            if !at.dropped().is_empty() => {}
        Violation::Required { property } => {
            let key = property.as_str().unwrap_or_default();
            let meaning = rule["properties"][key]["description"]
                .as_str()
                .unwrap_or_default();
            diagnostics
                .error(
                    Code::MissingKey,
                    start_of(at),
                    format!("{subject} has no `{key}`"),
                )
                .help(format!("add `{key}`. {meaning}"));
        }
        other => {
            let (problem, help) = explain(other, violation.instance(), rule);
            diagnostics
                .error(
                    Code::InvalidValue,
                    start_of(at),
                    format!("{subject} {problem}"),
                )
                .help(help);
        }
    }
    repairs.push(Repair {
        path,
        rename_to: None,
    });
}

fn start_of(at: At) -> Place {
    let mut place = at.place();
    place.span.len = place.text().lines().next().map_or(0, str::len);
    place
}

fn explain(violation: &Violation, found: &Value, rule: &Value) -> (String, String) {
    let shown = text::headline(
        &found
            .as_str()
            .filter(|text| text.trim() == *text)
            .map_or_else(|| found.to_string(), str::to_owned),
        60,
    );
    let meaning = rule["description"]
        .as_str()
        .unwrap_or("see docs/language.md")
        .to_owned();
    let options = |options: &Value| -> Vec<String> {
        let options = options.as_array().into_iter().flatten();
        options
            .map(|option| {
                option
                    .as_str()
                    .map_or_else(|| option.to_string(), str::to_owned)
            })
            .collect()
    };
    match violation {
        Violation::Enum { .. } | Violation::Type { .. } if rule["enum"].is_array() => (
            format!("cannot be `{shown}`"),
            text::suggest(&shown, options(&rule["enum"]).iter().map(String::as_str)),
        ),
        Violation::Type { kind } => {
            let mut wanted: Vec<_> = match kind {
                TypeKind::Single(one) => vec![type_in_words(one.as_str())],
                TypeKind::Multiple(many) => {
                    many.iter().map(|one| type_in_words(one.as_str())).collect()
                }
            };
            let takes_text = wanted.contains(&"text");
            // Booleans are taken only as a spelling of text, as in `run: true`.
            wanted.retain(|words| !takes_text || *words != "true or false");
            wanted.sort_by_key(|words| *words != "text");
            let help = match found {
                Value::Null if wanted.contains(&"a map") => {
                    "give it a value; `{}` takes every default".to_owned()
                }
                Value::Number(_) if wanted.contains(&"a list") => meaning,
                Value::Null => "give it a value, or remove it".to_owned(),
                Value::Bool(_) | Value::Number(_) if takes_text => format!("quote it: \"{shown}\""),
                Value::Object(_) if takes_text => {
                    "if it is text that holds `: ` or starts with `{`, quote it".to_owned()
                }
                _ => meaning,
            };
            (
                format!(
                    "must be {}, not {}",
                    wanted.join(" or "),
                    describe(found, &shown)
                ),
                help,
            )
        }
        Violation::Pattern { pattern } if pattern == DURATION_PATTERN => (
            format!("must be a duration, not `{shown}`"),
            "write it as in 90s, 10m or 1h 30m".to_owned(),
        ),
        Violation::Pattern { pattern } if pattern == TAG_PATTERN => (
            format!("must be a whole number, not the text `{shown}`"),
            "write a number without quotes, or one lone tag such as \"{{inputs.n}}\"".to_owned(),
        ),
        Violation::Pattern { .. } => (
            format!("cannot be `{shown}`"),
            "use letters, digits, `_` and `-`, starting with a letter or `_`".to_owned(),
        ),
        Violation::Minimum { limit } => (format!("must be at least {limit}"), meaning),
        Violation::ExclusiveMinimum { limit } => (format!("must be more than {limit}"), meaning),
        Violation::Maximum { limit } => (format!("must be at most {limit}"), meaning),
        Violation::MinItems { .. }
        | Violation::MinLength { .. }
        | Violation::MinProperties { .. } => ("is empty".to_owned(), meaning),
        _ => (format!("cannot be `{shown}`"), meaning),
    }
}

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

fn describe(value: &Value, shown: &str) -> String {
    match value {
        Value::Null => "empty".to_owned(),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a map".to_owned(),
        Value::String(_) => format!("the text `{shown}`"),
        _ => format!("`{shown}`"),
    }
}

pub fn steps(pointer: &str) -> Vec<String> {
    pointer
        .split('/')
        .skip(1)
        .map(|step| step.replace("~1", "/").replace("~0", "~"))
        .collect()
}

/// The part of the schema that holds the violated keyword.
fn rule_of<'a>(schema: &'a Value, keyword_path: &str) -> &'a Value {
    let (rule_path, _) = keyword_path.rsplit_once('/').unwrap_or_default();
    schema.pointer(rule_path).unwrap_or(&Value::Null)
}
