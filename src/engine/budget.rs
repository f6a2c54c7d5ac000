//! Stops a run, or fails a phase, before it spends more than it may.

use super::context::Context;
use super::control::Stop;
use super::{Engine, Halt};
use crate::base::text;
use crate::language::plan::{Action, Phase, Review};
use crate::language::workflow::phase::PhaseBudget;
use crate::model::{
    CallId, Failure, FailureKind, Request, UnitPath, describe_dollars, unpriced_harness_warning,
};
use crate::store::RunState;

/// The `budget` of a phase, as it applies to that phase or to one of its items.
#[derive(Clone)]
pub struct UnitBudget {
    pub limits: PhaseBudget,
    pub path: UnitPath,
    /// The event with which the unit last started. Only later calls count, so a resume that tries
    /// the unit again gives it the whole budget again, as it does with rounds.
    pub started_seq: u64,
}

impl UnitBudget {
    /// The limit that leaves no room for another call to an agent, if one does.
    fn reached_limit(&self, state: &RunState) -> Option<String> {
        let mut agent_calls = 0;
        let mut usd = 0.0;
        let latest_first = state.calls.values().rev();
        for call in latest_first.take_while(|call| call.seq > self.started_seq) {
            // A call that is still queued counts, or calls side by side could all pass the limit.
            let may_cost = call.outcome.is_none() || call.has_run();
            if may_cost && call.request.work.model().is_some() && call.path.is_in(&self.path) {
                agent_calls += 1;
                usd += call.cost_usd().unwrap_or(0.0);
            }
        }
        if let Some(limit) = self.limits.calls.filter(|limit| agent_calls >= *limit) {
            return Some(text::count(limit as usize, "agent call"));
        }
        let limit = self.limits.usd.filter(|limit| usd >= *limit)?;
        Some(describe_dollars(limit, usd))
    }
}

impl Engine<'_> {
    /// Stops the run if the budget has no room for this call. The running calls finish.
    pub(super) fn ensure_within_budget(&self, request: &Request) -> Result<(), Halt> {
        let state = self.journal.state();
        let spent = state.spent_until(self.journal.now());
        let is_agent = request.work.model().is_some();
        let shared = self
            .control
            .shared_budget
            .borrow()
            .clone()
            .filter(|_| is_agent);
        let own_reason = state.budget().why_exceeded(&spent, is_agent);
        let Some(reason) = own_reason.or_else(|| shared?.why_exceeded()) else {
            return Ok(());
        };
        self.control.stop(Stop::AfterCalls, &reason);
        Err(Halt::Stopped)
    }

    /// The failure of a call to an agent for which the budget of a phase or an item has no room.
    pub(super) fn over_unit_budget(&self, context: &Context, request: &Request) -> Option<Failure> {
        request.work.model()?;
        let state = self.journal.state();
        context.budgets.iter().find_map(|budget| {
            let limit = budget.reached_limit(&state)?;
            let message = format!("`{}` reached its `budget` of {limit}", budget.path.public());
            Some(Failure::new(FailureKind::Budget, message))
        })
    }

    /// Warns once for each harness, if a run with a limit in dollars gets an answer with no cost. At
    /// the run's start flow cannot always tell that.
    pub(super) fn warn_if_unpriced(&self, id: CallId) -> Result<(), Halt> {
        let warning = {
            let state = self.journal.state();
            let shared = self.control.shared_budget.borrow();
            let has_dollars =
                state.budget().usd.is_some() || shared.as_ref().is_some_and(|it| it.has_dollars());
            let call = state
                .calls
                .get(&id)
                .filter(|call| has_dollars && call.has_succeeded());
            let unpriced =
                call.filter(|call| call.cost_usd().is_none() && state.run_spec.mock.is_none());
            let model = unpriced.and_then(|call| call.request.work.model());
            let warning = model.map(|model| unpriced_harness_warning(&model.harness));
            warning.filter(|it| !state.notices.iter().any(|notice| notice.starts_with(it)))
        };
        warning.map_or(Ok(()), |warning| self.notice(warning))
    }

    /// Warns if a phase is about to begin more items than the budget has calls for.
    pub(super) fn warn_of_too_many_items(
        &self,
        context: &Context,
        phase: &Phase,
        items: usize,
    ) -> Result<(), Halt> {
        let first_item = context.path.item(0);
        if self.journal.state().units.contains_key(&first_item) {
            return Ok(());
        }
        self.warn_of_too_many_calls(context, items * fewest_calls(&phase.action))
    }

    /// Warns if the budget has no room for `needed` more calls to agents.
    pub(super) fn warn_of_too_many_calls(
        &self,
        context: &Context,
        needed: usize,
    ) -> Result<(), Halt> {
        let made = self.journal.state().agent_calls as usize;
        let allowed = self.journal.state().budget().calls() as usize;
        if needed == 0 || made + needed <= allowed {
            return Ok(());
        }
        let phase = context.path.public();
        self.notice(format!(
            "`{phase}` needs at least {needed} agent calls, \
             so the run will stop at its budget of {allowed} (`budget.calls`)"
        ))
    }
}

/// The fewest calls that a review can take. One with `skip_paths` may take none.
pub fn fewest_review_calls(review: Option<&Review>) -> usize {
    match review {
        Some(review) if review.skip_paths.is_empty() => review.seats.len(),
        _ => 0,
    }
}

/// The fewest calls to agents with which an action can succeed.
fn fewest_calls(action: &Action) -> usize {
    match action {
        Action::Agent(action) => 1 + fewest_review_calls(action.review.as_deref()),
        Action::Review(review) => fewest_review_calls(Some(review)),
        Action::Group(group) => {
            let phases = group.graph.dag.node_weights();
            phases
                .filter(|phase| phase.condition.is_none() && phase.each.is_none())
                .map(|phase| fewest_calls(&phase.action))
                .sum()
        }
        Action::Command(_) | Action::Question(_) | Action::Swarm(_) => 0,
    }
}
