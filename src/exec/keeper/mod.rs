//! The keeper: a small process that runs one program, records its output, enforces its deadlines
//! and ends all of its descendants.
//!
//! A keeper outlives the engine that started it. All that a later engine needs in order to adopt
//! it is in the call's folder, [`CallDir`].
//!
//! `client` runs in the engine, `fork_server` starts keepers, and `process` is the keeper itself.

pub mod activity_log;
mod call_dir;
mod client;
mod descriptors;
mod fork_server;
mod process;
mod process_tree;
mod recorder;
pub mod sandbox;
mod signals;
mod supervisor;

pub use call_dir::CallDir;
pub use client::{Keeper, is_running};
pub use fork_server::main as fork_server_main;
pub use process::main;

/// The first argument that makes the binary a fork server. Older engines add a call's folder, which
/// makes it the keeper of that one call.
pub const COMMAND: &str = "__keeper";
