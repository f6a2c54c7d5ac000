//! Deletes finished worktrees in a process of their own, so that their run need not wait for it.
//!
//! On one disk, sixteen worktrees of 5,000 files took 13 s to delete.

use std::fs;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use super::Home;
use crate::base::environment;
use crate::base::error::{OnPath, Result};
use crate::base::files::remove_all;

/// The hidden subcommand with which flow starts itself to run [`sweep`].
pub const COMMAND: &str = "__sweep";
/// How long a run waits for the deletion. It is enough for small worktrees, so that most runs leave
/// no process behind.
const MAX_WAIT: Duration = Duration::from_millis(200);

/// Moves a file or a folder into the trash, or deletes it if it cannot be moved there.
pub fn put(path: &Path, trash: &Path) -> Result<()> {
    let name = format!("removed.{}", fastrand::u64(..));
    let _ = fs::create_dir_all(trash).and_then(|()| fs::rename(path, trash.join(name)));
    remove_all(path).on("remove", path)
}

/// Starts a process that empties the trash. Failures are ignored, since whatever is left is deleted
/// the next time.
pub async fn sweep_in_background(home: &Home) {
    let Ok(program) = environment::own_program() else {
        return;
    };
    let spawned = tokio::process::Command::new(program)
        .arg0("flow")
        .arg(COMMAND)
        .env("FLOW_HOME", &home.dir)
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    if let Ok(mut child) = spawned {
        let _ = tokio::time::timeout(MAX_WAIT, child.wait()).await;
    }
}

/// Deletes as much of the trash as it can, and fails if anything could not be deleted.
pub fn sweep(home: &Home) -> ExitCode {
    let Ok(entries) = home.trash().read_dir() else {
        return ExitCode::SUCCESS;
    };
    let mut exit_code = ExitCode::SUCCESS;
    for entry in entries.flatten() {
        if remove_all(&entry.path()).is_err() {
            exit_code = ExitCode::FAILURE;
        }
    }
    exit_code
}
