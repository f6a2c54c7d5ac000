//! flow runs teams of coding agents from a YAML or JSON file.
//!
//! Its interface is the `flow` command and the workflow language; the library only holds the
//! program.

mod base;
mod engine;
mod exec;
mod forge;
mod frontend;
mod git;
mod harness;
mod language;
mod loading;
mod machine;
mod model;
mod prompts;
mod service;
mod store;
mod template;
mod view;

use std::process::ExitCode;

use exec::keeper;
use frontend::{STACK_BYTES, cli};
use harness::client;

/// Runs the `flow` command.
///
/// # Safety
///
/// It edits the process's environment, so no other thread may be running.
#[doc(hidden)]
pub unsafe fn main() -> ExitCode {
    base::panic_log::enable_if_asked();
    let mut args = std::env::args_os().skip(1);
    match (args.next(), args.next()) {
        (Some(command), Some(dir)) if command == keeper::COMMAND => {
            return keeper::main(dir.into()).into();
        }
        (Some(command), None) if command == keeper::COMMAND => return keeper::fork_server_main(),
        (Some(command), Some(socket)) if command == keeper::sandbox::entry::COMMAND => {
            return keeper::sandbox::entry::main(&socket);
        }
        (Some(command), Some(targets)) if command == exec::sandbox::probe::COMMAND => {
            return exec::sandbox::probe::main(&targets);
        }
        (Some(command), Some(instructions)) if command == client::COMMAND => {
            return client::main(instructions.as_ref());
        }
        (Some(command), Some(instructions)) if command == client::pane::COMMAND => {
            return client::pane::main(instructions.as_ref());
        }
        (Some(command), None) if command == machine::trash::COMMAND => {
            return machine::Home::locate()
                .map_or(ExitCode::FAILURE, |home| machine::trash::sweep(&home));
        }
        _ => {}
    }
    // SAFETY: the caller promises that this is the only thread.
    unsafe { base::environment::scrub() };
    // glibc would give the thread below a heap of its own, which grows a page at a time: a third of
    // `validate`'s time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt only sets a parameter.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
    match std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(cli::main)
    {
        Ok(thread) => thread.join().unwrap_or(ExitCode::FAILURE),
        Err(_) => cli::main(),
    }
}
