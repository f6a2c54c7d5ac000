//! The first process in a tmux pane, which runs the CLI and outlives it.
//!
//! tmux closes a pane as soon as its first process exits, and drops what it has not read yet: often the CLI's error.
//! So this one stays, and marks the end by a title, which reaches tmux after all that the CLI printed.

use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use super::{Job, Route};

/// The first argument that makes the binary this process. The second is the file that holds its [`Job`].
pub const COMMAND: &str = "__pane";
pub(super) const EXITED_TITLE: &str = "flow: the agent has exited";
/// A CLI that died in the middle of an escape sequence makes tmux swallow the first titles.
const REPEAT_EVERY: Duration = Duration::from_millis(250);

pub fn main(job: &Path) -> ExitCode {
    if let Err(error) = run_cli(job) {
        let _ = writeln!(io::stderr(), "cannot run it: {error}");
    }
    // The end of the tmux server hangs up on this process.
    loop {
        match write!(io::stderr(), "\x1b]2;{EXITED_TITLE}\x07") {
            Err(error) if error.kind() != ErrorKind::WouldBlock => return ExitCode::FAILURE,
            _ => std::thread::sleep(REPEAT_EVERY),
        }
    }
}

fn run_cli(job: &Path) -> io::Result<()> {
    let Route::Tmux(pane) = Job::read(job)?.route else {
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
