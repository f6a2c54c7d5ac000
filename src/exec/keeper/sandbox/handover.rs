//! What a keeper and the first process in its sandbox say to each other, over one socket.
//!
//! The keeper sends [`Instructions`]. The other side sends each listening socket with one byte. It
//! then starts the program, which closes the socket. If it cannot, it sends the number of the error.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};

use crate::exec::keeper::descriptors;

/// They go over the socket, since any process on the machine can read bubblewrap's arguments.
#[derive(Serialize, Deserialize)]
pub struct Instructions {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    /// The ports of the machine that are to be reachable under the same numbers.
    pub local_ports: Vec<u16>,
}

pub struct Listeners {
    /// One for each of the instructions' `local_ports`.
    pub local: Vec<TcpListener>,
    pub proxy: TcpListener,
}

pub enum Started {
    Program(Listeners),
    /// The sandbox was made, but the program could not be started in it.
    CannotRun(io::Error),
}

/// The keeper's side. It gives None if the sandbox ended before it answered.
pub fn start(mut socket: &UnixStream, instructions: &Instructions) -> Option<Started> {
    socket
        .write_all(&serde_json::to_vec(instructions).ok()?)
        .ok()?;
    socket.shutdown(Shutdown::Write).ok()?;
    let receive = || descriptors::receive(socket)?.pop().map(TcpListener::from);
    let local = instructions.local_ports.iter().map(|_| receive());
    let listeners = Listeners {
        local: local.collect::<Option<_>>()?,
        proxy: receive()?,
    };
    let mut error_number = [0; size_of::<i32>()];
    Some(match socket.read_exact(&mut error_number) {
        Ok(()) => Started::CannotRun(io::Error::from_raw_os_error(i32::from_ne_bytes(
            error_number,
        ))),
        Err(_) => Started::Program(listeners),
    })
}

pub fn read_instructions(mut socket: &UnixStream) -> io::Result<Instructions> {
    let mut json = Vec::new();
    socket.read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

pub fn send_listeners(socket: &UnixStream, listeners: &Listeners) -> io::Result<()> {
    for listener in listeners.local.iter().chain([&listeners.proxy]) {
        descriptors::send(socket, &[listener.as_fd()])?;
    }
    Ok(())
}

pub fn send_error(mut socket: &UnixStream, error: &io::Error) -> io::Result<()> {
    socket.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes())
}
