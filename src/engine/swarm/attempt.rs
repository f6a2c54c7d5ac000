//! A worker's work on an attempt. It begins when the attempt is assigned or comes back from the
//! merge queue, and ends when the work is approved or has failed.

use std::rc::Rc;

use serde_json::Value;

use super::dispatch::worker_at;
use super::prompting::Assignment;
use super::{Abort, Context, Coordinator, Halt};
use crate::base::text;
use crate::engine::agent::job::{FailureCause, Job, JobFailure, JobSpec, changes_to_keep};
use crate::engine::agent::rounds;
use crate::engine::agent::turn::Reply;
use crate::engine::check::missing_files_clause;
use crate::git;
use crate::language::workflow::phase::Clean;
use crate::model::swarm::{AttemptEnd, AttemptId, AttemptOutcome, MergeRejection, SwarmEvent};
use crate::model::{CommitId, NextStep, Role, Rounds};
use crate::prompts::{self, CheckFailure};
use crate::store::swarm::{Attempt, Stage};

/// The latest commit of an attempt whose rounds are these.
pub fn tip_of<'a>(attempt: &'a Attempt, rounds: Option<&'a Rounds>) -> &'a CommitId {
    rounds
        .and_then(|rounds| rounds.head.as_ref())
        .unwrap_or(&attempt.base)
}

fn outcome_of_failure(cause: FailureCause, attempt: &Attempt) -> AttemptOutcome {
    match cause {
        FailureCause::Breakdown | FailureCause::NoUsableReply => AttemptOutcome::Error,
        FailureCause::Stuck => AttemptOutcome::Stuck,
        FailureCause::Check if attempt.was_returned => AttemptOutcome::MergeFailed,
        FailureCause::Conflict => AttemptOutcome::MergeFailed,
        FailureCause::Guard | FailureCause::Check | FailureCause::Review => {
            AttemptOutcome::Rejected
        }
    }
}

impl Coordinator<'_> {
    /// Runs an attempt's worker, and then puts its work in the merge queue or ends the attempt.
    pub(super) async fn work(&self, id: AttemptId) -> Result<(), Halt> {
        let attempt = self.state().attempt(id).clone();
        let (rounds, failure) = match self.run_worker(id, &attempt).await {
            Ok(ended) => ended,
            Err(Abort::Fail(error)) => {
                let rounds = attempt.rounds.clone();
                return self
                    .fail_attempt(id, &attempt, rounds, JobFailure::error(error))
                    .await;
            }
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        let rounds = Rc::new(rounds);
        if let Some(failure) = failure {
            return self.fail_attempt(id, &attempt, Some(rounds), failure).await;
        }
        let tip = tip_of(&attempt, Some(&rounds));
        if self.engine.history()?.differ(&attempt.base, tip).await? {
            return self.record(SwarmEvent::Submitted {
                attempt: id,
                rounds,
            });
        }
        let end = AttemptEnd {
            commit: None,
            ..AttemptEnd::of(AttemptOutcome::NoChanges, Some(&rounds))
        };
        self.record(SwarmEvent::AttemptEnded {
            attempt: id,
            end,
            rounds: None,
        })?;
        self.tidy_up_after(&attempt)
    }

    async fn fail_attempt(
        &self,
        id: AttemptId,
        attempt: &Attempt,
        rounds: Option<Rc<Rounds>>,
        failure: JobFailure,
    ) -> Result<(), Halt> {
        let mut end = AttemptEnd::of(
            outcome_of_failure(failure.cause, attempt),
            rounds.as_deref(),
        );
        end.error = Some(failure.error);
        end.is_breakdown = failure.cause == FailureCause::Breakdown;
        let tip = tip_of(attempt, rounds.as_deref());
        end.commit = None;
        if *tip != attempt.base {
            end.commit = Some(tip.clone());
            end.kept_at = self.ref_of(tip).await;
        }
        // A later attempt may go on from these rounds, if they came to anything.
        let has_progress = |rounds: &Rc<Rounds>| rounds.done > 0 || end.commit.is_some();
        let rounds =
            rounds.filter(|rounds| failure.cause != FailureCause::Stuck && has_progress(rounds));
        self.record(SwarmEvent::AttemptEnded {
            attempt: id,
            end,
            rounds,
        })?;
        self.tidy_up_after(attempt)
    }

    /// Releases the worktree of an attempt that has ended, and moves its task's file.
    pub(super) fn tidy_up_after(&self, attempt: &Attempt) -> Result<(), Halt> {
        self.engine.runner.release(attempt.path.as_str());
        match &attempt.task {
            Some(task) => self.move_task_file(&task.id),
            None => Ok(()),
        }
    }

    /// The name of one of the run's refs that points at `commit`, for a message.
    pub(super) async fn ref_of(&self, commit: &CommitId) -> Option<String> {
        let prefix = git::run_refs(&self.engine.journal.state().id);
        self.engine.history?.ref_at(&prefix, commit).await.ok()?
    }

    /// Gives the rounds as the worker left them, and the failure if it did not pass.
    async fn run_worker(
        &self,
        id: AttemptId,
        attempt: &Attempt,
    ) -> Result<(Rounds, Option<JobFailure>), Abort> {
        let worker = worker_at(self.swarm, attempt.worker);
        let action = &worker.action;
        let base = Some(&attempt.base);
        let task = match &attempt.task {
            Some(task) => Value::Object(task.public()),
            None => Value::Null,
        };
        let context = &self
            .part_context(attempt.path.clone(), attempt.seq, task)
            .await?;
        let Assignment {
            text: mut assignment,
            background,
        } = self.assignment(context, worker, attempt).await?;
        let last_round = attempt.spare_rounds + action.max_rounds;
        let mut rounds = match &attempt.rounds {
            Some(rounds) => Rounds::clone(rounds),
            None => {
                let prompt = self.worker_prompt(worker, attempt, &assignment).await?;
                rounds::begin(context, action, &prompt, base)
            }
        };
        if let Stage::Working(Some(rejection)) = &attempt.stage {
            let failure = self
                .catch_up(context, attempt, rejection, &mut rounds, last_round)
                .await?;
            if failure.is_some() {
                return Ok((rounds, failure));
            }
            rounds.gates = action.gates.clone();
        } else {
            rounds = rounds::resume(rounds, action);
        }
        if attempt.was_returned {
            assignment = prompts::after_return(&assignment, &attempt.approved_reply);
        }
        let message = self.commit_message(context, attempt).await?;
        let read_reply = |reply: &Reply, earlier_replies| {
            self.read_worker_reply(id, attempt, reply, earlier_replies)
        };
        let spec = JobSpec {
            role: Role::Worker,
            action,
            timeouts: self.phase.timeouts,
            task: assignment,
            start: base,
            keep: changes_to_keep(action, message),
            read_reply: &read_reply,
            may_do_nothing: attempt.task.is_none(),
        };
        let mut job = Job::new(self.engine, context, spec, rounds);
        job.last_round = last_round;
        job.spare_rounds = attempt.spare_rounds;
        job.background = background;
        // The worktree is kept because the merge queue may send the work back.
        match job.run_and_keep_worktree().await {
            Ok(failure) => Ok((job.rounds, failure)),
            Err(Abort::Fail(error)) => Ok((job.rounds, Some(JobFailure::error(error)))),
            Err(halt) => Err(halt),
        }
    }

    /// The phase's `message`, or else the id and the summary of the task.
    async fn commit_message(
        &self,
        context: &Context,
        attempt: &Attempt,
    ) -> Result<Option<String>, Abort> {
        let message = self
            .engine
            .commit_message(context, self.phase, Some(&attempt.base))
            .await?;
        Ok(message.or_else(|| {
            let task = attempt.task.as_ref()?;
            Some(format!(
                "{}: {}",
                task.id,
                text::headline(&task.summary, 100)
            ))
        }))
    }

    /// Merges the swarm's commit into work that the merge queue sent back, and sets the worker's
    /// next step. It gives a failure if the worker cannot do anything about the rejection.
    async fn catch_up(
        &self,
        context: &Context,
        attempt: &Attempt,
        rejection: &MergeRejection,
        rounds: &mut Rounds,
        last_round: u32,
    ) -> Result<Option<JobFailure>, Abort> {
        let tip = tip_of(attempt, Some(rounds));
        let (merged, conflict) = self
            .engine
            .merge_with_markers(context, tip, &attempt.base)
            .await?;
        let leftovers = match rejection {
            MergeRejection::Red(_) => self.leftovers_to_blame(context, attempt, rounds).await?,
            _ => Vec::new(),
        };
        rounds.next = match (&conflict, rejection) {
            (Some(conflict), _) => NextStep::turn(prompts::conflict(conflict)),
            (None, MergeRejection::Red(failed)) => {
                NextStep::turn(prompts::check_failed(&CheckFailure {
                    red: failed,
                    once_merged: true,
                    leftovers: &leftovers,
                    is_last: rounds.done + 1 == last_round,
                }))
            }
            // The change that it conflicted with has been undone meanwhile.
            (None, _) => NextStep::Check,
        };
        rounds.head = Some(merged);
        rounds.conflict = conflict;
        let error = match rejection {
            MergeRejection::Unchecked { error } => error.clone(),
            MergeRejection::Red(failed) if rounds.done >= last_round => format!(
                "it passes alone, but not with the work that merged meanwhile{}: {}",
                missing_files_clause(&leftovers),
                failed.describe()
            ),
            _ => return Ok(None),
        };
        Ok(Some(JobFailure::new(FailureCause::Check, error)))
    }

    /// The files that may be why the merge queue's check failed: those that the worker's worktree
    /// held, and the queue's clean one did not.
    async fn leftovers_to_blame(
        &self,
        context: &Context,
        attempt: &Attempt,
        rounds: &mut Rounds,
    ) -> Result<Vec<String>, Abort> {
        let check = self.swarm.check.as_deref();
        let is_auto = check.is_some_and(|check| check.clean == Clean::Auto);
        if !is_auto || rounds.confirmation.leftovers.is_empty() || rounds.is_unconfirmed() {
            return Ok(Vec::new());
        }
        rounds.confirmation.failed_in_merge_queue = true;
        // Whatever has merged passed in a clean worktree, so only the starting commit can fail
        // there.
        if attempt.base == *self.start {
            let timeouts = self.phase.timeouts;
            if self
                .engine
                .start_fails_when_clean(context, check, self.start, timeouts)
                .await?
            {
                rounds.grant_free_turn();
            }
        }
        Ok(rounds.confirmation.leftovers.clone())
    }
}
