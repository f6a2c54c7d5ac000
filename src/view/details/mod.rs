//! Runs as tables of text, for `flow view` and `flow list`.

mod one_run;
mod run_list;

pub use one_run::run;
pub use run_list::{known_cost, runs};
