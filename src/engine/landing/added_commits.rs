//! Adds a follow-up's commits to the run's branch.
//!
//! People may have committed on that branch, pushed to it, or checked it out. So it only ever
//! fast-forwards, and its checkouts move with it as in `land: merge`.

use super::agents_push::{AgentsPush, UnjudgedWork};
use super::merge::MAX_RACES;
use super::{Abort, Context, Engine, via};
use crate::base::error::Error;
use crate::base::text::{self, shell_word};
use crate::git::{self, FastForward, Repo};
use crate::model::{CommitId, Event, FollowUp, Range, StepKey, Via};
use crate::store::RunState;

impl Engine<'_> {
    /// Gives the branch's name and its new tip, which holds `commit`.
    pub(super) async fn add_to_branch(
        &self,
        context: &Context,
        follow_up: &FollowUp,
        commit: &CommitId,
    ) -> Result<(String, CommitId), Abort> {
        let repo = self.repository()?;
        let Some((branch, _)) = self.journal.state().branch.clone() else {
            return Ok((self.put_on_branch(commit).await?, commit.clone()));
        };
        let refuse = |why: &str| {
            Abort::Fail(format!(
                "cannot add to the branch {branch}, which is unchanged: {why}\n\
                 To finish by hand, run: git switch {} && git merge {}",
                shell_word(&branch),
                commit.short()
            ))
        };
        let published = self.published_tip(&branch).await?;
        if let Some(published) = &published {
            self.refuse_agents_push(&branch, published, commit).await?;
        }
        if self.has_lost_start(follow_up, published.as_ref()).await? {
            return Err(rewritten(&branch, follow_up, commit));
        }
        let lock = self.wait_for_landing_lock().await?;
        self.recover_landings(&lock).await?;
        for _ in 0..MAX_RACES {
            let tip = repo.branch_tip(&branch).await?;
            if let (Some(tip), Some(earlier_tip)) = (&tip, &follow_up.branch_tip)
                && !repo.contains(tip, earlier_tip).await?
            {
                return Err(rewritten(&branch, follow_up, commit));
            }
            if let Some(tip) = &tip {
                let strays = agents_commits_on(&self.journal.state(), &branch);
                let refusal = refuse_agents_commits(repo, &branch, tip, commit, strays).await;
                refusal.map_err(|error| Abort::Fail(error.to_string()))?;
            }
            let mut joined = commit.clone();
            for other in tip.iter().chain(&published) {
                joined = self
                    .join_tips(context, other, &joined)
                    .await?
                    .map_err(|files| {
                        let files = text::list(files, 10);
                        refuse(&format!("it has moved on, and conflicts in {files}"))
                    })?;
            }
            let Some(tip) = tip.filter(|tip| *tip != joined) else {
                return Ok((self.put_on_branch(&joined).await?, joined));
            };
            let range = Range {
                from: tip,
                to: joined,
            };
            match self.fast_forward(&lock, &branch, &range).await? {
                Ok(FastForward::Overtaken) => {}
                Ok(_) => {
                    self.record(Event::BranchMade {
                        branch: branch.clone(),
                        commit: range.to.clone(),
                    })?;
                    return Ok((branch, range.to));
                }
                Err(error) => return Err(refuse(&error.to_string())),
            }
        }
        Err(refuse("it keeps moving"))
    }

    /// Whether a force-push has replaced what the latest follow-up was built on.
    pub(in crate::engine) async fn is_overtaken_by_force_push(&self) -> bool {
        let branch = self.journal.state().proposed_branch.clone();
        let (Some(follow_up), Some(branch)) = (self.latest_follow_up(), branch) else {
            return false;
        };
        let Ok(published) = self.published_tip(&branch).await else {
            return false;
        };
        matches!(
            self.has_lost_start(&follow_up, published.as_ref()).await,
            Ok(true)
        )
    }

    async fn has_lost_start(
        &self,
        follow_up: &FollowUp,
        published: Option<&CommitId>,
    ) -> Result<bool, Error> {
        // Only a follow-up that following has added is sure to start from the published branch.
        match (published, &follow_up.start) {
            (Some(published), Some(start)) if !follow_up.causes.is_empty() => {
                Ok(!self.repository()?.contains(published, start).await?)
            }
            _ => Ok(false),
        }
    }

    /// Refuses a `published` tip that the agent of this follow-up, or of one that was given up, has
    /// pushed to.
    async fn refuse_agents_push(
        &self,
        branch: &str,
        published: &CommitId,
        passed: &CommitId,
    ) -> Result<(), Abort> {
        let mut works = UnjudgedWork::of_given_up_follow_ups(&self.journal.state());
        let of_others = self.commits_merged_in();
        works.push(UnjudgedWork::of_landing(
            &self.journal.state(),
            passed,
            of_others,
        ));
        match AgentsPush::find(self.repository()?, branch, published, &works).await? {
            Some(push) => Err(Abort::Fail(format!(
                "nothing was pushed: {}",
                push.reason()
            ))),
            None => Ok(()),
        }
    }

    /// Fetches the branch of the run's pull request. None if the run has pushed none.
    async fn published_tip(&self, branch: &str) -> Result<Option<CommitId>, Abort> {
        let (id, has_pushed) = {
            let state = self.journal.state();
            let is_proposed = via(self.plan, &state.run_spec) == Via::Pr;
            (state.id.clone(), is_proposed && state.pushed.is_some())
        };
        if !has_pushed {
            return Ok(None);
        }
        let repo = self.repository()?;
        let Some(remotes) = repo.pull_request_remotes(&self.target()?).await? else {
            return Ok(None);
        };
        let kept_at = git::run_ref(&id, "published");
        let fetched = repo
            .fetch_pushed_branch(&remotes.push, branch, &kept_at)
            .await;
        fetched.map_err(|error| Abort::Fail(format!("cannot fetch from {}: {error}", remotes.push)))
    }

    /// A commit that holds both, or else the files in conflict.
    async fn join_tips(
        &self,
        context: &Context,
        tip: &CommitId,
        commit: &CommitId,
    ) -> Result<Result<CommitId, Vec<String>>, Abort> {
        let join = async || {
            let commits = std::slice::from_ref(commit);
            let join = self
                .history()?
                .join(tip, commits, "Merge a follow-up")
                .await?;
            self.keep_commit("join", &join.commit).await?;
            Ok(join)
        };
        let step = StepKey::join_with_branch(context.step_owner(), tip, commit);
        let mut join = self.run_step(step, join).await?;
        Ok(match join.conflicts.pop() {
            Some((_, files)) => Err(files),
            None => Ok(self.finish_merge(&join.commit, [tip, commit]).await?),
        })
    }
}

/// The commits that the run's own agents have put on `branch` themselves.
pub fn agents_commits_on(state: &RunState, branch: &str) -> Vec<CommitId> {
    let local_calls = state
        .calls
        .values()
        .filter(|call| call.request.queue.is_none());
    let outcomes = local_calls.filter_map(|call| call.outcome.as_ref());
    let moves = outcomes.flat_map(|outcome| &outcome.moved_branches);
    let on_branch = moves.filter(|(moved, _)| moved == branch);
    on_branch.map(|(_, tip)| tip.clone()).collect()
}

/// Refuses a `tip` that holds one of an agent's `commits` which is not in `passed`. Such a commit
/// would be taken for the person's, and so get past the guard and the review.
pub async fn refuse_agents_commits(
    repo: &Repo,
    branch: &str,
    tip: &CommitId,
    passed: &CommitId,
    commits: Vec<CommitId>,
) -> Result<(), Error> {
    for commit in commits {
        if repo.contains(tip, &commit).await? && !repo.contains(passed, &commit).await? {
            let good = repo.merge_base(passed, &commit).await?;
            let good = good.as_ref().unwrap_or(passed).short();
            let commit = commit.short();
            let message = format!(
                "an agent committed on the branch {branch} itself, and nothing has judged its commit {commit}"
            );
            return Err(Error::usage(message).help(format!(
                "to take it off, run: git rebase --onto {good} {commit} {}",
                shell_word(branch)
            )));
        }
    }
    Ok(())
}

fn rewritten(branch: &str, follow_up: &FollowUp, commit: &CommitId) -> Abort {
    let start = follow_up.start.as_ref().unwrap_or(commit);
    Abort::Fail(format!(
        "cannot add to the branch {branch}, which is unchanged: it has been rewritten since the \
         follow-up began, and a merge would bring back what was dropped\n\
         To take only the follow-up, run: git switch {} && git cherry-pick {}..{}",
        shell_word(branch),
        start.short(),
        commit.short()
    ))
}
