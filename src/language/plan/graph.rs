//! The graph of a plan's phases, and the settings that every kind of phase has.

use std::time::Duration;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use serde_json::Value;

use super::{Action, AgentAction, Bound, Env, Guard};
use crate::base::digest::Digest;
use crate::language::workflow::phase::{AllowFailure, IfNeeds, PhaseBudget};
use crate::model::{Access, Conclusion, Limits, PhaseSandbox};
use crate::template::{Expression, Template};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
const DEFAULT_AGENT_IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// Sibling phases. An edge runs from a need to the phase that needs it.
#[derive(Default)]
pub struct Graph {
    pub dag: DiGraph<Phase, ()>,
    /// The phases in their written order, except that each comes after those that it needs.
    pub order: Vec<NodeIndex>,
}

impl Graph {
    /// The phases that `phase` needs, in the order in which the file defines them.
    pub fn needs(&self, phase: NodeIndex) -> Vec<NodeIndex> {
        let mut needs: Vec<_> = self
            .dag
            .neighbors_directed(phase, Direction::Incoming)
            .collect();
        needs.sort();
        needs
    }

    /// Every phase, including those inside groups. Each comes after the phases that it needs, and
    /// a group is followed by its own phases.
    pub fn all_phases(&self) -> Vec<PhaseEntry<'_>> {
        let mut entries = Vec::new();
        for &index in &self.order {
            let phase = &self.dag[index];
            let is_sure_to_run = phase.condition.is_none()
                && phase.if_needs != IfNeeds::Failed
                && phase.allow_failure != AllowFailure::Always;
            let needs = self.needs(index).into_iter();
            entries.push(PhaseEntry {
                path: phase.id.clone(),
                phase,
                needs: needs.map(|need| self.dag[need].id.clone()).collect(),
                is_sure_to_run,
            });
            if let Action::Group(group) = &phase.action {
                for mut inner in group.graph.all_phases() {
                    inner.path = format!("{}/{}", phase.id, inner.path);
                    inner.is_sure_to_run &= is_sure_to_run;
                    entries.push(inner);
                }
            }
        }
        entries
    }

    /// The phase with this id, among those directly in the graph.
    pub fn index_of(&self, id: &str) -> Option<NodeIndex> {
        let mut indices = self.dag.node_indices();
        indices.find(|index| self.dag[*index].id == id)
    }

    /// The index and the action of its agent phase, if it has exactly one. A phase that continues
    /// the group then continues that one.
    pub fn only_agent_phase(&self) -> Option<(NodeIndex, &AgentAction)> {
        let mut agent_phases =
            self.order
                .iter()
                .filter_map(|index| match &self.dag[*index].action {
                    Action::Agent(action) => Some((*index, &**action)),
                    _ => None,
                });
        let first = agent_phases.next()?;
        agent_phases.next().is_none().then_some(first)
    }

    /// Whether it has a panel, and no agent that could write work for that to review.
    pub fn only_reviews(&self) -> bool {
        let phases = self.all_phases();
        let mut actions = phases.iter().map(|entry| &entry.phase.action);
        let is_author = |action: &Action| matches!(action, Action::Agent(_) | Action::Swarm(_));
        !actions.clone().any(is_author) && actions.any(|action| matches!(action, Action::Review(_)))
    }
}

/// A phase, as [`Graph::all_phases`] lists it.
pub struct PhaseEntry<'a> {
    /// The ids of the groups around the phase and then its own, joined by `/`.
    pub path: String,
    pub phase: &'a Phase,
    /// The ids of the siblings that it needs.
    pub needs: Vec<String>,
    /// Whether a run cannot succeed without it. That is not so if it, or a group around it, has an
    /// `if`, `if_needs: failed` or `allow_failure`.
    pub is_sure_to_run: bool,
}

/// A checked phase, with its defaults filled in.
pub struct Phase {
    pub id: String,
    pub description: Option<String>,
    /// Digest of everything in the phase's definition that could change its result.
    pub fingerprint: Digest,
    pub if_needs: IfNeeds,
    /// The `if`, when it is evaluated once for the whole phase. See also [`Each::condition`].
    pub condition: Option<Bound<Expression>>,
    pub each: Option<Each>,
    pub start_from: Option<Bound<Expression>>,
    pub retries: u32,
    pub repeat: Option<Repeat>,
    pub allow_failure: AllowFailure,
    pub propagate: bool,
    pub budget: Option<PhaseBudget>,
    pub env: Env,
    pub guard: Option<Box<Guard>>,
    pub message: Option<Bound<Template>>,
    /// Whether `message` names the phase's own result, and so is rendered once that is known.
    pub message_reads_result: bool,
    pub timeouts: Timeouts,
    /// The queue whose runners make the phase's calls. None means this machine.
    pub runs_on: Option<String>,
    /// None if the phase has the run's sandbox.
    pub sandbox: Option<PhaseSandbox>,
    /// Whether any phase continues this one's conversation.
    pub is_continued: bool,
    pub action: Action,
}

impl Phase {
    /// The length of the phase's `for_each`, if that is written out.
    pub fn listed_item_count(&self) -> Option<usize> {
        match &self.each.as_ref()?.items {
            Items::Listed(items) => Some(items.len()),
            Items::Computed(_) => None,
        }
    }

    /// The first of the phase's agents that may change files: its own, or one of its workers.
    pub fn first_writer(&self) -> Option<&AgentAction> {
        let may_write = |action: &&AgentAction| action.agent.access != Access::Read;
        match &self.action {
            Action::Agent(action) => Some(&**action).filter(may_write),
            Action::Swarm(swarm) => swarm.worker_kinds().map(|it| &it.action).find(may_write),
            _ => None,
        }
    }

    /// Whether the phase has an `if` that is evaluated for each item.
    pub fn may_skip_items(&self) -> bool {
        self.each.as_ref().is_some_and(|it| it.condition.is_some())
    }

    /// Whether the run goes on from the phase if it has failed with this conclusion.
    pub fn may_fail_with(&self, conclusion: &Conclusion) -> bool {
        match self.allow_failure {
            AllowFailure::Never => false,
            AllowFailure::IfRejected => conclusion.is_rejection(),
            AllowFailure::Always => true,
        }
    }
}

/// A phase's `for_each`, and the keys that go with it.
pub struct Each {
    pub items: Items,
    /// The variable that holds the item: `item`, or the value of `as`.
    pub name: String,
    /// The `if`, when it names the item or its index and so is evaluated for each item.
    pub condition: Option<Bound<Expression>>,
    pub max_parallel: Option<u32>,
    pub sequential: bool,
}

/// A list that is written out, or that an expression gives during the run.
pub enum Items {
    Listed(Vec<Value>),
    Computed(Bound<Expression>),
}

/// A phase's `repeat`.
pub struct Repeat {
    pub until: Bound<Expression>,
    pub max: u32,
    /// Whether `until` reads how the pass ended. If so, `until` decides what follows a failed pass.
    pub until_reads_outcome: bool,
}

/// The time limits that a workflow sets. None means the default.
#[derive(Clone, Copy, Default)]
pub struct Timeouts {
    pub total: Option<Duration>,
    pub idle: Option<Duration>,
    pub wait_for_reset: Duration,
}

impl Timeouts {
    /// The limits of a command, which by default may go without output for any time.
    pub fn for_command(self) -> Limits {
        Limits {
            total: self.total.unwrap_or(DEFAULT_TIMEOUT),
            idle: self.idle,
        }
    }

    /// The limits of an agent's call.
    pub fn for_agent(self) -> Limits {
        Limits {
            idle: self.idle.or(Some(DEFAULT_AGENT_IDLE_TIMEOUT)),
            ..self.for_command()
        }
    }
}
