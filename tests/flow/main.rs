//! Tests of the real binary, with real git, in an environment whose PATH holds no agent but stand-ins.

mod authoring;
mod browser;
mod cleanup;
mod cockpit;
mod crash_sweep;
mod crashes;
mod docs;
mod editors;
mod graph;
mod harnesses;
mod importing;
mod landing;
mod limits;
mod looking;
mod monitor;
mod odd_input;
mod oversized;
mod panels;
#[cfg(feature = "temporal")]
mod pool;
mod processes;
mod questions;
mod real_clis;
mod resume;
mod rounds;
#[cfg(feature = "temporal")]
mod runners;
mod runs_on;
mod scheduler_property;
mod sharing;
mod stopping;
mod stored_format;
mod support;
mod swarm_property;
mod swarms;
mod task_folders;
mod templates;
mod terminal;
mod testing;
mod transports;
mod uses;
mod validate;
mod worktrees;
