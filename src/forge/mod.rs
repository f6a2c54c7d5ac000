//! The sites that host pull requests: GitHub through `gh`, and Gitea and Forgejo through their API.
//!
//! [`Forge`] is what flow asks of any of them. `api` makes the requests of both kinds, with paging
//! and caching. `markdown` makes text safe to post, and comments safe to read.

mod api;
mod data;
mod discussion;
mod error;
mod gitea;
mod github;
pub mod markdown;

use async_trait::async_trait;
use reqwest::Url;
use serde_json::json;

use crate::base::error::Error;
use crate::git::HostedRepo;
use crate::language::plan::ForgeSite;
use crate::model::CommitId;
use api::Api;
pub use api::encode_path;
use api::shared::{User, review_request};
pub use data::*;
pub use discussion::*;
pub use error::{ForgeError, Result, with_retries};

/// The variables from which `gh` takes a token.
pub const GITHUB_TOKEN_VARIABLES: [&str; 4] = [
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
];

/// One repository on a forge.
#[async_trait(?Send)]
pub trait Forge {
    /// It serves the requests that are the same on every forge.
    fn api(&self) -> &Api;

    /// Whether the user may push to it. It fails if they cannot open a pull request at all.
    async fn can_push(&self) -> Result<bool>;

    async fn own_login(&self) -> Result<String> {
        Ok(self.api().get::<User>("user").await?.login)
    }

    async fn label_names(&self) -> Result<Vec<String>>;

    /// The logins of those whose review may be asked for.
    async fn possible_reviewers(&self) -> Result<Vec<String>>;

    /// None for GitHub. Its pull requests are opened by `gh pr`, which the engine runs as calls.
    fn opener(&self) -> Option<&dyn Opener>;

    async fn pull_request(&self, number: u64) -> Result<PullRequest>;

    async fn add_labels(&self, number: u64, names: &[String]) -> Result<()> {
        let path = self.api().in_repo(&format!("/issues/{number}/labels"));
        self.api().post(&path, json!({ "labels": names })).await
    }

    /// Each name is a login, or `organisation/team`.
    async fn request_reviews(&self, number: u64, names: &[String]) -> Result<()> {
        let path = self
            .api()
            .in_repo(&format!("/pulls/{number}/requested_reviewers"));
        self.api().post(&path, review_request(names)).await
    }

    async fn branch(&self, name: &str) -> Result<Branch>;

    /// The latest result of each check of a commit.
    async fn checks(&self, commit: &CommitId) -> Result<Vec<CiCheck>>;

    /// None if the forge does not keep that check's log.
    async fn log_of(&self, check: &CiCheck) -> Result<Option<String>>;

    async fn discussion(&self, number: u64) -> Result<Discussion>;

    /// Makes the next reading of the discussion a fresh one.
    fn forget_discussion(&self);

    async fn reply(&self, number: u64, thread: &Thread, body: &str) -> Result<()>;

    /// The texts of the comments on the pull request as a whole.
    async fn general_comments(&self, number: u64) -> Result<Vec<String>>;

    async fn comment(&self, number: u64, body: &str) -> Result<()> {
        let path = self.api().in_repo(&format!("/issues/{number}/comments"));
        self.api().post(&path, json!({ "body": body })).await
    }

    /// Merges the pull request, unless its head is no longer `head`.
    async fn merge(&self, number: u64, head: &CommitId) -> Result<()>;

    /// Posts a review that only comments, in place of the one that flow posted before.
    async fn publish_review(&self, number: u64, review: &NewReview) -> Result<()>;
}

/// Opens pull requests, and keeps their descriptions up to date.
#[async_trait(?Send)]
pub trait Opener {
    /// The latest pull requests from one branch into another, whatever their state.
    async fn pull_requests_of(&self, branches: &Branches) -> Result<Vec<PullRequest>>;

    async fn open(&self, new: &NewPullRequest) -> Result<PullRequest>;

    async fn set_body(&self, number: u64, body: &str) -> Result<()>;

    /// The page on which a person can open the pull request.
    fn page_to_open(&self, branches: &Branches) -> String;
}

/// The entry of the user's `forges` that hosts a repository. None means GitHub.
pub fn site_of<'a>(sites: &'a [ForgeSite], repo: Option<&HostedRepo>) -> Option<&'a ForgeSite> {
    let repo = repo?;
    let without_scheme = |url: &Url| {
        let path = url.path().trim_end_matches('/').to_owned();
        (url.host_str().map(str::to_owned), url.port(), path)
    };
    sites.iter().find(|site| match &repo.site {
        Some(url) => without_scheme(url) == without_scheme(&site.url),
        None => site.url.host_str() == Some(&repo.host),
    })
}

/// The forge of a remote's repository. This makes no request.
pub fn connect(sites: &[ForgeSite], repo: Option<&HostedRepo>) -> Result<Box<dyn Forge>, Error> {
    let Some(repo) = repo else {
        return Err(
            Error::usage("the remote's address is not that of a repository on a forge")
                .help("give the remote an address such as https://HOST/OWNER/NAME"),
        );
    };
    Ok(match site_of(sites, Some(repo)) {
        Some(site) => Box::new(gitea::Gitea::new(site, repo)?),
        None => Box::new(github::GitHub::new(repo)),
    })
}

/// The number at the end of a pull request's address.
pub fn number_in(url: &str) -> Option<u64> {
    url.trim_end_matches('/').rsplit('/').next()?.parse().ok()
}
