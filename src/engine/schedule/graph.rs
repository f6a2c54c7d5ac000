//! Schedules sibling phases. Each starts the moment that its needs have ended.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use petgraph::graph::NodeIndex;

use super::phase::NeedsOutcome;
use crate::base::text;
use crate::engine::commits::distinct;
use crate::engine::context::{Context, GraphConclusions};
use crate::engine::halt::Halts;
use crate::engine::{Engine, Halt};
use crate::language::plan::{Action, Graph, Phase, PhaseRef};
use crate::model::{Caveat, CommitId, Conclusion};

/// What a graph came to, once all of its phases have ended.
pub struct GraphOutcome {
    /// A context that comes after every phase of the graph, and can name each.
    pub context: Context,
    /// The commits that make up the graph's work, not yet merged.
    pub passed_on: Vec<CommitId>,
    /// Which phases failed the graph, if any did.
    pub failure: Option<String>,
    pub caveats: Vec<Caveat>,
}

/// A phase that has ended.
pub struct EndedPhase<'a> {
    index: NodeIndex,
    pub phase: &'a Phase,
    pub conclusion: Rc<Conclusion>,
}

impl EndedPhase<'_> {
    /// Whether the phase failed, and its `allow_failure` does not cover that.
    pub fn fails_its_graph(&self) -> bool {
        self.conclusion.has_failed() && !self.phase.may_fail_with(&self.conclusion)
    }
}

impl Engine<'_> {
    /// Runs a graph whose first phases start from `heads`. The future is boxed because a phase may
    /// hold another graph.
    pub(in crate::engine) fn run_graph<'a>(
        &'a self,
        outer: &'a Context,
        graph: &'a Graph,
        heads: &'a [CommitId],
    ) -> LocalBoxFuture<'a, Result<GraphOutcome, Halt>> {
        Box::pin(async move {
            let conclusions = Rc::new(GraphConclusions {
                path: outer.path.clone(),
                conclusions: vec![None; graph.dag.node_count()].into(),
            });
            let mut context = outer.clone();
            context.scope.graphs.push(conclusions.clone());
            self.run_phases(&context, &conclusions, graph, heads)
                .await?;
            self.runner.release(&conclusions.holder());
            let phases = ended_phases(graph, &conclusions, &graph.order);
            Ok(outcome_of(context, graph, &phases))
        })
    }

    /// Runs every phase whose needs come to an end. A halt holds up only the phases that need it.
    async fn run_phases(
        &self,
        context: &Context,
        conclusions: &GraphConclusions,
        graph: &Graph,
        heads: &[CommitId],
    ) -> Result<(), Halt> {
        let run_once = async |index: NodeIndex| {
            let needs = ended_phases(graph, conclusions, &graph.needs(index));
            let phase = &graph.dag[index];
            let context = phase_context(context, index, phase, &needs);
            let heads = if needs.is_empty() {
                heads.to_vec()
            } else {
                distinct(needs.iter().flat_map(|need| &need.conclusion.passed_on))
            };
            let needs = NeedsOutcome::of(&needs);
            Box::pin(self.run_phase(context, phase, &heads, needs)).await
        };
        let run = async |index: NodeIndex| {
            loop {
                let ended = run_once(index).await;
                let revised = self.phase_sent_back_by(&graph.dag[index], context);
                let (Err(Halt::Waiting), Some(revised)) = (&ended, revised) else {
                    return (index, ended);
                };
                match run_once(revised).await {
                    Ok(ended) => {
                        conclusions.conclusions.borrow_mut()[revised.index()] = Some(ended)
                    }
                    Err(halt) => return (index, Err(halt)),
                }
            }
        };
        let mut running = FuturesUnordered::new();
        let mut unmet_needs = Vec::new();
        for index in graph.dag.node_indices() {
            let count = graph.needs(index).len();
            unmet_needs.push(count);
            if count == 0 {
                running.push(run(index));
            }
        }
        let mut halts = Halts::default();
        while let Some((index, ended)) = running.next().await {
            match ended {
                Ok(ended) => conclusions.conclusions.borrow_mut()[index.index()] = Some(ended),
                Err(halt) => {
                    halts.add(halt);
                    continue;
                }
            }
            let mut dependants: Vec<NodeIndex> = graph.dag.neighbors(index).collect();
            dependants.sort();
            for dependant in dependants {
                unmet_needs[dependant.index()] -= 1;
                if unmet_needs[dependant.index()] == 0 {
                    running.push(run(dependant));
                }
            }
        }
        halts.into_result()
    }

    /// The sibling that a question's answer has opened again, to be revised.
    fn phase_sent_back_by(&self, phase: &Phase, context: &Context) -> Option<NodeIndex> {
        let Action::Question(question) = &phase.action else {
            return None;
        };
        let revised = question.revises.as_ref()?;
        let path = context.path.phase(&revised.id);
        let is_open = self.journal.state().conclusion(&path).is_none();
        is_open.then_some(revised.phase.index)
    }
}

/// Those of the phases at `indices` that have ended, in that order.
fn ended_phases<'a>(
    graph: &'a Graph,
    conclusions: &GraphConclusions,
    indices: &[NodeIndex],
) -> Vec<EndedPhase<'a>> {
    let conclusions = conclusions.conclusions.borrow();
    let ended = |&index: &NodeIndex| {
        Some(EndedPhase {
            index,
            phase: &graph.dag[index],
            conclusion: conclusions[index.index()].clone()?,
        })
    };
    indices.iter().filter_map(ended).collect()
}

fn phase_context(
    outer: &Context,
    index: NodeIndex,
    phase: &Phase,
    needs: &[EndedPhase],
) -> Context {
    let mut context = outer.at(outer.path.phase(&phase.id));
    let depth = context.scope.graphs.len() - 1;
    context.scope.phase = Some(PhaseRef { depth, index });
    for need in needs {
        context = context.after(&need.conclusion);
    }
    context
}

fn outcome_of(mut context: Context, graph: &Graph, phases: &[EndedPhase]) -> GraphOutcome {
    let mut caveats = Vec::new();
    for ended in phases {
        context = context.after(&ended.conclusion);
        for caveat in &ended.conclusion.result.caveats {
            caveats.push(caveat.inside(&ended.phase.id));
        }
    }
    // A phase's work reaches the result through the phases that need it, unless they all start from
    // somewhere else.
    let is_last = |ended: &&EndedPhase| {
        let mut dependants = graph.dag.neighbors(ended.index);
        dependants.all(|dependant| graph.dag[dependant].start_from.is_some())
    };
    let last_phases = phases.iter().filter(is_last);
    GraphOutcome {
        context,
        passed_on: distinct(last_phases.flat_map(|ended| &ended.conclusion.passed_on)),
        failure: describe_failures(phases),
        caveats,
    }
}

fn describe_failures(phases: &[EndedPhase]) -> Option<String> {
    let failed: Vec<_> = phases.iter().filter(|it| it.fails_its_graph()).collect();
    match failed.as_slice() {
        [] => None,
        [only] => {
            let error = only.conclusion.error_in_one_line();
            Some(format!("`{}` failed: {error}", only.phase.id))
        }
        many => {
            let names = many.iter().map(|ended| format!("`{}`", ended.phase.id));
            Some(format!("{} failed", text::list(names, 5)))
        }
    }
}
