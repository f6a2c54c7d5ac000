//! The reviews of a pull request, and the threads of comments on its lines.

use std::cell::RefCell;
use std::time::Duration;

use tokio::time::Instant;

use super::Result;
use super::markdown::Mark;
use crate::base::digest::Digest;

/// Resolving a thread changes nothing that is cheap to ask for, so a cached discussion expires.
const MAX_CACHE_AGE: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discussion {
    /// Oldest first.
    pub reviews: Vec<Review>,
    pub threads: Vec<Thread>,
}

/// A comment on a line, or the text of a review.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comment {
    pub id: u64,
    pub author: String,
    pub body: String,
    /// Whether its author has write access to the repository.
    pub is_by_writer: bool,
    /// Whether its author is the account that flow uses, which a person may use too.
    pub is_by_own_account: bool,
}

impl Comment {
    /// Whether flow itself posted it, with this mark.
    pub fn has_own_mark(&self, mark: &Mark) -> bool {
        self.is_by_own_account && mark.is_on(&self.body)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Review {
    pub comment: Comment,
    pub decision: ReviewDecision,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReviewDecision {
    /// The review has been asked for, and not given.
    Awaited,
    Commented,
    Approved,
    ChangesRequested,
    Dismissed,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    /// The id of the comment that began it.
    pub id: u64,
    pub path: String,
    /// None for a comment on a whole file.
    pub line: Option<u64>,
    /// Whether `line` counts in the file as it was before the change.
    pub is_on_old_side: bool,
    pub is_resolved: bool,
    /// Oldest first.
    pub comments: Vec<Comment>,
}

/// The last discussion that was read, which takes many requests.
#[derive(Default)]
pub(super) struct DiscussionCache(RefCell<Option<(Digest, Instant, Discussion)>>);

impl DiscussionCache {
    pub fn clear(&self) {
        self.0.take();
    }

    /// `version` is the digest of something that changes with each new comment or review.
    pub async fn get(
        &self,
        version: Digest,
        read: impl Future<Output = Result<Discussion>>,
    ) -> Result<Discussion> {
        if let Some((cached_version, read_at, discussion)) = &*self.0.borrow()
            && *cached_version == version
            && read_at.elapsed() < MAX_CACHE_AGE
        {
            return Ok(discussion.clone());
        }
        let discussion = read.await?;
        self.0
            .replace(Some((version, Instant::now(), discussion.clone())));
        Ok(discussion)
    }
}
