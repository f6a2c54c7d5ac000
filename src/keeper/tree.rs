//! Finds and ends a program's descendants. Agent CLIs start shells outside their own process group.

use super::files::CallDir;

/// Set for every process of a call, so that those whose parents are gone can still be found.
pub const MARKER: &str = "__FLOW_CALL";

pub fn signal(pid: i32, signal: i32) {
    // SAFETY: kill has no memory effects. A process that has already gone is no error here.
    unsafe { libc::kill(pid, signal) };
}

/// Ends what a lost keeper left behind. It goes by the marker, since a recorded pid may belong to anything by now.
pub fn end_marked(dir: &CallDir) {
    for _ in 0..50 {
        let found = marked(dir);
        if found.is_empty() {
            return;
        }
        found.into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::HashMap;
    use std::os::unix::ffi::OsStrExt;

    use super::{CallDir, MARKER};

    fn pids() -> impl Iterator<Item = i32> {
        std::fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    /// Orphans become the keeper's children, so none can slip out of its tree.
    pub fn adopt_orphans() {
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    }

    pub fn descendants(_: &CallDir, has_children: bool) -> Vec<i32> {
        if !has_children {
            return Vec::new();
        }
        let parent_of = |pid: i32| -> Option<i32> {
            let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
            // The name before it is in brackets, and may hold anything.
            String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
        };
        let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
        for (pid, parent) in pids().filter_map(|pid| Some((pid, parent_of(pid)?))) {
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

    pub fn marked(dir: &CallDir) -> Vec<i32> {
        let marker = [MARKER.as_bytes(), b"=", dir.0.as_os_str().as_bytes()].concat();
        let is_marked = |environment: Vec<u8>| environment.split(|byte| *byte == 0).any(|variable| variable == marker);
        pids().filter(|pid| std::fs::read(format!("/proc/{pid}/environ")).is_ok_and(is_marked)).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{CallDir, MARKER};

    pub fn adopt_orphans() {}

    pub fn descendants(dir: &CallDir, _: bool) -> Vec<i32> {
        marked(dir)
    }

    pub fn marked(dir: &CallDir) -> Vec<i32> {
        let marker = format!("{MARKER}={} ", dir.0.display());
        let listing = std::process::Command::new("/bin/ps").args(["-axEww", "-o", "pid=,command="]).output();
        let listing = listing.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
        let lines = listing.lines().filter(|line| format!("{line} ").contains(&marker));
        lines.filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect()
    }
}

use platform::marked;
pub use platform::{adopt_orphans, descendants};
