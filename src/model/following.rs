//! What a run that follows its pull request reacts to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::CommitId;

/// One reason for a follow-up. The journal keeps it, so that nothing is reacted to twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    RedCheck {
        head: CommitId,
        name: String,
    },
    Comments(CommentGroup),
    /// `head` conflicts with `base`, which is the tip of the branch that it is to be merged into.
    Conflict {
        head: CommitId,
        base: CommitId,
    },
    Request {
        receipt: u64,
    },
}

/// The new comments of one thread, or the text of one review. They get one answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommentGroup {
    pub pull_request: u64,
    /// None for the text of a review.
    pub thread: Option<u64>,
    pub ids: Vec<CommentId>,
    /// The login of whoever wrote the first of them.
    pub author: String,
    /// The file that the thread is on.
    pub on_file: Option<String>,
    /// The id of the newest review when they were seen. Only a later approval covers them.
    pub newest_review: u64,
}

/// A forge numbers reviews and their comments apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommentId {
    OnLine(u64),
    Review(u64),
}

impl fmt::Display for CommentId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OnLine(id) => write!(formatter, "comment-{id}"),
            Self::Review(id) => write!(formatter, "review-{id}"),
        }
    }
}

/// The words of a `flow continue` or a `flow tell`, which wait for the next follow-up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangeRequest {
    /// A random number, by which the sender finds the request in the journal.
    pub receipt: u64,
    pub text: String,
}
