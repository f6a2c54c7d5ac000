//! Opens a pull request through a forge's API. Nothing is journaled before the request, so flow
//! always looks first for one that an earlier try has opened.

use super::{Destination, Opened};
use crate::engine::landing::FinishedWork;
use crate::engine::{Abort, Engine};
use crate::forge::{NewPullRequest, Opener, PullRequest, PullRequestState};

impl Engine<'_> {
    /// None if the pull request that the run already has holds the work.
    pub(super) async fn open_through_api(
        &self,
        work: &FinishedWork<'_>,
        destination: &Destination,
        opener: &dyn Opener,
    ) -> Result<Option<Opened>, Abort> {
        let branches = &destination.branches;
        let what_failed = format!(
            "the branch is pushed, but you must open its pull request at {}, or resume the run",
            opener.page_to_open(branches)
        );
        // A pull request that is open follows the branch, which flow has just pushed.
        let holds_work = |it: &PullRequest| match it.state {
            PullRequestState::Open => true,
            PullRequestState::Merged => it.head == *work.commit,
            PullRequestState::Closed => false,
        };
        if let Ok(number) = self.pull_request_number() {
            let forge = destination.forge()?;
            let read = async || forge.pull_request(number).await;
            let own = self.ask_forge(&what_failed, read).await?;
            if own.state == PullRequestState::Closed || holds_work(&own) {
                return Ok(None);
            }
        }
        let proposal = self.proposal(work).await?;
        let new = NewPullRequest {
            branches,
            title: &proposal.title,
            body: &proposal.body,
            is_draft: self.plan.land.draft,
        };
        let find_or_open = async || {
            let earlier = opener.pull_requests_of(branches).await?;
            match earlier.into_iter().find(holds_work) {
                Some(found) => Ok(found),
                None => opener.open(&new).await,
            }
        };
        let opened = self.ask_forge(&what_failed, find_or_open).await?;
        self.journal.count_effect();
        Ok(Some(Opened {
            url: Some(opened.url),
            body: (opened.body.trim() == proposal.body.trim()).then_some(proposal.body),
        }))
    }

    /// Replaces the description of the run's pull request with what `revise` makes of it.
    pub(super) async fn edit_through_api(
        &self,
        destination: &Destination,
        opener: &dyn Opener,
        revise: impl Fn(&str) -> String,
    ) -> Result<(), Abort> {
        let (forge, number) = (destination.forge()?, self.pull_request_number()?);
        let edit = async || {
            let current = forge.pull_request(number).await?.body;
            opener.set_body(number, &revise(&current)).await
        };
        let what_failed = "the description of the pull request is out of date";
        self.ask_forge(what_failed, edit).await
    }
}
