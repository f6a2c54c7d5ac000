//! Which phases and variables can be named at the place that the compiler has reached.

use std::collections::{HashMap, HashSet};

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, VisitMap, Visitable};

use super::shape::Shape;
use crate::language::plan::{Agent, PhaseRef};
use crate::language::workflow::phase::Phase;
use crate::loading::forms::Named;
use crate::loading::help::Help;
use crate::loading::node::At;

/// The names that flow defines in templates and expressions, apart from `item`.
pub const RESERVED_NAMES: [&str; 8] = [
    "inputs",
    "phases",
    "run",
    "index",
    "iteration",
    "previous",
    "task",
    "queue",
];

/// Each suggestion looks at every phase, so a file with thousands of mistakes gets only this many.
const MAX_SUGGESTIONS: usize = 100;

/// How many of a phase's direct needs are looked at before the whole graph is searched.
const MAX_NEEDS_SCANNED: usize = 16;

/// A node for each sibling phase, and an edge from each need to the phase that needs it.
pub type NeedsGraph = DiGraph<(), ()>;

/// The phases and variables that are in scope.
#[derive(Default)]
pub struct Scope<'a> {
    /// The graphs around the current place, outermost first.
    pub frames: Vec<Frame<'a>>,
    /// `item`, `index`, `iteration` and the like, innermost last.
    pub variables: Vec<Variable>,
    /// The phase whose `until` or `message` is being compiled, where it may name its own result.
    pub may_name_itself: Option<PhaseRef>,
    /// Whether an enclosing phase has a mistake that may hide the definition of a variable.
    pub may_lack_variables: bool,
    /// Whether such a mistake may hide an `as`, whose variable can have any name.
    pub may_lack_any_name: bool,
    /// Whether anything in the swarm that is being compiled has named `queue`.
    pub reads_queue: bool,
    suggestion_count: usize,
}

/// A name that an enclosing phase defines.
pub struct Variable {
    pub name: String,
    pub shape: Shape,
}

impl Scope<'_> {
    pub fn push_variable(&mut self, name: &str, shape: Shape) {
        let name = name.to_owned();
        self.variables.push(Variable { name, shape });
    }

    /// The shape of the innermost variable with this name.
    pub fn variable(&self, name: &str) -> Option<&Shape> {
        let found = self.variables.iter().rfind(|known| known.name == name)?;
        Some(&found.shape)
    }

    /// The phase that is being compiled.
    pub fn current_phase(&self) -> PhaseRef {
        let depth = self.frames.len() - 1;
        let index = self.frames[depth].current.unwrap_or_default();
        PhaseRef { depth, index }
    }

    /// The phases with this id, visible or not, innermost first.
    pub fn phases_named(&self, id: &str) -> Vec<PhaseRef> {
        let mut phases = Vec::new();
        for (depth, frame) in self.frames.iter().enumerate().rev() {
            if let Some(index) = frame.find(id) {
                phases.push(PhaseRef { depth, index });
            }
        }
        phases
    }

    /// Whether the phase has a result at the current place.
    pub fn is_visible(&mut self, phase: PhaseRef) -> bool {
        self.may_name_itself == Some(phase) || self.frames[phase.depth].has_ended(phase.index)
    }

    /// Every visible phase, with its id. Inner phases come later, and so hide outer ones.
    pub fn visible_phases(&mut self) -> Vec<(String, PhaseRef)> {
        let mut visible = Vec::new();
        for depth in 0..self.frames.len() {
            let phases = self.frames[depth].phases;
            for (position, id) in phases.0.keys().enumerate() {
                let index = NodeIndex::new(position);
                let phase = PhaseRef { depth, index };
                if self.is_visible(phase) {
                    visible.push((id.clone(), phase));
                }
            }
        }
        visible
    }

    /// The help for an id that no phase has.
    pub fn suggest_phase<'n>(&mut self, id: &str, known: impl Iterator<Item = &'n str>) -> Help {
        self.suggestion_count += 1;
        if self.suggestion_count > MAX_SUGGESTIONS {
            return "check the phase's id".into();
        }
        Help::for_name(id, known)
    }
}

/// A graph of sibling phases that is being compiled.
pub struct Frame<'a> {
    pub phases: &'a Named<Phase>,
    /// The cursor at `phases`.
    pub at: At<'a>,
    pub needs: NeedsGraph,
    /// The phase that is being compiled. None once all are, so that `outputs` and `until` see all.
    pub current: Option<NodeIndex>,
    /// The phases whose `needs` may have a mistake.
    pub with_broken_needs: Vec<NodeIndex>,
    /// The agent of each agent phase so far, for the phases that continue its conversation.
    pub agents: HashMap<NodeIndex, Agent>,
    /// The phases whose conversation is continued.
    pub continued: HashSet<NodeIndex>,
    /// The phases whose `note` something reads.
    pub with_note_read: HashSet<NodeIndex>,
    /// The `outputs` of the workflow that each phase calls, where they are known.
    pub callee_outputs: HashMap<NodeIndex, Shape>,
    /// A cache of the phases that can be reached from each phase.
    descendants: HashMap<NodeIndex, <NeedsGraph as Visitable>::Map>,
}

/// A phase as it is written in the file.
pub struct WrittenPhase<'a> {
    pub id: &'a str,
    pub phase: &'a Phase,
    pub at: At<'a>,
}

impl<'a> Frame<'a> {
    /// A frame whose graph has a node for each phase, and no edges yet.
    pub fn new(phases: &'a Named<Phase>, at: At<'a>) -> Self {
        let mut needs = NeedsGraph::new();
        for _ in 0..phases.0.len() {
            needs.add_node(());
        }
        Self {
            phases,
            at,
            needs,
            current: None,
            with_broken_needs: Vec::new(),
            agents: HashMap::new(),
            continued: HashSet::new(),
            with_note_read: HashSet::new(),
            callee_outputs: HashMap::new(),
            descendants: HashMap::new(),
        }
    }

    pub fn find(&self, id: &str) -> Option<NodeIndex> {
        self.phases.0.get_index_of(id).map(NodeIndex::new)
    }

    pub fn written(&self, index: NodeIndex) -> WrittenPhase<'a> {
        let entry = self.phases.0.get_index(index.index());
        let (id, phase) = entry.expect("indices come from this frame");
        let at = self.at.key(id);
        WrittenPhase { id, phase, at }
    }

    /// Whether `phase` is sure to have ended when the current phase starts.
    fn has_ended(&mut self, phase: NodeIndex) -> bool {
        match self.current {
            Some(current) => phase != current && self.has_path(phase, current),
            None => true,
        }
    }

    /// Whether a mistake in the `needs` of `phase`, or of an ancestor, may hide some ancestors.
    pub fn may_lack_ancestors(&mut self, phase: NodeIndex) -> bool {
        let mut broken = self.with_broken_needs.clone().into_iter();
        broken.any(|other| self.has_path(other, phase))
    }

    /// Whether `from` is `to`, or one of its ancestors.
    pub fn has_path(&mut self, from: NodeIndex, to: NodeIndex) -> bool {
        let needs = &self.needs;
        // Most references are to a direct need, which takes no search.
        let direct = needs.neighbors_directed(to, Direction::Incoming);
        if direct.take(MAX_NEEDS_SCANNED).any(|need| need == from) {
            return true;
        }
        let reached = self.descendants.entry(from).or_insert_with(|| {
            let mut search = Dfs::new(needs, from);
            while search.next(needs).is_some() {}
            search.discovered
        });
        reached.is_visited(&to)
    }
}
