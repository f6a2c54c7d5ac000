//! The parts of the API that Gitea has taken over from GitHub unchanged.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::forge::{PullRequest, PullRequestState};
use crate::model::CommitId;

#[derive(Clone, Deserialize)]
pub struct User {
    pub login: String,
}

/// A label or a team.
#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Deserialize)]
pub struct GeneralComment {
    pub body: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct Permissions {
    pub push: bool,
}

#[derive(Deserialize)]
pub struct ListedPullRequest {
    number: u64,
    html_url: String,
    state: OpenOrClosed,
    #[serde(default)]
    merged: bool,
    title: String,
    body: Option<String>,
    pub head: BranchEnd,
    pub base: BranchEnd,
    #[serde(default)]
    draft: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum OpenOrClosed {
    Open,
    Closed,
}

#[derive(Deserialize)]
pub struct BranchEnd {
    /// In Gitea this is the branch's name even once the branch is deleted, when `name` is not.
    pub label: Option<String>,
    #[serde(rename = "ref")]
    pub name: String,
    sha: CommitId,
    /// None if the fork has been deleted.
    pub repo: Option<OwnedRepo>,
}

#[derive(Deserialize)]
pub struct OwnedRepo {
    pub owner: User,
}

impl From<ListedPullRequest> for PullRequest {
    fn from(listed: ListedPullRequest) -> Self {
        Self {
            number: listed.number,
            url: listed.html_url,
            state: match listed.state {
                _ if listed.merged => PullRequestState::Merged,
                OpenOrClosed::Open => PullRequestState::Open,
                OpenOrClosed::Closed => PullRequestState::Closed,
            },
            title: listed.title,
            body: listed.body.unwrap_or_default(),
            head: listed.head.sha,
            base: listed.base.name,
            is_draft: listed.draft,
            is_blocked: false,
            awaited_reviewers: Vec::new(),
        }
    }
}

/// The body of a request for reviews. Each name is a login, or `organisation/team`.
pub fn review_request(names: &[String]) -> Value {
    let users: Vec<_> = names.iter().filter(|name| !name.contains('/')).collect();
    let teams = names.iter().filter_map(|name| name.split_once('/'));
    let teams: Vec<_> = teams.map(|(_, team)| team).collect();
    json!({ "reviewers": users, "team_reviewers": teams })
}
