//! A phase's modifiers, from the outside in: needs, `if`, items, tries, passes, and then the action.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::context::Context;
use super::{Abort, Engine, Halt};
use crate::compile::plan::{Action, Bound, Phase, Repeat};
use crate::git::CommitId;
use crate::store::{Carry, Conclusion, PhaseStatus};
use crate::template::Expression;
use crate::text;
use crate::workflow::phase::IfNeeds;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// How a phase's needs ended.
pub struct Needs {
    pub any_failed: bool,
    /// The first that failed without `allow_failure`, or was blocked.
    pub obstacle: Option<String>,
}

impl Engine<'_> {
    pub(super) async fn run_phase(
        &self,
        mut context: Context,
        phase: &Phase,
        heads: &[CommitId],
        needs: Needs,
    ) -> Result<Rc<Conclusion>, Halt> {
        // A failure that the run moved past is final.
        context.retry &= !phase.allow_failure;
        context.may_fail |= phase.allow_failure;
        context.queue.clone_from(&phase.runs_on);
        let body = async |context: &Context| {
            match (phase.if_needs, needs.obstacle) {
                (IfNeeds::Succeeded, Some(obstacle)) => {
                    let mut blocked = Conclusion::failed(obstacle, heads);
                    blocked.result.status = PhaseStatus::Blocked;
                    return Ok(blocked);
                }
                (IfNeeds::Failed, _) if !needs.any_failed => {
                    return Ok(Conclusion::with_status(PhaseStatus::Skipped, heads));
                }
                _ => {}
            }
            if !self.holds(context, phase.condition.as_ref()).await? {
                return Ok(Conclusion::with_status(PhaseStatus::Skipped, heads));
            }
            let mut conclusion = match &phase.each {
                Some(each) => Box::pin(self.run_items(context, phase, each, heads)).await?,
                None => Box::pin(self.run_once(context, phase, heads)).await?,
            };
            if !phase.propagate {
                conclusion.flows = heads.to_vec();
            }
            Ok(conclusion)
        };
        self.unit(context, &phase.fingerprint, heads, body).await
    }

    pub(super) async fn holds(
        &self,
        context: &Context,
        test: Option<&Bound<Expression>>,
    ) -> Result<bool, Abort> {
        let Some(test) = test else { return Ok(true) };
        match Box::pin(self.evaluate(context, test)).await? {
            Value::Bool(holds) => Ok(holds),
            other => Err(Abort::Fail(format!(
                "`{}` gives {}, not true or false",
                test.code.text,
                text::headline(&other.to_string(), 80)
            ))),
        }
    }

    /// The phase itself, or one item of it.
    pub(super) async fn run_once(
        &self,
        context: &Context,
        phase: &Phase,
        heads: &[CommitId],
    ) -> Result<Conclusion, Abort> {
        let start = match &phase.start_from {
            Some(expression) => Box::pin(self.chosen_start(context, expression)).await?,
            None => Box::pin(self.start_of(context, heads)).await?,
        };
        // Thousands of phases may be waiting at once, so what few of them need is boxed.
        match phase.retries {
            0 => self.run_passes(context, phase, start.as_ref()).await,
            _ => Box::pin(self.run_tries(context, phase, start)).await,
        }
    }

    async fn run_tries(
        &self,
        context: &Context,
        phase: &Phase,
        start: Option<CommitId>,
    ) -> Result<Conclusion, Abort> {
        let mut number = 1;
        loop {
            let is_last = number > phase.retries;
            let mut attempt = context.at(context.path.attempt(number));
            attempt.is_follow_up |= number > 1;
            if number > 1 && !self.journal.state().units.contains_key(&attempt.path) {
                self.control
                    .back_off((FIRST_BACKOFF * 2_u32.pow((number - 2).min(8))).min(LONGEST_BACKOFF))
                    .await?;
            }
            // Only the try that failed the phase is tried again by a resume.
            attempt.retry &= is_last
                || self
                    .journal
                    .state()
                    .conclusion(&attempt.path)
                    .is_some_and(|ended| ended.is_hopeless);
            let body = async |context: &Context| {
                Box::pin(self.run_passes(context, phase, start.as_ref())).await
            };
            let conclusion = self
                .unit(attempt, &phase.fingerprint, start.as_slice(), body)
                .await?;
            if is_last || !conclusion.has_failed() || conclusion.is_hopeless {
                return Ok(Conclusion {
                    carry: None,
                    ..Conclusion::clone(&conclusion)
                });
            }
            number += 1;
        }
    }

    async fn chosen_start(
        &self,
        context: &Context,
        expression: &Bound<Expression>,
    ) -> Result<Option<CommitId>, Abort> {
        let Some(repo) = self
            .repo
            .filter(|_| self.journal.state().origin.base.is_some())
        else {
            return Err(Abort::Fail(
                "`start_from` needs commits, and this run has no isolation".to_owned(),
            ));
        };
        let value = self.evaluate(context, expression).await?;
        let resolve = async || repo.resolve(value.as_str().unwrap_or_default()).await;
        let commit = self
            .step(context.step("start_from", &value), resolve)
            .await?;
        let not_a_commit = || {
            Abort::Fail(format!(
                "`start_from` gives {}, which is not a commit",
                text::headline(&value.to_string(), 80)
            ))
        };
        commit.map(Some).ok_or_else(not_a_commit)
    }

    async fn run_passes(
        &self,
        context: &Context,
        phase: &Phase,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        match &phase.repeat {
            Some(repeat) => Box::pin(self.run_loop(context, phase, repeat, start)).await,
            None => Ok(self.run_action(context, phase, start).await?.0),
        }
    }

    async fn run_loop(
        &self,
        context: &Context,
        phase: &Phase,
        repeat: &Repeat,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let before = match context.unchanged_carry() {
            Some(Carry::Passes(passes)) => *passes,
            _ => 0,
        };
        let (mut head, mut last, mut number) = (start.cloned(), None::<Rc<Conclusion>>, 0);
        let last = loop {
            number += 1;
            let mut pass = context
                .at(context.path.pass(number))
                .with_variable("iteration", number.into());
            pass = last.iter().fold(pass, |pass, last| pass.after(last));
            pass.is_follow_up |= last.is_some();
            pass.previous = last;
            pass.loop_start = start
                .filter(|_| matches!(phase.action, Action::Agent(_)))
                .cloned();
            // A failed pass that `until` judged was moved past.
            let judged = self
                .journal
                .state()
                .conclusion(&pass.path)
                .map(|ended| ended.until.is_some());
            pass.retry &= !judged.unwrap_or(repeat.judges_failure);
            let body = async |context: &Context| {
                Box::pin(self.run_pass(context, phase, repeat, head.as_ref())).await
            };
            let ended = self
                .unit(pass, &phase.fingerprint, head.as_slice(), body)
                .await?;
            if ended.until != Some(false) || number >= before + repeat.max {
                break ended;
            }
            head = ended.result.commit.clone().or(head);
            last = Some(ended);
        };
        let mut conclusion = Conclusion {
            until: None,
            carry: Some(Carry::Passes(before)),
            ..Conclusion::clone(&last)
        };
        let result = &mut conclusion.result;
        (result.start, result.commit, result.changed) =
            (start.cloned(), result.commit.take().or(head), None);
        if last.until == Some(false) {
            let passes = if number == 1 {
                "1 pass".to_owned()
            } else {
                format!("{number} passes")
            };
            (result.status, result.error) = (
                PhaseStatus::Failed,
                Some(format!(
                    "`{}` did not hold after {passes} (`repeat.max`)",
                    repeat.until.code.text
                )),
            );
            conclusion.carry = Some(Carry::Passes(number));
        }
        if conclusion.has_failed() && !matches!(phase.action, Action::Group(_) | Action::Swarm(_)) {
            conclusion.flows = start.into_iter().cloned().collect();
        }
        Ok(conclusion)
    }

    async fn run_pass(
        &self,
        context: &Context,
        phase: &Phase,
        repeat: &Repeat,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let (mut conclusion, mut inside) = self.run_action(context, phase, start).await?;
        if conclusion.has_failed() && (!repeat.judges_failure || conclusion.is_hopeless) {
            return Ok(conclusion);
        }
        if let (Some(repo), Some(range)) = (self.repo, conclusion.result.range()) {
            conclusion.result.changed = Some(repo.changed(&range).await?);
        }
        conclusion.result.cost_usd = self
            .journal
            .state()
            .units
            .get(&context.path)
            .and_then(|unit| unit.cost_usd);
        inside.pass = context
            .phase
            .map(|repeated| (repeated, Rc::new(conclusion.clone())));
        match self.holds(&inside, Some(&repeat.until)).await {
            Ok(holds) => conclusion.until = Some(holds),
            Err(Abort::Fail(why)) => {
                (conclusion.result.status, conclusion.result.error) =
                    (PhaseStatus::Failed, Some(why))
            }
            Err(halt) => return Err(halt),
        }
        Ok(conclusion)
    }
}
