//! The workflows in `workflows/`, which are compiled in.

use std::path::{Path, PathBuf};

/// Their folder, as a run's copy of its files names it. Part of the stored format.
const DIR: &str = "/<built-in>";

macro_rules! workflows {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../workflows/", $name, ".yaml")))),*] };
}

const WORKFLOWS: [(&str, &str); 6] =
    workflows!["task", "bugfix", "best-of", "swarm", "feature", "review"];

pub fn names() -> impl Iterator<Item = &'static str> {
    WORKFLOWS.iter().map(|(name, _)| *name)
}

pub fn path(name: &str) -> PathBuf {
    Path::new(DIR).join(format!("{name}.yaml"))
}

pub fn find(name: &str) -> Option<PathBuf> {
    names().find(|known| *known == name).map(path)
}

pub fn text(file: &Path) -> Option<&'static str> {
    WORKFLOWS
        .iter()
        .find(|(name, _)| path(name) == file)
        .map(|(_, text)| *text)
}
