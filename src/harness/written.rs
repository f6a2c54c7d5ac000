//! How a harness is written. The built-in ones are data of the same shape.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::loading::forms::{Env, Named, Strings};
use crate::model::{ErrorPattern, Format, Transport};

/// An agent program. Its arguments and `env` values are templates over `model`, `effort`, `access`, `guarded`, `sandboxed`, `session`, `prompt`, `prompt_file`, `dir` and `files`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Harness {
    /// The harness to start from. Keys given here replace its keys; `args`, `env`, `files`, `unset_env` and `errors` add to them.
    pub extends: Option<String>,
    /// The program and its first arguments. `./program` is relative to this file. The prompt arrives on standard input, unless an argument holds `{{prompt}}` or `{{prompt_file}}`.
    #[schemars(length(min = 1))]
    pub command: Option<Strings>,
    /// In place of `command`: the base address of a chat completions API, such as http://127.0.0.1:8080/v1. Such a harness has no tools.
    pub url: Option<String>,
    /// `headless` (default), or `tmux` for the CLI's interactive mode.
    pub transport: Option<Transport>,
    /// How to drive it under `transport: tmux`.
    pub tmux: Option<Tmux>,
    /// More arguments, in groups that are added when they apply.
    #[serde(default)]
    pub args: Args,
    /// How to read the program's output: `text` (default) takes standard output as the reply; `acp` speaks the Agent Client Protocol; the others are those CLIs' event streams.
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
    /// Dollars for a million tokens, where the harness reports no cost: `{input, output}`, or that for each model by name.
    pub prices: Option<Prices>,
    /// The environment variable that holds the API key. For a CLI, flow only says when it is set, since it overrides a subscription.
    pub api_key_env: Option<String>,
    /// Arguments that make the program print its version, for `flow doctor`.
    pub version_args: Option<Strings>,
    /// Arguments that make the program exit 0 if it is logged in, for `flow doctor`.
    pub login_args: Option<Strings>,
    /// Arguments that, followed by a session's id, let a person go on with that session. `flow open` prints them.
    pub open_args: Option<Strings>,
    /// What the program needs inside the sandbox. Each list adds to that of the harness which this one extends.
    #[serde(default)]
    pub sandbox: SandboxNeeds,
    /// What to tell someone who does not have the program.
    pub install: Option<String>,
    /// What to tell someone who is not logged in.
    pub login: Option<String>,
}

/// A path may start with `~/`, and may hold `${VARIABLE:-default}`. One that ends in `/` is made if it is missing.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SandboxNeeds {
    /// The hosts that it must reach.
    #[serde(default)]
    pub hosts: Strings,
    /// The hosts that it asks for and does not need, as for telemetry. Their refusal is shown only if the call fails.
    #[serde(default)]
    pub quiet_hosts: Strings,
    /// The JSON files of its login. It gets a copy of each, and every change to either is passed on to the other.
    #[serde(default)]
    pub login: Strings,
    /// The paths that it may write, such as those of its sessions.
    #[serde(default)]
    pub state: Strings,
    /// The paths of its settings, hooks and plugins, which it may only read.
    #[serde(default)]
    pub settings: Strings,
    /// Folders inside its `state` whose contents it would later run. It finds them empty, and what it writes there is thrown away.
    #[serde(default)]
    pub scratch: Strings,
    /// The inherited variables that it sees. A name may end in `*`.
    #[serde(default)]
    pub env: Strings,
    /// The variables that may hold the address of its API, which it may then reach.
    #[serde(default)]
    pub url_env: Strings,
    /// The files of settings that may hold such an address, as `base_url` or `baseURL`.
    #[serde(default)]
    pub url_files: Strings,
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

/// How to drive a CLI's interactive mode.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tmux {
    /// The arguments, in place of the harness's `args`. `{{prompt}}` points the agent at its instructions, and `{{answer_file}}` is the one file that `read` must let it write. Without a `read` group, `access: read` is refused.
    #[serde(default)]
    pub args: Args,
    /// The prompts that it may show, and the keys that answer them. The first that fits is used.
    pub prompts: Option<Vec<PanePrompt>>,
    /// Regular expressions for errors and limit messages. One on a screen that has stopped changing fails the call.
    pub errors: Option<Strings>,
}

/// A prompt in a pane.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PanePrompt {
    /// A regular expression, looked for on the screen, ignoring case.
    #[serde(rename = "match")]
    pub pattern: String,
    /// The keys to send, by their tmux names.
    #[schemars(with = "Strings")]
    #[serde(deserialize_with = "strings")]
    pub keys: Vec<String>,
    /// The keys that refuse it, which are sent instead under `access: read`.
    #[schemars(with = "Option<Strings>")]
    #[serde(
        default,
        deserialize_with = "optional_strings",
        skip_serializing_if = "Option::is_none"
    )]
    pub read_keys: Option<Vec<String>>,
}

fn strings<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Strings::deserialize(deserializer).map(|strings| strings.0)
}

fn optional_strings<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    strings(deserializer).map(Some)
}

/// Dollars for a million tokens.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Prices {
    /// For input tokens, on models that are not named.
    #[schemars(range(min = 0))]
    pub input: Option<f64>,
    /// For input tokens that were read from the cache, on models that are not named. Default: as `input`.
    #[schemars(range(min = 0))]
    pub cached_input: Option<f64>,
    /// For output tokens, on models that are not named.
    #[schemars(range(min = 0))]
    pub output: Option<f64>,
    #[serde(flatten)]
    pub models: IndexMap<String, Price>,
}

/// One model's dollars for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For input tokens.
    #[schemars(range(min = 0))]
    pub input: f64,
    /// For input tokens that were read from the cache. Default: as `input`.
    #[schemars(range(min = 0))]
    pub cached_input: Option<f64>,
    /// For output tokens.
    #[schemars(range(min = 0))]
    pub output: f64,
}
