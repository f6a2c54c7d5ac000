//! Does work once, and finds it done on a resume.
//!
//! A *unit* is one run of a phase, or of one of its items, tries or passes. The resolution of a
//! conflict and the landing are units too. A *step* is one thing that a unit does, such as a call
//! or a merge.

use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::context::{Context, StartedUnit};
use super::control::Stop;
use super::{Abort, Engine, Halt};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::model::digests::{self, UnitInputs};
use crate::model::{CommitId, Conclusion, Event, PhaseStatus, StepKey, UnitPath};
use crate::store::Unit;

/// What to do about a unit, given what the journal has of it.
enum UnitDecision {
    /// It has ended with the same inputs.
    Reuse(Rc<Conclusion>),
    /// An earlier engine started it with the same inputs.
    GoOn,
    Start {
        generation: u32,
    },
}

fn decide_about_unit(recorded: Unit, inputs: &Digest, retries_failure: bool) -> UnitDecision {
    let generation = recorded.generation;
    match recorded.ended {
        Some(ended) if ended.has_failed() && retries_failure => UnitDecision::Start {
            generation: generation + 1,
        },
        _ if recorded.inputs != *inputs => UnitDecision::Start { generation },
        Some(ended) => UnitDecision::Reuse(ended),
        None => UnitDecision::GoOn,
    }
}

impl Engine<'_> {
    /// Runs `body` as the unit at the context's path, unless that has ended with the same inputs.
    ///
    /// `fingerprint` is the digest of its definition, and `heads` are the commits it starts from.
    pub(super) async fn run_unit(
        &self,
        mut context: Context,
        fingerprint: &Digest,
        heads: &[CommitId],
        body: impl AsyncFnOnce(&Context) -> Result<Conclusion, Abort>,
    ) -> Result<Rc<Conclusion>, Halt> {
        if let Some(ended) = self.start_unit(&mut context, fingerprint, heads)? {
            return Ok(ended);
        }
        let conclusion = match body(&context).await {
            Ok(conclusion) => conclusion,
            Err(Abort::Fail(error)) => Conclusion {
                is_permanent: true,
                ..Conclusion::failed(error, heads)
            },
            Err(Abort::Halt(Halt::Error(error))) => return Err(self.stop_for_error(error)),
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        Box::pin(self.end_unit(context, conclusion)).await
    }

    fn recorded_unit(&self, path: &UnitPath) -> Unit {
        let state = self.journal.state();
        state.units.get(path).cloned().unwrap_or_default()
    }

    /// Journals the unit's start and fills in `context.unit`. If the unit need not run, this gives
    /// its conclusion.
    fn start_unit(
        &self,
        context: &mut Context,
        fingerprint: &Digest,
        heads: &[CommitId],
    ) -> Result<Option<Rc<Conclusion>>, Halt> {
        let recorded = self.recorded_unit(&context.path);
        context.epoch = context.epoch.max(recorded.redone_seq);
        let inputs = UnitInputs {
            fingerprint,
            upstream: &context.upstream,
            heads,
            env: &context.calls.env,
            epoch: context.epoch,
        };
        let inputs = inputs.digest();
        let retries_failure = context.retries_failure && !context.passes_over(&context.path);
        match decide_about_unit(recorded, &inputs, retries_failure) {
            UnitDecision::Reuse(ended) => return Ok(Some(ended)),
            UnitDecision::GoOn => {}
            UnitDecision::Start { generation } => {
                self.control.ensure_not_stopping()?;
                self.record(Event::PhaseStarted {
                    path: context.path.clone(),
                    fingerprint: fingerprint.clone(),
                    inputs: inputs.clone(),
                    generation,
                    item: context.item_name.clone(),
                    item_count: context.item_count,
                })?;
            }
        }
        let started = self.recorded_unit(&context.path);
        context.unit = StartedUnit {
            inputs,
            generation: started.generation,
            started_seq: started.started_seq,
            earlier_failure: started.prior,
        };
        Ok(None)
    }

    /// Adds to a conclusion what every unit has in common, and journals it.
    async fn end_unit(
        &self,
        context: Context,
        mut conclusion: Conclusion,
    ) -> Result<Rc<Conclusion>, Halt> {
        let result = &mut conclusion.result;
        if result.changed.is_none()
            && let Some(history) = self.history
            && let Some(range) = result.range()
        {
            let changed = history.changed(&range.from, &range.to).await;
            result.changed = Some(changed.map_err(|error| self.stop_for_error(error))?);
        }
        if matches!(result.status, PhaseStatus::Succeeded | PhaseStatus::Failed) {
            let unit = self.recorded_unit(&context.path);
            result.started_at = unit.started_at;
            result.ended_at = Some(self.journal.now());
            result.cost_usd = unit.cost_usd;
        }
        conclusion.worktree_id = conclusion.worktree_id.or(context.calls.preferred_worktree);
        conclusion.epoch = conclusion.epoch.max(context.epoch);
        conclusion.inputs = context.unit.inputs;
        conclusion.may_fail |= context.may_fail;
        conclusion.digest = digests::of_conclusion(&conclusion, context.unit.generation);
        let conclusion = Rc::new(conclusion);
        self.record(Event::PhaseEnded {
            path: context.path,
            conclusion: conclusion.clone(),
        })?;
        Ok(conclusion)
    }

    /// The result of a step that is no call. It comes from the journal, or else from doing `work`.
    pub(super) async fn run_step<T: Serialize + DeserializeOwned>(
        &self,
        step: StepKey,
        work: impl AsyncFnOnce() -> Result<T>,
    ) -> Result<T, Halt> {
        let recorded = || T::deserialize(self.journal.state().steps.get(&step)?).ok();
        if let Some(value) = recorded() {
            return Ok(value);
        }
        let value = work().await?;
        // Two phases may have asked for the same join at once. Both must get the first one made.
        if let Some(value) = recorded() {
            return Ok(value);
        }
        let json = serde_json::to_value(&value).map_err(|error| Error::new(error.to_string()))?;
        self.record(Event::StepDone { step, value: json })?;
        Ok(value)
    }

    /// Journals an event, and stops the run if that fails.
    pub(super) fn record(&self, event: Event) -> Result<(), Halt> {
        self.journal
            .append(event)
            .map_err(|error| self.stop_for_error(error))
    }

    /// Journals a message for the user.
    pub(super) fn notice(&self, message: String) -> Result<(), Halt> {
        self.record(Event::Notice { message })
    }

    /// As [`notice`](Self::notice), for a message that a resume would come to again.
    pub(super) fn notice_once(&self, message: String) -> Result<(), Halt> {
        if self.journal.state().notices.contains(&message) {
            return Ok(());
        }
        self.notice(message)
    }

    /// Stops the run because flow itself has failed. The running calls are paid for, so they
    /// finish.
    pub(super) fn stop_for_error(&self, error: Error) -> Halt {
        self.control.stop(Stop::AfterCalls, &error.to_string());
        Halt::Error(error)
    }
}
