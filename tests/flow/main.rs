//! Tests of the real binary, with real git, in an environment whose PATH holds no agent but stand-ins.

mod cleanup;
mod crash_sweep;
mod crashes;
mod docs;
mod graph;
mod harnesses;
mod limits;
mod looking;
mod panels;
mod processes;
mod questions;
mod real_clis;
mod resume;
mod rounds;
mod scheduler_property;
mod stopping;
mod stored_format;
mod support;
mod templates;
mod terminal;
mod transports;
mod validate;
mod worktrees;
