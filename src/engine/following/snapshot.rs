//! Reads all that one poll needs of an open pull request.

use super::{Follower, PollError};
use crate::base::error::{Category, Error};
use crate::base::text;
use crate::engine::{Abort, AgentsPush, UnjudgedWork};
use crate::forge::{Branch, CiCheck, CiState, Discussion, ForgeError, PullRequest};
use crate::git;

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub pull_request: PullRequest,
    pub base: Branch,
    pub checks: Vec<CiCheck>,
    /// The names of the checks that fail on the base. They are read only if some check is red.
    pub red_on_base: Vec<String>,
    pub discussion: Discussion,
    pub has_conflict: bool,
}

/// A remote that cannot be fetched from is waited for, as the forge itself is.
fn as_outage(error: Error) -> PollError {
    if error.category == Category::DiskFull {
        return error.into();
    }
    let why = text::headline(&error.message, 200);
    ForgeError::Unavailable {
        why,
        retry_after: None,
    }
    .into()
}

impl Follower<'_> {
    /// None if the forge and the remote disagree about a branch, as they do just after a push.
    pub(super) async fn take_snapshot(
        &self,
        pull_request: PullRequest,
    ) -> Result<Option<Snapshot>, PollError> {
        let base = self.ask(self.forge.branch(&pull_request.base)).await?;
        let has_same_ends =
            |it: &&Snapshot| it.pull_request.head == pull_request.head && it.base.tip == base.tip;
        let has_conflict = match self.previous.as_ref().filter(has_same_ends) {
            Some(previous) => previous.has_conflict,
            None if !self.fetch_head_and_base(&pull_request, &base).await? => {
                return Ok(None);
            }
            None => {
                self.refuse_agents_push(&pull_request).await?;
                let repo = self.engine.repository()?;
                let merge = repo.merge_trees(&pull_request.head, &base.tip).await?;
                merge.conflict.is_some()
            }
        };
        let is_red = |check: &CiCheck| check.state == CiState::Failed;
        let checks = self.ask(self.forge.checks(&pull_request.head)).await?;
        let mut of_base = Vec::new();
        if checks.iter().any(is_red) {
            of_base = self.ask(self.forge.checks(&base.tip)).await?;
        }
        Ok(Some(Snapshot {
            discussion: self.ask(self.forge.discussion(self.number)).await?,
            red_on_base: of_base
                .into_iter()
                .filter(is_red)
                .map(|it| it.name)
                .collect(),
            pull_request,
            base,
            checks,
            has_conflict,
        }))
    }

    /// A follow-up that was given up never landed, so nothing else has looked for its agent's push.
    async fn refuse_agents_push(&self, pull_request: &PullRequest) -> Result<(), PollError> {
        let (repo, branch) = (self.engine.repository()?, &self.destination.branches.branch);
        let works = UnjudgedWork::of_given_up_follow_ups(&self.engine.journal.state());
        match AgentsPush::find(repo, branch, &pull_request.head, &works).await? {
            Some(push) => Err(Abort::Fail(push.reason()).into()),
            None => Ok(()),
        }
    }

    /// Gives whether both branches are where the forge says.
    pub(super) async fn fetch_head_and_base(
        &self,
        pull_request: &PullRequest,
        base: &Branch,
    ) -> Result<bool, PollError> {
        let repo = self.engine.repository()?;
        let run = self.engine.journal.state().id.clone();
        let (remotes, branch) = (&self.destination.remotes, &self.destination.branches.branch);
        let kept_at = git::run_ref(&run, "published");
        let head = repo
            .fetch_pushed_branch(&remotes.push, branch, &kept_at)
            .await
            .map_err(as_outage)?;
        let kept_at = git::run_ref(&run, "published-base");
        let tip = repo
            .fetch_branch(&remotes.base, &pull_request.base, &kept_at)
            .await
            .map_err(as_outage)?;
        Ok(head.as_ref() == Some(&pull_request.head) && tip.as_ref() == Some(&base.tip))
    }
}
