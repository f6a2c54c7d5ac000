//! How the project file is written.

use schemars::JsonSchema;
use serde::Deserialize;

use super::agent::Agent;
use super::guard::Guard;
use super::land::Land;
use super::phase::Clean;
use super::root::{Budget, Concurrency, Workspace};
use super::sandbox::Sandbox;
use crate::loading::forms::{CommandOr, Env, Length, Named, Strings, TextOrList};

/// How one project is built, checked and guarded, for every workflow that runs in it. A workflow's own settings take precedence, unless it is built in.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "flow project file", deny_unknown_fields)]
#[schemars(extend("patternProperties" = { "^x-": { "description": "Ignored by flow: a home for YAML anchors." } }))]
pub struct ProjectFile {
    /// Where editors find this schema.
    #[serde(rename = "$schema")]
    pub _schema: Option<String>,
    /// The command that tests the project. It fills each workflow's input `check`. As a map, it also gives defaults for every check.
    pub check: Option<CommandOr<ProjectCheck>>,
    /// How a worktree is prepared.
    #[serde(default)]
    pub workspace: Workspace,
    /// Rules for every agent's change. A workflow can add to its lists, and cannot take from them.
    pub guard: Option<Guard>,
    /// Confines every agent, command, check and setup to its worktree. No workflow can then widen that, or turn it off.
    pub sandbox: Option<Sandbox>,
    /// More variables whose values are masked in logs and kept out of commits. `"!NAME"` exempts one.
    #[serde(default)]
    pub secrets: Strings,
    /// What becomes of a run's result. Runs that only review ignore it.
    pub land: Option<Land>,
    /// Environment variables for every process. Values are templates.
    pub env: Option<Env>,
    /// Agents by name. These take the place of the built-in workflows' agents of the same names.
    #[serde(default)]
    pub agents: Named<Agent>,
    /// What a run may spend.
    #[serde(default)]
    pub budget: Budget,
    /// How many processes a run may have at once.
    #[serde(default)]
    pub concurrency: Concurrency,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectCheck {
    /// A shell script, or a list of a program and its arguments. Neither is a template.
    pub run: Option<TextOrList>,
    /// More environment variables for every check. Values are templates.
    pub env: Option<Env>,
    /// How long a check may run, unless it has a `timeout` of its own.
    pub timeout: Option<Length>,
    /// The `clean` of every check that has none of its own. With `true`, checks run only in a worktree where no agent has run.
    pub clean: Option<Clean>,
    /// How many more times a check that fails is run, unless it has `retries` of its own.
    #[schemars(range(max = 100))]
    pub retries: Option<u32>,
}
