//! The actions that a phase can have, in their checked form.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexSet;
use serde_json::Value;

use super::{AgentParts, AgentTag, Argument, Bound, Callee, Env, Graph, Items, Outputs, PhaseRef};
use crate::base::digest::Digest;
use crate::base::globs::PathGlobs;
use crate::harness::Registry;
use crate::language::workflow::phase::{Clean, OnExhausted};
use crate::language::workflow::swarm::OnRedStart;
use crate::model::{Access, AgentIdentity, AnswerForm, Model, Severity, Transport};
use crate::prompts::Persona;
use crate::template::Template;

/// The name that is true in a check's templates while it runs the old tests on the new code.
pub const OLD_TESTS_VARIABLE: &str = "old_tests";

/// What a phase does.
pub enum Action {
    Agent(Box<AgentAction>),
    Command(Box<CommandAction>),
    Review(Box<Review>),
    Question(Box<Question>),
    Swarm(Box<Swarm>),
    /// The phases under `phases`, or those of the workflow that `uses` names.
    Group(Box<Group>),
}

/// An agent's task, with the check and the review that its work must pass.
#[derive(Clone)]
pub struct AgentAction {
    pub agent: Agent,
    /// What the agent's tag gives for the items that the workflow lists, each once.
    pub agents_of_items: Vec<Agent>,
    /// The parts of the prompt, in order.
    pub prompt: Vec<Bound<Template>>,
    pub continues: Option<Continues>,
    /// Whether the agent may end a turn with a question for a person.
    pub can_ask: bool,
    pub output_schema: Option<OutputSchema>,
    pub check: Option<Rc<Check>>,
    pub review: Option<Rc<Review>>,
    /// Changes with `output_schema`, `check` and `review`.
    pub gates: Digest,
    pub max_rounds: u32,
    pub on_exhausted: OnExhausted,
    pub escalate: Option<Rc<Escalation>>,
}

/// The agent that takes over work which keeps failing.
pub struct Escalation {
    /// How many rounds must have failed.
    pub after: u32,
    pub to: Agent,
}

impl AgentAction {
    /// An action with no prompt, check or review.
    pub fn ungated(agent: Agent, max_rounds: u32) -> Self {
        Self {
            agent,
            agents_of_items: Vec::new(),
            prompt: Vec::new(),
            continues: None,
            can_ask: false,
            output_schema: None,
            check: None,
            review: None,
            gates: Digest::default(),
            max_rounds,
            on_exhausted: OnExhausted::Fail,
            escalate: None,
        }
    }
}

/// Workers that take tasks from a queue, and merge their work one task at a time.
pub struct Swarm {
    /// One entry for each worker. Workers of the same kind are adjacent, and share one `Rc`.
    pub workers: Vec<Rc<Worker>>,
    pub planner: Option<Planner>,
    pub check: Option<Rc<Check>>,
    pub tasks: Option<Items>,
    /// The folder of task files, relative to the project.
    pub dir: Option<PathBuf>,
    pub max_attempts: u32,
    /// How long idle workers wait for new tasks.
    pub wait: Duration,
    pub on_red_start: OnRedStart,
    /// Whether any template names `queue`, whose value is costly to build.
    pub reads_queue: bool,
}

impl Swarm {
    /// One worker for each entry under `workers`, whatever its `count`.
    pub fn worker_kinds(&self) -> impl Iterator<Item = &Worker> {
        self.workers.chunk_by(Rc::ptr_eq).map(|kind| &*kind[0])
    }
}

/// One kind of worker in a swarm.
pub struct Worker {
    pub action: AgentAction,
    pub max_tasks: Option<u32>,
    pub can_plan: bool,
    pub roles: Vec<String>,
    pub wait_between: Duration,
    pub max_resumes: u32,
}

/// The agent that writes a swarm's tasks.
pub struct Planner {
    pub action: AgentAction,
    pub max_pending: u32,
    pub max_calls: u32,
}

/// The phase whose conversation an agent continues.
#[derive(Clone, Copy)]
pub enum Continues {
    Ancestor(PhaseRef),
    /// The same phase, in the previous pass of its `repeat`.
    Itself,
}

/// An agent whose names have been resolved to models.
#[derive(Clone)]
pub struct Agent {
    /// The models to try, in order.
    pub chain: Vec<Model>,
    pub access: Access,
    /// The agent as the workflow writes it, in JSON. `--agent` does not change it.
    pub written: String,
    pub persona: Option<Persona>,
    /// How the CLI is run. None means the harness's default.
    pub transport: Option<Transport>,
    /// The tag whose models `chain` still lacks. The engine resolves it when the phase starts.
    pub tag: Option<Rc<AgentTag>>,
}

impl Agent {
    /// Leaves out repeated models, and applies the default access.
    pub fn of_parts(parts: AgentParts, written: String, default_access: Access) -> Self {
        Self {
            chain: Vec::from_iter(IndexSet::<Model>::from_iter(parts.chain)),
            access: parts.access.unwrap_or(default_access),
            written,
            persona: parts.persona,
            transport: parts.transport,
            tag: None,
        }
    }

    /// A reason for each of its models that is to run in tmux and cannot.
    pub fn why_not_in_tmux(&self, harnesses: &Registry) -> Vec<String> {
        let models = self.chain.iter();
        models
            .filter_map(|model| harnesses.get(&model.harness))
            .filter(|harness| self.transport.unwrap_or(harness.transport) == Transport::Tmux)
            .filter_map(|harness| harness.why_not_in_tmux(self.access))
            .collect()
    }

    pub fn identity(&self) -> AgentIdentity<'_> {
        AgentIdentity {
            written: &self.written,
            access: self.access,
            persona: self.persona.as_ref().map(|persona| &*persona.identity),
        }
    }

    /// Whether the chain contains `auto`.
    pub fn has_auto(&self) -> bool {
        self.chain.iter().any(Model::is_auto)
    }

    /// The chain as text, such as `claude, then codex`.
    pub fn describe(&self) -> String {
        let mut models: Vec<_> = self.chain.iter().map(Model::to_string).collect();
        if let Some(tag) = &self.tag {
            models.insert(tag.position.min(models.len()), tag.text.clone());
        }
        models.join(", then ")
    }
}

/// The JSON Schema that a reply or a command's output must match.
#[derive(Clone)]
pub struct OutputSchema {
    pub schema: Value,
    pub validator: Rc<jsonschema::Validator>,
}

/// A command that work must pass.
pub struct Check {
    pub run: Command,
    pub env: Env,
    pub timeout: Option<Duration>,
    pub clean: Clean,
    pub retries: u32,
}

/// What one `guard` key says. It adds to the guards around it.
#[derive(Default)]
pub struct Guard {
    /// The globs under `protect`.
    pub protect: Vec<String>,
    /// The lone tags under `protect`, whose values are literal paths.
    pub protect_tags: Vec<Argument>,
    pub tests: Vec<String>,
    pub max_file_size: Option<u64>,
}

/// A panel of reviewers.
#[derive(Clone)]
pub struct Review {
    pub seats: Vec<Seat>,
    pub quorum: u32,
    pub block_on: Option<Severity>,
    pub fallback: Vec<Model>,
    pub cross_lineage: bool,
    pub skip_paths: PathGlobs,
    pub prompt: Vec<Bound<Template>>,
    pub since: Option<Bound<Template>>,
    pub subject: Option<Bound<Template>>,
}

/// One reviewer on a panel.
#[derive(Clone)]
pub struct Seat {
    pub agent: Agent,
    /// Whether the panel cannot approve without this seat's approval.
    pub required: bool,
}

/// The action of a phase with `run`.
pub struct CommandAction {
    pub run: Command,
    pub stdin: Option<Bound<Template>>,
    pub output_schema: Option<OutputSchema>,
}

/// A command to run.
pub enum Command {
    /// A shell script, which is never a template.
    Script(String),
    /// A program and its arguments.
    Argv(Vec<Bound<Template>>),
}

/// The action of a phase with `ask`.
pub struct Question {
    pub text: Bound<Template>,
    pub form: AnswerForm,
    /// The sibling that a no with a note goes back to.
    pub revises: Option<Revised>,
    pub timed: Option<TimedAnswer>,
    /// Whether any phase reads the answer's `note`.
    pub is_note_read: bool,
}

/// The phase that a question's `revise` names.
pub struct Revised {
    pub phase: PhaseRef,
    pub id: String,
}

/// A question's `default`, and the `wait` after which it is taken.
pub struct TimedAnswer {
    pub wait: Duration,
    pub answer: Value,
}

/// Phases that run inside another phase.
#[derive(Default)]
pub struct Group {
    pub graph: Graph,
    pub outputs: Outputs,
    /// The workflow that the phases come from, if the phase has `uses`.
    pub callee: Option<Callee>,
}
