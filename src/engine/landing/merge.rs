//! `land: merge`. The commit to land is made and checked away from the user's checkout, so their
//! branch only ever fast-forwards.

use std::time::Duration;

use tokio::time::Instant;

use super::{Abort, Engine, FinishedWork, Halt};
use crate::base::error::{Category, Error};
use crate::base::text::{self, shell_word};
use crate::git::{FastForward, LandingLock};
use crate::model::{
    Caveat, CaveatKind, CommitId, Event, HistoryStyle, Landing, Range, Role, StepKey,
};
use crate::store::CallState;

/// How many times the branch may move on while the commit that would land on it is checked.
pub(super) const MAX_RACES: usize = 5;
/// How often a lock that another holds is tried.
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long the user's own git may hold a checkout's index.
const MAX_WAIT_FOR_INDEX: Duration = Duration::from_secs(10);
/// How long to wait for a git that has outlived the engine which started it.
const MAX_WAIT_FOR_EARLIER_GIT: Duration = Duration::from_secs(600);
/// How long to wait for another run's landing before telling the user.
const SILENT_WAIT: Duration = Duration::from_secs(1);

impl Engine<'_> {
    pub(super) async fn land_by_merge(&self, work: &FinishedWork<'_>) -> Result<(), Abort> {
        let repo = self.repository()?;
        let into = self.target()?;
        // The lock is held through the check too. Otherwise runs that end together would keep
        // moving the branch under each other.
        let lock = self.wait_for_landing_lock().await?;
        self.recover_landings(&lock).await?;
        for _ in 0..MAX_RACES {
            let Some(tip) = repo.branch_tip(&into).await? else {
                return Err(Abort::Fail(format!(
                    "cannot merge into {into}: there is no longer such a branch"
                )));
            };
            if let Some(landing) = self.find_landed(work, &into, &tip).await? {
                return Ok(self.record(Event::Landed { landing })?);
            }
            self.refuse_dropped_commits(work, &into, &tip).await?;
            let commit = match self.commit_to_land(work, &tip).await? {
                Ok(commit) => commit,
                Err(files) => {
                    let why = format!(
                        "it has moved on, and conflicts in {}",
                        text::list(files, 10)
                    );
                    return Err(self.refusal(work, &into, &why, "").await);
                }
            };
            if commit != tip {
                self.check_before_landing(work, &commit).await?;
                self.control.ensure_not_stopping()?;
                self.keep_commit("land", &commit).await?;
                let onto = Some(tip.clone());
                self.record(Event::LandingPrepared {
                    result: work.result.clone(),
                    commit: commit.clone(),
                    onto,
                })?;
                let range = Range {
                    from: tip.clone(),
                    to: commit.clone(),
                };
                match self.fast_forward(&lock, &into, &range).await? {
                    Ok(FastForward::Overtaken) => continue,
                    Ok(_) => {}
                    Err(error) => {
                        let why = error.to_string();
                        return Err(self.refusal(work, &into, &why, "clear the way and ").await);
                    }
                }
            }
            return Ok(self.record(Event::Landed {
                landing: Landing::Merged {
                    into,
                    commit,
                    onto: Some(tip),
                },
            })?);
        }
        Err(self.refusal(work, &into, "it keeps moving", "").await)
    }

    pub(super) async fn wait_for_landing_lock(&self) -> Result<LandingLock<'_>, Halt> {
        let began = Instant::now();
        let mut has_told = false;
        loop {
            if let Some(lock) = self.repository()?.try_landing_lock()? {
                return Ok(lock);
            }
            if !has_told && began.elapsed() >= SILENT_WAIT {
                self.record(Event::Notice {
                    message: "waiting for another run to finish landing".to_owned(),
                })?;
                has_told = true;
            }
            self.control
                .sleep_unless_stopped(LOCK_POLL_INTERVAL)
                .await?;
        }
    }

    /// Undoes a landing of this run that a crash cut short. A resume does this first, since it may
    /// take long to come to its landing, or never get there.
    pub(in crate::engine) async fn recover_own_landing(&self) -> Result<(), Abort> {
        let may_have_begun_landing = {
            let state = self.journal.state();
            !state.prepared_landings.is_empty() || !state.follow_ups.is_empty()
        };
        let (Some(repo), true) = (self.repo, may_have_begun_landing) else {
            return Ok(());
        };
        // A run that has the lock has already done this.
        match repo.try_landing_lock()? {
            Some(lock) => self.recover_landings(&lock).await,
            None => Ok(()),
        }
    }

    pub(super) async fn recover_landings(&self, lock: &LandingLock<'_>) -> Result<(), Abort> {
        let began = Instant::now();
        while let Some(pid) = lock.leftover_process() {
            if began.elapsed() >= MAX_WAIT_FOR_EARLIER_GIT {
                let why = format!(
                    "process {pid}, which an interrupted landing started, is still running; end it"
                );
                return Err(Abort::Fail(why));
            }
            self.control
                .sleep_unless_stopped(LOCK_POLL_INTERVAL)
                .await?;
        }
        let left = lock
            .recover()
            .await
            .map_err(|error| Abort::Fail(error.to_string()))?;
        if !left.is_empty() {
            let files = text::list(left.iter().map(|path| path.to_string_lossy()), 10);
            let message = format!(
                "an interrupted landing was undone, but for files that you have edited since: {files}"
            );
            self.record(Event::Notice { message })?;
        }
        Ok(())
    }

    /// The landing, if `tip` already holds the work. It may have been made by an engine that died,
    /// or by the user.
    async fn find_landed(
        &self,
        work: &FinishedWork<'_>,
        into: &str,
        tip: &CommitId,
    ) -> Result<Option<Landing>, Halt> {
        let prepared = self.journal.state().prepared_landings.clone();
        let prepared = prepared
            .into_iter()
            .filter(|(result, _)| result == work.result)
            .map(|(_, commit)| commit);
        for commit in prepared.chain([work.commit.clone()]) {
            if self.repository()?.contains(tip, &commit).await? {
                let onto = self
                    .journal
                    .state()
                    .tips_before_landing
                    .get(&commit)
                    .cloned();
                return Ok(Some(Landing::Merged {
                    into: into.to_owned(),
                    commit,
                    onto,
                }));
            }
        }
        Ok(None)
    }

    async fn refuse_dropped_commits(
        &self,
        work: &FinishedWork<'_>,
        into: &str,
        tip: &CommitId,
    ) -> Result<(), Abort> {
        let Some(dropped) = self.dropped_commit(into, tip).await? else {
            return Ok(());
        };
        let target = shell_word(into);
        let branch = shell_word(work.branch);
        Err(Abort::Fail(format!(
            "cannot merge into {into}, which is unchanged: it no longer has commit {dropped}, which the run was built \
             on, and merging would bring that back\nTo land only the run's work, run: \
             git rebase --onto {target} {dropped} {branch} && git switch {target} && git merge {branch}",
            dropped = dropped.short()
        )))
    }

    /// The commit that the branch at `tip` is to move to, or else the files in conflict. It is
    /// `tip` itself if a squash would add nothing.
    async fn commit_to_land(
        &self,
        work: &FinishedWork<'_>,
        tip: &CommitId,
    ) -> Result<Result<CommitId, Vec<String>>, Abort> {
        let repo = self.repository()?;
        if repo.contains(work.commit, tip).await? {
            return Ok(Ok(work.commit.clone()));
        }
        let description = self.landing_description(work.context, work.result).await?;
        let merge = async || {
            let merge = repo.merge_trees(tip, work.commit).await?;
            if let Some(conflict) = merge.conflict {
                return Ok(Err(conflict.files));
            }
            let message = description.message();
            let commit = if self.plan.land.history != HistoryStyle::Squash {
                repo.commit(&merge.tree, &[tip, work.commit], &message)
                    .await?
            } else if repo
                .changed(&Range::between(tip, &merge.tree))
                .await?
                .is_empty()
            {
                tip.clone()
            } else {
                repo.commit(&merge.tree, &[tip], &message).await?
            };
            self.keep_commit("land", &commit).await?;
            Ok(Ok(commit))
        };
        let step = StepKey::merge(work.context.step_owner(), tip, work.commit);
        Ok(match self.run_step(step, merge).await? {
            Ok(commit) => Ok(self.finish_merge(&commit, [tip, work.commit]).await?),
            Err(files) => Err(files),
        })
    }

    /// Moves the user's branch over `range`. It waits while the user's own git holds the index, so
    /// it never gives `IndexLocked`. The inner error says why the branch is unchanged.
    pub(super) async fn fast_forward(
        &self,
        lock: &LandingLock<'_>,
        into: &str,
        range: &Range,
    ) -> Result<Result<FastForward, Error>, Abort> {
        let began = Instant::now();
        let error = loop {
            match lock
                .fast_forward(into, range, &|| self.journal.count_effect())
                .await
            {
                Ok(FastForward::IndexLocked(path)) if began.elapsed() >= MAX_WAIT_FOR_INDEX => {
                    let help = "let that git finish, or remove the file if none is running";
                    break Error::new(format!("another git holds {}", path.display())).help(help);
                }
                Ok(FastForward::IndexLocked(_)) => {
                    self.control
                        .sleep_unless_stopped(LOCK_POLL_INTERVAL)
                        .await?
                }
                Ok(outcome) => return Ok(Ok(outcome)),
                Err(error) => break error,
            }
        };
        if error.category == Category::DiskFull {
            return Err(error.into());
        }
        self.control.ensure_not_stopping()?;
        if self.repository()?.branch_tip(into).await?.as_ref() == Some(&range.to) {
            let why = format!(
                "the work is merged into {into}, but the landing did not end cleanly: {error}"
            );
            return Err(Abort::Fail(why));
        }
        Ok(Err(error))
    }

    /// The failure of a merge that changed nothing. `first` says what the user must do before they
    /// can merge by hand.
    async fn refusal(&self, work: &FinishedWork<'_>, into: &str, why: &str, first: &str) -> Abort {
        // By default git overwrites an ignored file that is in the way.
        let merge = format!(
            "git merge {} --no-overwrite-ignore",
            shell_word(work.branch)
        );
        let mut by_hand = format!("git switch {} && {merge}", shell_word(into));
        if let Some(repo) = self.repo
            && let Ok(Some(checkout)) = repo.checkout_of(into).await
        {
            by_hand = if checkout == repo.root {
                merge
            } else {
                format!("cd {} && {merge}", shell_word(&checkout.to_string_lossy()))
            };
        }
        Abort::Fail(format!(
            "cannot merge into {into}, which is unchanged: {why}\nTo finish by hand, {first}run: {by_hand}"
        ))
    }

    /// The caveat for a landing that merged the work with newer commits, and ran no check on the
    /// whole.
    pub(super) async fn unchecked_merge(
        &self,
        work: &FinishedWork<'_>,
    ) -> Result<Option<Caveat>, Halt> {
        let Some(Landing::Merged { into, commit, .. }) = self.journal.state().landing.clone()
        else {
            return Ok(None);
        };
        let has_checked_it = |call: &CallState| {
            let request = &call.request;
            request.role == Role::Check
                && request.start.as_ref() == Some(&commit)
                && call.has_succeeded()
        };
        let is_flows_merge = self
            .journal
            .state()
            .prepared_landings
            .iter()
            .any(|(_, prepared)| *prepared == commit);
        if !is_flows_merge || self.journal.state().calls.values().any(has_checked_it) {
            return Ok(None);
        }
        let newer = self
            .repository()?
            .changed(&Range {
                from: work.commit.clone(),
                to: commit.clone(),
            })
            .await?;
        let text = format!(
            "{into} had moved on, and no check ran on the merged commit {}; `land.check` runs one",
            commit.short()
        );
        Ok((!newer.is_empty()).then(|| Caveat::new(CaveatKind::UncheckedMerge, text)))
    }
}
