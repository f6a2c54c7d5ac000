//! Builds the graph of sibling phases from their `needs`.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use petgraph::Direction;
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::NodeIndex;

use super::Compiler;
use super::phase::Inherited;
use super::scope::{Frame, NeedsGraph, WrittenPhase};
use crate::base::text;
use crate::language::plan::{Action, Graph};
use crate::language::workflow::phase::Phase;
use crate::loading::diagnostic::Code;
use crate::loading::forms::Named;
use crate::loading::help::Help;
use crate::loading::node::At;

const MAX_PHASES: usize = 20_000;
const MAX_LEVELS: usize = 64;

impl<'a> Compiler<'a> {
    /// Compiles the phases, and leaves their frame in scope for the `outputs` that follow.
    pub(super) fn enter_graph(
        &mut self,
        phases: &'a Named<Phase>,
        at: At<'a>,
        inherited: &Inherited,
    ) -> Graph {
        let mut frame = Frame::new(phases, at);
        if !self.count_against_limits(phases.0.len(), at) {
            self.scope.frames.push(frame);
            return Graph::default();
        }
        self.add_edges(&mut frame);
        self.report_cycles(&mut frame);
        let order = topological_order(&frame.needs);
        let depth = self.scope.frames.len();
        self.scope.frames.push(frame);

        let mut compiled = HashMap::new();
        for &index in &order {
            self.scope.frames[depth].current = Some(index);
            let WrittenPhase { id, phase, at } = self.scope.frames[depth].written(index);
            self.note_start_of_phase(id, at);
            compiled.insert(index, self.phase(id, phase, at, inherited));
            self.note_end_of_phase();
        }

        let frame = &mut self.scope.frames[depth];
        frame.current = None;
        let take_phase = |index, _: &()| {
            let mut phase = compiled
                .remove(&index)
                .expect("the order holds every phase");
            phase.is_continued = frame.continued.contains(&index);
            if let Action::Question(question) = &mut phase.action {
                question.is_note_read = frame.with_note_read.contains(&index);
            }
            phase
        };
        let dag = frame.needs.map(take_phase, |_, ()| ());
        Graph { dag, order }
    }

    /// Counts one more graph's phases, and returns whether the workflow is still within its limits.
    fn count_against_limits(&mut self, phase_count: usize, at: At) -> bool {
        let is_already_reported = self.shared.phase_count > MAX_PHASES;
        self.shared.phase_count += phase_count;
        if self.shared.phase_count <= MAX_PHASES && self.scope.frames.len() < MAX_LEVELS {
            return true;
        }
        if !is_already_reported {
            let message =
                format!("the workflow is over the limit of 20,000 phases or {MAX_LEVELS} levels");
            self.diagnostics
                .error(Code::Limit, at.key_place(), message)
                .help("use `for_each`, or split it");
        }
        false
    }

    /// Adds an edge for each need, and reports the needs that name no sibling.
    fn add_edges(&mut self, frame: &mut Frame<'a>) {
        for index in frame.needs.node_indices() {
            let WrittenPhase { id, phase, at } = frame.written(index);
            self.offer_needs(written_needs(phase), id, frame);
            let mut is_broken = !at.dropped().is_empty();
            let mut added = HashSet::new();
            for (position, name) in written_needs(phase).iter().enumerate() {
                if let Some(need) = frame.find(name) {
                    if added.insert(need) {
                        frame.needs.add_edge(need, index, ());
                    }
                    continue;
                }
                is_broken = true;
                if !frame.at.lost(name) {
                    let help = self.help_for_unknown_need(name, id, frame);
                    let place = at.key("needs").item(position).place();
                    self.diagnostics
                        .error(Code::UnknownPhase, place, format!("unknown phase `{name}`"))
                        .help(help);
                }
            }
            if is_broken {
                frame.with_broken_needs.push(index);
            }
        }
    }

    /// The help for the phase `id`, which needs something that is not in its frame.
    fn help_for_unknown_need(&mut self, need: &str, id: &str, frame: &Frame) -> Help {
        let is_outside_group = !self.scope.phases_named(need).is_empty();
        if is_outside_group {
            return format!("`needs` names siblings only: put `needs: [{need}]` on the group")
                .into();
        }
        if need.contains([',', ' ']) {
            let ids: Vec<_> = need.split([',', ' ']).filter(|id| !id.is_empty()).collect();
            return format!("write a list: [{}]", ids.join(", ")).into();
        }
        let ids = frame.phases.0.keys().map(String::as_str);
        self.scope
            .suggest_phase(need, ids.filter(|other| *other != id))
    }

    /// Reports one cycle for each set of phases that all need each other.
    fn report_cycles(&mut self, frame: &mut Frame<'a>) {
        let graph = &frame.needs;
        for component in kosaraju_scc(graph) {
            let Some(&first) = component.iter().min() else {
                continue;
            };
            let mut needs = graph.neighbors_directed(first, Direction::Incoming);
            let Some(need) = needs.find(|need| component.contains(need)) else {
                continue;
            };
            let shortest = astar(graph, first, |node| node == need, |_| 1, |_| 0);
            let (_, path_to_need) = shortest.unwrap_or_default();
            let WrittenPhase { id, phase, at } = frame.written(first);
            let mut cycle = vec![id];
            for &node in path_to_need.iter().rev() {
                cycle.push(frame.written(node).id);
            }

            let need_id = frame.written(need).id;
            let position = written_needs(phase).iter().position(|name| name == need_id);
            let place = at.key("needs").item(position.unwrap_or(0)).place();
            let message = format!(
                "phases need each other in a cycle: {}",
                text::abridge(&cycle.join(" -> "), 600)
            );
            self.diagnostics
                .error(Code::Cycle, place, message)
                .help("remove one of these needs; to loop, use `repeat`");
            frame.with_broken_needs.push(first);
        }
    }
}

fn written_needs(phase: &Phase) -> &[String] {
    match &phase.needs {
        Some(needs) => &needs.0,
        None => &[],
    }
}

/// A topological order that keeps to the written one where it can. Phases in a cycle come last.
fn topological_order(graph: &NeedsGraph) -> Vec<NodeIndex> {
    let mut unmet_needs = Vec::new();
    let mut ready = BinaryHeap::new();
    for phase in graph.node_indices() {
        let count = graph.neighbors_directed(phase, Direction::Incoming).count();
        unmet_needs.push(count);
        if count == 0 {
            ready.push(Reverse(phase));
        }
    }
    let mut order = Vec::new();
    while let Some(Reverse(phase)) = ready.pop() {
        order.push(phase);
        for dependant in graph.neighbors(phase) {
            unmet_needs[dependant.index()] -= 1;
            if unmet_needs[dependant.index()] == 0 {
                ready.push(Reverse(dependant));
            }
        }
    }
    let is_never_ready = |phase: &NodeIndex| unmet_needs[phase.index()] > 0;
    order.extend(graph.node_indices().filter(is_never_ready));
    order
}
