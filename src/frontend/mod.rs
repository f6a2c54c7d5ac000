//! The ways in which a person reaches flow. Each calls the service, and shows what that gives back.

mod action;
pub mod cli;
mod exit;
mod lsp;
mod mcp;
mod messages;
mod monitor;
mod protocol_streams;
mod terminal;
mod web;

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::machine::Home;
use crate::service::{Listener, Project, Runs, Service};
use exit::Exit;

/// The stack of any thread that compiles a workflow or runs an engine.
///
/// Workflows, templates and expressions nest, within limits. Only the pages that are used cost
/// memory.
pub const STACK_BYTES: usize = 256 << 20;

/// The project that this process's current folder is in.
fn current_project() -> Result<Project> {
    Project::containing(Path::new(""))
}

/// The service for the current project and the user's state folder.
fn current_service(listener: Listener) -> Result<Service> {
    Ok(Service {
        home: Home::locate()?,
        project: current_project()?,
        listener,
    })
}

/// The runs in the user's state folder.
fn open_runs() -> Result<Runs> {
    Runs::open(&Home::locate()?)
}

/// Runs async code on this thread alone, since a run's state cannot be sent between threads.
fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Error::caused_by("cannot start", error))?;
    Ok(runtime.block_on(work))
}
