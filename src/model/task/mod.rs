//! A swarm's task.

mod fields;
mod read;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use fields::schema;
pub use read::id_from_stem;

pub const MAX_TASKS: usize = 10_000;

/// A piece of work for one of a swarm's workers. The table in `fields.rs` describes each field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// The task's id. If none was written, it is empty until the swarm gives it one.
    pub id: String,
    pub summary: String,
    pub description: String,
    pub acceptance: Vec<String>,
    pub files: Vec<String>,
    pub priority: Option<f64>,
    pub depends_on: Vec<String>,
    pub role: Option<String>,
    pub group: Option<String>,
    /// The fields that mean nothing to flow. They are kept, and shown to the worker.
    pub other: Map<String, Value>,
}

impl Task {
    /// The task as templates and `--json` see it.
    pub fn public(&self) -> Map<String, Value> {
        let priority = match self.priority {
            // A whole number is shown as `2`, and not as `2.0`.
            Some(number) if number.fract() == 0.0 && number.abs() < 1e15 => json!(number as i64),
            other => json!(other),
        };
        let known = [
            ("id", json!(self.id)),
            ("summary", json!(self.summary)),
            ("description", json!(self.description)),
            ("acceptance", json!(self.acceptance)),
            ("files", json!(self.files)),
            ("priority", priority),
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

    /// Whether its `status`, which other tools keep in their task files, says that it is finished.
    pub fn is_marked_done(&self) -> bool {
        let status = self.other.get("status").and_then(Value::as_str);
        let status = status.unwrap_or_default().trim().to_lowercase();
        ["done", "complete", "completed", "closed"].contains(&status.as_str())
    }

    /// The task as a YAML file would hold it.
    pub fn to_yaml(&self) -> Result<String, serde_yaml::Error> {
        serde_yaml::to_string(&without_empty_fields(self.public()))
    }

    /// Whether the two tasks ask for the same work, whatever their ids.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.summary == other.summary
            && self.description == other.description
            && self.acceptance == other.acceptance
            && self.files == other.files
            && self.other == other.other
    }
}

/// Leaves out the fields of a task that are null, an empty string or an empty list.
pub fn without_empty_fields(mut fields: Map<String, Value>) -> Map<String, Value> {
    fields.retain(|_, value| !value.is_null() && *value != "" && *value != json!([]));
    fields
}
