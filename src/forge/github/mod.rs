//! GitHub. Its REST API answers a repeated question for free, so flow polls that. GraphQL is asked
//! only for what REST does not tell.

mod checks;
mod discussion;
mod review;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::shared::{GeneralComment, ListedPullRequest, Named, Permissions, User};
use super::api::{Api, Gh, encode_path};
use super::{
    Branch, CiCheck, Discussion, DiscussionCache, Forge, ForgeError, NewReview, Opener,
    PullRequest, Result, Thread,
};
use crate::git::HostedRepo;
use crate::model::CommitId;

pub struct GitHub {
    api: Api,
    owner: String,
    name: String,
    discussions: DiscussionCache,
}

#[derive(Deserialize)]
struct Repository {
    /// The token of a GitHub App is told none.
    permissions: Option<Permissions>,
}

#[derive(Deserialize)]
struct WholePullRequest {
    #[serde(flatten)]
    listed: ListedPullRequest,
    mergeable_state: String,
    requested_reviewers: Option<Vec<User>>,
    requested_teams: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct ListedBranch {
    commit: BranchTip,
}

#[derive(Deserialize)]
struct BranchTip {
    sha: CommitId,
}

/// GitHub gives the same status to a pull request that cannot be merged in any way.
fn forbids_method(error: &ForgeError) -> bool {
    let words = error.to_string().to_lowercase();
    error.has_status(&[405]) && (words.contains("not allowed") || words.contains("merge commits"))
}

/// GitHub does not list these states for its REST API, so one that flow does not know must block.
/// `unstable` and `draft` do not, since flow judges the checks and a draft itself.
fn is_blocked(mergeable_state: &str) -> bool {
    !["clean", "has_hooks", "unstable", "draft"].contains(&mergeable_state)
}

impl GitHub {
    pub fn new(repo: &HostedRepo) -> Self {
        let host = repo.host.clone();
        Self {
            api: Api::new(Gh { host }, repo),
            owner: repo.owner.clone(),
            name: repo.name.clone(),
            discussions: DiscussionCache::default(),
        }
    }

    fn list_path(&self, rest: &str) -> String {
        self.api.in_repo(&format!("{rest}?per_page=100"))
    }
}

#[async_trait(?Send)]
impl Forge for GitHub {
    fn api(&self) -> &Api {
        &self.api
    }

    async fn can_push(&self) -> Result<bool> {
        let repository: Repository = self.api.get(&self.api.in_repo("")).await?;
        Ok(repository.permissions.is_none_or(|it| it.push))
    }

    async fn label_names(&self) -> Result<Vec<String>> {
        let labels: Vec<Named> = self.api.list(&self.list_path("/labels")).await?;
        Ok(labels.into_iter().map(|label| label.name).collect())
    }

    async fn possible_reviewers(&self) -> Result<Vec<String>> {
        let users: Vec<User> = self.api.list(&self.list_path("/assignees")).await?;
        Ok(users.into_iter().map(|user| user.login).collect())
    }

    fn opener(&self) -> Option<&dyn Opener> {
        None
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let whole: WholePullRequest = self
            .api
            .get(&self.api.in_repo(&format!("/pulls/{number}")))
            .await?;
        let users = whole.requested_reviewers.into_iter().flatten();
        let teams = whole.requested_teams.into_iter().flatten();
        let awaited = users.map(|it| it.login).chain(teams.map(|it| it.name));
        Ok(PullRequest {
            is_blocked: is_blocked(&whole.mergeable_state),
            awaited_reviewers: awaited.collect(),
            ..whole.listed.into()
        })
    }

    async fn branch(&self, name: &str) -> Result<Branch> {
        let path = self
            .api
            .in_repo(&format!("/branches/{}", encode_path(name)));
        Ok(Branch {
            tip: self.api.get::<ListedBranch>(&path).await?.commit.sha,
            required_approvals: 0,
            required_checks: Vec::new(),
        })
    }

    async fn checks(&self, commit: &CommitId) -> Result<Vec<CiCheck>> {
        let mut checks = self.check_runs(commit).await?;
        checks.extend(self.statuses(commit).await?);
        Ok(checks)
    }

    async fn log_of(&self, check: &CiCheck) -> Result<Option<String>> {
        let Some(job) = check.job else {
            return Ok(None);
        };
        let path = self.api.in_repo(&format!("/actions/jobs/{job}/logs"));
        self.api.get_text(&path).await.map(Some)
    }

    async fn discussion(&self, number: u64) -> Result<Discussion> {
        let version = self.version_of_discussion(number).await?;
        let read = self.read_discussion(number);
        self.discussions.get(version, read).await
    }

    fn forget_discussion(&self) {
        self.discussions.clear();
    }

    async fn reply(&self, number: u64, thread: &Thread, body: &str) -> Result<()> {
        let path = self
            .api
            .in_repo(&format!("/pulls/{number}/comments/{}/replies", thread.id));
        self.api.post(&path, json!({ "body": body })).await
    }

    async fn general_comments(&self, number: u64) -> Result<Vec<String>> {
        let path = self.list_path(&format!("/issues/{number}/comments"));
        let comments: Vec<GeneralComment> = self.api.list(&path).await?;
        Ok(comments.into_iter().filter_map(|it| it.body).collect())
    }

    async fn merge(&self, number: u64, head: &CommitId) -> Result<()> {
        let path = self.api.in_repo(&format!("/pulls/{number}/merge"));
        let merge_by = async |method: &str| {
            let body = json!({ "sha": head, "merge_method": method });
            self.api.send(Method::PUT, &path, Some(body)).await
        };
        // A branch's rules can forbid a method that the repository allows, so only a try tells.
        for method in ["merge", "rebase"] {
            match merge_by(method).await {
                Err(error) if forbids_method(&error) => {}
                merged => return merged,
            }
        }
        // Squashing comes last, since it drops the commits' own messages.
        merge_by("squash").await
    }

    async fn publish_review(&self, number: u64, review: &NewReview) -> Result<()> {
        self.post_or_update_review(number, review).await
    }
}

#[cfg(test)]
mod tests {
    use super::is_blocked;

    #[test]
    fn only_a_state_that_is_known_to_be_harmless_is_unblocked() {
        for state in ["clean", "has_hooks", "unstable", "draft"] {
            assert!(!is_blocked(state), "{state}");
        }
        for state in ["blocked", "behind", "unknown", "a_new_state", "dirty", ""] {
            assert!(is_blocked(state), "{state}");
        }
    }
}
