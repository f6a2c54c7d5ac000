//! The first process in a tmux pane, which runs the CLI and outlives it.
//!
//! tmux closes a pane as soon as its first process exits, and drops the output that it has not read
//! yet, which is often the CLI's error. So this process stays, and marks the CLI's exit by setting
//! the pane's title. The title reaches tmux after all that the CLI printed.

use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use super::{Instructions, Route};

/// The first argument that makes the binary this process. The second is the path of its
/// [`Instructions`].
pub const COMMAND: &str = "__pane";
pub(super) const EXITED_TITLE: &str = "flow: the agent has exited";
/// How often the title is set again. If the CLI died in the middle of an escape sequence, tmux
/// swallows the first few.
const REPEAT_EVERY: Duration = Duration::from_millis(250);

pub fn main(instructions: &Path) -> ExitCode {
    if let Err(error) = run_cli(instructions) {
        let _ = writeln!(io::stderr(), "cannot run it: {error}");
    }
    // This goes on until the tmux server ends, which sends this process SIGHUP.
    loop {
        match write!(io::stderr(), "\x1b]2;{EXITED_TITLE}\x07") {
            Err(error) if error.kind() != ErrorKind::WouldBlock => return ExitCode::FAILURE,
            _ => std::thread::sleep(REPEAT_EVERY),
        }
    }
}

fn run_cli(instructions: &Path) -> io::Result<()> {
    let Route::Tmux(pane) = Instructions::read(instructions)?.route else {
        return Err(io::Error::other("the job is not for tmux"));
    };
    // Ctrl-C from a person who has attached is for the CLI alone.
    on_interrupt_keys(libc::SIG_IGN);
    let mut cli = Command::new(pane.program);
    // SAFETY: `signal` is safe between fork and exec.
    unsafe {
        cli.pre_exec(|| {
            on_interrupt_keys(libc::SIG_DFL);
            Ok(())
        })
    };
    cli.args(pane.args).status().map(drop)
}

fn on_interrupt_keys(disposition: libc::sighandler_t) {
    for signal in [libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: neither disposition installs a handler.
        unsafe { libc::signal(signal, disposition) };
    }
}
