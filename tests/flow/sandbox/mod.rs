//! The sandbox, with the real bubblewrap. Every file and server that a test aims at is its own.

mod files;
mod network;
mod phases;
mod refusals;
#[cfg(feature = "temporal")]
mod runners;

use crate::support::*;

/// A project with bubblewrap on its PATH. Its sandboxed programs can write the notes.
fn project() -> Project {
    let project = Project::new();
    project.real_tool("bwrap");
    project
}

/// The line that turns the sandbox on, with these further keys.
fn sandbox_with(project: &Project, keys: &str) -> String {
    let notes = project.notes.display();
    format!("sandbox: {{ write: ['{notes}'], env: [NOTES], {keys} }}\n")
}
