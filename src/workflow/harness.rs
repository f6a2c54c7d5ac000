//! How a harness is written. The built-in ones are data of the same shape.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{Env, Named, Strings};

/// An agent program. Its arguments and `env` values are templates over `model`, `effort`, `access`, `session`, `prompt`, `prompt_file`, `dir` and `files`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Harness {
    /// The harness to start from. Keys given here replace its keys; `args`, `env`, `files`, `unset_env` and `errors` add to them.
    pub extends: Option<String>,
    /// The program and its first arguments. `./program` is relative to this file. The prompt arrives on standard input, unless an argument holds `{{prompt}}` or `{{prompt_file}}`.
    #[schemars(length(min = 1))]
    pub command: Option<Strings>,
    /// More arguments, in groups that are added when they apply.
    #[serde(default)]
    pub args: Args,
    /// How to read the program's output: `text` (default) takes standard output as the reply; the others are those CLIs' event streams.
    pub format: Option<Format>,
    /// More environment variables. One that renders as nothing is left alone.
    #[serde(default)]
    pub env: Env,
    /// Inherited environment variables to remove.
    #[serde(default)]
    pub unset_env: Strings,
    /// Files to write for each call, by name, into the folder `{{files}}`.
    #[serde(default)]
    pub files: IndexMap<String, String>,
    /// The vendor behind the harness. Default: the harness's name, or the provider in a `provider/model` name.
    pub lineage: Option<String>,
    /// Patterns that classify this harness's failures. They are tried before the built-in ones.
    #[serde(default)]
    pub errors: Vec<ErrorPattern>,
    /// What to tell someone who does not have the program.
    pub install: Option<String>,
    /// What to tell someone who is not logged in.
    pub login: Option<String>,
}

pub type Harnesses = Named<Harness>;

/// Groups of arguments, in the order in which they are added.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// Added to every call.
    pub always: Option<Strings>,
    /// Added when the model string names a model.
    pub model: Option<Strings>,
    /// Added when the model string names an effort.
    pub effort: Option<Strings>,
    /// Added under `access: read`.
    pub read: Option<Strings>,
    /// Added under `access: write`.
    pub write: Option<Strings>,
    /// Added under `access: full`.
    pub full: Option<Strings>,
    /// Added when a conversation begins.
    pub fresh: Option<Strings>,
    /// Added when a conversation goes on. A harness without it gets the earlier turns in its prompt.
    pub resume: Option<Strings>,
    /// Added to every call, at the end.
    pub last: Option<Strings>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Claude,
    Codex,
    Gemini,
    Opencode,
    Kimi,
    Pi,
}

/// A way to recognise a failure.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorPattern {
    /// A regular expression, looked for in a failed call's error events and standard error, ignoring case.
    #[serde(rename = "match")]
    pub pattern: String,
    /// The class of failure. `transient` is tried again; the others go to the next model of the chain.
    pub kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Transient,
    Quota,
    Auth,
    Setup,
    Timeout,
    NoAnswer,
    Unknown,
}
