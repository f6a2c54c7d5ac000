//! What a phase does.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Bound, Callee, Env, Graph, Items, Outputs, PhaseRef};
use crate::digest::Digest;
use crate::harness::Model;
use crate::template::Template;
use crate::workflow::agent::{Access, Transport};
use crate::workflow::phase::OnExhausted;

pub enum Action {
    Agent(Box<AgentAction>),
    Command(Box<CommandAction>),
    Review(Box<Review>),
    Question(Box<Question>),
    Swarm(Box<Swarm>),
    Group(Box<Group>),
}

pub struct AgentAction {
    pub agent: Agent,
    pub prompt: Vec<Bound<Template>>,
    pub continues: Option<Continues>,
    pub output_schema: Option<OutputSchema>,
    pub check: Option<Rc<Check>>,
    pub review: Option<Rc<Review>>,
    /// Changes with `output_schema`, `check` and `review`.
    pub gates: Digest,
    pub max_rounds: u32,
    pub on_exhausted: OnExhausted,
}

impl AgentAction {
    /// With no prompt, check or review.
    pub fn ungated(agent: Agent, max_rounds: u32) -> Self {
        Self {
            agent,
            prompt: Vec::new(),
            continues: None,
            output_schema: None,
            check: None,
            review: None,
            gates: Digest::default(),
            max_rounds,
            on_exhausted: OnExhausted::Fail,
        }
    }
}

pub struct Swarm {
    /// One entry for each worker. Those of a kind share theirs.
    pub workers: Vec<Rc<Worker>>,
    pub planner: Option<Planner>,
    pub check: Option<Rc<Check>>,
    pub tasks: Option<Items>,
    /// Relative to the project.
    pub dir: Option<PathBuf>,
    pub max_attempts: u32,
    pub wait: Duration,
    /// Some template names `queue`, which is costly to build.
    pub reads_queue: bool,
}

impl Swarm {
    pub fn kinds(&self) -> impl Iterator<Item = &Worker> {
        self.workers.chunk_by(Rc::ptr_eq).map(|kind| &*kind[0])
    }
}

pub struct Worker {
    pub action: AgentAction,
    pub max_tasks: Option<u32>,
    pub can_plan: bool,
    pub roles: Vec<String>,
    pub wait_between: Duration,
    pub max_resumes: u32,
}

pub struct Planner {
    pub action: AgentAction,
    pub max_pending: u32,
    pub max_calls: u32,
}

#[derive(Clone, Copy)]
pub enum Continues {
    Ancestor(PhaseRef),
    /// The same phase in the pass before.
    Itself,
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub chain: Vec<Model>,
    pub access: Access,
    /// As the workflow names it, which `--agent` does not change.
    pub written: String,
    pub persona: Option<Persona>,
    /// None leaves it to the harness.
    pub transport: Option<Transport>,
}

#[derive(Clone, Debug)]
pub struct Persona {
    pub text: String,
    /// A built-in one's name, or a digest of a file's text.
    pub identity: String,
}

impl Agent {
    /// All of it that bears on a call, apart from the model.
    pub fn identity(&self) -> (&str, Access, Option<&str>) {
        (
            &self.written,
            self.access,
            self.persona.as_ref().map(|persona| &*persona.identity),
        )
    }

    pub fn has_auto(&self) -> bool {
        self.chain.iter().any(Model::is_auto)
    }

    pub fn describe(&self) -> String {
        self.chain
            .iter()
            .map(Model::to_string)
            .collect::<Vec<_>>()
            .join(", then ")
    }
}

pub struct OutputSchema {
    pub schema: Value,
    pub validator: jsonschema::Validator,
}

pub struct Check {
    pub run: Command,
    pub env: Env,
    pub timeout: Option<Duration>,
}

pub struct Review {
    pub seats: Vec<Seat>,
    pub quorum: u32,
    pub fallback: Vec<Model>,
    pub cross_lineage: bool,
    pub skip_paths: globset::GlobSet,
    pub prompt: Vec<Bound<Template>>,
    pub since: Option<Bound<Template>>,
    pub subject: Option<Bound<Template>>,
}

pub struct Seat {
    pub agent: Agent,
    pub required: bool,
}

pub struct CommandAction {
    pub run: Command,
    pub stdin: Option<Bound<Template>>,
    pub output_schema: Option<OutputSchema>,
}

pub enum Command {
    Script(String),
    Argv(Vec<Bound<Template>>),
}

pub struct Question {
    pub text: Bound<Template>,
    pub form: AnswerForm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerForm {
    YesOrNo,
    Options(Vec<String>),
    FreeText,
}

#[derive(Default)]
pub struct Group {
    pub graph: Graph,
    pub outputs: Outputs,
    /// Set where the phases are another workflow's.
    pub callee: Option<Callee>,
}
