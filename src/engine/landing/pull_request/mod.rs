//! `land: pr`: pushes the run's branch, and opens its pull request once.
//!
//! `through_gh` does that on GitHub, and `through_api` on the other forges.

mod body;
mod describing;
mod evidence;
mod proposal;
mod through_api;
mod through_gh;

use super::{Abort, Engine, FinishedWork};
use crate::base::error::Error;
use crate::base::text::shell_word;
use crate::forge::{self, Branches, Forge, Opener, PullRequestState, with_retries};
use crate::git::{PullRequestRemotes, Replaces};
use crate::model::{CommitId, Event, Landing, StepKey};

/// Where the run's pull request goes.
pub(in crate::engine) struct Destination {
    pub remotes: PullRequestRemotes,
    pub branches: Branches,
    /// An error if the remote's address names no forge. `gh` may find the repository all the same.
    forge: Result<Box<dyn Forge>, Error>,
}

impl Destination {
    pub fn forge(&self) -> Result<&dyn Forge, Abort> {
        let forge = self.forge.as_deref();
        forge.map_err(|error| Abort::Fail(error.to_string()))
    }

    fn opener(&self) -> Option<&dyn Opener> {
        self.forge.as_ref().ok()?.opener()
    }
}

/// A pull request that flow has just opened, or has found to be open.
struct Opened {
    url: Option<String>,
    /// Its description, if flow knows that it wrote that.
    body: Option<String>,
}

impl Engine<'_> {
    pub(in crate::engine) async fn destination(&self, branch: &str) -> Result<Destination, Abort> {
        let into = self.target()?;
        let Some(remotes) = self.repository()?.pull_request_remotes(&into).await? else {
            let why = "cannot open a pull request: there is no remote to push to";
            return Err(Abort::Fail(why.to_owned()));
        };
        let (sites, hosted) = (&self.plan.forges, remotes.base_repo.as_ref());
        let forge = match forge::connect(sites, hosted) {
            Err(error) if forge::site_of(sites, hosted).is_some() => {
                return Err(Abort::Fail(format!("{error}, and resume the run")));
            }
            forge => forge,
        };
        let branches = Branches {
            fork_owner: remotes.fork_owner.clone(),
            branch: branch.to_owned(),
            into,
        };
        Ok(Destination {
            remotes,
            branches,
            forge,
        })
    }

    pub(super) async fn land_by_pull_request(&self, work: &FinishedWork<'_>) -> Result<(), Abort> {
        let repo = self.repository()?;
        let destination = self.destination(work.branch).await?;
        let (remote, into) = (&destination.remotes.base, &destination.branches.into);
        self.check_before_landing(work, work.commit).await?;
        let published = repo
            .resolve(&format!("refs/remotes/{remote}/{into}"))
            .await?;
        self.refuse_to_publish_dropped_commits(work, into, published.as_ref())
            .await?;
        self.refuse_closed_pull_request(work, &destination).await?;
        let is_proposed = self.journal.state().proposed_branch.as_deref() == Some(work.branch);
        if !is_proposed {
            // A description that cannot be made must fail before anything is published.
            self.proposal(work).await?;
        }
        self.push_branch(work, &destination).await?;
        let opened = match destination.opener() {
            Some(opener) => self.open_through_api(work, &destination, opener).await?,
            None => {
                self.open_through_gh(work, &destination, is_proposed)
                    .await?
            }
        };
        if let Some(Opened { url, body }) = opened {
            let onto = match published {
                Some(tip) => repo.merge_base(&tip, work.commit).await?,
                None => None,
            };
            let landing = Landing::Proposed { url, body, onto };
            self.record(Event::Landed { landing })?;
        }
        self.add_labels_and_reviewers(&destination).await
    }

    /// The number of the run's pull request.
    pub(in crate::engine) fn pull_request_number(&self) -> Result<u64, Abort> {
        let number = self.journal.state().pr_url().and_then(forge::number_in);
        number.ok_or_else(|| Abort::Fail("the pull request's address is not known".to_owned()))
    }

    /// Waits for a request to the forge, unless the run is told to stop. `what_failed` begins the
    /// error.
    pub(in crate::engine) async fn ask_forge<T>(
        &self,
        what_failed: &str,
        request: impl AsyncFn() -> forge::Result<T>,
    ) -> Result<T, Abort> {
        let answer = self
            .control
            .finish_unless_stopped(with_retries(request))
            .await?;
        answer.map_err(|error| Abort::Fail(format!("{what_failed}, since {error}")))
    }

    /// This is done once for each pull request, so that what people take off stays off.
    async fn add_labels_and_reviewers(&self, destination: &Destination) -> Result<(), Abort> {
        let (labels, reviewers) = (&self.plan.land.labels, &self.plan.land.reviewers);
        let url = self.journal.state().pr_url().map(str::to_owned);
        let step = StepKey::labels_and_reviewers(url.as_deref());
        let is_done = self.journal.state().steps.contains_key(&step);
        if is_done || (labels.is_empty() && reviewers.is_empty()) {
            return Ok(());
        }
        let (forge, number) = (destination.forge()?, self.pull_request_number()?);
        let add = async || {
            if !labels.is_empty() {
                forge.add_labels(number, labels).await?;
            }
            if !reviewers.is_empty() {
                forge.request_reviews(number, reviewers).await?;
            }
            Ok(())
        };
        let what_failed = format!(
            "{} is open, but you must add its labels and reviewers, or resume the run",
            url.unwrap_or_default()
        );
        self.ask_forge(&what_failed, add).await?;
        Ok(self.run_step(step, async || Ok(())).await?)
    }

    /// Fails if pushing would publish a commit that the user has dropped from `into`. `published`
    /// is the remote's tip of `into`. Whatever that holds, or flow has pushed, is public already.
    async fn refuse_to_publish_dropped_commits(
        &self,
        work: &FinishedWork<'_>,
        into: &str,
        published: Option<&CommitId>,
    ) -> Result<(), Abort> {
        let repo = self.repository()?;
        let has_pushed = self.journal.state().pushed.is_some();
        let (Some(tip), Some(published), false) =
            (repo.branch_tip(into).await?, published, has_pushed)
        else {
            return Ok(());
        };
        match self.dropped_commit(into, &tip).await? {
            Some(dropped) if !repo.contains(published, &dropped).await? => {
                Err(Abort::Fail(format!(
                    "nothing was pushed: {into} no longer has commit {dropped}, which the run was built on, and a pull \
                 request would publish that\nTo keep only the run's work before you open one by hand, run: \
                 git rebase --onto {} {dropped} {}",
                    shell_word(into),
                    shell_word(work.branch),
                    dropped = dropped.short()
                )))
            }
            _ => Ok(()),
        }
    }

    /// Fails a follow-up, or a resume that has changed the work, if the pull request has been closed.
    async fn refuse_closed_pull_request(
        &self,
        work: &FinishedWork<'_>,
        destination: &Destination,
    ) -> Result<(), Abort> {
        let landing = self.journal.state().landing.clone();
        let Some(Landing::Proposed { url, .. }) = landing else {
            return Ok(());
        };
        if self.latest_follow_up().is_none() && !self.changes_proposed_branch(work) {
            return Ok(());
        }
        // `gh` takes a branch's name in place of an address.
        let url = url.unwrap_or_else(|| work.branch.to_owned());
        let state = if destination.opener().is_some() {
            let (forge, number) = (destination.forge()?, self.pull_request_number()?);
            let read = async || forge.pull_request(number).await;
            self.ask_forge("nothing was pushed", read).await?.state
        } else {
            self.state_through_gh(work, &url).await?
        };
        if state == PullRequestState::Closed {
            let why = format!("nothing was pushed: {url} has been closed; reopen it first");
            return Err(Abort::Fail(why));
        }
        Ok(())
    }

    /// Whether pushing the work would move the branch of the run's pull request.
    fn changes_proposed_branch(&self, work: &FinishedWork<'_>) -> bool {
        let state = self.journal.state();
        let is_proposed = state.proposed_branch.as_deref() == Some(work.branch);
        let pushed = state.pushed.as_ref();
        is_proposed && pushed.is_none_or(|(_, commit)| commit != work.commit)
    }

    async fn push_branch(
        &self,
        work: &FinishedWork<'_>,
        destination: &Destination,
    ) -> Result<(), Abort> {
        let repo = self.repository()?;
        let remote = &destination.remotes.push;
        let branch = work.branch;
        let pushed = self
            .journal
            .state()
            .pushed
            .clone()
            .filter(|(name, _)| name == branch)
            .map(|(_, commit)| commit);
        if pushed.as_ref() == Some(work.commit) {
            return Ok(());
        }
        self.control.ensure_not_stopping()?;
        let outcome = match self.latest_follow_up() {
            Some(_) => {
                repo.push(remote, branch, work.commit, Replaces::Nothing)
                    .await
            }
            None => {
                self.push_over_own_commits(work, remote, pushed.as_ref())
                    .await
            }
        };
        if let Err(error) = outcome {
            self.control.ensure_not_stopping()?;
            let push = format!("git push {} {}", shell_word(remote), shell_word(branch));
            let open = match destination.opener() {
                Some(opener) => format!(
                    "\nThen go to {}",
                    opener.page_to_open(&destination.branches)
                ),
                None => format!(" && {}", destination.gh_command_for_the_user()),
            };
            return Err(Abort::Fail(format!(
                "cannot push to {remote}: {error}\nTo finish by hand, run: {push}{open}"
            )));
        }
        self.journal.count_effect();
        Ok(self.record(Event::Pushed {
            branch: branch.to_owned(),
            commit: work.commit.clone(),
        })?)
    }

    /// Pushes the work in place of whatever flow pushed before. `pushed` is the latest on record.
    async fn push_over_own_commits(
        &self,
        work: &FinishedWork<'_>,
        remote: &str,
        pushed: Option<&CommitId>,
    ) -> Result<(), Error> {
        let repo = self.repository()?;
        let push = |tip| repo.push(remote, work.branch, work.commit, Replaces::Tip(tip));
        let mut outcome = push(pushed).await;
        // An engine that died may have pushed an earlier result without recording that.
        let unpushed = self.journal.state().unpushed_commits(work.commit);
        for earlier in &unpushed {
            if outcome.is_err() && self.control.ensure_not_stopping().is_ok() {
                outcome = push(Some(earlier)).await.or(outcome);
            }
        }
        outcome
    }
}
