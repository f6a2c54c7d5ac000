//! A worktree that `flow open` has handed to a person, and the edit that they made in it.

use serde::{Deserialize, Serialize};

use super::{CallId, CommitId, CommittedSecret, UnitPath, WorktreeId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenedWork {
    /// The unit, or the attempt at a task, whose work is opened.
    pub path: UnitPath,
    pub worktree_id: WorktreeId,
    /// The commit from which that work's changes are measured.
    pub start: CommitId,
    /// The commit that the worktree was given.
    pub commit: CommitId,
    /// The last call that the work's agent answered. An edit is the turn that follows this call,
    /// so every resume takes it at the same point. None if there is no such call.
    pub after_call: Option<CallId>,
}

/// What a person changed in an opened worktree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HandEdit {
    pub commit: CommitId,
    /// The ref that keeps the commit.
    pub kept_at: String,
    pub changed: Vec<String>,
    /// The secrets in all of the work's commits, up to this one.
    pub committed_secrets: Vec<CommittedSecret>,
}
