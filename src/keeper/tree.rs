//! Finds and ends a program's descendants. Agent CLIs start shells outside their own process group.

use super::files::CallDir;
use crate::machine::processes;

/// Set for every process of a call, so that those whose parents are gone can still be found.
pub const MARKER: &str = "__FLOW_CALL";

pub fn signal(pid: i32, signal: i32) {
    // SAFETY: kill has no memory effects. A process that has already gone is no error here.
    unsafe { libc::kill(pid, signal) };
}

/// Ends what a lost keeper left behind.
pub fn end_marked(dir: &CallDir) {
    for _ in 0..50 {
        let found = processes::marked(MARKER, &dir.0);
        if found.is_empty() {
            return;
        }
        found.into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

/// On Linux, orphans become the keeper's children, so none can slip out of its tree.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

#[cfg(not(target_os = "linux"))]
pub fn descendants(dir: &CallDir, _has_children: bool) -> Vec<i32> {
    processes::marked(MARKER, &dir.0)
}

#[cfg(target_os = "linux")]
pub fn descendants(_dir: &CallDir, has_children: bool) -> Vec<i32> {
    if !has_children {
        return Vec::new();
    }
    let parent_of = |pid: i32| -> Option<i32> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name before it is in brackets, and may hold anything.
        String::from_utf8_lossy(&stat)
            .rsplit_once(") ")?
            .1
            .split(' ')
            .nth(1)?
            .parse()
            .ok()
    };
    let mut children = std::collections::HashMap::<i32, Vec<i32>>::new();
    for (pid, parent) in processes::all().filter_map(|pid| Some((pid, parent_of(pid)?))) {
        children.entry(parent).or_default().push(pid);
    }
    let (mut found, mut next) = (Vec::new(), vec![std::process::id() as i32]);
    while let Some(parent) = next.pop() {
        let children = children.remove(&parent).unwrap_or_default();
        next.extend(&children);
        found.extend(children);
    }
    found
}
