//! Pull requests, branches and checks, in the form that all forges share.

use serde::Deserialize;

use crate::model::CommitId;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum PullRequestState {
    Open,
    Merged,
    Closed,
}

/// What `gh pr view --json state` prints.
#[derive(Deserialize)]
pub struct ViewedByGh {
    pub state: PullRequestState,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    pub title: String,
    pub body: String,
    pub head: CommitId,
    /// The name of the branch that it is to be merged into.
    pub base: String,
    pub is_draft: bool,
    /// Whether the forge holds it back, as for a required review, or cannot tell yet.
    pub is_blocked: bool,
    /// Those whose review has been asked for. Gitea lists them among the reviews instead.
    pub awaited_reviewers: Vec<String>,
}

/// The two ends of a pull request.
pub struct Branches {
    /// The owner of the fork that has `branch`, if a fork has it.
    pub fork_owner: Option<String>,
    pub branch: String,
    pub into: String,
}

impl Branches {
    /// The branch, as `OWNER:branch` if it is in a fork.
    pub fn head(&self) -> String {
        match &self.fork_owner {
            Some(owner) => format!("{owner}:{}", self.branch),
            None => self.branch.clone(),
        }
    }
}

pub struct NewPullRequest<'a> {
    pub branches: &'a Branches,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

/// The base of a pull request. On GitHub, [`PullRequest::is_blocked`] stands for its rules.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub tip: CommitId,
    pub required_approvals: usize,
    /// Globs of the names of the checks that must pass.
    pub required_checks: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CiState {
    Pending,
    Passed,
    /// It has ended, and says nothing for or against the commit.
    Skipped,
    Failed,
}

/// One check that a forge's CI runs on a commit.
#[derive(Clone, Debug, PartialEq)]
pub struct CiCheck {
    pub name: String,
    pub state: CiState,
    pub summary: String,
    pub url: Option<String>,
    /// Its job in GitHub Actions, if it is one.
    pub job: Option<u64>,
}

/// A review that flow posts.
pub struct NewReview {
    pub commit: CommitId,
    pub summary: String,
    pub comments: Vec<NewLineComment>,
}

pub struct NewLineComment {
    pub path: String,
    /// A line of the file as the pull request has it, which must be in the diff.
    pub line: u64,
    pub body: String,
}
