//! A plan's phases, and what they have in common.

use std::time::Duration;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Bound, Env};
use crate::digest::Digest;
use crate::template::{Expression, Template};
use crate::workflow::phase::IfNeeds;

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
        let mut needs: Vec<_> = self
            .dag
            .neighbors_directed(phase, Direction::Incoming)
            .collect();
        needs.sort();
        needs
    }

    /// Every phase's path and needs, each phase after those that it needs.
    pub fn outline(&self) -> Vec<(String, Vec<String>)> {
        let mut all = Vec::new();
        for &index in &self.order {
            let phase = &self.dag[index];
            all.push((
                phase.id.clone(),
                self.needs(index)
                    .into_iter()
                    .map(|need| self.dag[need].id.clone())
                    .collect(),
            ));
            if let Action::Group(group) = &phase.action {
                all.extend(
                    group
                        .graph
                        .outline()
                        .into_iter()
                        .map(|(path, needs)| (format!("{}/{path}", phase.id), needs)),
                );
            }
        }
        all
    }

    /// Every phase, those in groups too, with its path and whether it is sure to be reached.
    pub fn walk(&self) -> Vec<(String, &Phase, bool)> {
        let mut all = Vec::new();
        for phase in self.order.iter().map(|&index| &self.dag[index]) {
            let is_sure = phase.condition.is_none()
                && phase.if_needs != IfNeeds::Failed
                && !phase.allow_failure;
            all.push((phase.id.clone(), phase, is_sure));
            if let Action::Group(group) = &phase.action {
                let inner = group.graph.walk().into_iter();
                all.extend(inner.map(|(path, inner, sure)| {
                    (format!("{}/{path}", phase.id), inner, sure && is_sure)
                }));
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
        Limits {
            total: self.total.unwrap_or(Duration::from_secs(3600)),
            idle: self.idle,
        }
    }

    pub fn for_agent(self) -> Limits {
        Limits {
            idle: self.idle.or(Some(Duration::from_secs(15 * 60))),
            ..self.for_command()
        }
    }
}

/// One process's deadlines.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub total: Duration,
    pub idle: Option<Duration>,
}
