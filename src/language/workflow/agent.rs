//! How agents and review panels are written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::json;

use crate::loading::forms::{Count, Strings, inline_schema, widen};
use crate::model::{Access, Severity, Transport};

/// An agent: one or more model strings or names, or a map with more settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Agent {
    Chain(Strings),
    Map(AgentMap),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentMap {
    /// A model string, `harness[:model[:effort]]`, or a chain of them: the next is tried when one gives no answer. Default: `auto`.
    #[schemars(length(min = 1))]
    pub model: Option<Strings>,
    /// `read` changes nothing; `write` edits, runs commands and reaches the network, in the CLI's sandbox where it has one; `full` has no limits. Default: `read` for reviewers, else `write`.
    pub access: Option<Access>,
    /// A brief that goes before the prompt: a Markdown file, relative to this one, or one of security, portability, cost, performance, tests, dependencies, first-use, design, docs and wording.
    pub persona: Option<String>,
    /// `headless`, or `tmux` to run the CLI's interactive mode in a tmux server that you can attach to. Default: the harness's.
    pub transport: Option<Transport>,
    /// Whether a panel needs this seat's approval. Only the schema of [`Seat`] lists it.
    #[serde(default)]
    #[schemars(skip)]
    pub required: bool,
}

inline_schema!(Agent, |generator| {
    let chain =
        json_schema!({ "type": ["string", "array"], "items": { "type": "string" }, "minItems": 1 });
    widen(AgentMap::json_schema(generator), chain)
});

/// An agent on a panel. Its map may also have `required`.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Seat(pub Agent);

inline_schema!(Seat, |generator| {
    let mut schema = Agent::json_schema(generator);
    if let Some(properties) = schema.get_mut("properties") {
        properties["required"] = json!({
            "description": "The change is not approved without this seat's approval.",
            "type": "boolean",
        });
    }
    schema
});

/// The seats of a panel: a list, or one name, model string or lone tag.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Candidates {
    One(String),
    Many(Vec<Seat>),
}

inline_schema!(Candidates, |generator| json_schema!({
    "type": ["string", "array"],
    "items": generator.subschema_for::<Seat>(),
    "minItems": 1,
}));

/// A panel of reviewers, such as `{ candidates: [codex] }`. `{}` is one `auto` seat.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Review {
    /// The seats of the panel. Each is an agent, so each may be a chain. Default: `[auto]`.
    pub candidates: Option<Candidates>,
    /// How many approvals are needed. Default: a majority.
    pub quorum: Option<Count>,
    /// A finding of this severity or above, from any seat, rejects the round whatever the quorum.
    pub block_on: Option<Severity>,
    /// Models added to the end of every seat's chain, least-used lineage first. No two seats fall back to one model.
    pub fallback: Option<Strings>,
    /// Count one approval for each vendor that really answered.
    #[serde(default)]
    pub cross_lineage: bool,
    /// Globs, as in .gitignore. A change that touches these paths and no others needs no review.
    #[serde(default)]
    pub skip_paths: Strings,
    /// What the reviewers should look for. A template.
    pub prompt: Option<String>,
    /// Files that say what to look for, relative to this file. Templates, joined in order.
    pub prompt_file: Option<Strings>,
    /// Review all changes since the merge base with this ref. A template. Default: the phase's start, or the run's base for a phase that only reviews.
    pub since: Option<String>,
    /// Review this text instead of the changes. A template.
    pub subject: Option<String>,
}
