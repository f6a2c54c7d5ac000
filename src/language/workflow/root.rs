//! How the top level of a workflow is written.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::agent::Agent;
use super::guard::Guard;
use super::land::Land;
use super::phase::Phase;
use super::sandbox::Sandbox;
use crate::harness::written::Harness;
use crate::loading::forms::{
    CommandOr, Count, Env, Length, Named, Strings, Text, TextOrList, Wait, present,
};

/// A workflow for flow: a graph of phases, run by coding agents and commands.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "flow workflow", deny_unknown_fields)]
#[schemars(extend("patternProperties" = { "^x-": { "description": "Ignored by flow: a home for YAML anchors." } }))]
pub struct Workflow {
    /// Where editors find this schema.
    #[serde(rename = "$schema")]
    pub _schema: Option<String>,
    /// The version of the language: 1.
    #[serde(rename = "version")]
    #[schemars(extend("enum" = [1]))]
    pub _version: Option<u32>,
    /// The workflow's name. Default: the file's stem.
    pub name: Option<String>,
    /// What the workflow does.
    pub description: Option<String>,
    /// Values given on the command line as NAME=VALUE.
    #[serde(default)]
    pub inputs: Named<Input>,
    /// Agents by name. `--agent NAME=MODEL` rebinds one.
    #[serde(default)]
    pub agents: Named<Agent>,
    /// Your own agent programs, or changes to the built-in ones.
    #[serde(default)]
    pub harnesses: Named<Harness>,
    /// Settings for every phase that does not have its own.
    #[serde(default)]
    pub defaults: Defaults,
    /// Environment variables for every process. Values are templates.
    pub env: Option<Env>,
    /// How many processes this run may have at once.
    #[serde(default)]
    pub concurrency: Concurrency,
    /// What the run may spend. Past it, no new call starts and the run stops, to be resumed with more.
    #[serde(default)]
    pub budget: Budget,
    /// Where the phases work, and what they start from.
    #[serde(default)]
    pub workspace: Workspace,
    /// Rules for every agent's change. Its lists are joined with the project file's.
    pub guard: Option<Guard>,
    /// Confines every agent, command, check and setup to its worktree. Default: `false`.
    pub sandbox: Option<Sandbox>,
    /// More variables whose values are masked in logs and kept out of commits. `"!NAME"` exempts one.
    #[serde(default)]
    pub secrets: Strings,
    /// What becomes of the result: `branch` (default) leaves it on a new branch, `merge` merges that, and `pr` opens a pull request.
    pub land: Option<Land>,
    /// The phases, by id.
    #[schemars(extend("minProperties" = 1))]
    pub phases: Named<Phase>,
    /// The run's result: names, each with a CEL expression.
    #[serde(default)]
    pub outputs: Named<Text>,
    /// A command, run with the event as JSON on standard input when the run ends, stops or waits for an answer.
    pub notify: Option<TextOrList>,
}

/// A value given on the command line.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The input's type. Default: `string`.
    #[serde(default, rename = "type")]
    pub kind: InputType,
    /// What the input is for.
    pub description: Option<String>,
    /// The value when none is given. An input without a default is required.
    #[serde(default, deserialize_with = "present")]
    pub default: Option<Value>,
    /// The values that are allowed.
    #[schemars(with = "Option<Vec<Value>>", length(min = 1), extend("type" = ["array", "string"]))]
    pub options: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputType {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
}

/// Settings for every phase.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    /// The agent of phases that name none. Default: `auto`, the first harness that is installed.
    pub agent: Option<Agent>,
    /// How long each process may run. Default: 1h.
    pub timeout: Option<Length>,
    /// How long each process may go without output. Default: 15m for agents, no limit for commands.
    pub idle_timeout: Option<Length>,
    /// How long a call may wait for a usage limit to reset, when its whole chain is cooling down. Default: 6h.
    pub wait_for_reset: Option<Wait>,
    /// More tries after an agent, a command or a review fails. Default: 0.
    #[schemars(range(max = 1000))]
    pub retries: Option<u32>,
    /// How many rounds of work, check and review there may be. Default: 3.
    pub max_rounds: Option<Count>,
    /// The queue whose `flow runner`s make the calls. It may be one lone tag over `inputs`. Default: `local`.
    pub runs_on: Option<String>,
}

/// Caps on a run's processes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Concurrency {
    /// Agent processes at once. The machine's cap applies too.
    #[schemars(range(min = 1, max = 10_000))]
    pub total: Option<u32>,
    /// Agent processes at once, by harness.
    #[serde(default)]
    #[schemars(extend("additionalProperties" = { "type": "integer", "minimum": 1, "maximum": 10_000 }))]
    pub per_harness: IndexMap<String, u32>,
    /// Commands and checks at once. Default: the number of cores, at least 4.
    #[schemars(range(min = 1, max = 10_000))]
    pub commands: Option<u32>,
}

/// What a run may spend.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// Dollars, as far as harnesses report them or have `prices`.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub usd: Option<f64>,
    /// Agent calls, failed ones too. Default: 500.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub calls: Option<u32>,
    /// Time at work, which leaves out waiting for an answer or a reset.
    pub time: Option<Length>,
    /// Tokens in and out, cached ones too, as far as harnesses report them.
    #[schemars(range(min = 1, max = 1_000_000_000_000_000_u64))]
    pub tokens: Option<u64>,
}

/// Where the phases work.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    /// `worktree` (default) gives each phase a git worktree and a commit. `none` runs everything in the project folder and makes no commits.
    #[serde(default)]
    pub isolation: Isolation,
    /// The branch, tag or commit to start from. Default: `HEAD`.
    pub base: Option<String>,
    /// Start from a snapshot of the checkout, uncommitted changes included.
    #[serde(default)]
    pub include_uncommitted: bool,
    /// Ignored files or folders to copy into each worktree, relative to the project. They are never committed.
    #[serde(default)]
    pub copy: Strings,
    /// A command that prepares a worktree, such as `npm ci`. It runs before the first call that may write, and again when a watched file has changed.
    pub setup: Option<CommandOr<Setup>>,
    /// Folders of the worktree to put in front of `PATH`, such as `.venv/bin`. flow never looks there for a harness or for git, and reviewers do not get them.
    #[serde(default)]
    pub path: Strings,
    /// How many agents' worktrees, and how many clean ones, are kept between runs with their ignored files, so that installs and builds stay warm. `check.clean: auto` then means `true`. Default: 0.
    #[serde(default)]
    #[schemars(range(max = 256))]
    pub keep_warm: u32,
    /// An agent that resolves conflicts where parallel phases join. Without one, the join fails and names the files.
    pub resolver: Option<Agent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    #[default]
    Worktree,
    None,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    /// A shell script, or a list of a program and its arguments.
    pub run: TextOrList,
    /// Files, or globs, whose change makes setup run again. Default: the usual manifests and lock files.
    pub watch: Option<Strings>,
}
