//! Finds the commit that a follow-up starts from: the tip of the run's branch, or that of the
//! branch which the run lands on.

use std::process::Stdio;
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::text::{self, shell_word};
use crate::engine::{
    AgentsPush, UnjudgedWork, agents_commits_on, base_data, landing_target, refuse_agents_commits,
};
use crate::forge::{self, PullRequestState, ViewedByGh};
use crate::git::{self, Repo};
use crate::language::plan::ForgeSite;
use crate::model::{CommitId, ForkPoint, Landing, Range, Restart, RestartCause};
use crate::service::compiled_run::CompiledRun;
use crate::store::RunState;

const GH_TIMEOUT: Duration = Duration::from_secs(60);
/// How many commits are tried as the one into which the person squashed the branch.
const MAX_SQUASH_CANDIDATES: usize = 20;

/// The fields are those of `FollowUp`.
#[derive(Default)]
pub struct Start {
    pub commit: Option<CommitId>,
    pub branch_tip: Option<CommitId>,
    pub restart: Option<Restart>,
}

pub async fn find(
    compiled: &CompiledRun,
    state: &RunState,
    notices: &mut Vec<String>,
) -> Result<Start> {
    let (Some(repo), Some((branch, last_tip))) = (&compiled.repo, &state.branch) else {
        return Ok(Start {
            commit: state.origin.base.clone(),
            ..Start::default()
        });
    };
    let data = base_data(&compiled.plan, &state.id, &state.origin);
    let search = Search {
        repo,
        forges: &compiled.plan.forges,
        state,
        branch,
        last_tip,
        local_tip: repo.branch_tip(branch).await?,
        into: landing_target(&compiled.plan, &state.origin, &data).ok(),
    };
    let start = match &state.landing {
        Some(Landing::Proposed { url, .. }) => search.for_pull_request(url.as_deref()).await?,
        _ => search.for_local_branch().await?,
    };
    if let Some(commit) = &start.commit {
        if start.restart.is_none() {
            let strays = agents_commits_on(state, branch);
            refuse_agents_commits(repo, branch, commit, last_tip, strays).await?;
        }
        let name = git::run_ref(&state.id, &format!("start-{}", commit.short()));
        repo.keep(&name, commit).await?;
    }
    let restart = start.restart.as_ref();
    let starts_from = restart.map_or(branch, |restart| &restart.into);
    notices.extend(uncommitted_changes_notice(compiled, repo, starts_from).await);
    Ok(start)
}

struct Search<'a> {
    repo: &'a Repo,
    forges: &'a [ForgeSite],
    state: &'a RunState,
    branch: &'a str,
    /// Where flow last left the branch.
    last_tip: &'a CommitId,
    /// Where the branch is now. None if it has been deleted.
    local_tip: Option<CommitId>,
    /// The branch that the run lands on, or else began on.
    into: Option<String>,
}

impl Search<'_> {
    fn present_tip(&self) -> &CommitId {
        self.local_tip.as_ref().unwrap_or(self.last_tip)
    }

    fn on_same_branch(&self, commit: &CommitId) -> Start {
        Start {
            commit: Some(commit.clone()),
            branch_tip: self.local_tip.clone(),
            restart: None,
        }
    }

    fn on_new_branch(
        &self,
        commit: CommitId,
        restart: (RestartCause, &str),
        fork_point: Option<ForkPoint>,
    ) -> Start {
        let (cause, into) = restart;
        let number = self.state.follow_ups.len() + 1;
        let restart = Restart {
            cause,
            into: into.to_owned(),
            new_branch: format!("{}-continue-{number}", self.state.first_branch),
            fork_point,
        };
        Start {
            commit: Some(commit),
            branch_tip: None,
            restart: Some(restart),
        }
    }

    async fn for_local_branch(&self) -> Result<Start> {
        if let Some(into) = self.into.as_deref().filter(|into| *into != self.branch)
            && let Some(target) = self.repo.branch_tip(into).await?
            && let Some(cause) = self.cause_of_restart(&target).await?
        {
            let fork_point = ForkPoint {
                branch: into.to_owned(),
                commit: target.clone(),
            };
            return Ok(self.on_new_branch(target, (cause, into), Some(fork_point)));
        }
        Ok(self.on_same_branch(self.present_tip()))
    }

    /// Why the run's branch is finished with. None if it has work that never reached `target`.
    async fn cause_of_restart(&self, target: &CommitId) -> Result<Option<RestartCause>> {
        let tip = self.present_tip();
        if self.is_merged_into(target, tip).await? {
            return Ok(Some(RestartCause::Merged));
        }
        Ok(match &self.state.landing {
            Some(Landing::Merged { commit, .. }) if tip == self.last_tip => {
                let is_there = self.is_merged_into(target, commit).await?;
                Some(if is_there {
                    RestartCause::Merged
                } else {
                    RestartCause::Undone
                })
            }
            _ => None,
        })
    }

    /// Whether all the work of `tip` has been merged, squashed or rebased into `target`.
    async fn is_merged_into(&self, target: &CommitId, tip: &CommitId) -> Result<bool> {
        let repo = self.repo;
        let Some(fork) = repo.merge_base(target, tip).await? else {
            return Ok(false);
        };
        if fork == *tip {
            return Ok(true);
        }
        // The same lines may have been changed again since, so older commits are tried too.
        let mut candidates = Vec::new();
        if let Some(file) = repo.changed(&Range::between(&fork, tip)).await?.first() {
            let since_fork = Range {
                from: fork,
                to: target.clone(),
            };
            candidates = repo.commits_changing(&since_fork, file).await?;
            candidates.truncate(MAX_SQUASH_CANDIDATES);
        }
        for candidate in [target].into_iter().chain(&candidates) {
            let merge = repo.merge_trees(candidate, tip).await?;
            let added = repo
                .changed(&Range::between(candidate, &merge.tree))
                .await?;
            if merge.conflict.is_none() && added.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn for_pull_request(&self, url: Option<&str>) -> Result<Start> {
        let repo = self.repo;
        let no_remote =
            || Error::usage("the run's pull request has no remote any more").help("add it again");
        let into = self.into.as_deref().ok_or_else(no_remote)?;
        let remotes = repo
            .pull_request_remotes(into)
            .await?
            .ok_or_else(no_remote)?;
        let kept_at = git::run_ref(&self.state.id, "published");
        let hosted = remotes.base_repo.as_ref();
        let state = match (
            forge::site_of(self.forges, hosted),
            url.and_then(forge::number_in),
        ) {
            (Some(_), Some(number)) => {
                let forge = forge::connect(self.forges, hosted)?;
                forge.pull_request(number).await?.state
            }
            _ => state_through_gh(repo, url.unwrap_or(self.branch)).await?,
        };
        let cause = match state {
            PullRequestState::Merged => RestartCause::Merged,
            PullRequestState::Closed => RestartCause::Closed,
            PullRequestState::Open => {
                let fetched = repo.fetch_pushed_branch(&remotes.push, self.branch, &kept_at);
                let published = fetched.await?;
                if let Some(published) = &published {
                    self.refuse_agents_push(published).await?;
                }
                return self.at_newer_of_tips(&remotes.push, published).await;
            }
        };
        let remote = &remotes.base;
        let target = repo.fetch_branch(remote, into, &kept_at).await?;
        let target = target.ok_or_else(|| {
            Error::usage(format!(
                "{remote} no longer has the branch {into} to start from"
            ))
            .help("start a new run")
        })?;
        Ok(self.on_new_branch(target, (cause, into), None))
    }

    async fn refuse_agents_push(&self, published: &CommitId) -> Result<()> {
        let works = UnjudgedWork::of_given_up_follow_ups(self.state);
        match AgentsPush::find(self.repo, self.branch, published, &works).await? {
            Some(push) => Err(Error::usage(push.to_string()).help(AgentsPush::REMEDY)),
            None => Ok(()),
        }
    }

    async fn at_newer_of_tips(&self, remote: &str, published: Option<CommitId>) -> Result<Start> {
        let local = self.present_tip();
        let Some(published) = published else {
            return Ok(self.on_same_branch(local));
        };
        if self.repo.contains(local, &published).await? {
            return Ok(self.on_same_branch(local));
        }
        if self.local_tip.is_none() || self.repo.contains(&published, local).await? {
            return Ok(self.on_same_branch(&published));
        }
        let message = format!(
            "the branch {} and its copy on {remote} each have commits that the other lacks",
            self.branch
        );
        let branch = shell_word(self.branch);
        Err(Error::usage(message).help(format!(
            "to keep both, run: git switch {branch} && git pull --no-rebase {} {branch}\n\
             to keep only the remote's, delete your own: git branch -D {branch}",
            shell_word(remote)
        )))
    }
}

async fn state_through_gh(repo: &Repo, pull_request: &str) -> Result<PullRequestState> {
    let cannot_tell = |why: &str| {
        let why = text::headline(why, 500);
        Error::usage(format!(
            "`gh` cannot tell whether {pull_request} is still open: {why}"
        ))
        .help("nothing was started; try again once `gh pr view` works")
    };
    let mut gh = tokio::process::Command::new("gh");
    gh.args(["pr", "view", pull_request, "--json", "state"]);
    gh.current_dir(&repo.root)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(GH_TIMEOUT, gh.output())
        .await
        .map_err(|_| cannot_tell("it did not answer in a minute"))?
        .map_err(|error| cannot_tell(&error.to_string()))?;
    if !output.status.success() {
        return Err(cannot_tell(&String::from_utf8_lossy(&output.stderr)));
    }
    match serde_json::from_slice(&output.stdout) {
        Ok(ViewedByGh { state }) => Ok(state),
        Err(error) => Err(cannot_tell(&error.to_string())),
    }
}

/// A checkout that cannot be read is reported when the follow-up lands, so it is passed over here.
async fn uncommitted_changes_notice(
    compiled: &CompiledRun,
    repo: &Repo,
    branch: &str,
) -> Option<String> {
    let checkout = repo.checkout_of(branch).await.ok()??;
    let mut paths = Repo::discover(&checkout)
        .await
        .ok()??
        .uncommitted()
        .await
        .ok()?;
    paths.retain(|path| {
        !compiled.copied_files.contains(path)
            && !compiled.workflow_files.contains(&checkout.join(path))
    });
    (!paths.is_empty()).then(|| {
        let paths = text::list(paths, 3);
        format!("uncommitted changes on {branch} are not part of this follow-up ({paths})")
    })
}
