//! Finds processes by a variable in their environment. A stored pid cannot be used for that, since
//! the system may have given it to another process.

use std::path::Path;

/// The pid of every process.
#[cfg(target_os = "linux")]
pub fn all() -> impl Iterator<Item = i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The pids of the processes whose environment has the variable `name` set to `value`.
#[cfg(target_os = "linux")]
pub fn marked(name: &str, value: &Path) -> Vec<i32> {
    let marker = [name.as_bytes(), b"=", value.as_os_str().as_encoded_bytes()].concat();
    let has_marker = |pid: &i32| {
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let mut variables = environment.split(|byte| *byte == 0);
        variables.any(|variable| variable == marker)
    };
    all().filter(has_marker).collect()
}

/// The pids of the processes whose environment has the variable `name` set to `value`.
#[cfg(not(target_os = "linux"))]
pub fn marked(name: &str, value: &Path) -> Vec<i32> {
    // `-E` prints each process's environment after its command, with spaces between variables.
    let listing = std::process::Command::new("/bin/ps")
        .args(["-axEww", "-o", "pid=,command="])
        .output();
    let Ok(listing) = listing else {
        return Vec::new();
    };
    let marker = format!("{name}={} ", value.display());
    String::from_utf8_lossy(&listing.stdout)
        .lines()
        .filter(|line| format!("{line} ").contains(&marker))
        .filter_map(|line| line.split_whitespace().next()?.parse().ok())
        .collect()
}
