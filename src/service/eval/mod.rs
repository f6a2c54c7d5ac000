//! Evals: tasks that are taken from the project's history, and workflows that are compared on them.
//!
//! `mine` writes the files that `task_file` reads. `prepare` makes an eval of those, which `folder`
//! stores. `running` makes each `attempt`, `standing` tells what came of its run, and `judge` runs
//! the `hidden_tests` on its result.

mod attempt;
mod estimate;
mod folder;
mod goal;
mod hidden_tests;
mod judge;
mod latest;
mod mine;
mod miner;
mod prepare;
mod running;
mod standing;
mod task_file;
mod test_scripts;

pub use folder::{EvalFolder, is_eval_id};
pub use mine::{MineRequest, Mining, MiningUpdate};
pub use miner::{MinedCommit, PassedOver};
pub use prepare::{Baseline, EvalRequest};
pub use running::{EvalUpdate, ReadyEval};
pub use task_file::TaskFile;

/// Where tasks are kept by default, below the project's root.
const TASKS_FOLDER: &str = ".flow/evals";
/// The input that a workflow must have, to be given a task.
const GOAL_INPUT: &str = "goal";
