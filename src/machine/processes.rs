//! Finds processes by a variable in their environment, since a recorded pid may belong to anything by now.

use std::path::Path;

#[cfg(target_os = "linux")]
pub fn all() -> impl Iterator<Item = i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

#[cfg(target_os = "linux")]
pub fn marked(name: &str, value: &Path) -> Vec<i32> {
    let marker = [name.as_bytes(), b"=", value.as_os_str().as_encoded_bytes()].concat();
    let is_marked = |environment: Vec<u8>| {
        environment
            .split(|byte| *byte == 0)
            .any(|variable| variable == marker)
    };
    all()
        .filter(|pid| std::fs::read(format!("/proc/{pid}/environ")).is_ok_and(is_marked))
        .collect()
}

#[cfg(not(target_os = "linux"))]
pub fn marked(name: &str, value: &Path) -> Vec<i32> {
    let marker = format!("{name}={} ", value.display());
    let listing = std::process::Command::new("/bin/ps")
        .args(["-axEww", "-o", "pid=,command="])
        .output();
    let listing = listing
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    let lines = listing
        .lines()
        .filter(|line| format!("{line} ").contains(&marker));
    lines
        .filter_map(|line| line.split_whitespace().next()?.parse().ok())
        .collect()
}
