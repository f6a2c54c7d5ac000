//! Gitea, and Forgejo, which has the same API.

mod checks;
mod discussion;
mod opening;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::api::shared::{GeneralComment, ListedPullRequest, Named, Permissions, User};
use super::api::{Api, Http, encode_path};
use super::{
    Branch, CiCheck, Discussion, DiscussionCache, Forge, NewReview, Opener, PullRequest, Result,
    Thread,
};
use crate::base::error::Error;
use crate::git::HostedRepo;
use crate::language::plan::ForgeSite;
use crate::model::CommitId;

pub struct Gitea {
    api: Api,
    /// The address of the site, with no slash at its end.
    site: String,
    owner: String,
    name: String,
    discussions: DiscussionCache,
}

#[derive(Deserialize)]
struct Repository {
    #[serde(default)]
    permissions: Permissions,
    default_merge_style: String,
}

#[derive(Deserialize)]
struct ListedBranch {
    commit: BranchTip,
    required_approvals: usize,
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct BranchTip {
    id: CommitId,
}

impl Gitea {
    pub fn new(site: &ForgeSite, repo: &HostedRepo) -> Result<Self, Error> {
        let address = site.url.as_str().trim_end_matches('/').to_owned();
        let variable = &site.token_env;
        let token = std::env::var(variable).unwrap_or_default();
        let token = token.trim();
        if token.is_empty() || !token.chars().all(|it| it.is_ascii_graphic()) {
            return Err(
                Error::usage(format!("{variable} holds no token for {address}")).help(
                    "set it to one with the scopes write:repository, write:issue and read:user",
                ),
            );
        }
        Ok(Self {
            api: Api::new(
                Http::new(format!("{address}/api/v1/"), token.to_owned())?,
                repo,
            ),
            site: address,
            owner: repo.owner.clone(),
            name: repo.name.clone(),
            discussions: DiscussionCache::default(),
        })
    }

    fn list_path(&self, rest: &str) -> String {
        self.api.in_repo(&format!("{rest}?limit=50"))
    }

    async fn logins_at(&self, rest: &str) -> Result<Vec<String>> {
        let users: Vec<User> = self.api.get(&self.api.in_repo(rest)).await?;
        Ok(users.into_iter().map(|user| user.login).collect())
    }
}

#[async_trait(?Send)]
impl Forge for Gitea {
    fn api(&self) -> &Api {
        &self.api
    }

    async fn can_push(&self) -> Result<bool> {
        let repository: Repository = self.api.get(&self.api.in_repo("")).await?;
        self.own_login().await?;
        // Nothing lists a token's scopes. Gitea checks them before it finds a request to be empty.
        for kind in ["/pulls", "/issues/0/comments"] {
            match self.api.post(&self.api.in_repo(kind), json!({})).await {
                Err(error) if error.has_status(&[404, 422]) => {}
                answer => answer?,
            }
        }
        Ok(repository.permissions.push)
    }

    async fn label_names(&self) -> Result<Vec<String>> {
        let mut labels: Vec<Named> = self.api.list(&self.list_path("/labels")).await?;
        // The owner may be no organisation, or the token may not see its labels.
        let of_owner = format!("orgs/{}/labels?limit=50", encode_path(&self.owner));
        labels.extend(self.api.list(&of_owner).await.unwrap_or_default());
        Ok(labels.into_iter().map(|label| label.name).collect())
    }

    async fn possible_reviewers(&self) -> Result<Vec<String>> {
        self.logins_at("/reviewers").await
    }

    fn opener(&self) -> Option<&dyn Opener> {
        Some(self)
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let path = self.api.in_repo(&format!("/pulls/{number}"));
        let listed: ListedPullRequest = self.api.get(&path).await?;
        self.with_merged_head(listed.into()).await
    }

    async fn branch(&self, name: &str) -> Result<Branch> {
        let path = self
            .api
            .in_repo(&format!("/branches/{}", encode_path(name)));
        let branch: ListedBranch = self.api.get(&path).await?;
        let required = branch.status_check_contexts;
        Ok(Branch {
            tip: branch.commit.id,
            required_approvals: branch.required_approvals,
            required_checks: required
                .filter(|_| branch.enable_status_check)
                .unwrap_or_default(),
        })
    }

    async fn checks(&self, commit: &CommitId) -> Result<Vec<CiCheck>> {
        self.latest_statuses(commit).await
    }

    async fn log_of(&self, check: &CiCheck) -> Result<Option<String>> {
        self.log_of_action(check).await
    }

    async fn discussion(&self, number: u64) -> Result<Discussion> {
        self.read_discussion(number).await
    }

    fn forget_discussion(&self) {
        self.discussions.clear();
    }

    async fn reply(&self, number: u64, thread: &Thread, body: &str) -> Result<()> {
        self.comment_on_line_of(number, thread, body).await
    }

    async fn general_comments(&self, number: u64) -> Result<Vec<String>> {
        let path = self.api.in_repo(&format!("/issues/{number}/comments"));
        let comments: Vec<GeneralComment> = self.api.get(&path).await?;
        Ok(comments.into_iter().filter_map(|it| it.body).collect())
    }

    async fn merge(&self, number: u64, head: &CommitId) -> Result<()> {
        let repository: Repository = self.api.get(&self.api.in_repo("")).await?;
        let body = json!({ "Do": repository.default_merge_style, "head_commit_id": head });
        let path = self.api.in_repo(&format!("/pulls/{number}/merge"));
        self.api.post(&path, body).await
    }

    async fn publish_review(&self, number: u64, review: &NewReview) -> Result<()> {
        self.replace_review(number, review).await
    }
}
