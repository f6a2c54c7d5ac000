//! Opens pull requests on Gitea.

use async_trait::async_trait;
use reqwest::Method;
use serde_json::json;

use super::Gitea;
use crate::forge::api::encode_path;
use crate::forge::api::shared::ListedPullRequest;
use crate::forge::{Branches, NewPullRequest, Opener, PullRequest, Result};

/// Gitea takes a pull request for a draft if its title starts so.
const DRAFT_PREFIX: &str = "WIP: ";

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
        Ok(listed.into_iter().map(PullRequest::from).collect())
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
