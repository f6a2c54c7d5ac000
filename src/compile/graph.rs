//! Builds the graph of sibling phases from their `needs`.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use petgraph::Direction;
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, VisitMap, Visitable};

use super::Compiler;
use super::phase::Inherited;
use super::plan::{Agent, Graph};
use crate::text;
use crate::workflow::diagnostic::Code;
use crate::workflow::forms::Named;
use crate::workflow::node::At;
use crate::workflow::phase::Phase;

const MAX_PHASES: usize = 20_000;
const MAX_LEVELS: usize = 64;

type Needs = DiGraph<(), ()>;

/// A graph that is being compiled, and the place in it that the compiler has reached.
pub struct Frame<'a> {
    pub phases: &'a Named<Phase>,
    pub at: At<'a>,
    needs: Needs,
    /// None once all are done, when `outputs` and `until` see every one.
    pub current: Option<NodeIndex>,
    /// Phases whose `needs` has a mistake, so that what they and their dependants can see is not known.
    unsure: Vec<NodeIndex>,
    descendants: HashMap<NodeIndex, <Needs as Visitable>::Map>,
    pub agents: HashMap<NodeIndex, Agent>,
    pub continued: HashSet<NodeIndex>,
    /// The names of the `outputs` of each called workflow.
    pub called_outputs: HashMap<NodeIndex, Vec<String>>,
}

impl<'a> Frame<'a> {
    pub fn find(&self, id: &str) -> Option<NodeIndex> {
        self.phases.0.get_index_of(id).map(NodeIndex::new)
    }

    pub fn phase(&self, index: NodeIndex) -> (&'a str, &'a Phase, At<'a>) {
        let (id, phase) = self
            .phases
            .0
            .get_index(index.index())
            .expect("indices come from this frame");
        (id, phase, self.at.key(id))
    }

    pub fn sees(&mut self, other: NodeIndex) -> bool {
        self.current
            .is_none_or(|current| other != current && self.leads_to(other, current))
    }

    pub fn is_unsure(&mut self) -> bool {
        self.current.is_some_and(|current| {
            self.unsure
                .clone()
                .into_iter()
                .any(|phase| self.leads_to(phase, current))
        })
    }

    pub fn leads_to(&mut self, from: NodeIndex, to: NodeIndex) -> bool {
        let needs = &self.needs;
        if needs
            .neighbors_directed(to, Direction::Incoming)
            .take(16)
            .any(|need| need == from)
        {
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

impl<'a> Compiler<'a> {
    /// Compiles the phases, and leaves their frame on the scope for the `outputs` that follow.
    pub(super) fn enter_graph(
        &mut self,
        phases: &'a Named<Phase>,
        at: At<'a>,
        inherited: &Inherited,
    ) -> Graph {
        let mut frame = Frame {
            phases,
            at,
            needs: Needs::new(),
            current: None,
            unsure: Vec::new(),
            descendants: HashMap::new(),
            agents: HashMap::new(),
            continued: HashSet::new(),
            called_outputs: HashMap::new(),
        };
        (0..phases.0.len()).for_each(|_| _ = frame.needs.add_node(()));
        let was_within_limit = self.whole.phase_count <= MAX_PHASES;
        self.whole.phase_count += phases.0.len();
        if self.whole.phase_count > MAX_PHASES || self.scope.frames.len() >= MAX_LEVELS {
            if was_within_limit {
                let message = format!(
                    "the workflow is over the limit of 20,000 phases or {MAX_LEVELS} levels"
                );
                self.diagnostics
                    .error(Code::Limit, at.key_place(), message)
                    .help("use `for_each`, or split it");
            }
            self.scope.frames.push(frame);
            return Graph::default();
        }
        self.link(&mut frame);
        self.report_cycles(&mut frame);
        let order = written_order_by_needs(&frame.needs);
        let depth = self.scope.frames.len();
        self.scope.frames.push(frame);
        let mut compiled = HashMap::new();
        for &index in &order {
            self.scope.frames[depth].current = Some(index);
            let (id, phase, at) = self.scope.frames[depth].phase(index);
            compiled.insert(index, self.phase(id, phase, at, inherited));
        }
        let frame = &mut self.scope.frames[depth];
        frame.current = None;
        let finish = |index, _: &()| {
            let phase = compiled
                .remove(&index)
                .expect("the order holds every phase");
            super::plan::Phase {
                is_continued: frame.continued.contains(&index),
                ..phase
            }
        };
        Graph {
            dag: frame.needs.map(finish, |_, ()| ()),
            order,
        }
    }

    fn link(&mut self, frame: &mut Frame<'a>) {
        for index in frame.needs.node_indices() {
            let (id, phase, at) = frame.phase(index);
            let mut is_sure = at.dropped().is_empty();
            let mut linked = HashSet::new();
            for (position, need) in phase.needs.iter().flat_map(|needs| &needs.0).enumerate() {
                match frame.find(need) {
                    Some(need) if linked.insert(need) => _ = frame.needs.add_edge(need, index, ()),
                    Some(_) => {}
                    None if frame.at.lost(need) => is_sure = false,
                    None => {
                        is_sure = false;
                        let help = if self
                            .scope
                            .frames
                            .iter()
                            .any(|outer| outer.find(need).is_some())
                        {
                            format!(
                                "`needs` names siblings only: put `needs: [{need}]` on the group"
                            )
                        } else if need.contains([',', ' ']) {
                            format!(
                                "write a list: [{}]",
                                need.split([',', ' '])
                                    .filter(|id| !id.is_empty())
                                    .collect::<Vec<_>>()
                                    .join(", ")
                            )
                        } else {
                            self.suggest_phase(
                                need,
                                frame
                                    .phases
                                    .0
                                    .keys()
                                    .map(String::as_str)
                                    .filter(|other| *other != id),
                            )
                        };
                        let place = at.key("needs").item(position).place();
                        self.diagnostics
                            .error(Code::UnknownPhase, place, format!("unknown phase `{need}`"))
                            .help(help);
                    }
                }
            }
            frame.unsure.extend((!is_sure).then_some(index));
        }
    }

    /// Each suggestion looks at every phase, so a file with thousands of mistakes gets only so many.
    pub(super) fn suggest_phase<'n>(
        &mut self,
        name: &str,
        known: impl Iterator<Item = &'n str>,
    ) -> String {
        self.scope.suggestions += 1;
        if self.scope.suggestions > 100 {
            "check the phase's id".to_owned()
        } else {
            text::suggest(name, known)
        }
    }

    fn report_cycles(&mut self, frame: &mut Frame<'a>) {
        for component in kosaraju_scc(&frame.needs) {
            let Some(&first) = component.iter().min() else {
                continue;
            };
            let mut needs = frame.needs.neighbors_directed(first, Direction::Incoming);
            let Some(need) = needs.find(|need| component.contains(need)) else {
                continue;
            };
            let (_, way_back) =
                astar(&frame.needs, first, |node| node == need, |_| 1, |_| 0).unwrap_or_default();
            let path: Vec<_> = [first]
                .iter()
                .chain(way_back.iter().rev())
                .map(|&node| frame.phase(node).0)
                .collect();
            let (_, phase, at) = frame.phase(first);
            let position = phase
                .needs
                .iter()
                .flat_map(|needs| &needs.0)
                .position(|name| name == frame.phase(need).0);
            let place = at.key("needs").item(position.unwrap_or(0)).place();
            self.diagnostics
                .error(
                    Code::Cycle,
                    place,
                    format!(
                        "phases need each other in a cycle: {}",
                        text::abridge(&path.join(" -> "), 600)
                    ),
                )
                .help("remove one of these needs; to loop, use `repeat`");
            frame.unsure.push(first);
        }
    }
}

/// A topological order that keeps to the written one where it can. Phases in a cycle come last.
fn written_order_by_needs(needs: &Needs) -> Vec<NodeIndex> {
    let mut waiting: Vec<usize> = needs
        .node_indices()
        .map(|phase| needs.neighbors_directed(phase, Direction::Incoming).count())
        .collect();
    let mut ready: BinaryHeap<_> = needs
        .node_indices()
        .filter(|phase| waiting[phase.index()] == 0)
        .map(Reverse)
        .collect();
    let mut order = Vec::new();
    while let Some(Reverse(phase)) = ready.pop() {
        order.push(phase);
        for dependant in needs.neighbors(phase) {
            waiting[dependant.index()] -= 1;
            ready.extend((waiting[dependant.index()] == 0).then_some(Reverse(dependant)));
        }
    }
    order.extend(
        needs
            .node_indices()
            .filter(|phase| waiting[phase.index()] > 0),
    );
    order
}
