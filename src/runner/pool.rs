//! Which of a run's worktrees is free, and what each is known to hold.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::Notify;

use super::call::{Request, Role, Site, Venue};
use crate::git::CommitId;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Contents {
    #[default]
    Absent,
    /// Exactly this commit, and ignored files.
    Clean(CommitId),
    /// Possibly work that is in no commit.
    Unknown,
    /// Work that no commit can hold. It is never reused or removed.
    Unsaved,
}

#[derive(Default)]
struct Entry {
    contents: Contents,
    is_busy: bool,
    holders: BTreeSet<String>,
}

#[derive(Default)]
pub struct Pool {
    entries: RefCell<BTreeMap<Site, Entry>>,
    freed: Notify,
}

/// The use of a worktree. What it holds is unknown until the holder says otherwise.
pub struct Lease<'a> {
    pool: &'a Pool,
    pub site: Site,
    pub contents: Contents,
}

impl Pool {
    pub fn with_existing(sites: impl Iterator<Item = Site>) -> Self {
        let entries = sites.map(|site| {
            (
                site,
                Entry {
                    contents: Contents::Unknown,
                    ..Entry::default()
                },
            )
        });
        Self {
            entries: RefCell::new(entries.collect()),
            freed: Notify::new(),
        }
    }

    pub fn sites(&self) -> Vec<Site> {
        self.entries.borrow().keys().copied().collect()
    }

    /// The free worktree that suits the request best, or a new one.
    pub fn take_any(&self, request: &Request) -> Lease<'_> {
        let entries = self.entries.borrow();
        let is_held_for_it = |entry: &Entry| {
            request
                .holder
                .as_ref()
                .is_some_and(|holder| entry.holders.contains(holder))
        };
        // Reviewers have the even numbers to themselves, so that they cannot touch the ignored files that phases share.
        let parity = u32::from(request.role != Role::Reviewer);
        let own_kind = || entries.iter().filter(|(site, _)| site.0 % 2 == parity);
        let usable = own_kind()
            .filter(|_| request.venue != Venue::Fresh)
            .filter(|(_, entry)| {
                !entry.is_busy
                    && entry.contents != Contents::Unsaved
                    && (entry.holders.is_empty() || is_held_for_it(entry))
            });
        let best = usable.min_by_key(|(site, entry)| {
            let is_there = matches!(&entry.contents, Contents::Clean(commit) if Some(commit) == request.start.as_ref());
            (!is_held_for_it(entry), request.near != Some(**site), !is_there)
        });
        let site = best.map(|(site, _)| *site).unwrap_or_else(|| {
            Site(
                own_kind()
                    .next_back()
                    .map_or(2 - parity, |(last, _)| last.0 + 2),
            )
        });
        drop(entries);
        self.take(site, request.holder.as_deref())
    }

    /// Waits for one worktree: a conversation can go on only where it began.
    pub async fn wait_for(&self, site: Site, holder: Option<&str>) -> Lease<'_> {
        loop {
            let freed = self.freed.notified();
            if !self
                .entries
                .borrow()
                .get(&site)
                .is_some_and(|entry| entry.is_busy)
            {
                return self.take(site, holder);
            }
            freed.await;
        }
    }

    pub fn take(&self, site: Site, holder: Option<&str>) -> Lease<'_> {
        holder.inspect(|holder| self.hold(site, holder));
        let mut entries = self.entries.borrow_mut();
        let entry = entries.entry(site).or_default();
        entry.is_busy = true;
        Lease {
            pool: self,
            site,
            contents: entry.contents.clone(),
        }
    }

    pub fn hold(&self, site: Site, holder: &str) {
        self.entries
            .borrow_mut()
            .entry(site)
            .or_default()
            .holders
            .insert(holder.to_owned());
    }

    pub fn release(&self, holder: &str) {
        self.entries
            .borrow_mut()
            .values_mut()
            .for_each(|entry| _ = entry.holders.remove(holder));
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(entry) = self.pool.entries.borrow_mut().get_mut(&self.site) {
            (entry.is_busy, entry.contents) = (false, std::mem::take(&mut self.contents));
        }
        self.pool.freed.notify_waiters();
    }
}
