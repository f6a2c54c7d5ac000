//! Finds and ends a program's descendants. Its process group is not enough for that, because agent
//! CLIs start shells outside it.

use std::time::Duration;

use super::call_dir::CallDir;
use crate::base::processes;

/// A variable that holds the call's folder in every process of the call, so that those whose
/// parents are gone can still be found.
pub const MARKER: &str = "__FLOW_CALL";

const MAX_KILL_ATTEMPTS: u32 = 50;
const KILL_INTERVAL: Duration = Duration::from_millis(5);

/// Sends a signal. It is no error if the process has gone already.
pub fn signal(pid: i32, signal: i32) {
    // SAFETY: kill has no memory effects.
    unsafe { libc::kill(pid, signal) };
}

/// Kills every process that has the call's [`MARKER`], for a call whose keeper was lost.
pub fn kill_marked(dir: &CallDir) {
    for _ in 0..MAX_KILL_ATTEMPTS {
        let marked = processes::marked(MARKER, &dir.0);
        if marked.is_empty() {
            return;
        }
        for pid in marked {
            signal(pid, libc::SIGKILL);
        }
        std::thread::sleep(KILL_INTERVAL);
    }
}

/// Whether this process has any child, alive or not yet reaped.
pub fn has_children() -> bool {
    rustix::process::wait(rustix::process::WaitOptions::NOHANG).is_ok()
}

/// On Linux, makes orphans the children of this process, so that none can leave its tree.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// The pids of the call's processes. Orphans leave the keeper's tree here, so the marker finds
/// them.
#[cfg(not(target_os = "linux"))]
pub fn descendants(dir: &CallDir, _has_children: bool) -> Vec<i32> {
    processes::marked(MARKER, &dir.0)
}

/// The pids of all descendants of this process.
#[cfg(target_os = "linux")]
pub fn descendants(_dir: &CallDir, has_children: bool) -> Vec<i32> {
    if !has_children {
        return Vec::new();
    }
    let mut children_by_parent = std::collections::HashMap::<i32, Vec<i32>>::new();
    for pid in processes::all() {
        if let Some(parent) = parent_of(pid) {
            children_by_parent.entry(parent).or_default().push(pid);
        }
    }
    let mut found = Vec::new();
    let mut unvisited = vec![std::process::id() as i32];
    while let Some(parent) = unvisited.pop() {
        let children = children_by_parent.remove(&parent).unwrap_or_default();
        unvisited.extend(&children);
        found.extend(children);
    }
    found
}

#[cfg(target_os = "linux")]
fn parent_of(pid: i32) -> Option<i32> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The line reads `pid (name) state parent ...`, and the name may hold any character.
    let (_, after_name) = stat.rsplit_once(") ")?;
    after_name.split(' ').nth(1)?.parse().ok()
}
