//! Decides whether a phase runs, and which commit it starts from.

use std::rc::Rc;

use serde_json::Value;

use super::graph::EndedPhase;
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::{Abort, Engine, Halt};
use crate::language::plan::{Bound, Phase};
use crate::language::workflow::phase::{AllowFailure, IfNeeds};
use crate::model::{CommitId, Conclusion, PhaseStatus, StepKey};
use crate::template::Expression;

/// How a phase's needs ended.
#[derive(Default)]
pub struct NeedsOutcome {
    /// Whether any need was blocked or failed, with `allow_failure` or without.
    any_failed: bool,
    /// A message about the first need that was blocked, or failed without `allow_failure`.
    blocker: Option<String>,
}

impl NeedsOutcome {
    pub fn of(needs: &[EndedPhase]) -> Self {
        let mut outcome = Self::default();
        for need in needs {
            let id = &need.phase.id;
            let is_blocked = need.conclusion.result.status == PhaseStatus::Blocked;
            outcome.any_failed |= is_blocked || need.conclusion.has_failed();
            if is_blocked {
                outcome.blocker.get_or_insert(format!("`{id}` was blocked"));
            } else if need.fails_its_graph() {
                outcome.blocker.get_or_insert(format!("`{id}` failed"));
            }
        }
        outcome
    }
}

impl Engine<'_> {
    /// Runs a phase whose needs have ended and have passed on `heads`.
    pub(super) async fn run_phase(
        &self,
        mut context: Context,
        phase: &Phase,
        heads: &[CommitId],
        needs: NeedsOutcome,
    ) -> Result<Rc<Conclusion>, Halt> {
        context.may_fail |= phase.allow_failure == AllowFailure::Always;
        let earlier = self.journal.state().conclusion(&context.path).cloned();
        let has_allowed_failure = earlier.is_some_and(|it| phase.may_fail_with(&it));
        // Later phases were built on an allowed failure, so a resume leaves it as it is.
        if phase.allow_failure == AllowFailure::Always || has_allowed_failure {
            context.retries_failure = false;
        }
        context.calls.queue.clone_from(&phase.runs_on);
        let body = async |context: &Context| {
            if let (IfNeeds::Succeeded, Some(blocker)) = (phase.if_needs, needs.blocker) {
                return Ok(Conclusion::blocked(blocker, heads));
            }
            let has_no_failure_to_handle = phase.if_needs == IfNeeds::Failed && !needs.any_failed;
            if has_no_failure_to_handle || !self.holds(context, phase.condition.as_ref()).await? {
                return Ok(Conclusion::with_status(PhaseStatus::Skipped, heads));
            }
            let mut conclusion = match &phase.each {
                Some(each) => Box::pin(self.run_items(context, phase, each, heads)).await?,
                None => Box::pin(self.run_once(context, phase, heads)).await?,
            };
            if !phase.propagate {
                conclusion.passed_on = heads.to_vec();
            }
            conclusion.may_fail = phase.may_fail_with(&conclusion);
            Ok(conclusion)
        };
        self.run_unit(context, &phase.fingerprint, heads, body)
            .await
    }

    /// Whether a condition is true. It is true if there is none.
    pub(super) async fn holds(
        &self,
        context: &Context,
        condition: Option<&Bound<Expression>>,
    ) -> Result<bool, Abort> {
        let Some(condition) = condition else {
            return Ok(true);
        };
        match Box::pin(self.evaluate(context, condition)).await? {
            Value::Bool(holds) => Ok(holds),
            other => Err(Abort::Fail(format!(
                "`{}` gives {}, not true or false",
                condition.code.text,
                text::headline(&other.to_string(), 80)
            ))),
        }
    }

    /// Runs a phase that has no list, or one item of a phase that has.
    pub(super) async fn run_once(
        &self,
        context: &Context,
        phase: &Phase,
        heads: &[CommitId],
    ) -> Result<Conclusion, Abort> {
        let with_budget = phase
            .budget
            .map(|limits| Box::new(context.clone().with_budget(Some(limits))));
        let context = with_budget.as_deref().unwrap_or(context);
        // Thousands of phases may be waiting at once, so the futures that few of them need are
        // boxed.
        let start = match &phase.start_from {
            Some(expression) => Some(Box::pin(self.resolve_start_from(context, expression)).await?),
            None => Box::pin(self.start_of(context, heads)).await?,
        };
        match phase.retries {
            0 => self.run_passes(context, phase, start.as_ref()).await,
            _ => Box::pin(self.run_tries(context, phase, start)).await,
        }
    }

    async fn resolve_start_from(
        &self,
        context: &Context,
        expression: &Bound<Expression>,
    ) -> Result<CommitId, Abort> {
        let is_isolated = self.journal.state().origin.base.is_some();
        let (Some(history), true) = (self.history, is_isolated) else {
            let error = "`start_from` needs commits, and this run has no isolation";
            return Err(Abort::Fail(error.to_owned()));
        };
        let revision = self.evaluate(context, expression).await?;
        let resolve = async || history.resolve(revision.as_str().unwrap_or_default()).await;
        let step = StepKey::start_from(context.step_owner(), &revision);
        self.run_step(step, resolve).await?.ok_or_else(|| {
            let shown = text::headline(&revision.to_string(), 80);
            Abort::Fail(format!("`start_from` gives {shown}, which is not a commit"))
        })
    }
}
