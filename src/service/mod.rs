//! What a person can ask of flow, apart from any front end: start, resume, answer, stop, cancel and
//! watch.
//!
//! Each operation takes a typed request, and gives a typed result or error. Nothing here prints,
//! reads a terminal, or looks for a project by itself. What happens along the way goes to the
//! caller's [`Listener`].

pub mod answer;
pub mod cleanup;
mod compiled_run;
pub mod diff;
pub mod doctor;
pub mod ecosystem;
pub mod editing;
mod error;
pub mod eval;
pub mod follow_up;
pub mod host;
pub mod init;
pub mod library;
mod mocked_built_ins;
pub mod open;
mod orders;
mod person;
mod probe;
pub mod project;
mod python_imports;
pub mod resume;
pub mod review_gate;
#[cfg_attr(not(feature = "temporal"), path = "runners_absent.rs")]
pub mod runners;
mod runs;
mod sandbox;
mod secrets;
pub mod start;
pub mod stats;
pub mod stop;
pub mod tasks;
pub mod tell;
pub mod testing;
mod update;
pub mod validation;
pub mod watch;
pub mod worktrees;

use crate::machine::Home;
pub use error::RunError;
pub use person::is_called_by_an_agent;
pub use project::{Project, files_below};
pub use runs::{Runs, find_phase};
pub use update::{Listener, Update};

/// The operations on the runs of one project. They are spread over the files of this folder, by
/// subject.
pub struct Service {
    /// The state folder. It is made only by an operation that stores or reads a run.
    pub home: Home,
    pub project: Project,
    pub listener: Listener,
}
