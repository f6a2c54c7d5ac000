//! flow runs teams of coding agents from a YAML or JSON file.
//!
//! Its interface is the `flow` command and the workflow language; the library only holds the program.

mod bridge;
mod cli;
mod compile;
mod digest;
mod engine;
mod error;
mod git;
mod harness;
mod import;
mod keeper;
mod library;
mod machine;
#[cfg(test)]
mod mangle;
mod prompts;
mod queue;
mod runner;
mod store;
mod template;
mod testing;
mod text;
mod ui;
mod workflow;

use std::process::ExitCode;

/// Workflows, templates and expressions nest, within limits. Only the pages that are used cost memory.
const STACK_BYTES: usize = 256 << 20;

/// Runs the `flow` command.
///
/// # Safety
///
/// It edits the process's environment, so no other thread may be running.
#[doc(hidden)]
pub unsafe fn main() -> ExitCode {
    let mut args = std::env::args_os().skip(1);
    match (args.next(), args.next()) {
        (Some(command), Some(dir)) if command == keeper::COMMAND => {
            return keeper::main(dir.into()).into();
        }
        (Some(command), None) if command == keeper::COMMAND => return keeper::nursery::main(),
        (Some(command), Some(job)) if command == bridge::COMMAND => {
            return bridge::main(job.as_ref());
        }
        (Some(command), Some(job)) if command == bridge::pane::COMMAND => {
            return bridge::pane::main(job.as_ref());
        }
        (Some(command), None) if command == machine::trash::COMMAND => {
            return machine::Home::locate()
                .map_or(ExitCode::FAILURE, |home| machine::trash::sweep(&home));
        }
        _ => {}
    }
    // SAFETY: the caller promises that this is the only thread.
    unsafe { machine::environment::scrub() };
    // glibc would give the thread below a heap of its own, which grows a page at a time: a third of `validate`'s time.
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
