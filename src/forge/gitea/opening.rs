//! Opens pull requests on Gitea.

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::Gitea;
use crate::forge::api::encode_path;
use crate::forge::api::shared::ListedPullRequest;
use crate::forge::{Branches, NewPullRequest, Opener, PullRequest, PullRequestState, Result};
use crate::model::CommitId;

/// Gitea takes a pull request for a draft if its title starts so.
const DRAFT_PREFIX: &str = "WIP: ";

#[derive(Deserialize)]
struct Reference {
    object: Target,
}

#[derive(Deserialize)]
struct Target {
    sha: CommitId,
}

impl Gitea {
    /// Gitea gives a branch's present tip as the head even of a pull request that was merged before
    /// that. Its own ref for the pull request stays at the commit that was merged.
    pub(super) async fn with_merged_head(
        &self,
        mut pull_request: PullRequest,
    ) -> Result<PullRequest> {
        if pull_request.state == PullRequestState::Merged {
            let path = format!("/git/refs/pull/{}/head", pull_request.number);
            let [head]: [Reference; 1] = self.api.get(&self.api.in_repo(&path)).await?;
            pull_request.head = head.object.sha;
        }
        Ok(pull_request)
    }
}

#[async_trait(?Send)]
impl Opener for Gitea {
    async fn pull_requests_of(&self, branches: &Branches) -> Result<Vec<PullRequest>> {
        // Gitea cannot filter by head, and a busy repository has too many closed ones to read.
        let path = self.list_path("/pulls");
        let mut listed: Vec<ListedPullRequest> =
            self.api.list(&format!("{path}&state=open")).await?;
        let closed = format!("{path}&state=closed&sort=recentupdate");
        listed.extend(self.api.get::<Vec<_>>(&closed).await?);
        let owner = branches.fork_owner.as_ref().unwrap_or(&self.owner);
        listed.retain(|it| {
            let repo = it.head.repo.as_ref();
            it.head.label.as_ref() == Some(&branches.branch)
                && it.base.name == branches.into
                && repo.is_some_and(|repo| repo.owner.login.eq_ignore_ascii_case(owner))
        });
        let mut pull_requests = Vec::new();
        for listed in listed {
            pull_requests.push(self.with_merged_head(listed.into()).await?);
        }
        Ok(pull_requests)
    }

    async fn open(&self, new: &NewPullRequest) -> Result<PullRequest> {
        let prefix = if new.is_draft { DRAFT_PREFIX } else { "" };
        let body = json!({
            "head": new.branches.head(),
            "base": new.branches.into,
            "title": format!("{prefix}{}", new.title),
            "body": new.body,
        });
        let path = self.api.in_repo("/pulls");
        let opened: ListedPullRequest = self.api.change(Method::POST, &path, Some(&body)).await?;
        Ok(opened.into())
    }

    async fn set_body(&self, number: u64, body: &str) -> Result<()> {
        let path = self.api.in_repo(&format!("/pulls/{number}"));
        let body = json!({ "body": body });
        self.api.send(Method::PATCH, &path, Some(body)).await
    }

    fn page_to_open(&self, branches: &Branches) -> String {
        let (into, head) = (encode_path(&branches.into), encode_path(&branches.head()));
        format!(
            "{}/{}/{}/compare/{into}...{head}",
            self.site, self.owner, self.name
        )
    }
}
