//! The engine, tested in memory: with no process, no file and no real time.
//!
//! `simulation` runs a workflow on a `fake_runner` and a `fake_history`, and can crash the engine
//! and resume it. The other files hold the tests that use it.

mod fake_history;
mod fake_runner;
mod note_property;
mod panel_property;
mod phase_budgets;
mod scheduler_property;
mod simulation;
mod swarm_property;
mod waiting;

pub use simulation::{compile_workflow, first_action, model};
