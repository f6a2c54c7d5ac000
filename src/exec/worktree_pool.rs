//! Tracks which of a run's worktrees are free, and what each is known to hold. It does no I/O.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::Notify;

use crate::model::{CallLocation, CommitId, Request, WorktreeId};

/// The holder of a worktree that a person has edited. No unit's path can be this.
pub const PERSON: &str = "a person";

/// What a worktree is known to hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum WorktreeContents {
    /// Nothing that is worth keeping: the worktree does not exist, or its checkout did not finish.
    #[default]
    Nothing,
    /// Exactly this commit, and ignored files.
    Clean(CommitId),
    /// Possibly work that is in no commit, which must be rescued before the worktree is reset.
    Unknown,
    /// Work that could not be committed. Such a worktree is never reused or removed.
    Unsaved,
}

#[derive(Default)]
struct PoolEntry {
    contents: WorktreeContents,
    is_leased: bool,
    /// The names for which the worktree is reserved. Calls that name none of them do not get it.
    holders: BTreeSet<String>,
}

impl PoolEntry {
    fn is_reserved_for(&self, request: &Request) -> bool {
        let holder = request.holder.as_ref();
        holder.is_some_and(|holder| self.holders.contains(holder))
    }

    fn is_available_to(&self, request: &Request) -> bool {
        request.location != CallLocation::Fresh
            && !self.is_leased
            && self.contents != WorktreeContents::Unsaved
            && (self.holders.is_empty() || self.is_reserved_for(request))
    }

    fn is_at_start_of(&self, request: &Request) -> bool {
        matches!(&self.contents, WorktreeContents::Clean(commit) if request.start.as_ref() == Some(commit))
    }
}

#[derive(Default)]
pub struct WorktreePool {
    entries: RefCell<BTreeMap<WorktreeId, PoolEntry>>,
    lease_ended: Notify,
}

/// One call's sole use of a worktree. Dropping it returns the worktree to the pool.
pub struct WorktreeLease<'a> {
    pool: &'a WorktreePool,
    pub worktree_id: WorktreeId,
    /// What the pool records when the lease ends. Whoever changes the worktree keeps this true.
    pub contents: WorktreeContents,
}

impl WorktreePool {
    /// A pool that starts with the worktrees which an earlier engine left.
    pub fn with_existing(worktree_ids: impl IntoIterator<Item = WorktreeId>) -> Self {
        let pool = Self::default();
        for worktree_id in worktree_ids {
            let entry = PoolEntry {
                contents: WorktreeContents::Unknown,
                ..PoolEntry::default()
            };
            pool.entries.borrow_mut().insert(worktree_id, entry);
        }
        pool
    }

    pub fn worktree_ids(&self) -> Vec<WorktreeId> {
        self.entries.borrow().keys().copied().collect()
    }

    /// Leases the free worktree that suits the request best, or else a new one.
    pub fn lease_best(&self, request: &Request) -> WorktreeLease<'_> {
        self.lease(self.choose_for(request), request.holder.as_deref())
    }

    fn choose_for(&self, request: &Request) -> WorktreeId {
        let entries = self.entries.borrow();
        let kind = request.worktree_kind();
        let mut of_its_kind = entries.iter().filter(|(id, _)| id.kind() == kind);
        let available = of_its_kind
            .clone()
            .filter(|(_, entry)| entry.is_available_to(request));
        // The best is one that is reserved for the request, then the one that it prefers,
        // then one that needs no checkout. `false` sorts first.
        let best = available.min_by_key(|(id, entry)| {
            (
                !entry.is_reserved_for(request),
                request.preferred_worktree != Some(**id),
                !entry.is_at_start_of(request),
            )
        });
        if let Some((id, _)) = best {
            return *id;
        }
        match of_its_kind.next_back() {
            Some((highest_id, _)) => highest_id.next_of_its_kind(),
            None => kind.first_id(),
        }
    }

    /// Waits for one particular worktree, since a conversation can go on only where it began.
    pub async fn lease_when_free(
        &self,
        worktree_id: WorktreeId,
        holder: Option<&str>,
    ) -> WorktreeLease<'_> {
        while self.is_leased(worktree_id) {
            self.lease_ended.notified().await;
        }
        self.lease(worktree_id, holder)
    }

    fn is_leased(&self, worktree_id: WorktreeId) -> bool {
        let entries = self.entries.borrow();
        entries
            .get(&worktree_id)
            .is_some_and(|entry| entry.is_leased)
    }

    /// Leases a worktree without looking whether it is free, and reserves it for `holder`.
    pub fn lease(&self, worktree_id: WorktreeId, holder: Option<&str>) -> WorktreeLease<'_> {
        if let Some(holder) = holder {
            self.hold(worktree_id, holder);
        }
        let mut entries = self.entries.borrow_mut();
        let entry = entries.entry(worktree_id).or_default();
        entry.is_leased = true;
        WorktreeLease {
            pool: self,
            worktree_id,
            contents: entry.contents.clone(),
        }
    }

    /// Reserves a worktree for the calls that name `holder`, until that is released.
    pub fn hold(&self, worktree_id: WorktreeId, holder: &str) {
        let mut entries = self.entries.borrow_mut();
        let entry = entries.entry(worktree_id).or_default();
        entry.holders.insert(holder.to_owned());
    }

    /// Ends one reservation of one worktree, and says whether there was one.
    pub fn release_one(&self, worktree_id: WorktreeId, holder: &str) -> bool {
        let mut entries = self.entries.borrow_mut();
        let entry = entries.get_mut(&worktree_id);
        entry.is_some_and(|entry| entry.holders.remove(holder))
    }

    pub fn release(&self, holder: &str) {
        for entry in self.entries.borrow_mut().values_mut() {
            entry.holders.remove(holder);
        }
    }
}

impl Drop for WorktreeLease<'_> {
    fn drop(&mut self) {
        if let Some(entry) = self.pool.entries.borrow_mut().get_mut(&self.worktree_id) {
            entry.is_leased = false;
            entry.contents = std::mem::take(&mut self.contents);
        }
        self.pool.lease_ended.notify_waiters();
    }
}
