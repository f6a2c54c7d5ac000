//! How a swarm's workers, planner and queue are written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agent::{Agent, Review};
use super::phase::ListOrExpression;
use crate::loading::forms::{Count, Strings, Switch, Wait};

/// One kind of worker, such as `{ agent: claude, count: 4 }`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Worker {
    /// Who does the work: a model string, a chain of them, a name from `agents`, or `{model, persona, access, transport}`. Default: `defaults.agent`.
    pub agent: Option<Agent>,
    /// How many workers of this kind there are. Default: 1.
    pub count: Option<Count>,
    /// Instructions for every task. A template; the task is added unless it names `task`.
    pub prompt: Option<String>,
    /// Files that hold the instructions, relative to this file. Templates, joined in order.
    #[schemars(length(min = 1))]
    pub prompt_file: Option<Strings>,
    /// Each worker retires after this many tasks. Default: no limit.
    pub max_tasks: Option<Count>,
    /// It may add tasks, and is called with no task when the queue is empty.
    #[serde(default)]
    pub can_plan: bool,
    /// It may end a turn with a question for you, and takes other tasks while that waits. Default: the phase's `can_ask`.
    pub can_ask: Option<Switch>,
    /// A task with one of these as its `role` goes only to a worker that has it.
    #[serde(default)]
    pub roles: Strings,
    /// How long a worker rests between tasks. Default: 0s.
    pub wait_between: Option<Wait>,
    /// How many times in a round it may answer `continue` and be resumed. Default: 5.
    #[schemars(range(max = 1000))]
    pub max_resumes: Option<u32>,
    /// A panel for this worker's work, in place of the phase's.
    pub review: Option<Review>,
}

/// An agent that turns a goal into tasks, such as `{ agent: claude, prompt: Add a parser. }`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Planner {
    /// Who plans. It changes no files. Default: `defaults.agent`, with `access: read`.
    pub agent: Option<Agent>,
    /// What to plan. A template. Default: the input `goal`, or else the phase's `description`.
    pub prompt: Option<String>,
    /// Files that say what to plan, relative to this file. Templates, joined in order.
    #[schemars(length(min = 1))]
    pub prompt_file: Option<Strings>,
    /// The planner is not asked while this many tasks wait. Default: 10.
    pub max_pending: Option<Count>,
    /// How many times the planner may be asked. Default: 5.
    pub max_calls: Option<Count>,
}

/// Where tasks come from, and how often each is tried.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Queue {
    /// A folder, relative to the project, whose `pending/` holds one file for each task. flow moves them to `current/`, then `complete/` or `failed/`.
    #[schemars(length(min = 1))]
    pub dir: Option<String>,
    /// A list of tasks, or a CEL expression that gives one. A task is text, or `{id, summary, description, acceptance, files, priority, depends_on, role, group}`.
    pub tasks: Option<ListOrExpression>,
    /// How many times a task is tried before it is `failed`. Default: 2.
    pub max_attempts: Option<Count>,
    /// How long idle workers wait for new tasks. Default: 0s.
    pub wait: Option<Wait>,
    /// What to do if the check fails before any task has started: `go_on` (default), `fail`, or `repair` it with a task of its own first.
    pub on_red_start: Option<OnRedStart>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnRedStart {
    #[default]
    GoOn,
    Fail,
    Repair,
}
