//! Caps on agent processes for the whole machine, with no daemon.
//!
//! Each waiting or running call has a file that it keeps locked, so a holder that is killed frees its place. Files are
//! read and changed only behind a gate lock, and waiters are served in order: plain polling would starve some.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::Lock;
use crate::error::{OnPath, Result};

/// Names an agent's slot in its environment, so that a `flow run` that it starts can borrow it.
pub const LENDER: &str = "__FLOW_SLOT_ID";

#[derive(Clone, Debug, PartialEq)]
pub struct MachineCaps {
    pub total: u32,
    pub per_harness: IndexMap<String, u32>,
}

/// A file's name, taken apart.
#[derive(Clone)]
struct Entry {
    /// Grows with time, and so gives the order.
    id: u64,
    is_running: bool,
    lender: u64,
    harness: String,
}

impl Entry {
    fn name(&self) -> String {
        format!(
            "{}.{}.{}.{}",
            self.id,
            if self.is_running {
                "running"
            } else {
                "waiting"
            },
            self.lender,
            self.harness
        )
    }

    fn parse(name: &str) -> Option<Self> {
        let [id, state, lender, harness] = name.splitn(4, '.').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            id: id.parse().ok()?,
            is_running: state == "running",
            lender: lender.parse().ok()?,
            harness: harness.to_owned(),
        })
    }
}

/// A place in the queue, and then a slot. Dropping it gives up either.
pub struct Ticket {
    dir: PathBuf,
    entry: Entry,
    lock: Lock,
}

pub enum Admission {
    Admitted,
    /// With the number of waiters that go before.
    Waiting {
        ahead: usize,
        cap: String,
    },
}

fn entries(dir: &Path) -> Result<Vec<Entry>> {
    let names = dir
        .read_dir()
        .on("read", dir)?
        .flatten()
        .map(|file| file.file_name());
    let mut entries: Vec<_> = names
        .filter_map(|name| Entry::parse(name.to_str()?))
        .collect();
    entries.sort_by_key(|entry| entry.id);
    Ok(entries)
}

/// The harness of each call that holds a slot, and whether any run waits for one.
pub fn census(dir: &Path) -> (Vec<String>, bool) {
    let alive = entries(dir)
        .unwrap_or_default()
        .into_iter()
        .filter(|entry| Lock::is_held(&dir.join(entry.name())));
    let (running, waiting): (Vec<_>, Vec<_>) = alive.partition(|entry| entry.is_running);
    (
        running.into_iter().map(|entry| entry.harness).collect(),
        !waiting.is_empty(),
    )
}

impl Ticket {
    pub async fn join(dir: &Path, harness: &str) -> Result<Self> {
        let _gate = Lock::wait(dir).await?;
        let now = jiff::Timestamp::now().as_microsecond().max(1) as u64;
        let id = entries(dir)?
            .last()
            .map_or(now, |last| now.max(last.id + 1));
        let lender = std::env::var(LENDER)
            .ok()
            .and_then(|id| id.parse().ok())
            .unwrap_or(0);
        let entry = Entry {
            id,
            is_running: false,
            lender,
            harness: crate::text::head(harness, 150).to_owned(),
        };
        Ok(Self {
            lock: Lock::wait(&dir.join(entry.name())).await?,
            dir: dir.to_owned(),
            entry,
        })
    }

    pub fn id(&self) -> u64 {
        self.entry.id
    }

    /// For the keeper to inherit, so that the slot stays taken if the engine dies.
    pub fn share(&self) -> Option<File> {
        self.lock.share()
    }

    pub async fn try_enter(&mut self, caps: &MachineCaps) -> Result<Admission> {
        let _gate = Lock::wait(&self.dir).await?;
        let mut all = entries(&self.dir)?;
        // An inner run does not wait on an agent that is itself only waiting for an inner run.
        let idle: HashSet<u64> = all
            .iter()
            .map(|entry| entry.lender)
            .filter(|_| self.entry.lender != 0)
            .collect();
        // Those that wait behind this one make no difference to it.
        all.retain(|entry| entry.is_running || entry.id < self.entry.id);
        all.retain(|entry| {
            let path = self.dir.join(entry.name());
            Lock::is_held(&path) || fs::remove_file(&path).is_err() && path.exists()
        });
        let (running, ahead): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|entry| entry.is_running);
        if let Some(waiting) = refusal(&self.entry, running, &ahead, &idle, caps) {
            return Ok(waiting);
        }
        let waiting = self.dir.join(self.entry.name());
        self.entry.is_running = true;
        fs::rename(&waiting, self.dir.join(self.entry.name())).on("rename", &waiting)?;
        Ok(Admission::Admitted)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.dir.join(self.entry.name()));
    }
}

fn refusal(
    me: &Entry,
    mut running: Vec<Entry>,
    ahead: &[Entry],
    idle: &HashSet<u64>,
    caps: &MachineCaps,
) -> Option<Admission> {
    // An agent that waits for its own inner run has lent its place to that run's first call.
    let lenders: HashSet<u64> = running.iter().map(|entry| entry.lender).collect();
    let borrows =
        !lenders.contains(&me.lender) && running.iter().any(|entry| entry.id == me.lender);
    running.retain(|entry| !lenders.contains(&entry.id) && entry.id != me.lender);
    let harness_cap = |running: &[Entry], entry: &Entry| {
        let cap = *caps.per_harness.get(&entry.harness)?;
        (running
            .iter()
            .filter(|other| other.harness == entry.harness && !idle.contains(&other.id))
            .count()
            >= cap as usize)
            .then_some(cap)
    };
    let mut waiters_before = 0;
    for earlier in ahead.iter().filter(|_| !borrows) {
        // A waiter whose harness is full holds up only those of the same harness.
        let is_held_up = harness_cap(&running, earlier).is_some();
        if !is_held_up && running.len() < caps.total as usize {
            running.push(earlier.clone());
        } else if !is_held_up || earlier.harness == me.harness {
            waiters_before += 1;
        }
    }
    let cap = match harness_cap(&running, me) {
        Some(cap) => format!("{cap} for {}", me.harness),
        None if !borrows && running.len() >= caps.total as usize => {
            format!("{} in all", caps.total)
        }
        None => return None,
    };
    Some(Admission::Waiting {
        ahead: waiters_before,
        cap,
    })
}
