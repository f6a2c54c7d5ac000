//! A workflow that has been checked and is ready to run.

mod action;
mod bound;
mod callee;
mod graph;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::digest::Digest;
use crate::harness::Registry;
use crate::machine::MachineCaps;
use crate::template::{Expression, Template};
use crate::workflow::land::Via;
use crate::workflow::root::{Concurrency, Input, Isolation};
pub use action::*;
pub use bound::*;
pub use callee::*;
pub use graph::*;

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
            cast.extend(actions.iter().map(|action| {
                (
                    path.clone(),
                    Some(&action.agent),
                    action.review.as_deref(),
                    is_sure,
                )
            }));
        }
        let resolver = self.workspace.resolver.iter();
        cast.extend(resolver.map(|action| {
            (
                "workspace.resolver".to_owned(),
                Some(&action.agent),
                None,
                false,
            )
        }));
        cast
    }

    /// The queue of each phase that sends calls to one, by its path.
    pub fn queues(&self) -> IndexMap<String, &str> {
        let phases = self.graph.walk().into_iter();
        let callers = phases.filter(|(_, phase, _)| {
            !matches!(phase.action, Action::Group(_) | Action::Question(_))
        });
        callers
            .filter_map(|(path, phase, _)| Some((path, phase.runs_on.as_deref()?)))
            .collect()
    }

    /// As [`cast`](Self::cast), less what runners call.
    pub fn local_cast(&self) -> Vec<(String, Option<&Agent>, Option<&Review>, bool)> {
        let queues = self.queues();
        self.cast()
            .into_iter()
            .filter(|(path, ..)| !queues.contains_key(path))
            .collect()
    }

    /// Each swarm, with its path and whether it is sure to be reached.
    pub fn swarms(&self) -> impl Iterator<Item = (String, &Swarm, bool)> {
        self.graph
            .walk()
            .into_iter()
            .filter_map(|(path, phase, is_sure)| match &phase.action {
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
        Self {
            usd: self.usd.or(other.usd),
            calls: self.calls.or(other.calls),
            time: self.time.or(other.time),
        }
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
