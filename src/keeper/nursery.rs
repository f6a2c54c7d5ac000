//! Starts keepers by forking a small process that does nothing else. Loading the program anew took a third of a short call.
//!
//! The engine sends the nursery one byte for each call, with descriptors: a line to the keeper, the call's lock, and perhaps its
//! slot. On the line, the engine writes the call's folder; the keeper writes its pid, and at its end its exit code.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use crate::machine::environment;

const SPACE: usize = rustix::cmsg_space!(ScmRights(3));

thread_local! {
    /// It ends when this does.
    static NURSERY: RefCell<Option<(UnixStream, Child)>> = const { RefCell::new(None) };
}

fn start() -> io::Result<(UnixStream, Child)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(environment::own_program()?);
    command.arg0("flow").arg(super::COMMAND).process_group(0);
    Ok((
        ours,
        command
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?,
    ))
}

fn send(nursery: &UnixStream, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    Ok(rustix::io::retry_on_intr(|| {
        sendmsg(
            nursery,
            &[IoSlice::new(&[0])],
            &mut control,
            SendFlags::empty(),
        )
    })
    .map(drop)?)
}

/// Starts a keeper that holds these locks from its first instant, and gives the line to it.
pub fn order(dir: &Path, locks: &[BorrowedFd]) -> io::Result<UnixStream> {
    let (mut line, far_end) = UnixStream::pair()?;
    line.write_all(dir.as_os_str().as_encoded_bytes())?;
    line.shutdown(std::net::Shutdown::Write)?;
    let descriptors = [&[far_end.as_fd()], locks].concat();
    NURSERY.with_borrow_mut(|nursery| {
        if nursery
            .as_ref()
            .is_some_and(|(socket, _)| send(socket, &descriptors).is_ok())
        {
            return Ok(());
        }
        // Somebody has killed it.
        nursery
            .take()
            .into_iter()
            .for_each(|(_, mut child)| _ = child.try_wait());
        send(&nursery.insert(start()?).0, &descriptors)
    })?;
    Ok(line)
}

/// None once the engine is gone.
fn receive() -> Option<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    match recvmsg(
        io::stdin(),
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        RecvFlags::empty(),
    ) {
        Err(Errno::INTR) => return Some(Vec::new()),
        received => received.ok().filter(|message| message.bytes > 0)?,
    };
    let descriptors = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    Some(
        descriptors
            .flatten()
            .inspect(|descriptor| _ = fcntl_setfd(descriptor, FdFlags::CLOEXEC))
            .collect(),
    )
}

pub fn main() -> ExitCode {
    // SAFETY: it installs no handler. The system now reaps the keepers, which each set a handler of their own.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    while let Some(mut locks) = receive() {
        // SAFETY: this process has one thread.
        if !locks.is_empty() && unsafe { libc::fork() } == 0 {
            let _ = keep(locks.remove(0).into(), locks);
            // SAFETY: it only ends the process, which has nothing to flush.
            unsafe { libc::_exit(0) };
        }
    }
    ExitCode::SUCCESS
}

fn keep(mut line: UnixStream, locks: Vec<OwnedFd>) -> io::Result<()> {
    // A keeper must not hide from the engine that the nursery has died.
    rustix::stdio::dup2_stdin(io::stdout())?;
    let mut dir = Vec::new();
    line.read_to_end(&mut dir)?;
    // The engine may be gone already.
    let _ = line.write_all(&std::process::id().to_ne_bytes());
    let code = super::supervise::main(OsString::from_vec(dir).into());
    drop(locks);
    line.write_all(&[code])
}
