//! `repeat`: runs a phase's action again from its last commit, until a condition holds.

use std::rc::Rc;

use indexmap::IndexSet;

use crate::engine::context::Context;
use crate::engine::{Abort, Engine};
use crate::language::plan::{Action, Phase, Repeat};
use crate::model::{CommitId, Conclusion, ResumePoint};

/// Whether an action is a group or a swarm, whose phases or tasks each succeed or fail separately.
/// A pass of an agent or a panel instead judges all of the work again.
fn has_independent_parts(action: &Action) -> bool {
    matches!(action, Action::Group(_) | Action::Swarm(_))
}

impl Engine<'_> {
    /// Runs a phase's action once, or as often as its `repeat` says.
    pub(super) async fn run_passes(
        &self,
        context: &Context,
        phase: &Phase,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        match &phase.repeat {
            Some(repeat) => Box::pin(self.run_loop(context, phase, repeat, start)).await,
            None => Ok(self.run_action(context, phase, start).await?.conclusion),
        }
    }

    async fn run_loop(
        &self,
        context: &Context,
        phase: &Phase,
        repeat: &Repeat,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        // A resume of a loop that ran out of passes gets `repeat.max` more.
        let earlier_passes = match context.unit.unchanged_resume_point() {
            Some(ResumePoint::Passes(passes)) => *passes,
            _ => 0,
        };
        let mut head = start.cloned();
        let mut previous = None;
        let mut number = 0;
        let mut caveats = IndexSet::new();
        let last = loop {
            number += 1;
            let mut pass = self.pass_context(context, repeat, number, previous);
            pass.loop_start = match phase.action {
                Action::Agent(_) => start.cloned(),
                _ => None,
            };
            let body = async |context: &Context| {
                Box::pin(self.run_pass(context, phase, repeat, head.as_ref())).await
            };
            let ended = self
                .run_unit(pass, &phase.fingerprint, head.as_slice(), body)
                .await?;
            head = ended.result.commit.clone().or(head);
            if ended.until != Some(false) || number >= earlier_passes + repeat.max {
                break ended;
            }
            if has_independent_parts(&phase.action) {
                caveats.extend(ended.result.caveats.clone());
            }
            previous = Some(ended);
        };
        caveats.extend(last.result.caveats.clone());

        let mut conclusion = Conclusion::clone(&last);
        conclusion.until = None;
        conclusion.resume_point = Some(ResumePoint::Passes(earlier_passes));
        conclusion.result.start = start.cloned();
        conclusion.result.commit = head;
        conclusion.result.changed = None;
        conclusion.result.caveats = Vec::from_iter(caveats);
        if last.until == Some(false) {
            conclusion.fail(out_of_passes(phase, repeat, number));
            conclusion.resume_point = Some(ResumePoint::Passes(number));
        }
        if conclusion.has_failed() && !has_independent_parts(&phase.action) {
            conclusion.passed_on = Vec::from_iter(start.cloned());
        }
        Ok(conclusion)
    }

    fn pass_context(
        &self,
        context: &Context,
        repeat: &Repeat,
        number: u32,
        previous: Option<Rc<Conclusion>>,
    ) -> Context {
        let mut pass = context.at(context.path.pass(number));
        pass = pass.with_variable("iteration", number.into());
        if let Some(previous) = &previous {
            pass = pass.after(previous);
            pass.calls.is_follow_up = true;
        }
        pass.scope.previous_pass = previous;
        // If `until` judged a failed pass, the loop went on from it, so a resume leaves it as it
        // is.
        let is_judged_by_until = match self.journal.state().conclusion(&pass.path) {
            Some(ended) => ended.until.is_some(),
            None => repeat.until_reads_outcome,
        };
        pass.retries_failure &= !is_judged_by_until;
        pass
    }

    /// Runs the action, and then tests `until`.
    async fn run_pass(
        &self,
        context: &Context,
        phase: &Phase,
        repeat: &Repeat,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let action = self.run_action(context, phase, start).await?;
        let mut conclusion = action.conclusion;
        if conclusion.has_failed() && (!repeat.until_reads_outcome || conclusion.is_permanent) {
            return Ok(conclusion);
        }
        // `until` may read these two, which are otherwise filled in only when the unit ends.
        if let (Some(history), Some(range)) = (self.history, conclusion.result.range()) {
            conclusion.result.changed = Some(history.changed(&range.from, &range.to).await?);
        }
        conclusion.result.cost_usd = self.journal.state().cost_of(&context.path);
        let mut until_context = action.until_context;
        let repeated_phase = context.scope.phase;
        until_context.scope.ended_pass = repeated_phase.zip(Some(Rc::new(conclusion.clone())));
        match self.holds(&until_context, Some(&repeat.until)).await {
            Ok(holds) => conclusion.until = Some(holds),
            Err(Abort::Fail(why)) => conclusion.fail(why),
            Err(halt) => return Err(halt),
        }
        Ok(conclusion)
    }
}

/// The phase's description comes first, since whoever runs a shared workflow may not know what its
/// expression means.
fn out_of_passes(phase: &Phase, repeat: &Repeat, number: u32) -> String {
    let until = &repeat.until.code.text;
    let passes = if number == 1 { "pass" } else { "passes" };
    let error = format!("`{until}` did not hold after {number} {passes} (`repeat.max`)");
    match &phase.description {
        Some(description) => format!("\"{}\" was not achieved: {error}", description.trim()),
        None => error,
    }
}
