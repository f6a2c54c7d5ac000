//! Fast-forwards a branch together with the checkouts that have it: all of it happens, or none.
//!
//! `git merge` will not do. It moves whichever branch HEAD is on by then, and leaves half of the
//! files changed when it fails.

use std::path::PathBuf;
use std::time::Duration;

use super::checkout::Checkout;
use super::checkout_update::CheckoutUpdate;
use crate::base::error::Result;
use crate::base::lock::Lock;
use crate::git::Repo;
use crate::git::process::wait_while;
use crate::model::Range;

/// How long to wait for a git to end once it has been sent a signal.
const MAX_WAIT_FOR_GIT_TO_END: Duration = Duration::from_secs(2);

/// The right to land in a repository. Every run that lands there takes this lock, from whichever
/// checkout or state folder.
pub struct LandingLock<'a> {
    repo: &'a Repo,
    _lock: Lock,
}

/// How a fast-forward ended. Unless it is done, nothing has changed.
#[derive(Debug, PartialEq)]
pub enum FastForward {
    Done,
    /// The user moved the branch meanwhile, or switched to it or away from it.
    Overtaken,
    /// Another git holds this lock on a checkout's index.
    IndexLocked(PathBuf),
}

impl Repo {
    /// Takes the landing lock. None while another run has it.
    pub fn try_landing_lock(&self) -> Result<Option<LandingLock<'_>>> {
        let lock = Lock::try_take(&self.common_dir.join("flow-landing.flock"))?;
        Ok(lock.map(|lock| LandingLock {
            repo: self,
            _lock: lock,
        }))
    }
}

impl LandingLock<'_> {
    fn unfinished_updates(&self) -> Vec<CheckoutUpdate> {
        let git_dirs = self.repo.git_dirs().into_iter();
        git_dirs.filter_map(CheckoutUpdate::interrupted).collect()
    }

    /// The id of a process that an interrupted landing started and that still runs.
    /// [`recover`](Self::recover) must wait for it.
    pub fn leftover_process(&self) -> Option<i32> {
        self.unfinished_updates()
            .iter()
            .find_map(CheckoutUpdate::running_process)
    }

    /// Finishes or undoes what any landing left half-done. Returns the files that the user has
    /// edited since, which stay as they are.
    pub async fn recover(&self) -> Result<Vec<PathBuf>> {
        end_all(&self.unfinished_updates()).await
    }

    /// Moves the branch along `range`. `after_step` is called after each change to the repository.
    pub async fn fast_forward(
        &self,
        branch: &str,
        range: &Range,
        after_step: &dyn Fn(),
    ) -> Result<FastForward> {
        let mut updates = Vec::new();
        let outcome = self
            .try_to_fast_forward(branch, range, &mut updates, after_step)
            .await;
        if outcome.is_err() {
            // A git that ran out of time has only been sent a signal, and may still be writing.
            let is_running = || self.leftover_process().is_some();
            wait_while(is_running, MAX_WAIT_FOR_GIT_TO_END).await;
        }
        end_all(&updates).await?;
        after_step();
        outcome
    }

    /// Locks the checkouts, writes their files, and then moves the branch. Each update that it
    /// begins is added to `updates`, for the caller to end whatever the outcome.
    async fn try_to_fast_forward(
        &self,
        branch: &str,
        range: &Range,
        updates: &mut Vec<CheckoutUpdate>,
        after_step: &dyn Fn(),
    ) -> Result<FastForward> {
        let repo = self.repo;
        let branch_ref = repo.branch_ref(branch).await?;
        let mut checkouts = repo.checkouts_on(&branch_ref).await?;
        // The project's checkout is locked in any case, since its user may be about to switch to
        // the branch.
        if !checkouts.contains(&repo.own_checkout()) {
            checkouts.push(repo.own_checkout());
        }
        for checkout in &checkouts {
            let Some(update) = CheckoutUpdate::begin(checkout)? else {
                return Ok(FastForward::IndexLocked(
                    checkout.git_dir.join("index.lock"),
                ));
            };
            updates.push(update);
            after_step();
        }
        repo.refuse_busy_branch(&branch_ref)?;
        if self.has_moved(branch, range).await? {
            return Ok(FastForward::Overtaken);
        }
        let mut written = Vec::new();
        for (checkout, update) in checkouts.iter().zip(updates.iter()) {
            if !checkout.is_on(&branch_ref).await? {
                continue;
            }
            if let Err(error) = update.write(checkout, range, after_step).await {
                // A switch that has already changed the files looks like edits until it moves HEAD.
                if !checkout.is_on(&branch_ref).await? {
                    return Ok(FastForward::Overtaken);
                }
                return Err(error);
            }
            written.push(checkout);
        }

        // Run in a checkout that has the branch, git adds the move to that HEAD's reflog too.
        let own_checkout = repo.own_checkout();
        let run_in = written.first().copied().unwrap_or(&own_checkout);
        if let Err(error) = move_ref(run_in, &branch_ref, range, "flow: land").await {
            if self.has_moved(branch, range).await? {
                return Ok(FastForward::Overtaken);
            }
            return Err(error);
        }
        after_step();
        if self
            .is_any_checkout_behind(&branch_ref, &written, range)
            .await?
        {
            let back = Range {
                from: range.to.clone(),
                to: range.from.clone(),
            };
            move_ref(run_in, &branch_ref, &back, "flow: undo a landing").await?;
            return Ok(FastForward::Overtaken);
        }
        for checkout in written {
            // ORIG_HEAD is set as after `git merge`. The landing is whole without it, so the exit
            // code is ignored.
            checkout
                .git()
                .args(["update-ref", "ORIG_HEAD", range.from.as_str()])
                .output()
                .await?;
        }
        Ok(FastForward::Done)
    }

    /// Whether `branch` is no longer at the start of `range`.
    async fn has_moved(&self, branch: &str, range: &Range) -> Result<bool> {
        let tip = self.repo.branch_tip(branch).await?;
        Ok(tip.as_ref() != Some(&range.from))
    }

    /// Whether a checkout besides those `written` has come onto the branch with the old files. That
    /// can happen because git switches HEAD only after it has unlocked the index.
    async fn is_any_checkout_behind(
        &self,
        branch_ref: &str,
        written: &[&Checkout],
        range: &Range,
    ) -> Result<bool> {
        for checkout in self.repo.checkouts_on(branch_ref).await? {
            if written.contains(&&checkout) {
                continue;
            }
            let staged = checkout
                .git()
                .args(["diff-index", "--cached", "--name-only", "-z"])
                .args([range.to.as_str(), "--"])
                .paths()
                .await?;
            let changes = checkout.changes_in(range).await?;
            if changes.iter().any(|change| staged.contains(&change.path)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Moves a ref along `range`. git refuses unless the ref is still at the start of the range.
async fn move_ref(checkout: &Checkout, name: &str, range: &Range, reason: &str) -> Result<()> {
    checkout
        .git()
        .args(["update-ref", "-m", reason, name])
        .args([range.to.as_str(), range.from.as_str()])
        .run()
        .await?;
    Ok(())
}

/// Ends every update, even after one has failed, so that no checkout stays locked. Returns the
/// files that the user has edited since, or the first error.
async fn end_all(updates: &[CheckoutUpdate]) -> Result<Vec<PathBuf>> {
    let mut results = Vec::new();
    for update in updates {
        results.push(update.end().await);
    }
    let mut edited_since = Vec::new();
    for result in results {
        edited_since.extend(result?);
    }
    Ok(edited_since)
}
