//! Units and steps: doing something once, and finding it done on a resume.

use std::rc::Rc;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::context::Context;
use super::control::Stop;
use super::{Abort, Engine, Halt};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::git::CommitId;
use crate::store::{Conclusion, Event, PhaseStatus, StepKey};

impl Engine<'_> {
    /// Runs `body` as the unit at the context's path, unless that has ended with the same inputs.
    pub(super) async fn unit(
        &self,
        mut context: Context,
        fingerprint: &Digest,
        heads: &[CommitId],
        body: impl AsyncFnOnce(&Context) -> Result<Conclusion, Abort>,
    ) -> Result<Rc<Conclusion>, Halt> {
        let (path, recorded) = (
            context.path.clone(),
            self.journal
                .state()
                .units
                .get(&context.path)
                .cloned()
                .unwrap_or_default(),
        );
        context.epoch = context.epoch.max(recorded.redone_seq);
        let inputs = Digest::of(&(
            fingerprint,
            &context.upstream,
            heads,
            &context.env,
            context.epoch,
        ));
        let generation = match recorded.ended {
            Some(ended) if ended.has_failed() && context.retry => Some(recorded.generation + 1),
            _ if recorded.inputs != inputs => Some(recorded.generation),
            Some(ended) => return Ok(ended),
            None => None,
        };
        if let Some(generation) = generation {
            self.control.may_go_on()?;
            self.record(Event::PhaseStarted {
                path: path.clone(),
                fingerprint: fingerprint.clone(),
                inputs: inputs.clone(),
                generation,
            })?;
        }
        let unit = self
            .journal
            .state()
            .units
            .get(&path)
            .cloned()
            .unwrap_or_default();
        (context.generation, context.started_seq, context.prior) =
            (unit.generation, unit.started_seq, unit.prior);

        context.inputs = inputs.clone();

        let mut conclusion = match body(&context).await {
            Ok(conclusion) => conclusion,
            Err(Abort::Fail(error)) => Conclusion {
                is_hopeless: true,
                ..Conclusion::failed(error, heads)
            },
            Err(Abort::Halt(Halt::Broken(error))) => return Err(self.break_down(error)),
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        let result = &mut conclusion.result;
        if let (Some(repo), Some(range), None) = (self.repo, result.range(), &result.changed) {
            result.changed = Some(
                Box::pin(repo.changed(&range))
                    .await
                    .map_err(|error| self.break_down(error))?,
            );
        }
        if matches!(result.status, PhaseStatus::Succeeded | PhaseStatus::Failed) {
            (result.started_at, result.ended_at) = (unit.started_at, Some(Timestamp::now()));
            result.cost_usd = self
                .journal
                .state()
                .units
                .get(&path)
                .and_then(|unit| unit.cost_usd);
        }
        conclusion.site = conclusion.site.or(context.near);
        conclusion.epoch = conclusion.epoch.max(context.epoch);
        let seen = (
            result.status,
            &result.output,
            &result.commit,
            &conclusion.flows,
        );
        conclusion.digest = Digest::of(&(&inputs, context.generation, conclusion.epoch, seen));
        (conclusion.inputs, conclusion.may_fail) = (inputs, context.may_fail);
        let conclusion = Rc::new(conclusion);
        self.record(Event::PhaseEnded {
            path,
            conclusion: conclusion.clone(),
        })?;
        Ok(conclusion)
    }

    pub(super) fn record(&self, event: Event) -> Result<(), Halt> {
        self.journal
            .append(event)
            .map_err(|error| self.break_down(error))
    }

    /// When flow itself fails, nothing new may start, but calls in flight are worth finishing.
    pub(super) fn break_down(&self, error: Error) -> Halt {
        self.control.stop(Stop::AfterCalls, &error.to_string());
        Halt::Broken(error)
    }

    pub(super) async fn step<T: Serialize + DeserializeOwned>(
        &self,
        step: StepKey,
        work: impl AsyncFnOnce() -> Result<T>,
    ) -> Result<T, Halt> {
        let recorded = || {
            self.journal
                .state()
                .steps
                .get(&step)
                .and_then(|value| T::deserialize(value).ok())
        };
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
}

/// Each head once, in the order first met.
pub fn distinct<'a>(heads: impl Iterator<Item = &'a CommitId>) -> Vec<CommitId> {
    heads
        .cloned()
        .collect::<indexmap::IndexSet<_>>()
        .into_iter()
        .collect()
}
