//! A round's check, and its confirmation in a clean worktree.
//!
//! An agent's worktree holds more than its commit, such as ignored files. These are its
//! *leftovers*. A check that passes with them may not pass for anyone else.

use super::job::{FailureCause, Job, JobFailure, Progress};
use crate::base::text;
use crate::engine::Abort;
use crate::engine::check::{CheckOutcome, CheckReport, CheckRequest, missing_files_clause};
use crate::engine::test_comparison::CheckedChange;
use crate::language::workflow::phase::Clean;
use crate::model::swarm::FailedCheck;
use crate::model::{CallLocation, Caveat, CaveatKind, CheckName, Gate, NextStep, Outcome, Role};
use crate::prompts::{self, CheckFailure};

impl Job<'_> {
    /// The value of `check.clean`. None if there is no check.
    pub(super) fn clean_setting(&self) -> Option<Clean> {
        Some(self.spec.action.check.as_ref()?.clean)
    }

    pub(super) async fn check(&mut self) -> Result<Progress, Abort> {
        self.rounds.caveats.clear();
        if let Some(sent_back) = self.apply_guard().await? {
            return Ok(sent_back);
        }
        if let (Some(conflict), Some(head)) = (&self.rounds.conflict, &self.rounds.head) {
            let files = self.engine.history()?.unresolved(conflict, head).await?;
            if !files.is_empty() {
                return Ok(self.fail_for_markers(&files));
            }
            let merge = self
                .engine
                .commit_resolved_merge(&self.context, conflict, head);
            self.rounds.head = Some(merge.await?);
            self.rounds.conflict = None;
        }
        if self.spec.may_do_nothing && self.rounds.head.as_ref() == self.spec.start {
            return Ok(Progress::Succeeded);
        }
        let progress = match self.clean_setting() {
            Some(Clean::Always) => self.check_in_clean_worktree().await?,
            _ => self.check_in_own_worktree().await?,
        };
        if let NextStep::Review { .. } = self.rounds.next {
            self.note_flaky_check();
            Box::pin(self.compare_tests()).await?;
        }
        Ok(progress)
    }

    fn note_flaky_check(&mut self) {
        if self
            .spec
            .action
            .check
            .as_ref()
            .is_none_or(|check| check.retries == 0)
        {
            return;
        }
        let caveat = self.engine.flaky_caveat(|call| {
            call.path == self.context.path && call.request.start == self.rounds.head
        });
        self.rounds.caveats.extend(caveat);
    }

    /// Applies `guard.tests` to work that has passed its check. A swarm does that once, for the
    /// work of all its workers.
    async fn compare_tests(&mut self) -> Result<(), Abort> {
        if self.spec.role == Role::Worker || self.context.guard.tests.is_empty() {
            return Ok(());
        }
        let Some(range) = self.range_of_agents_work().await? else {
            return Ok(());
        };
        let needs_own_worktree =
            self.clean_setting() == Some(Clean::Never) || self.rounds.is_unconfirmed();
        let change = CheckedChange {
            range,
            check: self.spec.action.check.as_deref(),
            round: self.rounds.done,
            timeouts: self.spec.timeouts,
            holder: needs_own_worktree.then_some(self.context.path.as_str()),
            earlier: self.rounds.test_comparison.as_ref(),
        };
        let context = self.context_of(Gate::Check);
        let comparison = self.engine.compare_tests(&context, &change).await?;
        if let Some(comparison) = &comparison {
            self.rounds.caveats.extend_from_slice(&comparison.caveats);
        }
        self.rounds.test_comparison = comparison;
        Ok(())
    }

    async fn check_in_clean_worktree(&mut self) -> Result<Progress, Abort> {
        let request = self.check_request(CheckName::Round(self.rounds.done), CallLocation::Clean);
        Ok(match self.run_check(request).await?.outcome {
            CheckOutcome::Passed if self.rounds.head.is_none() => {
                let why = "the run has no isolation, so there is no commit to check alone";
                self.pass_as_unconfirmed(why.to_owned())
            }
            CheckOutcome::Passed => self.pass(),
            CheckOutcome::Failed(failed, outcome) => self.fail_in_clean_worktree(&failed, &outcome),
            CheckOutcome::NotRun(error) => Progress::Failed(JobFailure::error(error)),
        })
    }

    /// With `clean: auto`, a pass is then confirmed if the worktree has leftovers.
    async fn check_in_own_worktree(&mut self) -> Result<Progress, Abort> {
        let is_auto = self.clean_setting() == Some(Clean::Auto);
        let request = CheckRequest {
            holder: Some(self.context.path.as_str()),
            lists_leftovers: is_auto,
            ..self.check_request(CheckName::Round(self.rounds.done), CallLocation::Pooled)
        };
        let report = self.run_check(request).await?;
        let needs_confirming = is_auto && !report.leftovers.is_empty();
        self.rounds.confirmation.leftovers = report.leftovers;
        Ok(match report.outcome {
            CheckOutcome::Passed if needs_confirming && !self.merge_queue_confirms().await? => {
                self.confirm().await?
            }
            CheckOutcome::Passed => self.pass(),
            CheckOutcome::Failed(failed, outcome) => self.fail(&failed, &outcome, &[]),
            CheckOutcome::NotRun(error) => Progress::Failed(JobFailure::error(error)),
        })
    }

    /// Whether the merge queue's check, which runs in a clean worktree, will confirm this work. It
    /// does for a worker, unless the work has already failed there, or there is nothing to merge.
    async fn merge_queue_confirms(&self) -> Result<bool, Abort> {
        if self.spec.role != Role::Worker || self.rounds.confirmation.failed_in_merge_queue {
            return Ok(false);
        }
        let (Some(start), Some(head)) = (self.spec.start, &self.rounds.head) else {
            return Ok(false);
        };
        Ok(self.engine.history()?.differ(start, head).await?)
    }

    fn check_request(&self, name: CheckName, location: CallLocation) -> CheckRequest<'_> {
        let head = self.rounds.head.as_ref();
        let conversation = self.rounds.conversation.as_ref();
        CheckRequest {
            name,
            round: self.rounds.done,
            commit: head,
            checked_call: conversation.map(|conversation| conversation.last_call),
            timeouts: self.spec.timeouts,
            holder: None,
            location,
            // An agent that is known to have changed nothing cannot have broken the check.
            blames_commit: head.is_none() || head != self.spec.start,
            lists_leftovers: false,
        }
    }

    async fn run_check(&self, request: CheckRequest<'_>) -> Result<CheckReport, Abort> {
        let check = self.spec.action.check.as_deref();
        let context = self.context_of(Gate::Check);
        self.engine.run_check(&context, check, request).await
    }

    /// Runs a check that has passed in the agent's worktree again, in a clean one.
    async fn confirm(&mut self) -> Result<Progress, Abort> {
        let name = CheckName::Confirmation(self.rounds.done);
        let request = CheckRequest {
            blames_commit: true,
            ..self.check_request(name, CallLocation::Clean)
        };
        Ok(match self.run_check(request).await?.outcome {
            CheckOutcome::Passed => self.pass(),
            CheckOutcome::NotRun(error) => Progress::Failed(JobFailure::error(error)),
            CheckOutcome::Failed(failed, _) if self.start_fails_when_clean().await? => {
                self.handle_failure_shared_with_start(&failed)
            }
            CheckOutcome::Failed(failed, outcome) => self.fail_in_clean_worktree(&failed, &outcome),
        })
    }

    async fn start_fails_when_clean(&self) -> Result<bool, Abort> {
        let Some(start) = self.spec.start else {
            return Ok(false);
        };
        let check = self.spec.action.check.as_deref();
        let context = self.context_of(Gate::Check);
        self.engine
            .start_fails_when_clean(&context, check, start, self.spec.timeouts)
            .await
    }

    /// For a failure that the starting commit has too, so that the project's set-up may be at
    /// fault. The agent gets one turn to fix it that uses up no round, and after that the work
    /// passes with a caveat.
    fn handle_failure_shared_with_start(&mut self, failed: &FailedCheck) -> Progress {
        let leftovers = self.rounds.confirmation.leftovers.clone();
        if self.rounds.grant_free_turn() {
            self.rounds.next = NextStep::turn(prompts::check_failed(&CheckFailure {
                red: failed,
                once_merged: false,
                leftovers: &leftovers,
                is_last: false,
            }));
            return Progress::GoOn;
        }
        self.pass_as_unconfirmed(format!(
            "the check passes only in the agent's worktree, which also holds {}. \
             In a clean one it {}, and the starting commit fails there too. \
             Most likely the work needs a file that git ignores, or the check needs something \
             that `workspace.setup` or `workspace.copy` should provide",
            text::list(&leftovers, 5),
            failed.how
        ))
    }

    fn pass(&mut self) -> Progress {
        self.rounds.next = NextStep::Review {
            answers: Vec::new(),
        };
        Progress::GoOn
    }

    fn pass_as_unconfirmed(&mut self, why: String) -> Progress {
        self.rounds
            .caveats
            .push(Caveat::new(CaveatKind::Unconfirmed, why));
        self.pass()
    }

    fn fail_for_markers(&mut self, files: &[String]) -> Progress {
        let rounds = text::count(self.rounds.done as usize, "round");
        let error = format!(
            "conflict markers remain in {} after {rounds}",
            text::list(files, 10)
        );
        let failure = JobFailure::new(FailureCause::Conflict, error);
        self.send_back(prompts::markers_remain(files), failure)
    }

    fn fail_in_clean_worktree(&mut self, failed: &FailedCheck, outcome: &Outcome) -> Progress {
        let leftovers = self.rounds.confirmation.leftovers.clone();
        self.fail(failed, outcome, &leftovers)
    }

    /// `leftovers` is what the agent's worktree holds, and the check's did not.
    fn fail(&mut self, failed: &FailedCheck, outcome: &Outcome, leftovers: &[String]) -> Progress {
        self.note_exit(outcome);
        let error = format!(
            "the check still fails after {}{}: {}",
            text::count(self.rounds.done as usize, "round"),
            missing_files_clause(leftovers),
            failed.describe()
        );
        let prompt = prompts::check_failed(&CheckFailure {
            red: failed,
            once_merged: false,
            leftovers,
            is_last: self.rounds.done + 1 == self.last_round,
        });
        self.send_back(prompt, JobFailure::new(FailureCause::Check, error))
    }
}
