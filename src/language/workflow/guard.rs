//! How `guard` is written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::loading::forms::{Strings, Text, inline_schema};

/// Rules for an agent's own change, which flow judges after each of its turns.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Guard {
    /// Globs, as in .gitignore, of files that an agent may not add, change, rename or delete. An item may be one lone tag that gives literal paths.
    #[serde(default)]
    pub protect: Strings,
    /// Globs of the tests and their configuration. When a change touches them, flow also runs the check with the old tests on the new code, and with the new tests on the old code.
    #[serde(default)]
    pub tests: Strings,
    /// The largest file that a change may add or grow, such as `5MB`. Files in Git LFS do not count.
    pub max_file_size: Option<Size>,
}

/// A size as it is written: `5MB`, `512 KiB`, or a number of bytes.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Size(pub Text);

inline_schema!(Size, |_| json_schema!({ "type": ["string", "integer"] }));
