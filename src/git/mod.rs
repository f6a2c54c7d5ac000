//! The only place that runs git.
//!
//! [`Repo`] is the user's repository, and [`Worktree`] is one of the worktrees in which calls run.
//! Only `land` changes a checkout of the user's.

mod command;
mod fetch;
mod history;
mod index;
mod land;
mod merge;
mod operation;
mod process;
mod raw_diff;
mod repo;
mod review_diff;
mod run_refs;
mod shared_settings;
mod throwaway_repo;
#[cfg(feature = "temporal")]
mod transport;
mod worktree;

pub use crate::model::Capture;
pub use fetch::{Fetched, fetch};
pub use history::History;
pub use land::{FastForward, HostedRepo, LandingLock, PullRequestRemotes, Replaces};
pub use merge::TreeMerge;
pub use process::{interrupt, is_busy};
pub use raw_diff::Entry;
pub use repo::{
    BlobId, CommitContents, Diff, DiffLines, FileChange, LineCounts, LineEnding, LoggedCommit,
    Patch, Repo, version,
};
pub use run_refs::{abandoned_ref, call_ref, run_ref, run_refs};
pub use shared_settings::SharedSettings;
#[cfg(feature = "temporal")]
pub use transport::Packed;
pub use worktree::{Author, CaptureRequest, SCRATCH, Worktree};
