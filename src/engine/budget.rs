//! Stops a run before it spends more than it may.

use super::context::Context;
use super::control::Stop;
use super::{Engine, Halt};
use crate::compile::plan::{Action, Phase, Review};
use crate::runner::Request;
use crate::store::Event;
use crate::text;

impl Engine<'_> {
    /// Stops the run, letting calls in flight finish, if this call may not start.
    pub(super) fn afford(&self, request: &Request) -> Result<(), Halt> {
        let (state, is_agent) = (self.journal.state(), request.work.model().is_some());
        let budget = state.budget();
        let (spent, worked) = (state.usage.cost_usd.unwrap_or(0.0), state.time_worked());
        let (what, flag) = if is_agent && state.agent_calls >= budget.calls() {
            (text::count(budget.calls() as usize, "agent call"), "calls")
        } else if let Some(usd) = budget
            .usd
            .filter(|usd| spent > *usd || (is_agent && spent >= *usd))
        {
            (
                format!("{} ({} spent)", text::dollars(usd), text::dollars(spent)),
                "usd",
            )
        } else if let Some(time) = budget.time.filter(|time| worked >= *time) {
            (humantime::format_duration(time).to_string(), "time")
        } else {
            return Ok(());
        };
        self.control.stop(
            Stop::AfterCalls,
            &format!("it reached its budget of {what}; resume it with a larger --budget-{flag}"),
        );
        Err(Halt::Stopped)
    }

    pub(super) fn warn_of_fan_out(
        &self,
        context: &Context,
        phase: &Phase,
        items: usize,
    ) -> Result<(), Halt> {
        let is_new = self
            .journal
            .state()
            .units
            .get(&context.path.item(0))
            .is_none();
        self.warn_of_calls(
            context,
            if is_new {
                items * fewest_calls(&phase.action)
            } else {
                0
            },
        )
    }

    pub(super) fn warn_of_calls(&self, context: &Context, needed: usize) -> Result<(), Halt> {
        let (made, allowed) = (
            self.journal.state().agent_calls,
            self.journal.state().budget().calls(),
        );
        if needed > 0 && made as usize + needed > allowed as usize {
            let message = format!(
                "`{}` needs at least {needed} agent calls, so the run will stop at its budget of {allowed} (`budget.calls`)",
                context.path.public()
            );
            self.record(Event::Notice { message })?;
        }
        Ok(())
    }
}

pub fn fewest_seats(review: Option<&Review>) -> usize {
    review
        .filter(|review| review.skip_paths.is_empty())
        .map_or(0, |review| review.seats.len())
}

fn fewest_calls(action: &Action) -> usize {
    match action {
        Action::Agent(action) => 1 + fewest_seats(action.review.as_deref()),
        Action::Review(review) => fewest_seats(Some(review)),
        Action::Group(group) => {
            let sure = group
                .graph
                .dag
                .node_weights()
                .filter(|phase| phase.condition.is_none() && phase.each.is_none());
            sure.map(|phase| fewest_calls(&phase.action)).sum()
        }
        _ => 0,
    }
}
