//! The first of flow's code to run inside bubblewrap. It opens the way to the keeper's proxy, and
//! then becomes the program.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use rustix::io::{FdFlags, fcntl_setfd};

use super::handover::{self, Listeners};
use super::proxy;

/// The first argument that makes the binary do this. The second is the descriptor of the socket to
/// the keeper.
pub const COMMAND: &str = "__sandbox";

pub fn main(descriptor: &OsStr) -> ExitCode {
    if let Err(error) = become_program(descriptor) {
        eprintln!("{error}");
    }
    ExitCode::FAILURE
}

/// This returns only if the program could not be started.
fn become_program(descriptor: &OsStr) -> io::Result<()> {
    let descriptor = descriptor.to_str().and_then(|text| text.parse().ok());
    let descriptor = descriptor
        .filter(|number| *number > 2)
        .ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: the keeper left this descriptor open for this process, and nothing else here owns it.
    let socket = unsafe { UnixStream::from_raw_fd(descriptor) };
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    let instructions = handover::read_instructions(&socket)?;

    let listen = |port: u16| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| io::Error::other(format!("cannot listen on port {port}: {error}")))
    };
    let local = instructions.local_ports.iter().copied().map(listen);
    let listeners = Listeners {
        local: local.collect::<io::Result<_>>()?,
        proxy: listen(0)?,
    };
    let proxy_variables = proxy::variables(listeners.proxy.local_addr()?);
    handover::send_listeners(&socket, &listeners)?;

    let error = Command::new(&instructions.program)
        .args(&instructions.args)
        .env_clear()
        .envs(instructions.env)
        .envs(proxy_variables)
        .exec();
    handover::send_error(&socket, &error)
}
