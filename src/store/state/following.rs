//! The state of a run that follows its pull request.

use std::collections::HashSet;

use jiff::Timestamp;

use super::RunState;
use crate::model::{Cause, ChangeRequest, CommentId, Ending, RunStatus};

#[derive(Debug, Default)]
pub struct Following {
    has_begun: bool,
    /// How the run would end now. None from when a follow-up is added until that has landed.
    pub landed: Option<Ending>,
    /// When the time of `follow.wait` began.
    pub waiting_since: Timestamp,
    /// Only the follow-ups after this event count towards `follow.max`.
    counted_since: u64,
    pub requests: Vec<ChangeRequest>,
    /// The comments that were seen and started nothing.
    pub ignored_comments: HashSet<CommentId>,
}

impl RunState {
    /// Whether the run is following its pull request, or will be again once it is resumed.
    pub fn is_following(&self) -> bool {
        self.following.has_begun && self.status() != RunStatus::Succeeded
    }

    /// Whether the workflow's phases can no longer be redone, so that only follow-ups change the work.
    pub fn finished_work_stands(&self) -> bool {
        self.following.has_begun || !self.follow_ups.is_empty()
    }

    fn causes(&self) -> impl Iterator<Item = &Cause> {
        self.follow_ups.iter().flat_map(|it| &it.follow_up.causes)
    }

    pub fn has_reacted_to(&self, cause: &Cause) -> bool {
        self.causes().any(|earlier| earlier == cause)
    }

    pub fn has_seen_comment(&self, id: CommentId) -> bool {
        let holds_it = |it: &Cause| matches!(it, Cause::Comments(group) if group.ids.contains(&id));
        self.following.ignored_comments.contains(&id) || self.causes().any(holds_it)
    }

    pub fn has_request(&self, receipt: u64) -> bool {
        let mut requests = self.following.requests.iter();
        requests.any(|request| request.receipt == receipt)
    }

    /// The requests that no follow-up has taken yet.
    pub fn waiting_requests(&self) -> Vec<ChangeRequest> {
        let mut requests = self.following.requests.clone();
        requests.retain(|it| {
            !self.has_reacted_to(&Cause::Request {
                receipt: it.receipt,
            })
        });
        requests
    }

    /// How many follow-ups count towards `follow.max`. Those that only the user asked for do not.
    pub fn reactions_so_far(&self) -> usize {
        let since = self.following.counted_since;
        let counted = self.follow_ups.iter().filter(|it| it.seq > since);
        counted.filter(|it| it.follow_up.is_from_forge()).count()
    }

    pub(super) fn begin_following(&mut self, ending: &Ending) {
        self.following.has_begun = true;
        self.following.landed = Some(ending.clone());
        self.following.waiting_since = self.last_event_at;
    }

    /// A person who resumes a run wants it to go on, so the limit that ended it starts again. A
    /// crash resets nothing.
    pub(super) fn renew_limits_of_following(&mut self) {
        let Some(ending) = &self.ending else { return };
        self.following.waiting_since = self.last_event_at;
        if ending.status == RunStatus::Failed {
            self.following.counted_since = self.seq;
        }
    }
}
