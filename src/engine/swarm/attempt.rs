//! A worker's stint on a task: from its assignment, or its return from the merge queue, until it is approved or fails.

use std::rc::Rc;

use serde_json::Value;

use super::signal::{Signal, Status};
use super::{Abort, Context, Coordinator, Halt};
use crate::engine::chain::Reply;
use crate::engine::rounds::{self, Hurdle, Job, Reading, Shortfall};
use crate::git::Range;
use crate::runner::{Keep, Role};
use crate::store::swarm::{
    Attempt, AttemptEnd, AttemptId, AttemptOutcome, Setback, Stage, SwarmEvent, TaskSource,
};
use crate::store::{Next, Rounds};
use crate::workflow::agent::Access;
use crate::{prompts, text};

impl Coordinator<'_> {
    pub(super) async fn work(&self, id: AttemptId) -> Result<(), Halt> {
        let attempt = self.state().attempt(id).clone();
        let (rounds, shortfall) = match self.stint(id, &attempt).await {
            Ok((rounds, shortfall)) => (Some(rounds), shortfall),
            Err(Abort::Fail(error)) => (
                attempt.rounds.as_deref().cloned(),
                Some(Shortfall::error(error)),
            ),
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        let (repo, base) = (self.engine.isolated()?, attempt.base.clone());
        let tip = rounds
            .as_ref()
            .and_then(|rounds| rounds.head.clone())
            .unwrap_or(base.clone());
        let end = match (shortfall, &rounds) {
            (None, Some(rounds))
                if !repo
                    .changed(&Range {
                        from: base,
                        to: tip.clone(),
                    })
                    .await?
                    .is_empty() =>
            {
                return self.record(SwarmEvent::Submitted {
                    attempt: id,
                    rounds: Rc::new(rounds.clone()),
                });
            }
            (None, _) => AttemptEnd {
                commit: None,
                ..AttemptEnd::of(AttemptOutcome::NoChanges, rounds.as_ref())
            },
            (Some(Shortfall { at, error, .. }), _) => {
                let outcome = match at {
                    Hurdle::Breakdown | Hurdle::Error => AttemptOutcome::Error,
                    Hurdle::Stuck => AttemptOutcome::Stuck,
                    Hurdle::Check if attempt.was_returned => AttemptOutcome::MergeFailed,
                    Hurdle::Conflict => AttemptOutcome::MergeFailed,
                    Hurdle::Check | Hurdle::Review => AttemptOutcome::Rejected,
                };
                let commit = Some(tip).filter(|tip| *tip != attempt.base);
                let kept_at = match &commit {
                    Some(commit) => self.ref_of(commit).await,
                    None => None,
                };
                let is_breakdown = at == Hurdle::Breakdown;
                AttemptEnd {
                    error: Some(error),
                    commit,
                    kept_at,
                    is_breakdown,
                    ..AttemptEnd::of(outcome, rounds.as_ref())
                }
            }
        };
        let is_worth_picking_up = |rounds: &Rounds| {
            !end.outcome.completes()
                && end.outcome != AttemptOutcome::Stuck
                && (rounds.done > 0 || end.commit.is_some())
        };
        let rounds = rounds.filter(is_worth_picking_up).map(Rc::new);
        self.record(SwarmEvent::AttemptEnded {
            attempt: id,
            end,
            rounds,
        })?;
        self.leave(&attempt)
    }

    /// What follows the end of an attempt.
    pub(super) fn leave(&self, attempt: &Attempt) -> Result<(), Halt> {
        self.engine.runner.release(attempt.path.as_str());
        attempt
            .task
            .as_ref()
            .map_or(Ok(()), |task| self.file_away(&task.id))
    }

    pub(super) async fn ref_of(&self, commit: &crate::git::CommitId) -> Option<String> {
        let prefix = crate::git::run_refs(&self.engine.journal.state().id);
        self.engine
            .repo?
            .ref_at(&prefix, commit)
            .await
            .ok()
            .flatten()
    }

    async fn stint(
        &self,
        id: AttemptId,
        attempt: &Attempt,
    ) -> Result<(Rounds, Option<Shortfall>), Abort> {
        let (engine, worker) = (self.engine, self.worker(attempt.worker));
        let (action, base) = (&worker.action, Some(&attempt.base));
        let task = attempt
            .task
            .as_ref()
            .map_or(Value::Null, |task| Value::Object(task.public()));
        let context = &self
            .context_at(attempt.path.clone(), attempt.seq, task)
            .await?;
        let assignment = self.assignment(context, worker, attempt).await?;
        let last_round = attempt.spare_rounds + action.max_rounds;
        let mut rounds = match &attempt.rounds {
            Some(rounds) => Rounds::clone(rounds),
            None => rounds::begin(
                context,
                action,
                &self.brief_worker(worker, attempt, &assignment).await?,
                base,
            ),
        };
        match &attempt.stage {
            Stage::Working(Some(setback)) => {
                let shortfall = self
                    .catch_up(context, attempt, setback, &mut rounds, last_round)
                    .await?;
                if shortfall.is_some() {
                    return Ok((rounds, shortfall));
                }
                rounds.gates = action.gates.clone();
            }
            _ => rounds = rounds::pick_up(rounds, action),
        }
        let by_task = || {
            attempt
                .task
                .as_ref()
                .map(|task| format!("{}: {}", task.id, text::headline(&task.summary, 100)))
        };
        let message = engine
            .commit_message(context, self.phase, base)
            .await?
            .or_else(by_task);
        let assignment = if attempt.was_returned {
            prompts::after_return(&assignment, &attempt.account)
        } else {
            assignment
        };
        let read = |reply: &Reply, resumes| self.read(id, attempt, reply, resumes);
        let mut job = Job {
            keep: if action.agent.access == Access::Read {
                Keep::Nothing
            } else {
                Keep::Commit { message }
            },
            last_round,
            read: &read,
            may_do_nothing: attempt.task.is_none(),
            ..Job::new(
                engine,
                context,
                Role::Worker,
                action,
                self.phase.timeouts,
                assignment,
                base,
                rounds,
            )
        };
        match job.run_held().await {
            Ok(shortfall) => Ok((job.rounds, shortfall)),
            Err(Abort::Fail(error)) => Ok((job.rounds, Some(Shortfall::error(error)))),
            Err(halt) => Err(halt),
        }
    }

    /// Merges the swarm's commit into work that came back, and says what its worker is to do about it.
    async fn catch_up(
        &self,
        context: &Context,
        attempt: &Attempt,
        setback: &Setback,
        rounds: &mut Rounds,
        last_round: u32,
    ) -> Result<Option<Shortfall>, Halt> {
        let tip = rounds.head.clone().unwrap_or_else(|| attempt.base.clone());
        let (merged, conflict) = self
            .engine
            .merge_with_markers(context, &tip, &attempt.base)
            .await?;
        rounds.next = match (&conflict, setback) {
            (Some(conflict), _) => Next::turn(prompts::conflict(conflict)),
            (None, Setback::Red(red)) => Next::turn(prompts::check_failed(
                red,
                true,
                rounds.done + 1 == last_round,
            )),
            // What it conflicted with has been undone meanwhile.
            (None, _) => Next::Check,
        };
        (rounds.head, rounds.conflict) = (Some(merged), conflict);
        Ok(match setback {
            Setback::Unchecked { error } => Some(Shortfall::new(Hurdle::Check, error.clone())),
            Setback::Red(red) if rounds.done >= last_round => {
                let error = format!(
                    "it passes alone, but not with the work that merged meanwhile: {}",
                    red.describe()
                );
                Some(Shortfall::new(Hurdle::Check, error))
            }
            _ => None,
        })
    }

    fn read(
        &self,
        id: AttemptId,
        attempt: &Attempt,
        reply: &Reply,
        resumes: u32,
    ) -> Result<Reading, Halt> {
        let (worker, signal) = (
            self.worker(attempt.worker),
            Signal::of(&reply.outcome.output),
        );
        let call = reply.conversation.last_call;
        if !signal.tasks.is_empty() && !worker.can_plan {
            self.notice(&format!(
                "{} proposed tasks, which are ignored without `can_plan`",
                attempt.label()
            ))?;
        } else if !signal.tasks.is_empty() && !self.state().heeded.contains(&call) {
            let (tasks, errors) = super::planning::vet(&self.state(), &signal.tasks, None);
            let skip = |error| {
                self.notice(&format!(
                    "skipping a task that {} proposed: {error}",
                    attempt.label()
                ))
            };
            errors.iter().take(10).try_for_each(skip)?;
            self.add(tasks, TaskSource::Worker { attempt: id, call })?;
        }
        let stuck = |error| {
            Reading::Failed(
                Shortfall::new(Hurdle::Stuck, error),
                prompts::carry_on(false),
            )
        };
        Ok(match signal.status {
            Status::Done => Reading::Done(None),
            Status::Continue if resumes < worker.max_resumes => {
                Reading::Again(prompts::carry_on(resumes + 1 == worker.max_resumes))
            }
            Status::Continue => stuck(format!(
                "it had not finished after {}",
                text::count(resumes as usize, "resume")
            )),
            Status::Stuck => stuck(format!(
                "its worker is stuck: {}",
                text::abridge(signal.prose.trim(), 2000)
            )),
        })
    }
}
