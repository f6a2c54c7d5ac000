//! The follow-ups of a run. Views show each as one more top-level phase.

use super::RunState;
use crate::model::{Ending, FollowUp, PhaseOutline, RunStatus, Segment, UnitPath};

#[derive(Clone, Debug)]
pub struct FollowUpState {
    /// The event with which the follow-up was added.
    pub seq: u64,
    pub path: UnitPath,
    pub follow_up: FollowUp,
    /// Set if it never reached the branch, and never will.
    pub given_up: Option<GivenUp>,
}

#[derive(Clone, Copy, Debug)]
pub enum GivenUp {
    /// The person has asked for another in its place.
    ByPerson,
    AfterForcePush,
}

impl RunState {
    pub fn follow_up_at(&self, path: &UnitPath) -> Option<&FollowUpState> {
        self.follow_ups.iter().find(|it| it.path == *path)
    }

    /// Whether the unit at `path` has ended, and has not failed.
    pub fn has_passed(&self, path: &UnitPath) -> bool {
        self.conclusion(path).is_some_and(|it| !it.has_failed())
    }

    /// The latest follow-up, unless it has passed. It is the only work that a resume goes on with.
    pub fn unfinished_follow_up(&self) -> Option<&FollowUpState> {
        let latest = self.follow_ups.last()?;
        (!self.has_passed(&latest.path)).then_some(latest)
    }

    /// The follow-up with which the run's present branch began. None if that is its first branch.
    pub fn latest_restart(&self) -> Option<&FollowUpState> {
        let mut follow_ups = self.follow_ups.iter();
        follow_ups.rfind(|it| it.follow_up.restart.is_some())
    }

    /// The follow-ups for the run's present branch that have been given up, or that a new one would
    /// give up.
    pub fn given_up_follow_ups(&self) -> impl Iterator<Item = &FollowUpState> {
        let since = self.latest_restart().map_or(0, |restart| restart.seq);
        let failed = self
            .follow_ups
            .last()
            .filter(|_| self.has_failed_off_branch());
        let follow_ups = self.follow_ups.iter();
        let given_up = follow_ups.filter(move |it| it.seq >= since && it.given_up.is_some());
        given_up.chain(failed)
    }

    fn has_failed_off_branch(&self) -> bool {
        let is_off_branch = |it: &Ending| it.status == RunStatus::Failed && it.branch.is_none();
        self.following.ending_if_done.is_none() && self.ending.as_ref().is_some_and(is_off_branch)
    }

    pub(super) fn add_follow_up(&mut self, follow_up: &FollowUp) {
        if self.has_failed_off_branch() {
            self.give_up_latest_follow_up(GivenUp::ByPerson);
        }
        if let Some(restart) = &follow_up.restart {
            self.origin.base.clone_from(&follow_up.start);
            self.origin.base_is_snapshot = false;
            self.origin.branch.clone_from(&restart.new_branch);
            self.origin.fork_point.clone_from(&restart.fork_point);
            self.forget_branch();
        }

        let number = self.follow_ups.len() as u32 + 1;
        let state = FollowUpState {
            seq: self.seq,
            path: UnitPath::default().join(Segment::FollowUp(number)),
            follow_up: follow_up.clone(),
            given_up: None,
        };
        self.list_as_phase(&state);
        self.follow_ups.push(state);
        self.following.ending_if_done = None;
        self.following.is_merged = false;
        self.following.waiting_since = self.last_event_at;
        // If no engine starts after this, the run must be seen to have crashed, and not to have
        // succeeded.
        self.ending = None;
        self.ended_at = None;
    }

    pub(super) fn give_up_latest_follow_up(&mut self, how: GivenUp) {
        let Some(latest) = self.follow_ups.last_mut() else {
            return;
        };
        latest.given_up = Some(how);
        let path = latest.path.to_string();
        self.phases.retain(|id| *id != path);
        self.outline.retain(|phase| phase.path != path);
    }

    fn forget_branch(&mut self) {
        self.branch = None;
        self.prepared_branch_tips.clear();
        self.unpushed.clear();
        self.proposed_branch = None;
        self.pushed = None;
        self.landing = None;
    }

    /// Adds the follow-ups to the phases that a new engine has listed.
    pub(super) fn list_follow_ups_as_phases(&mut self) {
        for state in &self.follow_ups.clone() {
            if state.given_up.is_none() {
                self.list_as_phase(state);
            }
        }
    }

    fn list_as_phase(&mut self, state: &FollowUpState) {
        let id = state.path.to_string();
        self.outline.push(PhaseOutline {
            path: id.clone(),
            needs: Vec::from_iter(self.phases.last().cloned()),
            is_discarded: false,
        });
        let description = state.follow_up.purpose().to_owned();
        self.descriptions.insert(id.clone(), description);
        self.phases.push(id);
    }
}
