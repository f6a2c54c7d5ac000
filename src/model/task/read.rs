//! Reads a task from what a person or a planner wrote, and says what is wrong with it.

use std::fmt;

use indexmap::IndexSet;
use serde_json::Value;

use super::Task;
use super::fields::{FIELDS, Field, MAX_ID_CHARS, PRIORITY_WORDS};
use crate::base::text;

/// One thing that is wrong with a task.
#[derive(Debug)]
pub struct TaskProblem {
    /// The key at fault, as it was written. None for the task as a whole.
    pub key: Option<String>,
    pub message: String,
    pub help: &'static str,
}

impl TaskProblem {
    fn of_whole_task(message: &str, help: &'static str) -> Self {
        Self {
            key: None,
            message: message.to_owned(),
            help,
        }
    }

    fn of_value(key: &str, value: &Value, help: &'static str) -> Self {
        let shown = text::headline(&value.to_string(), 60);
        Self {
            key: Some(key.to_owned()),
            message: format!("`{key}` cannot be {shown}"),
            help,
        }
    }
}

impl fmt::Display for TaskProblem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}; {}", self.message, self.help)
    }
}

impl Task {
    /// Reads a map of fields, or plain text. One line is the summary, and more are the description.
    pub fn read(value: &Value) -> Result<Self, Vec<TaskProblem>> {
        let refuse = |message, help| Err(vec![TaskProblem::of_whole_task(message, help)]);
        let mut task = Self::default();
        let mut problems = Vec::new();
        match value {
            Value::String(text) if text.trim().contains('\n') => {
                task.description = text.trim().to_owned();
            }
            Value::String(text) => task.summary = text.trim().to_owned(),
            Value::Object(fields) => {
                for (key, value) in fields {
                    if let Err(problem) = task.set_field(key, value) {
                        problems.push(problem);
                    }
                }
            }
            Value::Null => {}
            Value::Array(_) => {
                return refuse("this is a list, not a task", "give each task by itself");
            }
            Value::Bool(_) | Value::Number(_) => {
                return refuse(
                    "a task is text or a map",
                    "write it as { summary: Add a test }",
                );
            }
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        if task.summary.is_empty() {
            task.summary = text::headline(task.description.trim_start_matches(['#', ' ']), 120);
        }
        if task.summary.is_empty() {
            return refuse(
                "the task has no `summary` or `description`",
                "say in one of them what is to be done",
            );
        }
        Ok(task)
    }

    fn set_field(&mut self, key: &str, value: &Value) -> Result<(), TaskProblem> {
        let Some(field) = Field::of_key(key) else {
            self.other.insert(key.to_owned(), value.clone());
            return Ok(());
        };
        if value.is_null() {
            return Ok(());
        }
        let problem = |help| TaskProblem::of_value(key, value, help);
        let read_text = || {
            as_text(value).ok_or_else(|| problem("write it as text, in quotes if it holds `: `"))
        };
        let read_list = || {
            let help = "write it as text or a list of texts, in quotes if one holds `: `";
            as_texts(value).ok_or_else(|| problem(help))
        };
        match field {
            Field::Id => {
                let id = as_text(value).filter(|id| is_valid_id(id));
                self.id = id.ok_or_else(|| problem("use at most 100 characters, without / [ ]"))?;
            }
            // `summary` wins over `title`, whichever comes first.
            Field::Summary if key == "title" && !self.summary.is_empty() => {}
            Field::Summary => self.summary = read_text()?,
            Field::Description => self.description = read_text()?,
            Field::Acceptance => add_distinct(&mut self.acceptance, read_list()?),
            Field::Files => add_distinct(&mut self.files, read_list()?),
            Field::DependsOn => {
                let help = "write it as an id or a list of ids";
                let ids = as_texts(&without_links(value)).ok_or_else(|| problem(help))?;
                add_distinct(&mut self.depends_on, ids);
            }
            Field::Priority => {
                let help = "write a number, P1, or high, medium or low";
                let priority = as_text(value).and_then(|written| parse_priority(&written));
                self.priority = Some(priority.ok_or_else(|| problem(help))?);
            }
            Field::Role => self.role = Some(read_text()?).filter(|role| !role.is_empty()),
            Field::Group => self.group = Some(read_text()?).filter(|group| !group.is_empty()),
        }
        Ok(())
    }

    /// A warning for each unknown key that looks like a known one. Unknown keys are allowed, so a
    /// misspelt one would otherwise be lost in silence.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for key in self.other.keys() {
            if let Some(meant) = likely_meant_key(key) {
                warnings.push(format!(
                    "`{key}` in the task {} means nothing to flow; did you mean `{meant}`?",
                    self.id
                ));
            }
        }
        warnings
    }
}

fn likely_meant_key(unknown: &str) -> Option<&'static str> {
    match unknown {
        "depends" | "deps" | "needs" | "after" | "requires" | "blocked_by" => Some("depends_on"),
        _ if unknown.len() <= 4 => None,
        _ => text::closest(unknown, FIELDS.iter().map(|spec| spec.name)),
    }
}

/// A string, a number or a boolean as text.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A list of texts, or a single one, without those that are empty.
fn as_texts(value: &Value) -> Option<Vec<String>> {
    let items = match value {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    let mut texts: Vec<String> = items.iter().map(as_text).collect::<Option<_>>()?;
    texts.retain(|text| !text.is_empty());
    Some(texts)
}

/// Replaces each link of the beads tracker, `{depends_on_id, type}`, with its id. A link of another
/// type than `blocks`, such as one to a parent, orders nothing and is left out.
fn without_links(dependencies: &Value) -> Value {
    let Value::Array(items) = dependencies else {
        return dependencies.clone();
    };
    let mut ids = Vec::new();
    for item in items {
        match item.get("depends_on_id") {
            Some(_) if item.get("type").is_some_and(|kind| kind != "blocks") => {}
            Some(id) => ids.push(id.clone()),
            None => ids.push(item.clone()),
        }
    }
    ids.into()
}

/// Adds to a list, which a task may give under several spellings, and drops repeated entries.
fn add_distinct(list: &mut Vec<String>, more: Vec<String>) {
    let distinct: IndexSet<String> = list.drain(..).chain(more).collect();
    list.extend(distinct);
}

/// Reads `2`, `P2` or a word such as `medium`.
fn parse_priority(written: &str) -> Option<f64> {
    let is_written = |word: &&str| word.eq_ignore_ascii_case(written);
    if let Some(rank) = PRIORITY_WORDS.iter().position(is_written) {
        return Some(rank as f64);
    }
    let digits = written.strip_prefix(['P', 'p']).unwrap_or(written);
    let number: f64 = digits.parse().ok()?;
    number.is_finite().then_some(number)
}

fn is_valid_id(id: &str) -> bool {
    !id.contains(is_forbidden_in_id) && id.chars().count() <= MAX_ID_CHARS
}

/// An id becomes a part of a unit's path and of a file's name, which rules some characters out.
fn is_forbidden_in_id(character: char) -> bool {
    "/[]".contains(character) || character.is_control() || text::drives_terminal(character)
}

/// The id of a task whose file gives none, made from the file's name without its extension.
pub fn id_from_stem(stem: &str) -> String {
    let id = stem.trim().replace(is_forbidden_in_id, "_");
    id.chars().take(MAX_ID_CHARS).collect()
}
