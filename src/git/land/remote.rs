//! The remotes of a pull request: which they are, what they hold, and the push.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use reqwest::Url;

use crate::base::error::{Error, Result};
use crate::git::Repo;
use crate::git::command::Git;
use crate::model::CommitId;

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(1800);
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

/// The remotes that a pull request involves.
pub struct PullRequestRemotes {
    /// The remote that has the pull request's base.
    pub base: String,
    /// The remote that the run's branch is pushed to.
    pub push: String,
    /// The repository that `base` stands for. None if its address is not that of a forge.
    pub base_repo: Option<HostedRepo>,
    /// The owner of the repository that is pushed to, if that is not the owner of the base's.
    pub fork_owner: Option<String>,
    /// Whether there are other repositories that `gh` could take for the base's.
    pub is_ambiguous: bool,
}

/// What a push may take the place of.
#[derive(Clone, Copy)]
pub enum Replaces<'a> {
    /// The push only adds commits.
    Nothing,
    /// The branch must be at this commit, where flow left it, or be absent if there is none.
    Tip(Option<&'a CommitId>),
}

/// A repository on a forge, such as GitHub.
#[derive(Debug, PartialEq)]
pub struct HostedRepo {
    pub host: String,
    pub owner: String,
    pub name: String,
    /// The part of a web address before the owner, which may have a port and a folder. None for
    /// an ssh address.
    pub site: Option<Url>,
}

impl HostedRepo {
    /// Reads `https://host/owner/name`, `ssh://git@host/owner/name` and `git@host:owner/name`.
    fn parse(address: &str) -> Option<Self> {
        let (authority, path) = match address.split_once("://") {
            Some((_scheme, rest)) => rest.split_once('/')?,
            None => address
                .split_once(':')
                .filter(|(authority, _)| !authority.contains('/'))?,
        };
        let host = authority.rsplit('@').next()?.split(':').next()?;
        let (mut owner, name) = path.trim_matches('/').rsplit_once('/')?;
        let mut site = None;
        if let Some(mut url) = Url::parse(address)
            .ok()
            .filter(|it| it.scheme().starts_with("http"))
        {
            let folder;
            (folder, owner) = owner.rsplit_once('/').unwrap_or(("", owner));
            url.set_path(folder);
            site = Some(url);
        }
        let name = name.strip_suffix(".git").unwrap_or(name);
        let is_plain =
            |part: &&str| !part.is_empty() && !part.starts_with('-') && !part.contains('/');
        let is_valid = [host, owner, name].iter().all(is_plain);
        is_valid.then(|| Self {
            host: host.to_lowercase(),
            owner: owner.to_owned(),
            name: name.to_owned(),
            site,
        })
    }

    /// Reads an address as `gh` does, which replaces an alias from the user's ssh config by the
    /// host that it stands for.
    async fn resolve(address: &str) -> Option<Self> {
        let mut repo = Self::parse(address)?;
        if address.starts_with("ssh://") || !address.contains("://") {
            repo.host = ssh_host_name(&repo.host).await.unwrap_or(repo.host);
        }
        if repo.host.ends_with(".github.com") {
            repo.host = "github.com".to_owned();
        }
        Some(repo)
    }
}

/// The form that `gh --repo` takes.
impl fmt::Display for HostedRepo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.host, self.owner, self.name)
    }
}

/// The host that `alias` stands for in the user's ssh config. `ssh -G` prints the settings for a
/// host, and connects to nothing.
async fn ssh_host_name(alias: &str) -> Option<String> {
    let mut ssh = tokio::process::Command::new("ssh");
    ssh.args(["-G", alias])
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let Ok(Ok(output)) = tokio::time::timeout(QUERY_TIMEOUT, ssh.output()).await else {
        return None;
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .find_map(|line| line.strip_prefix("hostname "))
        .map(str::to_owned)
}

/// Which of a remote's addresses is meant. It may have another for pushing than for fetching.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Fetch,
    Push,
}

impl Repo {
    /// The remotes for a pull request into the branch `into`. None if there is no remote for it.
    ///
    /// The base is on the remote that `into` follows, or else on `origin`, or else on the only
    /// remote. The push goes where `git push` would send `into`.
    pub async fn pull_request_remotes(&self, into: &str) -> Result<Option<PullRequestRemotes>> {
        let listing = self.git().args(["remote"]).text().await?;
        let remotes: Vec<&str> = listing.lines().collect();
        let first_that_exists = |names: &[Option<&str>]| {
            let existing = names.iter().flatten().find(|name| remotes.contains(name));
            existing.map(|name| (*name).to_owned())
        };

        let followed = self.config_value(&format!("branch.{into}.remote")).await?;
        let only = match remotes[..] {
            [only] => Some(only),
            _ => None,
        };
        let Some(base) = first_that_exists(&[followed.as_deref(), Some("origin"), only]) else {
            return Ok(None);
        };
        let for_branch = self
            .config_value(&format!("branch.{into}.pushRemote"))
            .await?;
        let by_default = self.config_value("remote.pushDefault").await?;
        let push = first_that_exists(&[for_branch.as_deref(), by_default.as_deref()])
            .unwrap_or_else(|| base.clone());

        let base_repo = self.hosted_repo(&base, Direction::Fetch).await?;
        let pushed_repo = self.hosted_repo(&push, Direction::Push).await?;
        let fork_owner = match (&base_repo, pushed_repo) {
            (Some(base), Some(pushed)) if !base.owner.eq_ignore_ascii_case(&pushed.owner) => {
                Some(pushed.owner)
            }
            _ => None,
        };
        let is_ambiguous = remotes.len() > 1 || fork_owner.is_some();
        Ok(Some(PullRequestRemotes {
            base,
            push,
            base_repo,
            fork_owner,
            is_ambiguous,
        }))
    }

    /// The repository on a forge that `remote` stands for, if it does stand for one.
    async fn hosted_repo(&self, remote: &str, direction: Direction) -> Result<Option<HostedRepo>> {
        let mut get_url = self.git().args(["remote", "get-url"]);
        if direction == Direction::Push {
            get_url = get_url.arg("--push");
        }
        let mut addresses = vec![Some(get_url.args(["--", remote]).text().await?)];
        // `insteadOf` may have turned a forge's address into a mirror's path, so the addresses are
        // also tried as the config has them.
        if direction == Direction::Push {
            addresses.push(
                self.config_value(&format!("remote.{remote}.pushurl"))
                    .await?,
            );
        }
        addresses.push(self.config_value(&format!("remote.{remote}.url")).await?);
        for address in addresses.iter().flatten() {
            if let Some(repo) = HostedRepo::resolve(address).await {
                return Ok(Some(repo));
            }
        }
        Ok(None)
    }

    /// Asks the remote itself where a branch is. None if it has no such branch.
    pub async fn remote_tip(&self, remote: &str, branch: &str) -> Result<Option<CommitId>> {
        let branch_ref = format!("refs/heads/{branch}");
        let list = Git::without_terminal(&self.root).args(["ls-remote", "--", remote, &branch_ref]);
        let listing = tokio::time::timeout(QUERY_TIMEOUT, list.text())
            .await
            .map_err(|_| Error::new("it did not answer in 30 seconds"))??;
        Ok(listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .find(|(_, name)| *name == branch_ref)
            .map(|(id, _)| CommitId::new(id.to_owned())))
    }

    /// Fetches a remote's branch to the ref `kept_at`, and gives its tip. None if there is no such
    /// branch.
    pub async fn fetch_branch(
        &self,
        remote: &str,
        branch: &str,
        kept_at: &str,
    ) -> Result<Option<CommitId>> {
        if self.remote_tip(remote, branch).await?.is_none() {
            return Ok(None);
        }
        self.fetch_ref(remote, &format!("refs/heads/{branch}"), kept_at)
            .await
    }

    /// Fetches a remote's ref, which must exist, to the ref `kept_at`.
    pub async fn fetch_ref(
        &self,
        remote: &str,
        name: &str,
        kept_at: &str,
    ) -> Result<Option<CommitId>> {
        let fetch = Git::without_terminal(&self.root)
            .args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"])
            .args(["--recurse-submodules=no", "--", remote])
            .arg(format!("+{name}:{kept_at}"));
        tokio::time::timeout(TRANSFER_TIMEOUT, fetch.run())
            .await
            .map_err(|_| Error::new("git fetch did not finish in 30 minutes"))??;
        self.resolve(kept_at).await
    }

    /// As [`fetch_branch`](Self::fetch_branch), from the address that the remote is pushed to.
    pub async fn fetch_pushed_branch(
        &self,
        remote: &str,
        branch: &str,
        kept_at: &str,
    ) -> Result<Option<CommitId>> {
        let address = self
            .config_value(&format!("remote.{remote}.pushurl"))
            .await?;
        self.fetch_branch(address.as_deref().unwrap_or(remote), branch, kept_at)
            .await
    }

    /// Pushes `commit` to the remote's `branch`. The user's hooks run, since Git LFS uploads from
    /// one.
    pub async fn push(
        &self,
        remote: &str,
        branch: &str,
        commit: &CommitId,
        replaces: Replaces<'_>,
    ) -> Result<()> {
        let mut push =
            Git::without_terminal(&self.root).args(["push", "--quiet", "--no-follow-tags"]);
        if let Replaces::Tip(tip) = replaces {
            let tip = tip.map_or("", CommitId::as_str);
            push = push.arg(format!("--force-with-lease=refs/heads/{branch}:{tip}"));
        }
        let push = push.args(["--", remote, &format!("{commit}:refs/heads/{branch}")]);
        tokio::time::timeout(TRANSFER_TIMEOUT, push.run())
            .await
            .map_err(|_| Error::new("git push did not finish in 30 minutes"))??;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::HostedRepo;

    #[test]
    fn every_form_of_a_forges_address_names_the_same_repository() {
        for address in [
            "https://github.example/team/app",
            "https://user:secret@GitHub.example/team/app.git/",
            "ssh://git@github.example:22/team/app.git",
            "git@github.example:team/app.git",
        ] {
            assert_eq!(
                HostedRepo::parse(address).unwrap().to_string(),
                "github.example/team/app",
                "{address}"
            );
        }
    }

    #[test]
    fn a_site_may_have_a_port_and_a_folder() {
        let repo = HostedRepo::parse("https://git.example:3000/forge/team/app.git").unwrap();
        assert_eq!(repo.to_string(), "git.example/team/app");
        assert_eq!(
            repo.site.unwrap().as_str(),
            "https://git.example:3000/forge"
        );
    }

    #[test]
    fn a_path_names_no_hosted_repository() {
        for address in [
            "",
            "../remote.git",
            "/srv/app.git",
            "file:///srv/app.git",
            "./a:b/c",
            "host:/srv/git/app",
        ] {
            assert_eq!(HostedRepo::parse(address), None, "{address}");
        }
    }
}
