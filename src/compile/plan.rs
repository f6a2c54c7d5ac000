//! A workflow that has been checked and is ready to run.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::digest::Digest;
use crate::harness::{Model, Registry};
use crate::machine::MachineCaps;
use crate::template::{Expression, Segment, Template};
use crate::workflow::agent::{Access, Transport};
use crate::workflow::land::Via;
use crate::workflow::phase::{IfNeeds, OnExhausted};
use crate::workflow::root::{Concurrency, Input, Isolation};

pub struct Plan {
    pub name: String,
    pub description: Option<String>,
    /// The folder of the workflow's file, and then those of the workflows that it calls.
    pub dirs: Vec<PathBuf>,
    /// What the calls of runners name below `$FLOW_WORKFLOW_DIR`, each with that folder.
    #[cfg_attr(not(feature = "temporal"), expect(dead_code))]
    pub named_files: Vec<(PathBuf, String)>,
    pub declared_inputs: IndexMap<String, Input>,
    pub inputs: Map<String, Value>,
    pub named_agents: Vec<String>,
    pub harnesses: Registry,
    pub concurrency: Concurrency,
    pub machine_caps: MachineCaps,
    pub budget: Budget,
    pub env: Env,
    pub workspace: Workspace,
    pub land: Land,
    pub notify: Vec<Command>,
    pub graph: Graph,
    pub outputs: Outputs,
}

impl Plan {
    /// Every agent and panel that the run may call, with its phase's path and whether it is sure to be needed.
    pub fn cast(&self) -> Vec<(String, Option<&Agent>, Option<&Review>, bool)> {
        let mut cast = Vec::new();
        for (path, phase, is_sure) in self.graph.walk() {
            let actions: Vec<&AgentAction> = match &phase.action {
                Action::Agent(action) => vec![action],
                Action::Swarm(swarm) => swarm
                    .planner
                    .iter()
                    .map(|planner| &planner.action)
                    .chain(swarm.kinds().map(|kind| &kind.action))
                    .collect(),
                Action::Review(review) => {
                    cast.push((path, None, Some(&**review), is_sure));
                    continue;
                }
                _ => continue,
            };
            cast.extend(
                actions.iter().map(|action| (path.clone(), Some(&action.agent), action.review.as_deref(), is_sure)),
            );
        }
        let resolver = self.workspace.resolver.iter();
        cast.extend(resolver.map(|action| ("workspace.resolver".to_owned(), Some(&action.agent), None, false)));
        cast
    }

    /// The queue of each phase that sends calls to one, by its path.
    pub fn queues(&self) -> IndexMap<String, &str> {
        let phases = self.graph.walk().into_iter();
        let callers = phases.filter(|(_, phase, _)| !matches!(phase.action, Action::Group(_) | Action::Question(_)));
        callers.filter_map(|(path, phase, _)| Some((path, phase.runs_on.as_deref()?))).collect()
    }

    /// As [`cast`](Self::cast), less what runners call.
    pub fn local_cast(&self) -> Vec<(String, Option<&Agent>, Option<&Review>, bool)> {
        let queues = self.queues();
        self.cast().into_iter().filter(|(path, ..)| !queues.contains_key(path)).collect()
    }

    /// Each swarm, with its path and whether it is sure to be reached.
    pub fn swarms(&self) -> impl Iterator<Item = (String, &Swarm, bool)> {
        self.graph.walk().into_iter().filter_map(|(path, phase, is_sure)| match &phase.action {
            Action::Swarm(swarm) => Some((path, &**swarm, is_sure)),
            _ => None,
        })
    }
}

#[derive(Default)]
pub struct Land {
    pub via: Via,
    pub branch: Option<Bound<Template>>,
    pub into: Option<Bound<Template>>,
    pub check: Option<Rc<Check>>,
    pub squash: bool,
    pub title: Option<Bound<Template>>,
    pub body: Option<Bound<Template>>,
    pub draft: bool,
    pub fingerprint: Digest,
}

pub type Env = Vec<(String, Bound<Template>)>;
pub type Outputs = Vec<(String, Bound<Expression>)>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub usd: Option<f64>,
    pub calls: Option<u32>,
    pub time: Option<Duration>,
}

impl Budget {
    pub fn or(self, other: Self) -> Self {
        Self { usd: self.usd.or(other.usd), calls: self.calls.or(other.calls), time: self.time.or(other.time) }
    }

    pub fn calls(self) -> u32 {
        self.calls.unwrap_or(500)
    }
}

pub struct Workspace {
    pub isolation: Isolation,
    pub base: Option<String>,
    pub include_uncommitted: bool,
    pub copy: Vec<String>,
    pub setup: Option<Setup>,
    pub setup_limits: Limits,
    pub resolver: Option<AgentAction>,
    /// For the calls that belong to no phase: the resolver's, and the landing's.
    pub timeouts: Timeouts,
}

pub struct Setup {
    pub run: Command,
    pub watch: Option<Vec<String>>,
}

/// Sibling phases. An edge runs from a need to the phase that needs it.
#[derive(Default)]
pub struct Graph {
    pub dag: DiGraph<Phase, ()>,
    /// Needs before what needs them, and otherwise as written.
    pub order: Vec<NodeIndex>,
}

impl Graph {
    /// In the order in which the phases are written.
    pub fn needs(&self, phase: NodeIndex) -> Vec<NodeIndex> {
        let mut needs: Vec<_> = self.dag.neighbors_directed(phase, Direction::Incoming).collect();
        needs.sort();
        needs
    }

    /// Every phase's path and needs, each phase after those that it needs.
    pub fn outline(&self) -> Vec<(String, Vec<String>)> {
        let mut all = Vec::new();
        for &index in &self.order {
            let phase = &self.dag[index];
            all.push((phase.id.clone(), self.needs(index).into_iter().map(|need| self.dag[need].id.clone()).collect()));
            if let Action::Group(group) = &phase.action {
                all.extend(
                    group.graph.outline().into_iter().map(|(path, needs)| (format!("{}/{path}", phase.id), needs)),
                );
            }
        }
        all
    }

    /// Every phase, those in groups too, with its path and whether it is sure to be reached.
    pub fn walk(&self) -> Vec<(String, &Phase, bool)> {
        let mut all = Vec::new();
        for phase in self.order.iter().map(|&index| &self.dag[index]) {
            let is_sure = phase.condition.is_none() && phase.if_needs != IfNeeds::Failed && !phase.allow_failure;
            all.push((phase.id.clone(), phase, is_sure));
            if let Action::Group(group) = &phase.action {
                let inner = group.graph.walk().into_iter();
                all.extend(inner.map(|(path, inner, sure)| (format!("{}/{path}", phase.id), inner, sure && is_sure)));
            }
        }
        all
    }
}

pub struct Phase {
    pub id: String,
    pub description: Option<String>,
    /// Changes when anything that could change the phase's result does.
    pub fingerprint: Digest,
    pub if_needs: IfNeeds,
    /// The `if` that is decided once, first.
    pub condition: Option<Bound<Expression>>,
    pub each: Option<Each>,
    pub start_from: Option<Bound<Expression>>,
    pub retries: u32,
    pub repeat: Option<Repeat>,
    pub allow_failure: bool,
    pub propagate: bool,
    pub env: Env,
    pub message: Option<Bound<Template>>,
    pub timeouts: Timeouts,
    /// The queue whose runners make its calls.
    pub runs_on: Option<String>,
    /// Whether some phase goes on with this one's conversation.
    pub is_continued: bool,
    pub action: Action,
}

pub struct Each {
    pub items: Items,
    pub name: String,
    /// An `if` that names the item or its index.
    pub condition: Option<Bound<Expression>>,
    pub max_parallel: Option<u32>,
    pub sequential: bool,
}

pub enum Items {
    Listed(Vec<Value>),
    Computed(Bound<Expression>),
}

pub struct Repeat {
    pub until: Bound<Expression>,
    pub max: u32,
    /// `until` asks how the pass ended, so a failed pass is for it to judge.
    pub judges_failure: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Timeouts {
    pub total: Option<Duration>,
    pub idle: Option<Duration>,
    pub wait_for_reset: Duration,
}

impl Timeouts {
    pub fn for_command(self) -> Limits {
        Limits { total: self.total.unwrap_or(Duration::from_secs(3600)), idle: self.idle }
    }

    pub fn for_agent(self) -> Limits {
        Limits { idle: self.idle.or(Some(Duration::from_secs(15 * 60))), ..self.for_command() }
    }
}

/// One process's deadlines.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub total: Duration,
    pub idle: Option<Duration>,
}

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
        (&self.written, self.access, self.persona.as_ref().map(|persona| &*persona.identity))
    }

    pub fn has_auto(&self) -> bool {
        self.chain.iter().any(Model::is_auto)
    }

    pub fn describe(&self) -> String {
        self.chain.iter().map(Model::to_string).collect::<Vec<_>>().join(", then ")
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

pub struct Callee {
    /// As `uses` has it.
    pub name: String,
    pub arguments: Vec<(String, Argument)>,
    pub inputs: IndexMap<String, Input>,
    pub env: Env,
    /// Its place in the plan's `dirs`.
    pub dir: usize,
    pub text: Digest,
}

/// A value under `with`.
pub enum Argument {
    Plain(Value),
    /// With its path, if it is one lone tag.
    Text(Bound<Template>, Option<Vec<String>>),
    List(Vec<Argument>),
    Map(Vec<(String, Argument)>),
}

/// Gives a template's text, and the data that it was rendered from.
type Render<'a> = dyn FnMut(&Bound<Template>) -> Result<(String, Value), String> + 'a;

impl Argument {
    /// In the order in which [`value`](Self::value) asks for them.
    pub fn templates(&self) -> Vec<&Bound<Template>> {
        match self {
            Self::Plain(_) => Vec::new(),
            Self::Text(template, _) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Map(fields) => fields.iter().flat_map(|(_, field)| field.templates()).collect(),
        }
    }

    pub fn value(&self, render: &mut Render) -> Result<Value, String> {
        let step = |value: &'_ Value, name: &String| {
            value.get(name).or_else(|| value.get(name.parse::<usize>().ok()?)).cloned()
        };
        match self {
            Self::Plain(value) => Ok(value.clone()),
            Self::Text(template, None) => Ok(render(template)?.0.into()),
            Self::Text(template, Some(path)) => {
                Ok(path.iter().try_fold(render(template)?.1, |value, name| step(&value, name)).unwrap_or_default())
            }
            Self::List(items) => items.iter().map(|item| item.value(render)).collect(),
            Self::Map(fields) => fields
                .iter()
                .map(|(key, field)| Ok((key.clone(), field.value(render)?)))
                .collect::<Result<Map<_, _>, _>>()
                .map(Value::Object),
        }
    }
}

/// A template or an expression, with the data that it reads.
pub struct Bound<T> {
    pub code: T,
    pub uses: Uses,
}

#[derive(Default)]
pub struct Uses {
    pub phases: Vec<(String, PhaseRef)>,
    /// The paths that it reads, from the root of the data.
    pub paths: Vec<Vec<Segment>>,
    /// It is a `for_each` over another phase's `items`, whose `diff`s the items may go on to read.
    pub is_list_of_items: bool,
}

impl Uses {
    /// Whether a path that starts with `prefix` goes on to name `field`.
    pub fn reads(&self, prefix: &[&str], field: &str) -> bool {
        let is = |segment: &Segment, name: &str| matches!(segment, Segment::Field(written) if written == name);
        self.paths.iter().any(|path| {
            let starts = path.len() >= prefix.len()
                && path.iter().zip(prefix).all(|(segment, name)| is(segment, name) || *segment == Segment::Element);
            starts && path[prefix.len()..].iter().any(|segment| is(segment, field))
        })
    }

    pub fn reads_root(&self, name: &str) -> bool {
        self.paths
            .iter()
            .any(|path| path.first().is_none_or(|root| matches!(root, Segment::Field(root) if root == name)))
    }
}

/// A phase in one of the graphs around the current one, which are counted from the outermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PhaseRef {
    pub depth: usize,
    pub index: NodeIndex,
}
