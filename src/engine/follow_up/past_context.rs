//! Builds again the context in which a finished unit ran, so that its templates can be rendered.
//!
//! It reads the journal and runs no phase, since a follow-up must never cause one to be redone.

use std::rc::Rc;

use serde_json::Value;

use crate::engine::context::{Context, GraphConclusions};
use crate::engine::{Abort, Engine};
use crate::language::plan::{Action, Graph, Phase, PhaseRef};
use crate::model::task::Task;
use crate::model::{CommitId, Segment, UnitPath};

/// A finished unit's phase, with the variables, the `env` and the `guard` that it had.
pub struct PastContext<'a> {
    pub phase: &'a Phase,
    /// Its path is the follow-up's.
    pub context: Context,
}

impl<'a> Engine<'a> {
    /// A context in which templates can name each phase of `graph`, as it ran in the unit `holder`.
    pub(super) fn with_finished_graph(
        &self,
        mut context: Context,
        graph: &Graph,
        holder: &UnitPath,
    ) -> Context {
        let state = self.journal.state();
        let conclusion_of = |phase: &Phase| state.conclusion(&holder.phase(&phase.id)).cloned();
        let conclusions: Vec<_> = graph.dag.node_weights().map(conclusion_of).collect();
        context.scope.graphs.push(Rc::new(GraphConclusions {
            path: holder.clone(),
            conclusions: conclusions.into(),
        }));
        context
    }

    /// `own` is the follow-up's context. In a swarm, `task` takes the place of a worker's task.
    pub(super) async fn past_context(
        &self,
        own: &Context,
        unit: &UnitPath,
        task: &Task,
    ) -> Result<PastContext<'a>, Abort> {
        let is_gone = || Abort::Fail(format!("the workflow no longer has `{}`", unit.public()));
        let mut context = own.clone();
        let mut phase: Option<&Phase> = None;
        let mut path = UnitPath::default();
        for segment in unit.segments() {
            match (segment, phase) {
                (Segment::Phase(id), around) => {
                    let graph = match around.map(|around| (around, &around.action)) {
                        None => &self.plan.graph,
                        Some((around, Action::Group(group))) => {
                            context = self.with_past_settings(context, around, &path).await?;
                            if let Some(callee) = &group.callee {
                                let start = self.past_start(&path);
                                let inside = self.callee_context(&context, callee, start.as_ref());
                                context = inside.await?;
                            }
                            &group.graph
                        }
                        Some(_) => return Err(is_gone()),
                    };
                    let index = graph.index_of(id).ok_or_else(is_gone)?;
                    let depth = context.scope.graphs.len();
                    context = self.with_finished_graph(context, graph, &path);
                    context.scope.phase = Some(PhaseRef { depth, index });
                    context.calls.queue.clone_from(&graph.dag[index].runs_on);
                    context.calls.sandbox.clone_from(&graph.dag[index].sandbox);
                    phase = Some(&graph.dag[index]);
                }
                (Segment::Item(index), Some(phase)) => {
                    let each = phase.each.as_ref().ok_or_else(is_gone)?;
                    let item = self.past_item(&path, index).ok_or_else(is_gone)?;
                    context = context.with_variable(&each.name, item);
                    context = context.with_variable("index", index.into());
                }
                (Segment::Pass(number), _) => {
                    let previous = path.pass(number.saturating_sub(1));
                    context = context.with_variable("iteration", number.into());
                    context.scope.previous_pass =
                        self.journal.state().conclusion(&previous).cloned();
                }
                _ => {}
            }
            path = path.join(segment);
        }

        let phase = phase.ok_or_else(is_gone)?;
        if let Some(swarm) = self.journal.state().swarms.get(unit) {
            context = context.with_variable("task", task.public().into());
            context = context.with_variable("queue", swarm.queue_at(u64::MAX));
        }
        let context = self.with_past_settings(context, phase, unit).await?;
        Ok(PastContext { phase, context })
    }

    async fn with_past_settings(
        &self,
        context: Context,
        phase: &Phase,
        unit: &UnitPath,
    ) -> Result<Context, Abort> {
        let start = self.past_start(unit);
        self.with_phase_settings(context, phase, start.as_ref())
            .await
    }

    /// The commit that a finished unit started from.
    pub(super) fn past_start(&self, unit: &UnitPath) -> Option<CommitId> {
        self.journal.state().conclusion(unit)?.result.start.clone()
    }

    fn past_item(&self, phase: &UnitPath, index: usize) -> Option<Value> {
        let state = self.journal.state();
        let (item, _) = state.conclusion(phase)?.result.items.as_ref()?.get(index)?;
        Some(item.clone())
    }
}
