//! Reads YAML and JSON files with the position of each value, and reports their mistakes.
//!
//! Workflows, the user's config, harness definitions, tasks and tests are all loaded this way:
//!
//! 1. [`files`] reads a file into a [`source::Source`].
//! 2. [`syntax`] parses that into a tree of [`node::Node`]s, each of which knows its position.
//! 3. [`document`] checks the tree against the [`schema`] of a Rust type, and deserialises it.
//!
//! Each stage adds to one list of [`diagnostic::Diagnostics`] and goes on if it can, so that the
//! user sees every mistake at once.

pub mod address;
pub mod built_in;
mod deserialize;
pub mod diagnostic;
pub mod document;
pub mod files;
pub mod forms;
pub mod help;
mod json_comments;
pub mod node;
mod repair;
pub mod schema;
pub mod source;
pub mod syntax;
mod syntax_errors;
pub mod unsaved;
mod violations;
