//! The state of a run that follows its pull request.

use std::collections::HashSet;

use jiff::Timestamp;

use super::RunState;
use super::follow_ups::{FollowUpState, GivenUp};
use crate::model::{
    Cause, CaveatKind, ChangeRequest, CommentGroup, CommentId, CommitId, Ending, RunStatus,
    UnitPath,
};

#[derive(Debug, Default)]
pub struct Following {
    /// The latest value of `ending_if_done`. None if the run has never followed.
    last_ending: Option<Ending>,
    pub is_merged: bool,
    /// How the run would end now. None from when a follow-up is added until that has landed.
    pub ending_if_done: Option<Ending>,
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
        self.following.last_ending.is_some() && self.status() != RunStatus::Succeeded
    }

    /// Whether the workflow's phases can no longer be redone, so that only follow-ups change the work.
    pub fn finished_work_stands(&self) -> bool {
        self.following.last_ending.is_some() || !self.follow_ups.is_empty()
    }

    /// The causes that have been dealt with. Those of a follow-up that was given up have not, but
    /// for the requests that the person has given up themselves.
    fn causes(&self) -> impl Iterator<Item = &Cause> {
        self.follow_ups.iter().flat_map(|own| {
            own.follow_up
                .causes
                .iter()
                .filter(|cause| match own.given_up {
                    None => true,
                    Some(GivenUp::ByPerson) => matches!(cause, Cause::Request { .. }),
                    Some(GivenUp::AfterForcePush) => false,
                })
        })
    }

    /// The follow-ups that are on the run's present branch, as far as following has seen.
    pub fn landed_follow_ups(&self) -> impl DoubleEndedIterator<Item = &FollowUpState> {
        let since = self.latest_restart().map_or(0, |restart| restart.seq);
        let at_work = self
            .follow_ups
            .last()
            .filter(|_| self.following.ending_if_done.is_none());
        self.follow_ups.iter().filter(move |own| {
            own.seq >= since && own.given_up.is_none() && at_work.is_none_or(|it| it.seq != own.seq)
        })
    }

    /// The commit that holds a landed follow-up's change. None if it changed nothing.
    pub fn landed_commit<'a>(&'a self, own: &FollowUpState) -> Option<&'a CommitId> {
        let result = self.conclusion(&own.path)?.result.commit.as_ref()?;
        let rewrite = self.rewrites.iter().rfind(|(from, _)| from == result);
        let landed = rewrite.map_or(result, |(_, to)| to);
        (Some(landed) != own.follow_up.start.as_ref()).then_some(landed)
    }

    /// Once the base has been merged in, the run's own changes begin at this commit.
    pub fn merged_base(&self) -> Option<&CommitId> {
        let mut latest_first = self.landed_follow_ups().rev();
        latest_first.find_map(|own| own.follow_up.base_to_merge())
    }

    /// The comments that led to no change. Where a follow-up had several causes, a change counts
    /// for a thread only if it is in that thread's file.
    pub fn comments_answered_without_change(&self) -> Vec<CommentGroup> {
        let mut groups = Vec::new();
        for own in self.landed_follow_ups() {
            let changed = self
                .conclusion(&own.path)
                .and_then(|it| it.result.changed.as_deref());
            let changed = changed.unwrap_or_default();
            let has_led_to_change = |group: &&CommentGroup| match &group.on_file {
                Some(file) if own.follow_up.causes.len() > 1 => changed.contains(file),
                _ => !changed.is_empty(),
            };
            let idle = own
                .follow_up
                .comment_groups()
                .filter(|it| !has_led_to_change(it));
            groups.extend(idle.cloned());
        }
        groups
    }

    /// A follow-up that the forge caused and that changed the tests, so that the old ones now fail.
    pub fn follow_up_that_may_have_weakened_tests(&self) -> Option<&UnitPath> {
        let fails_old_tests = |path: &UnitPath| {
            let mut caveats = self
                .conclusion(path)
                .into_iter()
                .flat_map(|it| &it.result.caveats);
            caveats.any(|caveat| caveat.kind == CaveatKind::OldTestsFail)
        };
        self.landed_follow_ups()
            .filter(|own| own.follow_up.is_from_forge())
            .map(|own| &own.path)
            .find(|path| fails_old_tests(path))
    }

    pub(super) fn give_up_overtaken_follow_up(&mut self) {
        self.give_up_latest_follow_up(GivenUp::AfterForcePush);
        self.following.ending_if_done = self.following.last_ending.clone();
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
        self.following.last_ending = Some(ending.clone());
        self.following.ending_if_done = Some(ending.clone());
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
