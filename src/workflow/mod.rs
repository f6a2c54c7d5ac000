//! The language: its types, its schema, and loading with positions. Nothing here knows of running.

pub mod actions;
pub mod address;
pub mod agent;
pub mod built_in;
pub mod config;
pub mod diagnostic;
pub mod document;
pub mod files;
pub mod forms;
pub mod harness;
pub mod land;
pub mod node;
pub mod paths;
pub mod phase;
pub mod root;
pub mod schema;
pub mod source;
pub mod swarm;
pub mod syntax;
pub mod task;
