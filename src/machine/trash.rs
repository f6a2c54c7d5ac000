//! Deletes finished worktrees without holding up their run: sixteen of 5,000 files took 13 s on one disk.

use std::process::{ExitCode, Stdio};
use std::time::Duration;

use super::{Home, environment, remove_all};

pub const COMMAND: &str = "__sweep";
/// Enough for small worktrees, so that most runs leave no process behind.
const PATIENCE: Duration = Duration::from_millis(200);

/// What this fails to delete, the next sweep does.
pub async fn sweep_in_background(home: &Home) {
    let Ok(program) = environment::own_program() else {
        return;
    };
    let mut command = tokio::process::Command::new(program);
    command
        .arg0("flow")
        .arg(COMMAND)
        .env("FLOW_HOME", &home.dir)
        .current_dir("/")
        .process_group(0);
    if let Ok(mut sweeper) = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
    {
        let _ = tokio::time::timeout(PATIENCE, sweeper.wait()).await;
    }
}

pub fn sweep(home: &Home) -> ExitCode {
    let entries = home.trash().read_dir().into_iter().flatten().flatten();
    let failures = entries
        .filter(|entry| remove_all(&entry.path()).is_err())
        .count();
    ExitCode::from(u8::from(failures > 0))
}
