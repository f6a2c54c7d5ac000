//! Snapshots of what must not change by accident: digests, help, JSON output and prompts.
//!
//! To accept a change that is meant, run the tests with `INSTA_UPDATE=always` and read the diff.

mod digests;
mod file_names;
pub mod help;
mod json;
mod prompts;
mod scenes;
