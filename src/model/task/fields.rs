//! The fields of a task, in the spellings that people and planners use.
//!
//! The schema comes from the same table as the reader, so that the two agree.

use serde_json::{Map, Value, json};

pub(super) const MAX_ID_CHARS: usize = 100;
/// The words for a priority. Each stands for its index.
pub(super) const PRIORITY_WORDS: [&str; 4] = ["critical", "high", "medium", "low"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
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

pub(super) struct FieldSpec {
    pub field: Field,
    /// flow's own spelling of the field's key.
    pub name: &'static str,
    /// The other spellings that are read.
    aliases: &'static [&'static str],
    description: &'static str,
}

pub(super) const FIELDS: [FieldSpec; 9] = [
    FieldSpec {
        field: Field::Id,
        name: "id",
        aliases: &[],
        description: "What `depends_on` calls this task. Default: its file's stem, or t1, \
                      t2 and so on.",
    },
    FieldSpec {
        field: Field::Summary,
        name: "summary",
        aliases: &["title"],
        description: "The task in one line. Default: the first line of `description`.",
    },
    FieldSpec {
        field: Field::Description,
        name: "description",
        aliases: &[],
        description: "All that a worker needs to know.",
    },
    FieldSpec {
        field: Field::Acceptance,
        name: "acceptance",
        aliases: &[],
        description: "What must be true when the task is done.",
    },
    FieldSpec {
        field: Field::Files,
        name: "files",
        aliases: &["targets", "target_files", "target-files"],
        description: "The files that it is likely to touch.",
    },
    FieldSpec {
        field: Field::Priority,
        name: "priority",
        aliases: &[],
        description: "Lowest first: a number, P1, or critical, high, medium or low. None \
                      sorts last.",
    },
    FieldSpec {
        field: Field::DependsOn,
        name: "depends_on",
        aliases: &["dependsOn", "depends-on", "dependencies"],
        description: "The ids of tasks, or names of groups, that must be complete first.",
    },
    FieldSpec {
        field: Field::Role,
        name: "role",
        aliases: &["role_hint", "role-hint"],
        description: "Only a worker whose `roles` has it takes it, if there is one.",
    },
    FieldSpec {
        field: Field::Group,
        name: "group",
        aliases: &[],
        description: "A name for related tasks. It is shown with its progress, and can be \
                      depended on.",
    },
];

impl Field {
    /// The field that `key` is a spelling of, if any.
    pub fn of_key(key: &str) -> Option<Self> {
        FIELDS
            .iter()
            .find(|spec| spec.name == key || spec.aliases.contains(&key))
            .map(|spec| spec.field)
    }

    /// The JSON Schema of the field's value.
    fn schema(self) -> Value {
        match self {
            Self::Id => json!({
                "type": ["string", "number", "null"],
                "maxLength": MAX_ID_CHARS,
                "pattern": r"^[^/\[\]]*$",
            }),
            Self::Priority => {
                let words = PRIORITY_WORDS.join("|");
                json!({
                    "type": ["number", "string", "null"],
                    "pattern": format!(r"^\s*([Pp]?-?[0-9]+(\.[0-9]+)?|{words})\s*$"),
                })
            }
            Self::DependsOn => json!({
                "type": ["array", "string", "number", "null"],
                "items": {
                    "type": ["string", "number", "boolean", "object"],
                    "required": ["depends_on_id"],
                },
            }),
            Self::Acceptance | Self::Files => json!({
                "type": ["array", "string", "number", "null"],
                "items": { "type": ["string", "number", "boolean"] },
            }),
            Self::Summary | Self::Description | Self::Role | Self::Group => {
                json!({ "type": ["string", "number", "boolean", "null"] })
            }
        }
    }
}

/// The JSON Schema of a task file.
pub fn schema() -> Value {
    let mut properties = Map::new();
    for spec in FIELDS {
        let mut rule = spec.field.schema();
        rule["description"] = spec.description.into();
        properties.insert(spec.name.to_owned(), rule.clone());
        rule["description"] = format!("Another spelling of `{}`.", spec.name).into();
        for alias in spec.aliases {
            properties.insert((*alias).to_owned(), rule.clone());
        }
    }
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "flow task",
        "description": "A task for a swarm. Plain text is its summary. \
                        Other fields are kept, and shown to the worker.",
        "type": ["object", "string"],
        "anyOf": [
            { "required": ["summary"] },
            { "required": ["title"] },
            { "required": ["description"] },
        ],
        "properties": properties,
    })
}
