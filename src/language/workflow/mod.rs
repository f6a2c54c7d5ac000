//! The types that a workflow file is loaded into.
//!
//! Their doc comments become the descriptions in `schemas/`, line breaks included, so some are
//! longer than a line of code may be.

pub mod actions;
pub mod agent;
pub mod config;
pub mod guard;
pub mod land;
pub mod phase;
pub mod project;
pub mod root;
pub mod sandbox;
pub mod swarm;
