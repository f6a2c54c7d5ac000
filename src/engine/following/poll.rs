//! One poll of a pull request.

use super::pace::Pace;
use super::snapshot::Snapshot;
use super::{closed_without_merge, judging};
use crate::base::error::Error;
use crate::engine::landing::Destination;
use crate::engine::{Abort, Engine, Halt};
use crate::forge::{Forge, ForgeError, PullRequestState};
use crate::language::plan::Follow;
use crate::model::Event;

/// What one poll came to.
pub enum Poll {
    FollowUpAdded,
    Succeeded(&'static str),
    /// The text ends the sentence "waiting for …".
    Waiting(String),
}

impl Poll {
    pub fn forge_is_behind() -> Self {
        Self::Waiting("the forge to show the latest push".to_owned())
    }
}

/// Why a poll came to nothing.
pub enum PollError {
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

pub struct Follower<'a> {
    pub engine: &'a Engine<'a>,
    pub settings: &'a Follow,
    pub destination: &'a Destination,
    pub forge: &'a dyn Forge,
    pub number: u64,
    /// What the last poll found.
    pub previous: Option<Snapshot>,
    pub pace: Pace,
}

impl Follower<'_> {
    pub async fn poll(&mut self) -> Result<Poll, PollError> {
        self.answer_follow_ups().await?;
        let pull_request = self.ask(self.forge.pull_request(self.number)).await?;
        match pull_request.state {
            PullRequestState::Open => {}
            PullRequestState::Merged => return self.merged(),
            PullRequestState::Closed => return Err(closed_without_merge(&pull_request).into()),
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
        // The next poll may end the run, so it must see a thread that has been opened again.
        self.forge.forget_discussion();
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
        if let Some(awaited) = self.awaited_person(snapshot) {
            return Ok(Poll::Waiting(awaited));
        }
        self.engine.control.ensure_not_stopping()?;
        match self
            .forge
            .merge(self.number, &snapshot.pull_request.head)
            .await
        {
            Ok(()) => {
                self.engine.journal.count_effect();
                self.merged()
            }
            // The head has moved, or the forge has a rule that flow cannot see.
            Err(error) if error.has_status(&[405, 409, 422]) => {
                Ok(Poll::Waiting(format!("the merge to be allowed ({error})")))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// What a person must do before a pull request that is ready may be merged.
    fn awaited_person(&self, snapshot: &Snapshot) -> Option<String> {
        let state = self.engine.journal.state();
        // CI may be green only because the agent has turned off a test that failed.
        if let Some(path) = state.follow_up_that_may_have_weakened_tests() {
            return Some(format!(
                "a person to merge it, since `{path}` changed the tests and the old ones fail"
            ));
        }
        judging::awaited_consent(snapshot, &state.comments_answered_without_change())
    }

    fn merged(&self) -> Result<Poll, PollError> {
        if !self.engine.journal.state().following.is_merged {
            self.engine.record(Event::PullRequestMerged {})?;
        }
        Ok(Poll::Succeeded("has been merged"))
    }

    /// Waits for the forge's answer, unless the run is told to stop.
    pub async fn ask<T>(
        &self,
        request: impl Future<Output = Result<T, ForgeError>>,
    ) -> Result<T, PollError> {
        Ok(self.engine.control.finish_unless_stopped(request).await??)
    }
}
