//! The fork server: a small process that does nothing but fork keepers. Starting each keeper as a
//! new program took a third of the time of a short call.
//!
//! For each call, the engine sends the server one byte with these descriptors: a socket to the new
//! keeper, the call's lock, and perhaps the lock of its slot. On that socket the engine writes the
//! call's folder. The keeper writes its pid there when it starts, and its exit code when it ends.
//!
//! The server acknowledges each byte with one of its own, and the engine keeps the descriptors open
//! until then, because macOS may flush a socket whose only descriptor is in flight.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};

use rustix::net::SendFlags;

use super::descriptors;
use crate::base::environment;

thread_local! {
    /// The engine's fork server, which is started by the first call.
    static SERVER: RefCell<Option<ForkServer>> = const { RefCell::new(None) };
}

/// The engine's handle on a fork server. The server exits when the socket is closed.
struct ForkServer {
    socket: UnixStream,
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
        Ok(Self { socket, process })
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
    socket.shutdown(Shutdown::Write)?;
    let descriptors = [&[keepers_end.as_fd()], locks].concat();
    SERVER.with_borrow_mut(|current| {
        if let Some(server) = current {
            if send_descriptors(&server.socket, &descriptors).is_ok() {
                return Ok(());
            }
            // Somebody has killed the server, so it is reaped and replaced.
            let _ = server.process.try_wait();
            *current = None;
        }
        let server = current.insert(ForkServer::start()?);
        send_descriptors(&server.socket, &descriptors)
    })?;
    Ok(socket)
}

/// Returns once the server has the descriptors. After an error, it has forked no keeper for them.
fn send_descriptors(mut server: &UnixStream, descriptors: &[BorrowedFd]) -> io::Result<()> {
    descriptors::send(server, descriptors)?;
    server.read_exact(&mut [0])
}

/// The fork server's main function. Its standard input is the socket to the engine.
pub fn main() -> ExitCode {
    // With SIGCHLD ignored, the system reaps the keepers. Each of them sets a handler of its own.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    while let Some(mut descriptors) = descriptors::receive(io::stdin()) {
        // The engine may be gone, or be an older one that reads no acknowledgements.
        let _ = rustix::net::send(io::stdin(), &[0], SendFlags::DONTWAIT);
        if descriptors.is_empty() {
            continue;
        }
        // SAFETY: this process has one thread.
        let is_child = unsafe { libc::fork() } == 0;
        if is_child {
            let socket = UnixStream::from(descriptors.remove(0));
            let _ = become_keeper(socket, descriptors);
            // SAFETY: it only ends the process, which has nothing to flush.
            unsafe { libc::_exit(0) };
        }
    }
    ExitCode::SUCCESS
}

/// Runs a keeper in the process that was just forked.
fn become_keeper(mut socket: UnixStream, locks: Vec<OwnedFd>) -> io::Result<()> {
    // Standard input is the server's socket. A copy left open here would hide the server's death
    // from the engine, so it is replaced by standard output, which is /dev/null.
    rustix::stdio::dup2_stdin(io::stdout())?;
    let mut dir = Vec::new();
    socket.read_to_end(&mut dir)?;
    // The engine may be gone already, and the call runs all the same.
    let _ = socket.write_all(&std::process::id().to_ne_bytes());
    let exit_code = super::process::main(OsString::from_vec(dir).into());
    drop(locks);
    socket.write_all(&[exit_code])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sending_descriptors_fails_unless_the_server_acknowledges_them() {
        let (socket, servers_end) = UnixStream::pair().unwrap();
        // The server's end can still be written to, but will never answer.
        servers_end.shutdown(Shutdown::Write).unwrap();
        assert!(send_descriptors(&socket, &[io::stdout().as_fd()]).is_err());
    }
}
