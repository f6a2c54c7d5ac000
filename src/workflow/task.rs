//! A swarm's task, in the spellings that people and planners use. Its schema comes from the same table as its reader.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::text;

pub const MAX_TASKS: usize = 10_000;
const MAX_ID_CHARS: usize = 100;
const PRIORITY_WORDS: [&str; 4] = ["critical", "high", "medium", "low"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// Empty until the queue gives it one.
    pub id: String,
    pub summary: String,
    pub description: String,
    pub acceptance: Vec<String>,
    pub files: Vec<String>,
    pub priority: Option<f64>,
    pub depends_on: Vec<String>,
    pub role: Option<String>,
    pub group: Option<String>,
    /// The fields that mean nothing to flow.
    pub other: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Id,
    Summary,
    Description,
    Acceptance,
    Files,
    Priority,
    DependsOn,
    Role,
    Group,
}

/// The first spelling is flow's own.
const FIELDS: [(Field, &[&str], &str); 9] = [
    (
        Field::Id,
        &["id"],
        "What `depends_on` calls this task. Default: its file's stem, or t1, t2 and so on.",
    ),
    (
        Field::Summary,
        &["summary", "title"],
        "The task in one line. Default: the first line of `description`.",
    ),
    (
        Field::Description,
        &["description"],
        "All that a worker needs to know.",
    ),
    (
        Field::Acceptance,
        &["acceptance"],
        "What must be true when the task is done.",
    ),
    (
        Field::Files,
        &["files", "targets", "target_files", "target-files"],
        "The files that it is likely to touch.",
    ),
    (
        Field::Priority,
        &["priority"],
        "Lowest first: a number, P1, or critical, high, medium or low. None sorts last.",
    ),
    (
        Field::DependsOn,
        &["depends_on", "dependsOn", "depends-on", "dependencies"],
        "The ids of tasks, or names of groups, that must be complete first.",
    ),
    (
        Field::Role,
        &["role", "role_hint", "role-hint"],
        "Only a worker whose `roles` has it takes it, if there is one.",
    ),
    (
        Field::Group,
        &["group"],
        "A name for related tasks. It is shown with its progress, and can be depended on.",
    ),
];

/// What is wrong with a task.
#[derive(Debug)]
pub struct Flaw {
    /// As written. None for the task as a whole.
    pub key: Option<String>,
    pub message: String,
    pub help: &'static str,
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}; {}", self.message, self.help)
    }
}

fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn words(value: &Value) -> Option<Vec<String>> {
    let all = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    let words: Option<Vec<_>> = all.iter().map(word).collect();
    Some(words?.into_iter().filter(|word| !word.is_empty()).collect())
}

fn priority(written: &str) -> Option<f64> {
    let named = PRIORITY_WORDS
        .iter()
        .position(|word| word.eq_ignore_ascii_case(written))
        .map(|rank| rank as f64);
    named.or_else(|| {
        written
            .strip_prefix(['P', 'p'])
            .unwrap_or(written)
            .parse()
            .ok()
            .filter(|n: &f64| n.is_finite())
    })
}

/// An id is a part of a phase's path, and of a file's name.
fn spoils_id(character: char) -> bool {
    "/[]".contains(character) || character.is_control() || text::drives_terminal(character)
}

/// The id of a task in a file that gives none.
pub fn id_from_stem(stem: &str) -> String {
    stem.trim()
        .replace(spoils_id, "_")
        .chars()
        .take(MAX_ID_CHARS)
        .collect()
}

impl Task {
    pub fn read(value: &Value) -> Result<Self, Vec<Flaw>> {
        let whole = |message: &str, help| {
            vec![Flaw {
                key: None,
                message: message.to_owned(),
                help,
            }]
        };
        let (mut task, mut flaws) = (Self::default(), Vec::new());
        match value {
            Value::String(text) if text.trim().contains('\n') => {
                text.trim().clone_into(&mut task.description)
            }
            Value::String(text) => text.trim().clone_into(&mut task.summary),
            Value::Object(fields) => flaws.extend(
                fields
                    .iter()
                    .filter_map(|(key, value)| task.set(key, value).err()),
            ),
            Value::Array(_) => {
                return Err(whole(
                    "this is a list, not a task",
                    "give each task by itself",
                ));
            }
            Value::Null => {}
            _ => {
                return Err(whole(
                    "a task is text or a map",
                    "write it as { summary: Add a test }",
                ));
            }
        }
        if !flaws.is_empty() {
            return Err(flaws);
        }
        if task.summary.is_empty() {
            task.summary = text::headline(task.description.trim_start_matches(['#', ' ']), 120);
        }
        if task.summary.is_empty() {
            return Err(whole(
                "the task has no `summary` or `description`",
                "say in one of them what is to be done",
            ));
        }
        Ok(task)
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<(), Flaw> {
        let Some((field, ..)) = FIELDS
            .iter()
            .find(|(_, spellings, _)| spellings.contains(&key))
        else {
            self.other.insert(key.to_owned(), value.clone());
            return Ok(());
        };
        if value.is_null() {
            return Ok(());
        }
        let flaw = |help| {
            let message = format!(
                "`{key}` cannot be {}",
                text::headline(&value.to_string(), 60)
            );
            Flaw {
                key: Some(key.to_owned()),
                message,
                help,
            }
        };
        let one =
            || word(value).ok_or_else(|| flaw("write it as text, in quotes if it holds `: `"));
        let add_to = |list: &mut Vec<String>| {
            let more = words(value).ok_or_else(|| {
                flaw("write it as text or a list of texts, in quotes if one holds `: `")
            });
            more.map(|more| {
                *list = list
                    .drain(..)
                    .chain(more)
                    .collect::<indexmap::IndexSet<_>>()
                    .into_iter()
                    .collect()
            })
        };
        match field {
            Field::Id => {
                let is_fit =
                    |id: &String| !id.contains(spoils_id) && id.chars().count() <= MAX_ID_CHARS;
                self.id = word(value)
                    .filter(is_fit)
                    .ok_or_else(|| flaw("use at most 100 characters, without / [ ]"))?;
            }
            Field::Summary if key == "title" && !self.summary.is_empty() => {}
            Field::Summary => self.summary = one()?,
            Field::Description => self.description = one()?,
            Field::Acceptance => add_to(&mut self.acceptance)?,
            Field::Files => add_to(&mut self.files)?,
            Field::DependsOn => add_to(&mut self.depends_on)?,
            Field::Priority => {
                let number = word(value).and_then(|word| priority(&word));
                self.priority =
                    Some(number.ok_or_else(|| flaw("write a number, P1, or high, medium or low"))?);
            }
            Field::Role => self.role = Some(one()?).filter(|role| !role.is_empty()),
            Field::Group => self.group = Some(one()?).filter(|group| !group.is_empty()),
        }
        Ok(())
    }

    /// As templates and `--json` see it.
    pub fn public(&self) -> Map<String, Value> {
        let whole = self
            .priority
            .filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
        let known = [
            ("id", json!(self.id)),
            ("summary", json!(self.summary)),
            ("description", json!(self.description)),
            ("acceptance", json!(self.acceptance)),
            ("files", json!(self.files)),
            (
                "priority",
                whole.map_or(json!(self.priority), |number| json!(number as i64)),
            ),
            ("depends_on", json!(self.depends_on)),
            ("role", json!(self.role)),
            ("group", json!(self.group)),
        ];
        known
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value))
            .chain(self.other.clone())
            .collect()
    }

    /// Other fields are allowed, so a misspelt one would be lost in silence.
    pub fn slips(&self) -> Vec<String> {
        let meant = |key: &str| match key {
            "depends" | "deps" | "needs" | "after" | "requires" | "blocked_by" => {
                Some("depends_on")
            }
            _ => text::closest(key, FIELDS.iter().map(|(_, spellings, _)| spellings[0]))
                .filter(|_| key.len() > 4),
        };
        let warn = |key: &String| {
            Some(format!(
                "`{key}` in the task {} means nothing to flow; did you mean `{}`?",
                self.id,
                meant(key)?
            ))
        };
        self.other.keys().filter_map(warn).collect()
    }

    /// Whether the two ask for the same work, whatever their ids.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        (
            &self.summary,
            &self.description,
            &self.acceptance,
            &self.files,
            &self.other,
        ) == (
            &other.summary,
            &other.description,
            &other.acceptance,
            &other.files,
            &other.other,
        )
    }
}

/// The JSON Schema of a task file.
pub fn schema() -> Value {
    let scalar = ["string", "number", "boolean"];
    let mut properties = Map::new();
    for (field, spellings, description) in FIELDS {
        let mut rule = match field {
            Field::Id => {
                json!({ "type": ["string", "number", "null"], "maxLength": MAX_ID_CHARS, "pattern": r"^[^/\[\]]*$" })
            }
            Field::Priority => json!({
                "type": ["number", "string", "null"],
                "pattern": format!(r"^\s*([Pp]?-?[0-9]+(\.[0-9]+)?|{})\s*$", PRIORITY_WORDS.join("|")),
            }),
            Field::Acceptance | Field::Files | Field::DependsOn => {
                json!({ "type": ["array", "string", "number", "null"], "items": { "type": scalar } })
            }
            _ => json!({ "type": ["string", "number", "boolean", "null"] }),
        };
        for spelling in spellings {
            rule["description"] = match *spelling == spellings[0] {
                true => description.into(),
                false => format!("Another spelling of `{}`.", spellings[0]).into(),
            };
            properties.insert((*spelling).to_owned(), rule.clone());
        }
    }
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "flow task",
        "description": "A task for a swarm. Plain text is its summary. Other fields are kept, and shown to the worker.",
        "type": ["object", "string"],
        "anyOf": [{ "required": ["summary"] }, { "required": ["title"] }, { "required": ["description"] }],
        "properties": properties,
    })
}
