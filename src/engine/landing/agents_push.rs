//! Finds a commit that a follow-up's agent has itself pushed to the pull request. It would be taken
//! for a person's, and so get past the guard, the check and the review.

use std::fmt;

use crate::base::error::Result;
use crate::git::Repo;
use crate::model::{CommitId, Outcome, Range};
use crate::store::{FollowUpState, RunState};

/// The commits of one follow-up's calls that must not be on the published branch.
pub struct UnjudgedWork {
    /// These lead to every commit that the calls made.
    tips: Vec<CommitId>,
    /// What these lead to has been judged, or is other people's work.
    accepted: Vec<CommitId>,
    /// The commit that passed, if the follow-up was given up all the same. A person may have merged
    /// it by hand, as flow advises after a conflict.
    passed: Option<CommitId>,
}

fn outcomes_of<'a>(
    state: &'a RunState,
    own: &'a FollowUpState,
) -> impl Iterator<Item = &'a Outcome> {
    let calls = state.calls.values().filter(|call| call.path == own.path);
    calls.filter_map(|call| call.outcome.as_deref())
}

fn tips_of(state: &RunState, own: &FollowUpState) -> Vec<CommitId> {
    let tips = outcomes_of(state, own).flat_map(|it| it.commit.iter().chain(&it.abandoned));
    tips.cloned().collect()
}

impl UnjudgedWork {
    /// For the latest follow-up, which is about to land as `passed`.
    pub(super) fn of_landing(
        state: &RunState,
        passed: &CommitId,
        of_others: Vec<CommitId>,
    ) -> Self {
        let latest = state.follow_ups.last();
        Self {
            tips: latest.map(|own| tips_of(state, own)).unwrap_or_default(),
            accepted: of_others.into_iter().chain([passed.clone()]).collect(),
            passed: None,
        }
    }

    pub fn of_given_up_follow_ups(state: &RunState) -> Vec<Self> {
        let given_up = state.given_up_follow_ups();
        given_up.map(|own| Self::of_given_up(state, own)).collect()
    }

    fn of_given_up(state: &RunState, own: &FollowUpState) -> Self {
        let mut accepted = Vec::from_iter(own.follow_up.start.clone());
        accepted.extend(own.follow_up.base_to_merge().cloned());
        accepted.extend(outcomes_of(state, own).flat_map(|it| it.merged_in.clone()));
        // flow pushes such work only after the person has merged it into their own branch.
        accepted.extend(state.pushed.iter().map(|(_, commit)| commit.clone()));
        let passed = state
            .landed_commit(own)
            .filter(|_| state.has_passed(&own.path));
        Self {
            tips: tips_of(state, own),
            accepted,
            passed: passed.cloned(),
        }
    }

    /// The oldest of these commits that `published` holds.
    async fn first_commit_in(&self, repo: &Repo, published: &CommitId) -> Result<Option<CommitId>> {
        let mut accepted = self.accepted.clone();
        if let Some(passed) = &self.passed
            && repo.contains(published, passed).await?
        {
            accepted.push(passed.clone());
        }
        let Some((from, without)) = accepted.split_first() else {
            return Ok(None);
        };
        let up_to = async |tip: &CommitId| {
            let (from, to) = (from.clone(), tip.clone());
            repo.commits_in(&Range { from, to }, without).await
        };
        let on_branch = up_to(published).await?;
        if on_branch.is_empty() {
            return Ok(None);
        }
        for tip in &self.tips {
            let made = up_to(tip).await?;
            if let Some(first) = made.into_iter().find(|it| on_branch.contains(it)) {
                return Ok(Some(first));
            }
        }
        Ok(None)
    }
}

pub struct AgentsPush {
    branch: String,
    commit: CommitId,
}

impl AgentsPush {
    pub const REMEDY: &str = "take the agent's commits off that branch with a force-push";

    /// `published` is the tip of the remote's `branch`.
    pub async fn find(
        repo: &Repo,
        branch: &str,
        published: &CommitId,
        works: &[UnjudgedWork],
    ) -> Result<Option<Self>> {
        for work in works {
            if let Some(commit) = work.first_commit_in(repo, published).await? {
                let branch = branch.to_owned();
                return Ok(Some(Self { branch, commit }));
            }
        }
        Ok(None)
    }

    /// The reason of a run that fails for it.
    pub fn reason(&self) -> String {
        format!("{self}\nTo finish, {}, and resume the run", Self::REMEDY)
    }
}

impl fmt::Display for AgentsPush {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "an agent pushed commit {} to {} itself, before that was judged",
            self.commit.short(),
            self.branch
        )
    }
}
