//! How a phase is written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::agent::{Agent, Review};
use super::guard::Guard;
use super::sandbox::Sandbox;
use super::swarm::{Planner, Queue, Worker};
use crate::loading::forms::{
    CommandOr, Count, Env, ID_PATTERN, Length, Named, Strings, Switch, Text, TextOrList, Wait,
    inline_schema,
};

/// One step of a workflow. It has exactly one action: `prompt` or `prompt_file`, `run`, `review`, `ask`, `workers`, `uses`, or `phases`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Phase {
    /// What to ask the agent. A template.
    pub prompt: Option<String>,
    /// Files that hold the prompt, relative to this file. Templates, joined in order.
    #[schemars(length(min = 1))]
    pub prompt_file: Option<Strings>,
    /// Who does the work: a model string such as `claude:opus:high`, a chain of them, a name from `agents`, or `{model, persona, access, transport}`. A lone tag over `item` or `phases`, such as `"{{item.model}}"`, is resolved when the phase or item starts.
    pub agent: Option<Agent>,
    /// The phase whose conversation goes on: an ancestor, or this phase itself under `repeat`. The ancestor may be a group that has one agent phase.
    #[serde(rename = "continue")]
    pub continues: Option<String>,
    /// The agent, or each of a swarm's workers, may end a turn with a question for you. The phase then waits, and your answer is its next turn.
    pub can_ask: Option<Switch>,
    /// A shell script, which is never templated; or a list of a program and its arguments, which are templates.
    pub run: Option<TextOrList>,
    /// What the command reads on its standard input. A template.
    pub stdin: Option<Text>,
    /// A question for the person running the workflow. A template. Without `options` or `free_text` it is yes or no, and no fails the phase.
    pub ask: Option<String>,
    /// The answers to choose from.
    #[schemars(length(min = 1))]
    pub options: Option<Strings>,
    /// Take any text as the answer.
    pub free_text: Option<bool>,
    /// The agent phase that a no with a note goes back to. Its new output replaces the old, and the question is asked again.
    pub revise: Option<String>,
    /// How long the question waits for a person before it takes its `default`, such as `8h`.
    pub wait: Option<Wait>,
    /// The answer that is taken after `wait`.
    #[expect(
        dead_code,
        reason = "the compiler reads it as it is spelt, as it does `options`"
    )]
    pub default: Option<Text>,
    /// The kinds of worker in a swarm. Each takes one task at a time through `check` and `review` to a merge queue. Default: one worker.
    #[schemars(length(min = 1))]
    pub workers: Option<Vec<Worker>>,
    /// An agent that writes the swarm's tasks: first, and again whenever the queue runs dry. Write it as `{ agent: claude, prompt: Add a parser. }`.
    pub planner: Option<Planner>,
    /// The swarm's tasks: a list, an expression or a folder of files.
    pub queue: Option<Queue>,
    /// Another workflow to run: a file such as ./review.yaml, a built-in name, `<git url>//<path>@<ref>` or `github:<owner>/<repo>/<path>@<ref>`.
    #[schemars(length(min = 1))]
    pub uses: Option<String>,
    /// That workflow's inputs. Text is a template, and one lone tag keeps its type.
    pub with: Option<Named<Value>>,
    /// Agents to put in place of that workflow's named ones.
    pub agents: Option<Named<Agent>>,
    /// The phases of a group, by id.
    #[schemars(extend("minProperties" = 1))]
    pub phases: Option<Named<Phase>>,
    /// The group's output: names, each with a CEL expression over its phases.
    pub outputs: Option<Named<Text>>,

    /// What the phase is for. Shown in views.
    pub description: Option<String>,
    /// The commit message. A template. Default: the phase's id and the first line of its reply.
    pub message: Option<String>,
    /// Sibling phases to wait for. The phase starts from the merge of their commits.
    pub needs: Option<Strings>,
    /// How the needs must have ended: all `succeeded` (default), at least one `failed`, or just `ended`.
    pub if_needs: Option<IfNeeds>,
    /// A CEL expression. When it is false the phase is skipped, which counts as success.
    #[serde(rename = "if")]
    pub condition: Option<Text>,
    /// A list, or a CEL expression that gives one, such as `lists.range(3)`. The phase runs once for each `item`, with its `index`.
    pub for_each: Option<ListOrExpression>,
    /// Another name for `item`.
    #[serde(rename = "as")]
    #[schemars(regex(pattern = ID_PATTERN))]
    pub item_name: Option<String>,
    /// How many items may run at once.
    pub max_parallel: Option<Count>,
    /// Run the items in order, each from the commit of the one before. A failure blocks the rest.
    pub sequential: Option<bool>,
    /// Run the phase again, from its own last commit, until a condition holds.
    pub repeat: Option<Repeat>,
    /// A JSON Schema for the reply or standard output. `output` is then the parsed value.
    #[schemars(extend("type" = "object"))]
    pub output_schema: Option<Value>,
    /// A command that must pass after each of the agent's turns. When it fails, its output goes back to the agent.
    pub check: Option<CommandOr<Check>>,
    /// A panel that must approve the work. Its findings go back to the agent. With no other action, the phase only reviews.
    pub review: Option<Review>,
    /// Rules for the change of this phase's agents, besides those of the workflow and the project file.
    pub guard: Option<Guard>,
    /// How many rounds of work, check and review there may be. Default: 3.
    pub max_rounds: Option<Count>,
    /// What to do when the last round is not approved: `fail` (default), `ask` or `accept`. A failed check always fails.
    pub on_exhausted: Option<OnExhausted>,
    /// After so many failed rounds, another agent takes over the files and the findings.
    pub escalate: Option<Escalate>,
    /// With `true`, the phase may fail without blocking others or failing the run. With `rejected`, a phase that only reviews may fail by asking for changes, and not by giving no verdict.
    pub allow_failure: Option<AllowFailure>,
    /// More tries after a failure, each from the phase's starting commit. Default: 0.
    #[schemars(range(max = 1000))]
    pub retries: Option<u32>,
    /// How long each process may run, such as `90s` or `1h 30m`. Default: 1h.
    pub timeout: Option<Length>,
    /// How long each process may go without output. Default: 15m for agents, no limit for commands.
    pub idle_timeout: Option<Length>,
    /// How long a call may wait for a usage limit to reset, when its whole chain is cooling down. Default: 6h.
    pub wait_for_reset: Option<Wait>,
    /// The most that the phase, or each of its items, may spend. Past it that one fails, and the run goes on.
    pub budget: Option<PhaseBudget>,
    /// More environment variables. Values are templates.
    pub env: Option<Env>,
    /// The queue whose `flow runner`s make its calls, or `local`. It may be one lone tag over `inputs`.
    pub runs_on: Option<String>,
    /// Turns the sandbox on or off for this phase, or with a map allows it more. It is ignored where `--sandbox`, the project file or the config asks for the sandbox.
    pub sandbox: Option<Sandbox>,
    /// With `false`, the phase's commit does not flow on to its dependants or the run's result.
    pub propagate: Option<bool>,
    /// A CEL expression naming the commit to start from, in place of the merge of the needs.
    pub start_from: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfNeeds {
    #[default]
    Succeeded,
    Failed,
    Ended,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnExhausted {
    #[default]
    Fail,
    Ask,
    Accept,
}

/// What one phase or item may spend, such as `{ usd: 2, calls: 6 }`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("minProperties" = 1))]
pub struct PhaseBudget {
    /// Dollars, as far as harnesses report them or have `prices`.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub usd: Option<f64>,
    /// Agent calls, those of reviewers and failed ones too.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub calls: Option<u32>,
}

/// A stronger agent for work that keeps failing, such as `{ after: 2, to: "claude:opus" }`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Escalate {
    /// How many rounds must have failed. It must be less than `max_rounds`.
    pub after: Count,
    /// The agent that takes over.
    pub to: Agent,
}

/// Which of a phase's failures the run goes on from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Text")]
pub enum AllowFailure {
    #[default]
    Never,
    /// Only a review in which a seat asked for changes.
    IfRejected,
    Always,
}

impl From<Text> for AllowFailure {
    /// Reads `true`, `false` or `rejected`. The schema has already refused any other value.
    fn from(Text(word): Text) -> Self {
        match word.as_str() {
            "true" => Self::Always,
            "rejected" => Self::IfRejected,
            _ => Self::Never,
        }
    }
}

inline_schema!(
    AllowFailure,
    |_| json_schema!({ "enum": [true, false, "rejected"] })
);

/// A list that is written out, or a CEL expression that gives one.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum ListOrExpression {
    Expression(String),
    List(Vec<Value>),
}

inline_schema!(
    ListOrExpression,
    |_| json_schema!({ "type": ["string", "array"] })
);

/// A loop, such as `{ until: phases.test.exit_code == 0, max: 3 }`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    /// A CEL expression, tested after each pass. It sees the phase's own result and, in a group, its phases.
    pub until: Text,
    /// The most passes. Reaching it without `until` holding fails the phase.
    #[schemars(range(min = 1, max = 10_000))]
    pub max: u32,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// A shell script, or a list of a program and its arguments.
    pub run: TextOrList,
    /// More environment variables for the check. Values are templates.
    pub env: Option<Env>,
    /// How long the check may run. Default: the phase's `timeout`.
    pub timeout: Option<Length>,
    /// Whether the check must pass on the commit alone, in a worktree where no agent has run. `auto` (the default) runs it
    /// again there if the agent's worktree holds more than its commit. `true` runs it only there, and `false` never.
    pub clean: Option<Clean>,
    /// How many more times a check that fails is run, before an agent is paid to mend it. One that then passes gives the caveat `flaky`. Default: 0.
    #[schemars(range(max = 100))]
    pub retries: Option<u32>,
}

/// Where a check has to pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Text")]
pub enum Clean {
    /// In the agent's worktree, and in a clean one too if the two may differ.
    #[default]
    Auto,
    Always,
    Never,
}

impl From<Text> for Clean {
    /// Reads `true`, `false` or `auto`. The schema has already refused any other value.
    fn from(Text(word): Text) -> Self {
        match word.as_str() {
            "true" => Self::Always,
            "false" => Self::Never,
            _ => Self::Auto,
        }
    }
}

inline_schema!(Clean, |_| json_schema!({ "enum": ["auto", true, false] }));
