//! How the user's config file is written.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::agent::Agent;
use super::sandbox::Sandbox;
use crate::harness::written::Harnesses;
use crate::loading::forms::{Named, Strings, TextOrList};

/// One user's settings for flow. A workflow's own agents and harnesses take precedence.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(title = "flow config", deny_unknown_fields)]
#[schemars(extend("patternProperties" = { "^x-": { "description": "Ignored by flow: a home for YAML anchors." } }))]
pub struct Config {
    /// Where editors find this schema.
    #[serde(rename = "$schema")]
    pub _schema: Option<String>,
    /// Caps on agent processes for the whole machine, across all runs.
    #[serde(default)]
    pub concurrency: MachineConcurrency,
    /// Your own agent programs, or changes to the built-in ones.
    #[serde(default)]
    pub harnesses: Harnesses,
    /// Agents by name, for every workflow.
    #[serde(default)]
    pub agents: Named<Agent>,
    /// The model strings that `auto` tries, in order.
    #[schemars(length(min = 1))]
    pub auto: Option<Strings>,
    /// A command, run with the event as JSON on standard input when any run ends, stops or waits for an answer.
    pub notify: Option<TextOrList>,
    /// Confines the agents, commands, checks and setups of every run. No workflow can then widen that, or turn it off.
    pub sandbox: Option<Sandbox>,
    /// The Gitea and Forgejo sites that host your repositories. Any other remote is taken for GitHub.
    #[serde(default)]
    pub forges: Vec<Forge>,
    /// How `runs_on` and `flow runner` reach each other.
    pub temporal: Option<Temporal>,
}

/// A site that hosts pull requests.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Forge {
    /// `gitea` or `forgejo`.
    #[serde(rename = "kind")]
    pub _kind: ForgeKind,
    /// The site's address, such as `https://git.example.com`.
    pub url: String,
    /// The variable that holds your token. No call sees it.
    #[schemars(regex(pattern = r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub token_env: String,
}

// Both have the same API. A doc comment here would appear in the JSON schema.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Gitea,
    Forgejo,
}

/// A Temporal server and a git remote. TLS and an API key come from Temporal's own environment variables.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "temporal"), expect(dead_code))]
pub struct Temporal {
    /// The server, as `host:port`. `TEMPORAL_ADDRESS` goes before it. Default: `localhost:7233`.
    pub address: Option<String>,
    /// `TEMPORAL_NAMESPACE` goes before it. Default: `default`.
    pub namespace: Option<String>,
    /// The repository through which commits and prompts travel: an address, or the name of a remote of the project's.
    pub git_remote: Option<String>,
}

/// Caps for the whole machine.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MachineConcurrency {
    /// Agent processes at once. Default: one for each 2 GiB of memory, from 3 to 16.
    #[schemars(range(min = 1, max = 10_000))]
    pub total: Option<u32>,
    /// Agent processes at once, by harness.
    #[serde(default)]
    #[schemars(extend("additionalProperties" = { "type": "integer", "minimum": 1, "maximum": 10_000 }))]
    pub per_harness: IndexMap<String, u32>,
}
