//! What the front ends show of a plan or a run, as data or as finished text.
//!
//! Nothing here prints or acts. Text from users and agents is made printable before it leaves.

pub mod board;
pub mod brief;
mod call_label;
pub mod chart;
pub mod details;
pub mod dry_run;
pub mod eval;
pub mod feed;
pub mod follow_ups;
mod format;
pub mod graph;
pub mod json;
pub mod log_tail;
pub mod markdown;
pub mod messages;
pub mod notes;
pub mod notice;
pub mod pages;
mod progress;
pub mod report;
pub mod review_report;
pub mod stats;
pub mod status;
pub mod summary;
pub mod swarm;
mod syntax;
mod unit;
pub mod workflow_help;

pub use call_label::{call_label, model_or_role};
pub use format::{coloured_status, elapsed, heading, indent, project_name, table, total_cost};
pub use unit::{item_names, unit_label};
