//! Turns the signals that a keeper gets into a pipe, which it can poll with its program's output.

use std::io::{self, PipeReader};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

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
    for signal in [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic and writes to a pipe.
        unsafe { libc::signal(signal, handler) };
    }
    Ok(reader)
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
    // SAFETY: write may be called in a signal handler, and the descriptor is never closed.
    unsafe { libc::write(writer, [0_u8].as_ptr().cast(), 1) };
}
