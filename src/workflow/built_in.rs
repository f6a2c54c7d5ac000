//! The workflows in `workflows/`, which are compiled in.

use std::path::{Path, PathBuf};

/// Their folder, as a run's copy of its files names it. Part of the stored format.
const DIR: &str = "/<built-in>";

const WORKFLOWS: [(&str, &str); 1] = [("task", include_str!("../../workflows/task.yaml"))];

pub fn path(name: &str) -> PathBuf {
    Path::new(DIR).join(format!("{name}.yaml"))
}

pub fn text(file: &Path) -> Option<&'static str> {
    WORKFLOWS.iter().find(|(name, _)| path(name) == file).map(|(_, text)| *text)
}
