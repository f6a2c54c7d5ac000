//! Where in the plan some work is, and what it can see from there.

use std::cell::RefCell;
use std::rc::Rc;

use serde::Serialize;
use serde_json::Value;

use crate::compile::plan::PhaseRef;
use crate::digest::Digest;
use crate::git::CommitId;
use crate::runner::Site;
use crate::store::{Carry, Conclusion, StepKey, UnitPath};

/// The conclusions of one run of a graph, by phase.
pub struct Level {
    pub path: UnitPath,
    pub conclusions: RefCell<Vec<Option<Rc<Conclusion>>>>,
}

#[derive(Clone, Default)]
pub struct Context {
    pub path: UnitPath,
    pub levels: Vec<Rc<Level>>,
    /// The phase that this is, or is a part of.
    pub phase: Option<PhaseRef>,
    /// While `until` is tested: the pass that has just ended, which stands for its phase.
    pub pass: Option<(PhaseRef, Rc<Conclusion>)>,
    /// Inside a called workflow, its inputs.
    pub inputs_of_callee: Option<Rc<serde_json::Map<String, Value>>>,
    /// The place of the workflow's folder in the plan's `dirs`.
    pub workflow: usize,
    /// The queue whose runners make its calls.
    pub queue: Option<String>,
    /// `item`, `index` and `iteration`, innermost last.
    pub variables: Vec<(String, Rc<Value>)>,
    /// The id of the swarm's task that this is for.
    pub task: Option<String>,
    pub previous: Option<Rc<Conclusion>>,
    pub env: Rc<Vec<(String, String)>>,
    /// Stands for everything that came before.
    pub upstream: Digest,
    pub epoch: u64,
    /// Whether a failure on record is to be tried again.
    pub retry: bool,
    /// It, or a phase around it, has `allow_failure`.
    pub may_fail: bool,
    pub near: Option<Site>,
    /// It carries on work that has begun.
    pub is_follow_up: bool,
    /// Where a repeated agent phase began, which is where its reviews begin too.
    pub loop_start: Option<CommitId>,
    pub inputs: Digest,
    pub generation: u32,
    /// The event that set this unit going.
    pub started_seq: u64,
    /// The failure that this unit picks up from.
    pub prior: Option<Rc<Conclusion>>,
}

impl Context {
    pub fn root(retry: bool) -> Self {
        Self {
            retry,
            ..Self::default()
        }
    }

    pub fn at(&self, path: UnitPath) -> Self {
        Self {
            path,
            ..self.clone()
        }
    }

    pub fn after(mut self, earlier: &Conclusion) -> Self {
        self.upstream = Digest::of(&(&self.upstream, &earlier.digest));
        self.epoch = self.epoch.max(earlier.epoch);
        self.near = earlier.site.or(self.near);
        self
    }

    pub fn with_variable(mut self, name: &str, value: Value) -> Self {
        self.upstream = Digest::of(&(&self.upstream, name, &value));
        self.variables.push((name.to_owned(), Rc::new(value)));
        self
    }

    pub fn conclusion(&self, phase: PhaseRef) -> Option<Rc<Conclusion>> {
        match &self.pass {
            Some((repeated, pass)) if *repeated == phase => Some(pass.clone()),
            _ => self
                .levels
                .get(phase.depth)?
                .conclusions
                .borrow()
                .get(phase.index.index())?
                .clone(),
        }
    }

    /// What the failure before left to pick up, if nothing about this unit has changed since.
    pub fn unchanged_carry(&self) -> Option<&Carry> {
        self.prior
            .as_ref()
            .filter(|prior| prior.inputs == self.inputs)?
            .carry
            .as_ref()
    }

    /// Stands for the files that a call finds: its commit or, without isolation, all that came before.
    pub fn files(&self, start: Option<&CommitId>) -> String {
        start
            .map_or(self.upstream.as_str(), CommitId::as_str)
            .to_owned()
    }

    pub fn step(&self, name: &str, inputs: &impl Serialize) -> StepKey {
        StepKey::new(&self.path, self.generation, name, &(self.epoch, inputs))
    }
}

impl Level {
    /// Holds worktrees for conversations that later phases of this graph will continue.
    pub fn holder(&self) -> String {
        format!("{}/", self.path)
    }
}
