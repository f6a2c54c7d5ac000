//! Makes calls on other machines. Temporal hands each call to a `flow runner`, and git carries
//! everything that is large.
//!
//! The engine pushes the call's request to a git remote, and starts a Temporal activity that only
//! says where to find it. That activity is a *delivery*. A runner fetches the request, makes the
//! call as [`Local`](super::Local) would anywhere, and pushes the result.
//!
//! Temporal retries nothing. When a delivery is lost the engine makes another, first to the runner
//! that had the call, where it may still be running. So a broken connection never causes a call to
//! be paid for twice.

// The engine's side.
mod delivery;
mod queue;
mod record;
mod sender;
mod transfer;

// The runner's side.
mod confining;
mod hosted_run;
mod hosted_runs;
mod received_call;
mod runner_service;
mod running_calls;

// Both sides.
mod git_transport;
mod logs;
mod protocol;
mod temporal;
mod workflow_bundle;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use git_transport::{remove_refs, transport_error, without_credentials};
pub use queue::ping_queue;
pub use record::{announce_end_of_run, cancel_calls};
pub use runner_service::RunnerService;
pub use sender::Remote;
pub use temporal::TemporalClient;

use super::keeper::CallDir;
use crate::base::error::{Category, Error};
use crate::base::files::replace_file;
use crate::machine::Home;

/// An error that stops the run in such a way that it can be resumed.
fn unreachable(message: impl Into<String>) -> Error {
    Error::new(message).in_category(Category::Unreachable)
}

/// The paths of everything in a folder. Empty if the folder cannot be read.
fn paths_in(dir: &Path) -> Vec<PathBuf> {
    let Ok(entries) = dir.read_dir() else {
        return Vec::new();
    };
    entries.flatten().map(|entry| entry.path()).collect()
}

/// The folder of each call that a run has on this machine.
fn call_dirs(home: &Home, run: &str) -> Vec<CallDir> {
    let paths = paths_in(&home.run(run).join("calls"));
    paths.into_iter().map(CallDir).collect()
}

/// Reads a JSON file. None if it is missing or damaged.
fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let json = std::fs::read(path).ok()?;
    serde_json::from_slice(&json).ok()
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

/// As [`replace_file`], but first creates the file's folder.
fn write_with_folder(path: &Path, contents: &[u8], is_durable: bool) -> std::io::Result<()> {
    if let Some(dir) = path.parent() {
        std::fs::create_dir_all(dir)?;
    }
    replace_file(path, contents, is_durable)
}
