//! The fork server: a small process that does nothing but fork keepers. Starting each keeper as a
//! new program took a third of the time of a short call.
//!
//! For each call, the engine sends the server one byte with these descriptors: a socket to the new
//! keeper, the call's lock, and perhaps the lock of its slot. On that socket the engine writes the
//! call's folder and a NUL. The keeper writes its pid there when it starts, and its exit code when it ends.
//!
//! A fork still takes a fifth of a short call. So a keeper that has ended its call waits on its
//! socket, and the engine may send the next call's descriptors to it in place of the server.
//!
//! The server acknowledges each byte with one of its own, and the engine keeps the descriptors open
//! until then, because macOS may flush a socket whose only descriptor is in flight.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;

use rustix::net::SendFlags;

use super::{descriptors, process, signals};
use crate::base::environment;

/// An idle keeper may still hold the memory that its last call needed, so only a few are kept.
const MAX_IDLE_KEEPERS: usize = 4;
const MAX_WAIT_FOR_EXIT: Duration = Duration::from_secs(1);

thread_local! {
    /// The engine's fork server, which is started by the first call.
    static SERVER: RefCell<Option<ForkServer>> = const { RefCell::new(None) };
    /// The keepers that have ended their calls.
    static IDLE_KEEPERS: RefCell<Vec<CallTaker>> = const { RefCell::new(Vec::new()) };
}

/// The socket to a process that waits for calls: the fork server, or an idle keeper.
struct CallTaker(UnixStream);

impl CallTaker {
    /// Returns once the process has the descriptors. After an error, their call has not been started.
    fn send(&self, descriptors: &[BorrowedFd]) -> io::Result<()> {
        descriptors::send(&self.0, descriptors)?;
        (&self.0).read_exact(&mut [0])
    }
}

impl Drop for CallTaker {
    /// Tells the process to exit and waits for that, so that a finished `flow` leaves none behind.
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Write);
        if self.0.set_read_timeout(Some(MAX_WAIT_FOR_EXIT)).is_ok() {
            let _ = self.0.read(&mut [0]);
        }
    }
}

/// The engine's handle on a fork server.
struct ForkServer {
    socket: CallTaker,
    process: Child,
}

impl ForkServer {
    fn start() -> io::Result<Self> {
        let (socket, servers_end) = UnixStream::pair()?;
        let process = Command::new(environment::own_program()?)
            .arg0("flow")
            .arg(super::COMMAND)
            .process_group(0)
            .stdin(OwnedFd::from(servers_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self {
            socket: CallTaker(socket),
            process,
        })
    }
}

/// Starts a keeper for the call in `dir`, and gives the socket to it. The keeper holds `locks` from
/// the moment that it exists.
///
/// This waits on the engine's own thread, for as long as one fork takes. On macOS, a server that
/// was started from another thread could inherit a pipe that the engine was just opening for git.
pub fn start_keeper(dir: &Path, locks: &[BorrowedFd]) -> io::Result<UnixStream> {
    let (mut socket, keepers_end) = UnixStream::pair()?;
    socket.write_all(dir.as_os_str().as_encoded_bytes())?;
    socket.write_all(&[0])?;
    let descriptors = [&[keepers_end.as_fd()], locks].concat();
    while let Some(idle_keeper) = IDLE_KEEPERS.with_borrow_mut(Vec::pop) {
        // This fails if the keeper has exited, because it was killed or could not take another call.
        if idle_keeper.send(&descriptors).is_ok() {
            return Ok(socket);
        }
    }
    SERVER.with_borrow_mut(|current| {
        if let Some(server) = current {
            if server.socket.send(&descriptors).is_ok() {
                return Ok(());
            }
            // Somebody has killed the server, so it is reaped and replaced.
            let _ = server.process.try_wait();
            *current = None;
        }
        let server = current.insert(ForkServer::start()?);
        server.socket.send(&descriptors)
    })?;
    Ok(socket)
}

/// Offers a later call to the keeper on `socket`, which has sent its exit code.
pub fn keep_for_another_call(socket: UnixStream) {
    IDLE_KEEPERS.with_borrow_mut(|idle| {
        if idle.len() < MAX_IDLE_KEEPERS && socket.set_nonblocking(false).is_ok() {
            idle.push(CallTaker(socket));
        }
    });
}

/// The fork server's main function. Its standard input is the socket to the engine.
pub fn main() -> ExitCode {
    // With SIGCHLD ignored, the system reaps the keepers. Each of them sets a handler of its own.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    while let Some(descriptors) = receive_call(io::stdin()) {
        // SAFETY: this process has one thread.
        let is_child = unsafe { libc::fork() } == 0;
        if is_child {
            let _ = become_keeper(descriptors);
            // SAFETY: it only ends the process, which has nothing to flush.
            unsafe { libc::_exit(0) };
        }
    }
    ExitCode::SUCCESS
}

/// Waits for a call's descriptors, and acknowledges them. None once the engine is gone.
fn receive_call(socket: impl AsFd) -> Option<Vec<OwnedFd>> {
    let descriptors = descriptors::receive(&socket)?;
    // The engine may be gone, or be an older one that reads no acknowledgements.
    let _ = rustix::net::send(&socket, &[0], SendFlags::DONTWAIT);
    Some(descriptors)
}

/// Runs a keeper in the process that was just forked, for one call after another.
fn become_keeper(mut descriptors: Vec<OwnedFd>) -> io::Result<()> {
    // Standard input is the server's socket. A copy left open here would hide the server's death
    // from the engine, so it is replaced by standard output, which is /dev/null.
    rustix::stdio::dup2_stdin(io::stdout())?;
    while !descriptors.is_empty() {
        let mut socket = UnixStream::from(descriptors.remove(0));
        let locks = descriptors;
        let dir = read_call_dir(&socket)?;
        // The engine may be gone already, and the call runs all the same.
        let _ = socket.write_all(&std::process::id().to_ne_bytes());
        let end = process::keep(dir);
        drop(locks);
        signals::stop_watching();
        socket.write_all(&[end.exit_code])?;
        if !end.can_keep_another || signals::is_terminated() {
            break;
        }
        descriptors = receive_call(&socket).unwrap_or_default();
    }
    Ok(())
}

/// An older engine ends the path by closing its side of the socket, and not with a NUL.
fn read_call_dir(socket: &UnixStream) -> io::Result<PathBuf> {
    let path = BufReader::new(socket).split(0).next().transpose()?;
    Ok(OsString::from_vec(path.unwrap_or_default()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sending_descriptors_fails_unless_the_server_acknowledges_them() {
        let (socket, servers_end) = UnixStream::pair().unwrap();
        // The server's end can still be written to, but will never answer.
        servers_end.shutdown(Shutdown::Write).unwrap();
        assert!(CallTaker(socket).send(&[io::stdout().as_fd()]).is_err());
    }
}
