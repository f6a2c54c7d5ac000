//! `land.follow`: polls the run's pull request, and turns what it needs into follow-ups.
//!
//! In each `poll`, `snapshot` reads the forge, and `judging` finds in that what needs work or is
//! still awaited. `reacting` adds the follow-up, which then runs as any other. `answering` replies
//! once it has landed.

mod answering;
mod judging;
mod pace;
mod poll;
mod reacting;
mod snapshot;

use std::time::Duration;

use super::landing::Destination;
use super::{Abort, Control, Engine, Halt, via};
use crate::base::error;
use crate::base::text;
use crate::forge::{ForgeError, PullRequest, PullRequestState};
use crate::language::plan::Follow;
use crate::model::{ChangeRequest, Ending, Event, RunStatus, Via};
use crate::store::Journal;
use pace::Pace;
pub use pace::fixed_poll_interval;
use poll::{Follower, Poll, PollError};

fn closed_without_merge(pull_request: &PullRequest) -> Abort {
    Abort::Fail(format!(
        "{} was closed without being merged",
        pull_request.url
    ))
}

impl Control {
    /// Records a request for the next follow-up. False if the run does not follow a pull request.
    pub fn add_request(&self, journal: &Journal, request: ChangeRequest) -> error::Result<bool> {
        if !journal.state().is_following() {
            return Ok(false);
        }
        if !journal.state().has_request(request.receipt) {
            journal.append(Event::ChangeRequested { request })?;
        }
        Ok(true)
    }
}

impl Engine<'_> {
    /// The settings of `land.follow`, if the run has a pull request to follow.
    pub(super) fn follow_settings(&self) -> Option<&Follow> {
        let state = self.journal.state();
        let is_proposed =
            via(self.plan, &state.run_spec) == Via::Pr && state.proposed_branch.is_some();
        self.plan.land.follow.as_ref().filter(|_| is_proposed)
    }

    /// Gives how the run ends, or None once a follow-up has been added. `landed` is how it would
    /// have ended without following.
    pub(super) async fn follow_pull_request(
        &self,
        settings: &Follow,
        landed: Ending,
    ) -> Result<Option<Ending>, Halt> {
        if self.journal.state().following.ending_if_done.is_none() {
            let ending = landed.clone();
            self.record(Event::FollowingBegan { ending })?;
        }
        let (status, reason) = match self.poll_until_follow_up_or_end(settings).await {
            Ok(None) => return Ok(None),
            Ok(Some(ended)) => ended,
            Err(Abort::Fail(why)) => (RunStatus::Failed, Some(why)),
            Err(Abort::Halt(Halt::Stopped)) => (RunStatus::Stopped, Some(self.control.reason())),
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        Ok(Some(Ending {
            status,
            reason,
            ..landed
        }))
    }

    /// A reload may have dropped `follow`. The ending on record then dates from the landing, and
    /// the pull request may have been closed since.
    pub(super) async fn end_without_following(&self, landed: Ending) -> Result<Ending, Halt> {
        if self.journal.state().following.ending_if_done.is_none() {
            return Ok(landed);
        }
        let (status, reason) = match self.ensure_not_closed().await {
            Ok(()) => return Ok(landed),
            Err(Abort::Fail(why)) => (RunStatus::Failed, Some(why)),
            Err(Abort::Halt(Halt::Stopped)) => (RunStatus::Stopped, Some(self.control.reason())),
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        Ok(Ending {
            status,
            reason,
            ..landed
        })
    }

    async fn ensure_not_closed(&self) -> Result<(), Abort> {
        let destination = self.destination_of_pull_request().await?;
        let (forge, number) = (destination.forge()?, self.pull_request_number()?);
        let read = async || forge.pull_request(number).await;
        let what_failed = "cannot tell whether the pull request is still open";
        let pull_request = self.ask_forge(what_failed, read).await?;
        match pull_request.state {
            PullRequestState::Closed => Err(closed_without_merge(&pull_request)),
            PullRequestState::Open | PullRequestState::Merged => Ok(()),
        }
    }

    async fn poll_until_follow_up_or_end(
        &self,
        settings: &Follow,
    ) -> Result<Option<(RunStatus, Option<String>)>, Abort> {
        let destination = self.destination_of_pull_request().await?;
        let url = self.journal.state().pr_url().unwrap_or_default().to_owned();
        let mut follower = Follower {
            engine: self,
            settings,
            destination: &destination,
            forge: destination.forge()?,
            number: self.pull_request_number()?,
            previous: None,
            pace: Pace::new()?,
        };
        loop {
            let (awaited, least_pause) = match follower.poll().await {
                Ok(Poll::FollowUpAdded) => return Ok(None),
                Ok(Poll::Succeeded(how)) => {
                    self.notice_once(format!("{url} {how}"))?;
                    return Ok(Some((RunStatus::Succeeded, None)));
                }
                Ok(Poll::Waiting(awaited)) => (awaited, None),
                Err(PollError::Forge(ForgeError::Unavailable { why, retry_after })) => {
                    follower.previous = None;
                    let awaited = format!("the forge, which is not available ({why})");
                    (awaited, Some(retry_after.unwrap_or_default()))
                }
                // A token that has expired is mended by a person, and nothing is lost meanwhile.
                Err(PollError::Forge(refusal)) => {
                    let reason = format!("cannot follow {url}, since {refusal}");
                    return Ok(Some((RunStatus::Stopped, Some(reason))));
                }
                Err(PollError::Abort(abort)) => return Err(abort),
            };
            self.notice_unless_latest(format!("following {url}: waiting for {awaited}"))?;
            if !self
                .pause_between_polls(settings, &mut follower.pace, least_pause)
                .await?
            {
                let waited = text::duration(settings.wait);
                let reason = format!("after {waited}, {url} is still waiting for {awaited}");
                return Ok(Some((RunStatus::Stopped, Some(reason))));
            }
        }
    }

    async fn destination_of_pull_request(&self) -> Result<Destination, Abort> {
        let branch = self.journal.state().proposed_branch.clone();
        self.destination(&branch.unwrap_or_default()).await
    }

    /// False if `follow.wait` is up. `least_pause` is given during an outage, and a request does
    /// not cut that pause short.
    async fn pause_between_polls(
        &self,
        settings: &Follow,
        pace: &mut Pace,
        least_pause: Option<Duration>,
    ) -> Result<bool, Halt> {
        let since = self.journal.state().following.waiting_since;
        let waited = Duration::try_from(self.journal.now().duration_since(since));
        let time_left = settings.wait.saturating_sub(waited.unwrap_or_default());
        if time_left <= least_pause.unwrap_or_default() {
            return Ok(false);
        }
        let pause = pace.next_pause().max(least_pause.unwrap_or_default());
        let known_requests = self.journal.state().following.requests.len();
        let new_request = self.journal.until(|state| {
            (least_pause.is_none() && state.following.requests.len() > known_requests).then_some(())
        });
        let pause = tokio::time::timeout(pause.min(time_left), new_request);
        let _ = self.control.finish_unless_stopped(pause).await?;
        Ok(true)
    }

    /// For a follow-up that could not land. Gives whether the forge or the remote was down, and is
    /// now back.
    pub(super) async fn wait_out_outage(&self, settings: &Follow) -> Result<bool, Abort> {
        let destination = self.destination_of_pull_request().await?;
        let (forge, number) = (destination.forge()?, self.pull_request_number()?);
        let (remote, into) = (&destination.remotes.push, &destination.branches.into);
        let mut pace = Pace::new()?;
        let mut was_down = false;
        loop {
            let answer = self
                .control
                .finish_unless_stopped(forge.pull_request(number));
            let least_pause = match answer.await? {
                Err(ForgeError::Unavailable { retry_after, .. }) => retry_after,
                Ok(_) if self.repository()?.remote_tip(remote, into).await.is_err() => None,
                _ => return Ok(was_down),
            };
            was_down = true;
            self.notice_unless_latest("waiting for the forge, to land the follow-up".to_owned())?;
            if !self
                .pause_between_polls(settings, &mut pace, least_pause)
                .await?
            {
                return Ok(false);
            }
        }
    }

    fn notice_unless_latest(&self, message: String) -> Result<(), Halt> {
        if self.journal.state().notices.last() == Some(&message) {
            return Ok(());
        }
        self.notice(message)
    }

    /// For a run that has succeeded, and so will add no further follow-up.
    pub(super) fn warn_of_waiting_requests(&self) -> Result<(), Halt> {
        let waiting = self.journal.state().waiting_requests();
        for request in waiting {
            self.notice_once(format!(
                "{}a request came too late; to have it done, run: flow continue {}",
                text::WARNING,
                text::shell_text(&request.text)
            ))?;
        }
        Ok(())
    }
}
