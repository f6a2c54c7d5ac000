//! Decides which model `auto` stands for.

use crate::engine::Engine;
use crate::engine::context::Context;
use crate::language::plan::Agent;
use crate::model::{Failure, FailureKind, Model};

impl Engine<'_> {
    /// Why a model cannot be called now, where the context's calls are made.
    pub(super) fn obstacle(&self, context: &Context, model: &Model) -> Option<Failure> {
        self.runner.obstacle(model, context.calls.queue.as_deref())
    }

    /// The models that `auto` may stand for, best first. They are those that can be called now, or
    /// failing that, those that are only cooling down.
    pub(in crate::engine) fn auto_candidates(&self, context: &Context) -> Vec<&Model> {
        let mut callable = Vec::new();
        let mut cooling_down = Vec::new();
        for model in &self.plan.harnesses.auto {
            match self.obstacle(context, model).map(|failure| failure.kind) {
                None => callable.push(model),
                Some(FailureKind::Quota) => cooling_down.push(model),
                Some(_) => {}
            }
        }
        if callable.is_empty() {
            cooling_down
        } else {
            callable
        }
    }

    /// The agent's chain, with `auto` replaced by `choice`, or else by the best candidate.
    pub(in crate::engine) fn resolve_chain(
        &self,
        context: &Context,
        agent: &Agent,
        choice: Option<&Model>,
    ) -> Vec<Model> {
        let resolve = |model: &Model| {
            if !model.is_auto() {
                return Some(model.clone());
            }
            // With no candidate, the first of all is called, so that its failure says what to
            // install.
            let chosen = choice
                .or_else(|| self.auto_candidates(context).first().copied())
                .or(self.plan.harnesses.auto.first())?;
            let effort = model.effort.clone().or(chosen.effort.clone());
            Some(Model {
                effort,
                ..chosen.clone()
            })
        };
        agent.chain.iter().filter_map(resolve).collect()
    }
}
