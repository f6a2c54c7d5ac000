//! Checks that a new run will be able to merge, or to open its pull request.

use std::fmt::Display;
use std::process::Stdio;
use std::time::Duration;

use super::forge_checks::check_forge;
use super::origin::{NewRun, Purpose};
use crate::base::error::{Category, Error, Result};
use crate::base::text::{self, shell_word};
use crate::engine::{base_data, fixed_poll_interval, landing_target, via};
use crate::forge;
use crate::git::Repo;
use crate::model::{CommitId, ForkPoint, Origin, Via};

const GH_TIMEOUT: Duration = Duration::from_secs(30);
const HELP_FOR_OTHER_FORGES: &str =
    "for Gitea or Forgejo, name the site under `forges` in your config";

/// Checks the branch that the run is to land on, and gives its name. Gives None if the run ends on
/// its own branch.
pub async fn check_target(
    run: &NewRun<'_>,
    repo: &Repo,
    origin: &Origin,
    notices: &mut Vec<String>,
) -> Result<Option<String>> {
    let plan = &run.compiled.plan;
    let via = via(plan, run.spec);
    if run.spec.land.is_none() && via != plan.land.via {
        notices.push(format!(
            "a mocked run ends on its branch; add `--land {}` to land it too",
            plan.land.via
        ));
    }
    check_keys_of_pull_request(run, notices)?;
    if via == Via::Branch {
        return Ok(None);
    }
    let data = base_data(plan, run.id, origin);
    let target = landing_target(plan, origin, &data).map_err(|why| {
        cannot_land(via, why).help("switch to a branch, set `land.into`, or add `--land branch`")
    })?;
    // The base of a pull request need only exist on the remote.
    let is_missing = !repo.is_branch_name(&target).await?
        || (via == Via::Merge && repo.branch_tip(&target).await?.is_none());
    if is_missing {
        return Err(cannot_land(via, format!("there is no branch `{target}`"))
            .help("make it, or change `land.into`"));
    }
    if target == origin.branch {
        let why = format!("`land.branch` is `{target}`, the branch to land on");
        return Err(cannot_land(via, why).help("name another"));
    }
    Ok(Some(target))
}

/// Refuses the flags that only a pull request has a use for, if the run is to open none.
fn check_keys_of_pull_request(run: &NewRun<'_>, notices: &mut Vec<String>) -> Result<()> {
    let (land, flags) = (&run.compiled.plan.land, &run.spec.land_flags);
    if run.spec.land.unwrap_or(land.via) == Via::Pr {
        return Ok(());
    }
    for (flag, is_given) in [("--draft", flags.is_draft), ("--follow-pr", flags.follows)] {
        if is_given {
            return Err(
                Error::usage(format!("`{flag}` is for a pull request")).help("use `--land pr`")
            );
        }
    }
    if land.follow.is_some() && run.spec.land.is_none() && !run.compiled.plan.is_built_in {
        notices.push("`land.follow` has no effect without `via: pr`".to_owned());
    }
    Ok(())
}

/// Refuses a run whose commits could not be signed or signed off without a person.
pub async fn check_signing(run: &NewRun<'_>, repo: &Repo, notices: &mut Vec<String>) -> Result<()> {
    let plan = &run.compiled.plan;
    let land = &plan.land;
    if (land.signs || land.signs_off) && !repo.has_identity().await {
        let message = "`land.sign` and `land.signoff` need your name, which git does not have";
        return Err(Error::usage(message).help("set user.name and user.email with `git config`"));
    }
    if land.signs && run.purpose == Purpose::Run {
        repo.try_signing().await.map_err(|error| {
            let why = text::headline(&error.message, 300);
            Error::usage(format!(
                "`land.sign` cannot sign a commit unattended: {why}"
            ))
            .help("check user.signingKey, and put the key in ssh-agent or gpg-agent")
        })?;
    }
    if !land.signs && !plan.graph.only_reviews() && repo.signs_by_default().await? {
        notices.push(format!(
            "{}your git signs commits, but this run's will not be signed; \
             add `land: {{ sign: true }}`",
            text::WARNING
        ));
    }
    Ok(())
}

fn cannot_land(via: Via, why: impl Display) -> Error {
    Error::usage(format!("`land: {via}` cannot work: {why}"))
}

/// The commit that a run starts from, and the branch that it is to land on.
pub struct PlannedLanding<'a> {
    pub repo: &'a Repo,
    pub base: &'a CommitId,
    pub target: &'a str,
    pub includes_uncommitted: bool,
}

impl PlannedLanding<'_> {
    /// The newest commit that the base shares with the target. The landing uses it to notice
    /// commits dropped meanwhile.
    pub async fn fork_point(&self) -> Result<Option<ForkPoint>> {
        let Some(tip) = self.repo.branch_tip(self.target).await? else {
            return Ok(None);
        };
        let commit = self.repo.merge_base(&tip, self.base).await?;
        Ok(commit.map(|commit| ForkPoint {
            branch: self.target.to_owned(),
            commit,
        }))
    }

    pub async fn check_merge(&self, notices: &mut Vec<String>) -> Result<()> {
        let target = self.target;
        if self.includes_uncommitted {
            let why = "uncommitted changes would be merged over themselves";
            return Err(
                cannot_land(Via::Merge, why).help("commit them first, or add `--land branch`")
            );
        }
        if let Err(error) = self.repo.checkout_of(target).await {
            let why = format!("`{target}` is out of reach: {}", error.message);
            let message = cannot_land(Via::Merge, why).message;
            return Err(error.reworded(message).in_category(Category::Usage));
        }
        let Some(tip) = self.repo.branch_tip(target).await? else {
            return Ok(());
        };
        let extra_commits = self.repo.count_missing(&tip, self.base).await?;
        if extra_commits > 0 {
            notices.push(format!(
                "the run starts from {} that {target} lacks, \
                 so landing will merge that work too; \
                 to leave it out, start from {target} or add `--land branch`",
                text::count(extra_commits, "commit")
            ));
        }
        Ok(())
    }

    pub async fn check_pull_request(
        &self,
        run: &NewRun<'_>,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        let plan = &run.compiled.plan;
        let target = self.target;
        let Some(remotes) = self.repo.pull_request_remotes(target).await? else {
            return Err(cannot_land(Via::Pr, "there is no remote to push to")
                .help("add one called origin, or add `--land branch`"));
        };
        let is_on_github = forge::site_of(&plan.forges, remotes.base_repo.as_ref()).is_none();
        if is_on_github && which::which("gh").is_err() {
            return Err(cannot_land(Via::Pr, "`gh` is not installed").help(format!(
                "install it from https://cli.github.com, or add `--land branch`; {HELP_FOR_OTHER_FORGES}"
            )));
        }
        let remote = &remotes.base;
        if self.starts_from_unpushed_work(remote).await? {
            notices.push(format!(
                "the run starts from work that {remote}/{target} lacks, \
                 so the pull request will publish that too"
            ));
        }
        if run.purpose != Purpose::Run {
            return Ok(());
        }
        self.check_remote_has_target(remote, notices).await?;
        if is_on_github {
            check_gh_login(remotes.base_repo.as_ref().map(|repo| &*repo.host)).await?;
        }
        let land = &plan.land;
        if land.follow.is_some() {
            fixed_poll_interval()?;
        }
        let only_opens_it =
            land.labels.is_empty() && land.reviewers.is_empty() && land.follow.is_none();
        if is_on_github && only_opens_it {
            return Ok(());
        }
        check_forge(plan, &remotes, notices).await.map_err(|error| {
            let message = cannot_land(Via::Pr, &error.message).message;
            error.reworded(message)
        })
    }

    /// This goes by the last fetch, and does not contact the remote.
    async fn starts_from_unpushed_work(&self, remote: &str) -> Result<bool> {
        let tracking_ref = format!("refs/remotes/{remote}/{}", self.target);
        let Some(pushed) = self.repo.resolve(&tracking_ref).await? else {
            return Ok(false);
        };
        Ok(self.includes_uncommitted || !self.repo.contains(&pushed, self.base).await?)
    }

    async fn check_remote_has_target(&self, remote: &str, notices: &mut Vec<String>) -> Result<()> {
        let target = self.target;
        match self.repo.remote_tip(remote, target).await {
            Ok(Some(_)) => Ok(()),
            Ok(None) => {
                let why = format!("{remote} has no branch `{target}` to be the base");
                let push = format!("git push {} {}", shell_word(remote), shell_word(target));
                Err(cannot_land(Via::Pr, why).help(format!(
                    "run `{push}`, name another with `land.into`, or add `--land branch`"
                )))
            }
            // An unreachable remote may well be back by the time that the work is done.
            Err(error) => {
                notices.push(format!(
                    "{remote} cannot be reached, \
                     and the pull request will fail unless that changes: {}",
                    text::headline(&error.message, 300)
                ));
                Ok(())
            }
        }
    }
}

/// Fails only if `gh` itself says that it is not logged in. A `gh` that hangs proves nothing.
async fn check_gh_login(host: Option<&str>) -> Result<()> {
    let host_flags = match host {
        Some(host) => vec!["--hostname", host],
        None => Vec::new(),
    };
    let status_fails = async |flags: &[&str]| {
        let mut gh = tokio::process::Command::new("gh");
        gh.args(["auth", "status"]).args(&host_flags).args(flags);
        gh.stdin(Stdio::null()).kill_on_drop(true);
        let ended = tokio::time::timeout(GH_TIMEOUT, gh.output()).await;
        matches!(ended, Ok(Ok(output)) if !output.status.success())
    };
    // Plain `gh auth status` also fails for a stale account that is not in use, and an older `gh`
    // has no `--active`. So the user is logged in if either form passes.
    if !status_fails(&[]).await || !status_fails(&["--active"]).await {
        return Ok(());
    }
    let login = [&["gh", "auth", "login"], &host_flags[..]].concat();
    let why = "`gh` is not logged in, or `gh auth status` cannot confirm that it is";
    let login = login.join(" ");
    let help = format!("run `{login}`, or add `--land branch`; {HELP_FOR_OTHER_FORGES}");
    Err(cannot_land(Via::Pr, why).help(help))
}
