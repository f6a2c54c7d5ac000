//! The keeper: a small process that runs one program, records it, enforces its deadlines and ends its whole tree.
//!
//! It outlives the engine. The two share nothing but the files in the call's folder.

mod client;
mod files;
pub mod nursery;
mod recorder;
mod supervise;
mod tree;

pub use client::{Keeper, is_running};
#[cfg(feature = "temporal")]
pub use files::Live;
pub use files::{CallDir, Cancel, Reading, Report, Spec};
pub use supervise::main;

/// The first argument that makes the binary a nursery; or with a folder, as older engines give it, one keeper.
pub const COMMAND: &str = "__keeper";
