//! `land.follow`: polls the run's pull request, and turns what it needs into follow-ups.
//!
//! `snapshot` reads the forge, and `judging` finds in that what needs work or is still awaited.
//! `reacting` adds the follow-up, which then runs as any other. `answering` replies once it has landed.

mod answering;
mod judging;
mod pace;
mod reacting;
mod snapshot;

use std::time::Duration;

use super::landing::Destination;
use super::{Abort, Control, Engine, Halt, via};
use crate::base::error::{self, Error};
use crate::base::text;
use crate::forge::{Forge, ForgeError, PullRequestState};
use crate::language::plan::Follow;
use crate::model::{ChangeRequest, Ending, Event, RunStatus, Via};
use crate::store::Journal;
use pace::Pace;
pub use pace::fixed_poll_interval;
use snapshot::Snapshot;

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

/// What one poll came to.
enum Poll {
    FollowUpAdded,
    Succeeded(&'static str),
    /// The text ends the sentence "waiting for …".
    Waiting(String),
}

impl Poll {
    fn forge_is_behind() -> Self {
        Self::Waiting("the forge to show the latest push".to_owned())
    }
}

/// Why a poll came to nothing.
enum PollError {
    Forge(ForgeError),
    Abort(Abort),
}

impl From<ForgeError> for PollError {
    fn from(error: ForgeError) -> Self {
        Self::Forge(error)
    }
}

impl From<Abort> for PollError {
    fn from(abort: Abort) -> Self {
        Self::Abort(abort)
    }
}

impl From<Halt> for PollError {
    fn from(halt: Halt) -> Self {
        Self::Abort(halt.into())
    }
}

impl From<Error> for PollError {
    fn from(error: Error) -> Self {
        Self::Abort(error.into())
    }
}

struct Follower<'a> {
    engine: &'a Engine<'a>,
    settings: &'a Follow,
    destination: &'a Destination,
    forge: &'a dyn Forge,
    number: u64,
    /// What the last poll found.
    previous: Option<Snapshot>,
    pace: Pace,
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
        if self.journal.state().following.landed.is_none() {
            let ending = landed.clone();
            self.record(Event::FollowingBegan { ending })?;
        }
        let (status, reason) = match self.poll_until_news(settings).await {
            Ok(None) => return Ok(None),
            Ok(Some(ended)) => ended,
            Err(Abort::Fail(why)) => (RunStatus::Failed, Some(why)),
            Err(Abort::Halt(Halt::Stopped)) => (RunStatus::Stopped, Some(self.control.reason())),
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        if status == RunStatus::Succeeded {
            self.warn_of_waiting_requests()?;
        }
        Ok(Some(Ending {
            status,
            reason,
            ..landed
        }))
    }

    async fn poll_until_news(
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

    fn warn_of_waiting_requests(&self) -> Result<(), Halt> {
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

impl Follower<'_> {
    async fn poll(&mut self) -> Result<Poll, PollError> {
        self.answer_follow_ups().await?;
        let pull_request = self.ask(self.forge.pull_request(self.number)).await?;
        match pull_request.state {
            PullRequestState::Open => {}
            PullRequestState::Merged => return Ok(Poll::Succeeded("has been merged")),
            PullRequestState::Closed => {
                let why = format!("{} was closed without being merged", pull_request.url);
                return Err(Abort::Fail(why).into());
            }
        }
        let Some(snapshot) = self.take_snapshot(pull_request).await? else {
            return Ok(Poll::forge_is_behind());
        };
        let is_unchanged = self.previous.replace(snapshot.clone()).as_ref() == Some(&snapshot);
        if !is_unchanged {
            self.pace.hurry();
        }
        if let Some(reaction) = self.react_to(&snapshot).await? {
            return Ok(reaction);
        }
        if let Some(awaited) = judging::what_is_awaited(&snapshot, self.settings) {
            return Ok(Poll::Waiting(awaited));
        }
        // A quick check can pass before a slow one has even been listed.
        if !is_unchanged {
            return Ok(Poll::Waiting(
                "one more look, since all is green".to_owned(),
            ));
        }
        if !self.settings.merges {
            return Ok(Poll::Succeeded("is green, and awaits no review"));
        }
        self.merge(&snapshot).await
    }

    async fn merge(&self, snapshot: &Snapshot) -> Result<Poll, PollError> {
        self.engine.control.ensure_not_stopping()?;
        match self
            .forge
            .merge(self.number, &snapshot.pull_request.head)
            .await
        {
            Ok(()) => {
                self.engine.journal.count_effect();
                Ok(Poll::Succeeded("has been merged"))
            }
            // The head has moved, or the forge has a rule that flow cannot see.
            Err(error) if error.has_status(&[405, 409, 422]) => {
                Ok(Poll::Waiting(format!("the merge to be allowed ({error})")))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Waits for the forge's answer, unless the run is told to stop.
    async fn ask<T>(
        &self,
        request: impl Future<Output = Result<T, ForgeError>>,
    ) -> Result<T, PollError> {
        Ok(self.engine.control.finish_unless_stopped(request).await??)
    }
}
