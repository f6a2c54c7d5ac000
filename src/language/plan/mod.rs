//! A workflow that has been checked and is ready to run.

mod action;
mod agent_tag;
mod bound;
mod callee;
mod graph;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::base::digest::Digest;
use crate::harness::Registry;
use crate::language::workflow::phase::Clean;
use crate::language::workflow::root::{Concurrency, Input, Isolation};
use crate::machine::MachineCaps;
use crate::model::{Budget, HistoryStyle, Limits, PhaseSandbox, SandboxSettings, Via};
use crate::template::{Expression, Template};
pub use action::*;
pub use agent_tag::*;
pub use bound::*;
pub use callee::*;
pub use graph::*;

/// A checked workflow, with its inputs, its defaults and the workflows that it calls filled in.
pub struct Plan {
    pub name: String,
    pub description: Option<String>,
    /// Whether it is a built-in workflow, or an exact copy of one.
    pub is_built_in: bool,
    /// The folder of the workflow's file, and then those of the workflows that it calls.
    pub dirs: Vec<PathBuf>,
    /// The files below `$FLOW_WORKFLOW_DIR` that runners and sandboxes may need. Each is the folder of the
    /// workflow that names it, and a path in that folder.
    pub named_files: Vec<(PathBuf, String)>,
    pub declared_inputs: IndexMap<String, Input>,
    /// The values of the inputs.
    pub inputs: Map<String, Value>,
    /// The names under the workflow's `agents`.
    pub named_agents: Vec<String>,
    /// Each name to which `--agent` can give another model.
    pub rebindable_names: Vec<String>,
    pub harnesses: Registry,
    pub concurrency: Concurrency,
    pub machine_caps: MachineCaps,
    pub forges: Vec<ForgeSite>,
    pub budget: Budget,
    pub env: Env,
    /// The workflow's own guard, joined with the project file's.
    pub guard: Guard,
    pub secrets: SecretNames,
    /// The sandbox of each call whose phase has none of its own. None if those are not confined.
    pub sandbox: Option<SandboxSettings>,
    pub workspace: Workspace,
    pub land: Land,
    /// The workflow's `notify` command, then the user's.
    pub notify: Vec<Command>,
    pub graph: Graph,
    pub outputs: Outputs,
    /// The settings that the workflow, the project file and the user's config give.
    pub settings: Vec<Setting>,
}

/// The lists under `secrets` in the project file and in all the workflows, joined.
#[derive(Clone, Default)]
pub struct SecretNames {
    pub names: Vec<String>,
    /// The names that are written as `!NAME`.
    pub exempt: Vec<String>,
}

/// One of a run's settings as it was written, and where.
#[derive(Clone, Serialize)]
pub struct Setting {
    /// Such as `workspace.setup`.
    pub key: String,
    pub value: String,
    /// The name of a file, or a flag.
    pub source: String,
}

impl Plan {
    /// Every agent and panel that the run may call.
    pub fn agent_uses(&self) -> Vec<AgentUse<'_>> {
        let mut uses = Vec::new();
        for entry in self.graph.all_phases() {
            let use_of = |agent, review| AgentUse {
                path: entry.path.clone(),
                agent,
                review,
                is_sure_to_run: entry.is_sure_to_run,
                is_sandboxed: self.sandbox_of(entry.phase).is_some(),
            };
            let mut actions: Vec<&AgentAction> = Vec::new();
            match &entry.phase.action {
                Action::Agent(action) => actions.push(action),
                Action::Swarm(swarm) => {
                    actions.extend(swarm.planner.iter().map(|planner| &planner.action));
                    actions.extend(swarm.worker_kinds().map(|worker| &worker.action));
                }
                Action::Review(review) => uses.push(use_of(None, Some(&**review))),
                Action::Command(_) | Action::Question(_) | Action::Group(_) => {}
            }
            for action in actions {
                let agent = Some(&action.agent).filter(|agent| agent.tag.is_none());
                uses.push(use_of(agent, action.review.as_deref()));
                for agent in &action.agents_of_items {
                    uses.push(AgentUse {
                        // An `if` may skip the item.
                        is_sure_to_run: entry.is_sure_to_run && !entry.phase.may_skip_items(),
                        ..use_of(Some(agent), None)
                    });
                }
                if let Some(escalation) = &action.escalate {
                    uses.push(AgentUse {
                        is_sure_to_run: false,
                        ..use_of(Some(&escalation.to), None)
                    });
                }
            }
        }
        let resolver = self.workspace.resolver.as_ref().map(|it| &it.agent);
        let describer = match &self.land.describe {
            Some(Describer::Named(agent)) => Some(agent),
            _ => None,
        };
        for (path, agent) in [
            ("workspace.resolver", resolver),
            ("land.describe", describer),
        ] {
            uses.extend(agent.map(|agent| AgentUse {
                path: path.to_owned(),
                agent: Some(agent),
                review: None,
                is_sure_to_run: false,
                is_sandboxed: self.sandbox.is_some(),
            }));
        }
        uses
    }

    /// The agents and panels that this machine may call, which leaves out those that runners call.
    pub fn local_agent_uses(&self) -> Vec<AgentUse<'_>> {
        let queues = self.queues();
        let mut uses = self.agent_uses();
        uses.retain(|agent_use| !queues.contains_key(&agent_use.path));
        uses
    }

    /// Those of `rebindable_names` that the workflow uses: its agents, and the harnesses of its chains.
    pub fn names_in_use(&self) -> Vec<String> {
        let mut harnesses = Vec::new();
        for AgentUse { agent, review, .. } in self.agent_uses() {
            let seats = review.iter().flat_map(|review| &review.seats);
            let agents = agent.into_iter().chain(seats.map(|seat| &seat.agent));
            harnesses.extend(
                agents
                    .flat_map(|agent| &agent.chain)
                    .map(|model| &model.harness),
            );
        }
        let is_used = |name: &&String| self.named_agents.contains(name) || harnesses.contains(name);
        let distinct: IndexSet<_> = self.rebindable_names.iter().filter(is_used).collect();
        distinct.into_iter().cloned().collect()
    }

    /// The queue of each phase that sends its calls to runners, by the phase's path.
    pub fn queues(&self) -> IndexMap<String, &str> {
        let mut queues = IndexMap::new();
        for PhaseEntry { path, phase, .. } in self.graph.all_phases() {
            let makes_calls = !matches!(phase.action, Action::Group(_) | Action::Question(_));
            if makes_calls && let Some(queue) = &phase.runs_on {
                queues.insert(path, queue.as_str());
            }
        }
        queues
    }

    /// The keys of the sandbox that confines a phase's calls. None if none does.
    pub fn sandbox_of<'a>(&'a self, phase: &'a Phase) -> Option<&'a SandboxSettings> {
        PhaseSandbox::in_effect(phase.sandbox.as_ref(), self.sandbox.as_ref())
    }

    /// Whether the run, or any phase, has a sandbox.
    pub fn has_sandbox(&self) -> bool {
        let has_one = |entry: &PhaseEntry| self.sandbox_of(entry.phase).is_some();
        self.sandbox.is_some() || self.graph.all_phases().iter().any(has_one)
    }

    /// Whether any phase, or the landing, has a `check`.
    pub fn has_checks(&self) -> bool {
        self.land.check.is_some() || !self.checks_of_phases().is_empty()
    }

    fn checks_of_phases(&self) -> Vec<&Check> {
        let phases = self.graph.all_phases().into_iter();
        let checks = phases.filter_map(|entry| match &entry.phase.action {
            Action::Agent(action) => action.check.as_deref(),
            Action::Swarm(swarm) => swarm.check.as_deref(),
            _ => None,
        });
        checks.collect()
    }

    /// Whether some phase has a check that runs only in a clean worktree.
    pub fn has_clean_checks(&self) -> bool {
        let mut checks = self.checks_of_phases().into_iter();
        checks.any(|check| check.clean == Clean::Always)
    }

    /// Whether a `run` phase or a check may run among the ignored files that an agent has left.
    pub fn runs_commands_in_agents_worktrees(&self) -> bool {
        let is_command = |entry: &PhaseEntry| matches!(entry.phase.action, Action::Command(_));
        let mut checks = self.checks_of_phases().into_iter();
        self.graph.all_phases().iter().any(is_command) || checks.any(|it| it.clean != Clean::Always)
    }

    /// Every swarm, including those inside groups.
    pub fn swarms(&self) -> impl Iterator<Item = SwarmEntry<'_>> {
        let phases = self.graph.all_phases().into_iter();
        phases.filter_map(|entry| match &entry.phase.action {
            Action::Swarm(swarm) => Some(SwarmEntry {
                path: entry.path,
                swarm,
                is_sure_to_run: entry.is_sure_to_run,
            }),
            _ => None,
        })
    }
}

/// A place in a plan that calls an agent, a panel, or both.
pub struct AgentUse<'a> {
    /// The phase's path. For the resolver, which has no phase, it is the text "workspace.resolver".
    pub path: String,
    /// The agent that does the work. None for a phase that only reviews, and if only the run can
    /// tell the agent.
    pub agent: Option<&'a Agent>,
    pub review: Option<&'a Review>,
    /// See [`PhaseEntry::is_sure_to_run`].
    pub is_sure_to_run: bool,
    pub is_sandboxed: bool,
}

/// A swarm, as [`Plan::swarms`] lists it.
pub struct SwarmEntry<'a> {
    /// The phase's path.
    pub path: String,
    pub swarm: &'a Swarm,
    /// See [`PhaseEntry::is_sure_to_run`].
    pub is_sure_to_run: bool,
}

/// What is done with the run's result.
#[derive(Default)]
pub struct Land {
    pub via: Via,
    pub branch: Option<Bound<Template>>,
    pub into: Option<Bound<Template>>,
    pub check: Option<Rc<Check>>,
    pub history: HistoryStyle,
    pub signs: bool,
    pub signs_off: bool,
    pub runs_hooks: bool,
    pub title: Option<Bound<Template>>,
    pub body: Option<Bound<Template>>,
    pub describe: Option<Describer>,
    pub draft: bool,
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
    pub follow: Option<Follow>,
    /// Digest of `land` as written, and of the flags that override it.
    pub fingerprint: Digest,
}

/// How a run follows its pull request.
pub struct Follow {
    pub mends_checks: bool,
    pub hears_comments: bool,
    pub merges: bool,
    /// The most follow-ups that the pull request may cause.
    pub max: usize,
    /// How long the run waits after its latest push.
    pub wait: Duration,
}

impl Default for Follow {
    fn default() -> Self {
        Self {
            mends_checks: true,
            hears_comments: true,
            merges: false,
            max: 5,
            wait: Duration::from_secs(24 * 3600),
        }
    }
}

/// Who writes a pull request's description.
pub enum Describer {
    Named(Agent),
    /// The model that last worked on the run, or `fallback` if none did.
    LastAuthor {
        fallback: Agent,
    },
}

/// One entry of `forges` in the user's config.
#[derive(Clone)]
pub struct ForgeSite {
    pub url: reqwest::Url,
    pub token_env: String,
}

/// Environment variables, by name.
pub type Env = Vec<(String, Bound<Template>)>;

/// The `outputs` of a workflow or a group, by name.
pub type Outputs = Vec<(String, Bound<Expression>)>;

/// Where the phases work, and what they start from.
pub struct Workspace {
    pub isolation: Isolation,
    pub base: Option<String>,
    pub include_uncommitted: bool,
    pub copy: Vec<String>,
    /// The folders of a worktree that go in front of `PATH`.
    pub path: Vec<String>,
    pub setup: Option<Setup>,
    pub setup_limits: Limits,
    /// How many worktrees of each kind are kept between runs.
    pub keep_warm: u32,
    pub resolver: Option<AgentAction>,
    /// The time limits of the calls that belong to no phase: the resolver's and the landing's.
    pub timeouts: Timeouts,
}

/// The command that prepares a worktree.
pub struct Setup {
    pub run: Command,
    /// Globs of the files whose change makes it run again. None means the default list.
    pub watch: Option<Vec<String>>,
}
