//! Finds the change that `flow review` is to judge.

use crate::base::error::{Error, Result};
use crate::forge::{self, Forge, with_retries};
use crate::git::Repo;
use crate::language::compile::UserSettings;
use crate::loading::diagnostic::Diagnostics;
use crate::model::{CommitId, Range};
use crate::service::Service;

/// The bases that are tried if none is named, as in the workflow `review`.
const USUAL_BASES: [&str; 5] = [
    "origin/HEAD",
    "origin/main",
    "origin/master",
    "main",
    "master",
];

pub enum ChangeChoice {
    /// HEAD, against this ref or else the usual one.
    Head {
        base: Option<String>,
    },
    PullRequest(u64),
}

pub struct Change {
    pub(super) repo: Repo,
    /// The tip of the branch that the change is meant for.
    pub(super) base: CommitId,
    /// It begins where the change forked from `base`.
    pub(super) range: Range,
    pub(super) pull_request: Option<(Box<dyn Forge>, u64)>,
}

impl Service {
    pub(super) async fn find_change(&self, choice: &ChangeChoice) -> Result<Change> {
        let Some(repo) = Repo::discover(&self.project.root).await? else {
            return Err(Error::usage(
                "there is no change to review, since this is not a git repository",
            ));
        };
        let (base, head, pull_request) = match choice {
            ChangeChoice::Head { base } => {
                let head = repo.resolve("HEAD").await?;
                let head = head.ok_or_else(|| Error::usage("this repository has no commit yet"))?;
                (find_base(&repo, base.as_deref()).await?, head, None)
            }
            ChangeChoice::PullRequest(number) => {
                let (forge, base, head) = self.fetch_pull_request(&repo, *number).await?;
                (base, head, Some((forge, *number)))
            }
        };
        let from = repo.merge_base(&base, &head).await?.ok_or_else(|| {
            Error::usage("the change shares no history with its base")
                .help("in a shallow clone, run `git fetch --unshallow`")
        })?;
        let range = Range { from, to: head };
        if repo.changed(&range).await?.is_empty() {
            let (head, base) = (range.to.short(), base.short());
            return Err(Error::usage(format!(
                "there is nothing to review: {head} changes no file of {base}"
            ))
            .help("commit your changes, or name another base with --base"));
        }
        Ok(Change {
            repo,
            base,
            range,
            pull_request,
        })
    }

    /// Gives its forge, its base and its head. No branch or checkout changes.
    async fn fetch_pull_request(
        &self,
        repo: &Repo,
        number: u64,
    ) -> Result<(Box<dyn Forge>, CommitId, CommitId)> {
        let branch = repo.current_branch().await?.unwrap_or("HEAD".to_owned());
        let remotes = repo.pull_request_remotes(&branch).await?.ok_or_else(|| {
            Error::usage("`--pr` needs a remote, and there is none").help("add one called origin")
        })?;
        // The run that follows reports the config's mistakes.
        let user = UserSettings::load(self.home.config(), &mut Diagnostics::default());
        let forge = forge::connect(&user.forges, remotes.base_repo.as_ref())?;
        let read = with_retries(async || forge.pull_request(number).await);
        let pull_request = read.await.map_err(|error| {
            Error::from(error).help("check the number and your login; Gitea and Forgejo must be under `forges` in your config")
        })?;
        let fetch = async |name: String| {
            let kept_at = format!("refs/flow-review/{}", std::process::id());
            let commit = repo.fetch_ref(&remotes.base, &name, &kept_at).await?;
            repo.delete_refs([&*kept_at].into_iter()).await?;
            commit.ok_or_else(|| Error::new(format!("{} has no {name}", remotes.base)))
        };
        let base = fetch(format!("refs/heads/{}", pull_request.base)).await?;
        let head = fetch(format!("refs/pull/{number}/head")).await?;
        Ok((forge, base, head))
    }
}

async fn find_base(repo: &Repo, named: Option<&str>) -> Result<CommitId> {
    let names = match named {
        Some(name) => vec![name.to_owned(), format!("origin/{name}")],
        None => USUAL_BASES.map(str::to_owned).to_vec(),
    };
    for name in &names {
        if let Some(commit) = repo.resolve(name).await? {
            return Ok(commit);
        }
    }
    Err(Error::usage(format!(
        "there is no base called any of: {}",
        names.join(", ")
    ))
    .help("fetch it, or name another with --base"))
}
