//! The built-in workflows, which are compiled into the binary from `workflows/`.

use std::path::{Path, PathBuf};

/// The made-up folder that holds the built-in workflows. A run's copy of its files names them by
/// this path, so it is part of the stored format.
const DIR: &str = "/<built-in>";

/// What goes before a name to mean the built-in workflow, whatever files the project has.
pub const PREFIX: &str = "builtin:";

macro_rules! workflows {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../workflows/", $name, ".yaml")))),*]
    };
}

/// The name and the text of each built-in workflow.
const WORKFLOWS: [(&str, &str); 6] =
    workflows!["task", "bugfix", "best-of", "swarm", "feature", "review"];

/// The name of the workflow in which one agent works alone. Only an eval runs it, so it is not listed.
pub const BASELINE: &str = "baseline";
const BASELINE_TEXT: &str = include_str!("../../templates/baseline.yaml");

pub fn names() -> impl Iterator<Item = &'static str> {
    WORKFLOWS.iter().map(|(name, _)| *name)
}

/// The made-up path of a built-in workflow, whether or not there is one of that name.
pub fn path(name: &str) -> PathBuf {
    Path::new(DIR).join(format!("{name}.yaml"))
}

/// Whether this is the very text of a built-in workflow, in whichever file.
pub fn has_text(text: &str) -> bool {
    WORKFLOWS.iter().any(|(_, known)| *known == text)
}

/// The made-up path of the built-in workflow of that name, if there is one.
pub fn find(name: &str) -> Option<PathBuf> {
    names().find(|known| *known == name).map(path)
}

/// The text of the built-in workflow that has this path, or `None` for any other file.
pub fn text(file: &Path) -> Option<&'static str> {
    WORKFLOWS
        .iter()
        .chain(&[(BASELINE, BASELINE_TEXT)])
        .find(|(name, _)| path(name) == file)
        .map(|(_, text)| *text)
}
