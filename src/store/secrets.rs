//! Keeps secrets out of what people are shown of a run.
//!
//! The journal holds each event whole, since a resume must give later phases what they had before.
//! When an event holds a secret, that text is also noted in the table `secrets`. Whatever reads the
//! run for display then masks it, even in a process whose environment has no such variable.

use std::collections::BTreeSet;

use rusqlite::{Connection, params};
use serde_json::Value;

use super::database::Store;
use crate::base::error::Result;
use crate::base::masking::{Masker, Secret};

/// The first release lacks this table and ignores it. So it is made on first use, and needs no new
/// format version.
const SECRETS_TABLE: &str = "
    CREATE TABLE IF NOT EXISTS secrets
    (run TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (run, value))
";

/// The fields of events under which all is text from a person, an agent or a command. The others
/// are left alone, since a password may happen to be a word such as `succeeded`.
const TEXT_FIELDS: [&str; 31] = [
    "acceptance",
    "answer",
    "body",
    "command",
    "denials",
    "description",
    "env",
    "error",
    "file",
    "files",
    "how",
    "inputs",
    "item",
    "message",
    "note",
    "old_tests_output",
    "options",
    "other",
    "output",
    "outputs",
    "preface",
    "program",
    "prompt",
    "reason",
    "reply",
    "setup",
    "stderr",
    "stdin",
    "summary",
    "text",
    "value",
];

impl Store {
    /// The secrets that a run's events hold.
    pub(super) fn secrets_of(&self, run: &str) -> Result<Vec<Secret>> {
        if !has_table(&self.connection)? {
            return Ok(Vec::new());
        }
        let mut query = self
            .connection
            .prepare_cached("SELECT name, value FROM secrets WHERE run = ?")?;
        let rows = query.query_map([run], |row| {
            Ok(Secret {
                name: row.get(0)?,
                value: row.get(1)?,
            })
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}

fn has_table(connection: &Connection) -> Result<bool> {
    let mut query =
        connection.prepare_cached("SELECT 1 FROM sqlite_master WHERE name = 'secrets'")?;
    Ok(query.exists([])?)
}

/// The secrets in an event's JSON, each as it reads once that JSON is parsed.
pub(super) fn secrets_in(json: &str, masker: &Masker) -> BTreeSet<Secret> {
    let unescape = |Secret { name, value }| Secret {
        name,
        value: serde_json::from_str(&format!("\"{value}\"")).unwrap_or(value),
    };
    masker
        .spellings_in(json)
        .into_iter()
        .map(unescape)
        .collect()
}

pub(super) fn note_secrets(
    connection: &Connection,
    run: &str,
    secrets: &BTreeSet<Secret>,
) -> Result<()> {
    for Secret { name, value } in secrets {
        connection.execute(SECRETS_TABLE, [])?;
        let insert = "INSERT OR IGNORE INTO secrets VALUES (?, ?, ?)";
        connection.execute(insert, params![run, name, value])?;
    }
    Ok(())
}

pub(super) fn forget_secrets(connection: &Connection, run: &str) -> Result<()> {
    if has_table(connection)? {
        connection.execute("DELETE FROM secrets WHERE run = ?", [run])?;
    }
    Ok(())
}

/// Masks the text in an event, or in a part of one.
pub(super) fn mask_event(json: &mut Value, masker: &Masker) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|it| mask_event(it, masker)),
        Value::Object(fields) => {
            for (name, field) in fields {
                if TEXT_FIELDS.contains(&name.as_str()) {
                    mask_all(field, masker);
                    continue;
                }
                if name == "items" {
                    // Each is a pair of the item and its result.
                    let pairs = field.as_array_mut().into_iter().flatten();
                    let items = pairs.filter_map(|pair| pair.get_mut(0));
                    items.for_each(|item| mask_all(item, masker));
                }
                mask_event(field, masker);
            }
        }
        _ => {}
    }
}

fn mask_all(json: &mut Value, masker: &Masker) {
    match json {
        Value::String(text) => *text = masker.mask(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|it| mask_all(it, masker)),
        Value::Object(fields) => fields.values_mut().for_each(|it| mask_all(it, masker)),
        _ => {}
    }
}
