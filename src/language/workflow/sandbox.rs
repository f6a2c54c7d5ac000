//! How `sandbox` is written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::loading::forms::{Strings, inline_schema, widen};

/// `true`, `false`, or a map, which turns the sandbox on too.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Sandbox {
    Switch(bool),
    Map(SandboxMap),
}

inline_schema!(Sandbox, |generator| widen(
    SandboxMap::json_schema(generator),
    json_schema!({ "type": ["boolean"] })
));

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SandboxMap {
    /// `all`, or hosts such as `*.example.com` and `localhost:5432`, and the presets `rust`, `node`, `python`, `go` and `github`. Default: none.
    #[serde(default)]
    pub network: Strings,
    /// More paths that may be read. Each is absolute, or starts with `~/`.
    #[serde(default)]
    pub read: Strings,
    /// More paths that may be written. Each is absolute, or starts with `~/`.
    #[serde(default)]
    pub write: Strings,
    /// More inherited variables. A name may end in `*`.
    #[serde(default)]
    pub env: Strings,
}

impl Sandbox {
    pub fn is_on(&self) -> bool {
        !matches!(self, Self::Switch(false))
    }
}
