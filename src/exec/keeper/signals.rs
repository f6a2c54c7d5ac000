//! Turns the signals that a keeper gets into a pipe, which it can poll with its program's output.

use std::io::{self, PipeReader};
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

const WATCHED: [i32; 4] = [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP];

/// The descriptor of the pipe's writing end.
static PIPE_WRITER: AtomicI32 = AtomicI32::new(-1);
static IS_TERMINATED: AtomicBool = AtomicBool::new(false);

/// Installs the handlers, and gives a pipe that becomes readable when a child ends or the keeper is
/// told to stop.
pub fn watch() -> io::Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    // A full pipe must not block the handler.
    rustix::io::ioctl_fionbio(&writer, true)?;
    PIPE_WRITER.store(writer.into_raw_fd(), Ordering::Relaxed);
    let handler = on_signal as extern "C" fn(i32) as libc::sighandler_t;
    for signal in WATCHED {
        // SAFETY: the handler only stores to an atomic and writes to a pipe.
        unsafe { libc::signal(signal, handler) };
    }
    Ok(reader)
}

/// Undoes [`watch`], so that a signal ends a keeper that is waiting for its next call.
pub fn stop_watching() {
    for signal in WATCHED {
        // SAFETY: the default action installs no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let writer = PIPE_WRITER.swap(-1, Ordering::Relaxed);
    if writer >= 0 {
        // SAFETY: only the handlers used the descriptor, and they are gone.
        drop(unsafe { OwnedFd::from_raw_fd(writer) });
    }
}

/// Whether a signal has told the keeper to stop.
pub fn is_terminated() -> bool {
    IS_TERMINATED.load(Ordering::Relaxed)
}

extern "C" fn on_signal(signal: i32) {
    if signal != libc::SIGCHLD {
        IS_TERMINATED.store(true, Ordering::Relaxed);
    }
    let writer = PIPE_WRITER.load(Ordering::Relaxed);
    // SAFETY: write may be called in a signal handler, and the descriptor is open while one is set.
    unsafe { libc::write(writer, [0_u8].as_ptr().cast(), 1) };
}
