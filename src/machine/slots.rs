//! Hands out slots for agent processes under the machine's caps, with no daemon.
//!
//! Each waiting or running call has a file in one folder. It keeps that file locked, so a call
//! whose process is killed frees its place. The files are read and changed only under a lock on the
//! folder. Calls are served in order, since plain polling would starve some.
//!
//! An agent may itself start `flow run`. It then lends its slot to that inner run, which could
//! otherwise wait for ever for the slot of the agent that is waiting for it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::MachineCaps;
use crate::base::error::{OnPath, Result};
use crate::base::lock::Lock;
use crate::base::text;

/// The environment variable that gives an agent the id of its slot, so that a `flow run` which the
/// agent starts can borrow that slot.
pub const LENDER: &str = "__FLOW_SLOT_ID";

/// The `lender` of a call whose run was not started by an agent.
const NO_LENDER: u64 = 0;

/// A call that waits for a slot or has one. All of this is stored in the name of its file.
struct Entry {
    /// A number that grows with time, and so gives the order in which calls are served.
    id: u64,
    is_running: bool,
    /// The id of the entry of the agent that started this call's run.
    lender: u64,
    harness: String,
}

impl Entry {
    fn file_name(&self) -> String {
        let state = if self.is_running {
            "running"
        } else {
            "waiting"
        };
        format!("{}.{state}.{}.{}", self.id, self.lender, self.harness)
    }

    fn parse(file_name: &str) -> Option<Self> {
        let parts: Vec<&str> = file_name.splitn(4, '.').collect();
        let [id, state, lender, harness] = parts[..] else {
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

/// The entries in `dir`, oldest first. Some may be left from processes that were killed.
fn read_entries(dir: &Path) -> Result<Vec<Entry>> {
    let files = dir.read_dir().on("read", dir)?.flatten();
    let mut entries: Vec<Entry> = files
        .filter_map(|file| Entry::parse(file.file_name().to_str()?))
        .collect();
    entries.sort_by_key(|entry| entry.id);
    Ok(entries)
}

/// The harness of each call that has a slot, and whether any call is waiting for one.
pub fn census(dir: &Path) -> (Vec<String>, bool) {
    let mut running_harnesses = Vec::new();
    let mut is_any_waiting = false;
    for entry in read_entries(dir).unwrap_or_default() {
        if !Lock::is_held(&dir.join(entry.file_name())) {
            continue;
        }
        if entry.is_running {
            running_harnesses.push(entry.harness);
        } else {
            is_any_waiting = true;
        }
    }
    (running_harnesses, is_any_waiting)
}

/// A call's place in the line for a slot, and then its slot. Dropping it gives up either.
pub struct Ticket {
    dir: PathBuf,
    entry: Entry,
    lock: Lock,
}

/// The answer to a call that asks for a slot.
#[derive(Debug, PartialEq)]
pub enum Admission {
    Admitted,
    Waiting {
        /// How many waiting calls go before this one.
        ahead: usize,
        /// The cap that has been reached, in words such as "4 in all" or "2 for claude".
        cap: String,
    },
}

impl Ticket {
    /// Takes a place at the end of the line that is kept in `dir`.
    pub async fn join(dir: &Path, harness: &str) -> Result<Self> {
        let _folder_lock = Lock::wait(dir).await?;
        let now = jiff::Timestamp::now().as_microsecond().max(1) as u64;
        let id = match read_entries(dir)?.last() {
            Some(newest) => now.max(newest.id + 1),
            None => now,
        };
        let lender = std::env::var(LENDER).ok().and_then(|id| id.parse().ok());
        let entry = Entry {
            id,
            is_running: false,
            lender: lender.unwrap_or(NO_LENDER),
            harness: text::head(harness, 150).to_owned(),
        };
        Ok(Self {
            lock: Lock::wait(&dir.join(entry.file_name())).await?,
            dir: dir.to_owned(),
            entry,
        })
    }

    pub fn id(&self) -> u64 {
        self.entry.id
    }

    /// A copy of the ticket's lock for a keeper to inherit, so that the slot stays taken if the
    /// engine dies.
    pub fn share(&self) -> Option<File> {
        self.lock.share()
    }

    fn file(&self) -> PathBuf {
        self.dir.join(self.entry.file_name())
    }

    /// Takes a slot if the caps leave one for this call.
    pub async fn try_enter(&mut self, caps: &MachineCaps) -> Result<Admission> {
        let _folder_lock = Lock::wait(&self.dir).await?;
        let mut others = read_entries(&self.dir)?;
        // An inner run does not wait on an agent that is itself only waiting for an inner run.
        let mut idle_agents = HashSet::new();
        if self.entry.lender != NO_LENDER {
            idle_agents.extend(others.iter().map(|entry| entry.lender));
        }
        // The calls that wait behind this one make no difference to it.
        others.retain(|entry| entry.is_running || entry.id < self.entry.id);
        others.retain(|entry| !remove_if_abandoned(&self.dir.join(entry.file_name())));

        let admission = decide_admission(&self.entry, &others, &idle_agents, caps);
        if admission == Admission::Admitted {
            let waiting_file = self.file();
            self.entry.is_running = true;
            fs::rename(&waiting_file, self.file()).on("rename", &waiting_file)?;
        }
        Ok(admission)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.file());
    }
}

/// Removes the file of an entry whose process is gone. Returns whether the file is gone.
fn remove_if_abandoned(file: &Path) -> bool {
    if Lock::is_held(file) {
        return false;
    }
    fs::remove_file(file).is_ok() || !file.exists()
}

/// Decides whether `call` gets a slot. `others` are the calls that run, and those that have waited
/// longer, oldest first. The entries whose ids are in `idle_agents` count against no harness's cap.
fn decide_admission(
    call: &Entry,
    others: &[Entry],
    idle_agents: &HashSet<u64>,
    caps: &MachineCaps,
) -> Admission {
    let (mut running, waiting): (Vec<&Entry>, Vec<&Entry>) =
        others.iter().partition(|entry| entry.is_running);
    // An agent that waits for its own inner run has lent its slot to that run's first call.
    let have_lent: HashSet<u64> = running.iter().map(|entry| entry.lender).collect();
    let is_lender_running = running.iter().any(|entry| entry.id == call.lender);
    let can_borrow = is_lender_running && !have_lent.contains(&call.lender);
    running.retain(|entry| !have_lent.contains(&entry.id) && entry.id != call.lender);

    let is_machine_full = |running: &[&Entry]| running.len() >= caps.total as usize;
    let reached_harness_cap = |running: &[&Entry], harness: &str| {
        let cap = *caps.per_harness.get(harness)?;
        let counts = |entry: &&&Entry| entry.harness == harness && !idle_agents.contains(&entry.id);
        let in_use = running.iter().filter(counts).count();
        (in_use >= cap as usize).then_some(cap)
    };

    // The free slots go to the earlier calls first. A call that borrows a slot passes them all.
    let mut ahead = 0;
    if !can_borrow {
        for earlier in waiting {
            if reached_harness_cap(&running, &earlier.harness).is_some() {
                // A call whose harness is full holds up only those of the same harness.
                if earlier.harness == call.harness {
                    ahead += 1;
                }
            } else if is_machine_full(&running) {
                ahead += 1;
            } else {
                running.push(earlier);
            }
        }
    }
    let cap = match reached_harness_cap(&running, &call.harness) {
        Some(cap) => format!("{cap} for {}", call.harness),
        None if !can_borrow && is_machine_full(&running) => format!("{} in all", caps.total),
        None => return Admission::Admitted,
    };
    Admission::Waiting { ahead, cap }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decides under caps of 2 in all and 1 for claude. Each call is given by its file's name.
    fn decide(call: &str, others: &[&str]) -> Admission {
        let caps = MachineCaps {
            total: 2,
            per_harness: [("claude".to_owned(), 1)].into(),
        };
        let others: Vec<Entry> = others
            .iter()
            .map(|name| Entry::parse(name).unwrap())
            .collect();
        decide_admission(
            &Entry::parse(call).unwrap(),
            &others,
            &HashSet::new(),
            &caps,
        )
    }

    fn waiting(ahead: usize, cap: &str) -> Admission {
        let cap = cap.to_owned();
        Admission::Waiting { ahead, cap }
    }

    #[test]
    fn the_last_free_slot_goes_to_the_call_that_has_waited_longest() {
        let others = ["1.running.0.pi", "2.waiting.0.pi", "3.waiting.0.pi"];
        assert_eq!(decide("4.waiting.0.pi", &others), waiting(1, "2 in all"));
    }

    #[test]
    fn a_call_whose_harness_is_full_holds_up_only_that_harness() {
        let others = ["1.running.0.claude", "2.waiting.0.claude"];
        assert_eq!(decide("3.waiting.0.pi", &others), Admission::Admitted);
        assert_eq!(
            decide("3.waiting.0.claude", &others),
            waiting(1, "1 for claude")
        );
    }

    #[test]
    fn an_inner_run_borrows_the_slot_of_the_agent_that_started_it() {
        let others = ["1.running.0.claude", "2.running.0.pi", "3.waiting.0.pi"];
        assert_eq!(decide("4.waiting.1.claude", &others), Admission::Admitted);
    }

    #[test]
    fn a_slot_is_lent_to_one_call_at_a_time() {
        let others = ["1.running.0.pi", "2.running.0.pi", "3.running.1.pi"];
        assert_eq!(decide("4.waiting.1.pi", &others), waiting(0, "2 in all"));
    }
}
