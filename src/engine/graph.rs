//! Schedules sibling phases: each starts the moment that its needs have ended.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use petgraph::graph::NodeIndex;

use super::context::{Context, Level};
use super::phase::Needs;
use super::steps::distinct;
use super::{Engine, Halt};
use crate::compile::plan::{Graph, PhaseRef};
use crate::git::CommitId;
use crate::store::{Conclusion, PhaseStatus};
use crate::text;

pub struct RanGraph {
    /// Sees every phase of the graph.
    pub context: Context,
    pub flows: Vec<CommitId>,
    /// What failed it, if anything.
    pub failure: Option<String>,
}

impl Engine<'_> {
    pub(super) fn run_graph<'a>(
        &'a self,
        outer: &'a Context,
        graph: &'a Graph,
        heads: &'a [CommitId],
    ) -> LocalBoxFuture<'a, Result<RanGraph, Halt>> {
        Box::pin(async move {
            let dag = &graph.dag;
            let level = Rc::new(Level {
                path: outer.path.clone(),
                conclusions: vec![None; dag.node_count()].into(),
            });
            let mut context = outer.clone();
            context.levels.push(level.clone());
            let halt = self.schedule(&context, &level, graph, heads).await;
            if let Some(halt) = halt {
                return Err(halt);
            }
            self.runner.release(&level.holder());

            let conclusions = level.conclusions.borrow().clone();
            let ended = || {
                graph
                    .order
                    .iter()
                    .filter_map(|&index| Some((index, conclusions[index.index()].as_deref()?)))
            };
            // A phase's work reaches the result through what needs it, unless that started somewhere else.
            let is_last = |index| {
                dag.neighbors(index)
                    .all(|next| dag[next].start_from.is_some())
            };
            let flows = distinct(
                ended()
                    .filter(|(index, _)| is_last(*index))
                    .flat_map(|(_, ended)| &ended.flows),
            );
            let failed: Vec<_> = ended()
                .filter(|(index, ended)| ended.has_failed() && !dag[*index].allow_failure)
                .collect();
            let failure = match failed.as_slice() {
                [] => None,
                [(index, only)] => Some(format!("`{}` failed: {}", dag[*index].id, why(only))),
                many => Some(format!(
                    "{} failed",
                    text::list(
                        many.iter()
                            .map(|(index, _)| format!("`{}`", dag[*index].id)),
                        5
                    )
                )),
            };
            let context = ended().fold(context, |context, (_, ended)| context.after(ended));
            Ok(RanGraph {
                context,
                flows,
                failure,
            })
        })
    }

    async fn schedule(
        &self,
        context: &Context,
        level: &Level,
        graph: &Graph,
        heads: &[CommitId],
    ) -> Option<Halt> {
        let dag = &graph.dag;
        let start = async |index: NodeIndex| {
            let mut context = context.at(context.path.phase(&dag[index].id));
            context.phase = Some(PhaseRef {
                depth: context.levels.len() - 1,
                index,
            });
            let concluded = |need: NodeIndex| {
                Some((
                    &dag[need],
                    level.conclusions.borrow()[need.index()].clone()?,
                ))
            };
            let needs: Vec<_> = graph
                .needs(index)
                .into_iter()
                .filter_map(concluded)
                .collect();
            let context = needs
                .iter()
                .fold(context, |context, (_, need)| context.after(need));
            let heads = if needs.is_empty() {
                heads.to_vec()
            } else {
                distinct(needs.iter().flat_map(|(_, need)| &need.flows))
            };
            let blocks = |need: &Conclusion| need.result.status == PhaseStatus::Blocked;
            let needs = Needs {
                any_failed: needs
                    .iter()
                    .any(|(_, need)| need.has_failed() || blocks(need)),
                obstacle: needs
                    .iter()
                    .find(|(phase, need)| {
                        (need.has_failed() && !phase.allow_failure) || blocks(need)
                    })
                    .map(|(phase, need)| {
                        format!(
                            "`{}` {}",
                            phase.id,
                            if blocks(need) {
                                "was blocked"
                            } else {
                                "failed"
                            }
                        )
                    }),
            };
            (
                index,
                Box::pin(self.run_phase(context, &dag[index], &heads, needs)).await,
            )
        };
        let mut unmet: Vec<usize> = dag
            .node_indices()
            .map(|index| graph.needs(index).len())
            .collect();
        let mut running = FuturesUnordered::new();
        for index in dag.node_indices().filter(|index| unmet[index.index()] == 0) {
            running.push(start(index));
        }
        let mut gravest = None;
        while let Some((index, ended)) = running.next().await {
            match ended {
                Err(halt) => gravest = Some(halt.or_graver(gravest)),
                Ok(conclusion) => {
                    level.conclusions.borrow_mut()[index.index()] = Some(conclusion);
                    let mut dependants: Vec<NodeIndex> = dag.neighbors(index).collect();
                    dependants.sort();
                    for dependant in dependants {
                        unmet[dependant.index()] -= 1;
                        if unmet[dependant.index()] == 0 {
                            running.push(start(dependant));
                        }
                    }
                }
            }
        }
        gravest
    }
}

/// A failure in one line.
pub fn why(conclusion: &Conclusion) -> String {
    text::headline(conclusion.result.error.as_deref().unwrap_or_default(), 600)
}
