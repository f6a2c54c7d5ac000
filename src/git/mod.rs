//! The only place that runs git.

mod command;
mod fetch;
mod land;
mod merge;
#[cfg(feature = "temporal")]
mod parcel;
mod repo;
mod scratch;
mod worktree;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use command::is_busy;
pub use fetch::{Fetched, fetch};
pub use merge::{Conflict, Join, TreeMerge};
#[cfg(feature = "temporal")]
pub use parcel::Packed;
pub use repo::{Range, Repo, version};
pub use worktree::{SCRATCH, Worktree};

/// The full id of a commit, or of a tree that stands in for one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommitId(String);

impl CommitId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        crate::text::head(&self.0, 8)
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// What the names of all of a run's refs start with.
pub fn run_refs(run: &str) -> String {
    format!("refs/flow/{run}/")
}

/// The ref that holds what a call committed.
pub fn call_ref(run: &str, phase: &str, call: impl fmt::Display) -> String {
    run_ref(run, &format!("{phase}-{call}"))
}

/// The ref that keeps something of a run's reachable. Any text makes a valid name.
pub fn run_ref(run: &str, name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty());
    format!(
        "{}{}",
        run_refs(run),
        crate::text::tail(&words.collect::<Vec<_>>().join("-"), 150)
    )
}
