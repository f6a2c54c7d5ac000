//! A follow-up: one more change that a person asks of a run which has succeeded.

use serde::{Deserialize, Serialize};

use super::{Cause, CommentGroup, CommitId, ForkPoint, UnitPath};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FollowUp {
    /// What the person asked for.
    pub text: String,
    /// The unit whose agent makes the change.
    pub source: UnitPath,
    /// Whether that agent did only one part of its phase, as in a swarm or for one of several
    /// items. It then begins a new conversation, and is told of all the parts.
    pub is_one_of_several: bool,
    /// The commit that the change starts from. None in a run without isolation.
    pub start: Option<CommitId>,
    /// Where the run's branch was in the user's repository. None if it did not exist.
    pub branch_tip: Option<CommitId>,
    /// Set if the change cannot be added to the run's branch, and `start` is the tip of the branch
    /// that the run lands on.
    pub restart: Option<Restart>,
    /// Why a run that follows its pull request has added it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
}

impl FollowUp {
    /// Whether it is for a check, a comment or a conflict. Its text is then flow's own.
    pub fn is_from_forge(&self) -> bool {
        let is_request = |cause: &Cause| matches!(cause, Cause::Request { .. });
        !self.causes.iter().all(is_request)
    }

    /// What it is for, as a commit message may say that. Logs and comments are left out.
    pub fn purpose(&self) -> &str {
        match self.text.split_once('\n') {
            Some((summary, _)) if self.is_from_forge() => summary,
            _ => &self.text,
        }
    }

    /// The comments that it is for, in the order in which its text numbers them.
    pub fn comment_groups(&self) -> impl Iterator<Item = &CommentGroup> {
        self.causes.iter().filter_map(|cause| match cause {
            Cause::Comments(group) => Some(group),
            _ => None,
        })
    }

    /// The tip of the pull request's base, if the follow-up resolves a conflict with that.
    pub fn base_to_merge(&self) -> Option<&CommitId> {
        self.causes.iter().find_map(|cause| match cause {
            Cause::Conflict { base, .. } => Some(base),
            _ => None,
        })
    }
}

/// The new branch that a run goes on with, from a follow-up on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restart {
    pub cause: RestartCause,
    /// The branch that the run lands on.
    pub into: String,
    pub new_branch: String,
    /// The new value of `Origin::fork_point`.
    pub fork_point: Option<ForkPoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestartCause {
    Merged,
    /// The pull request was closed, so the branch that the run lands on lacks the earlier work.
    Closed,
    /// flow merged the work, and the person has since taken it out again.
    Undone,
}
