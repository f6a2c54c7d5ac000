//! Passes open files and sockets to another process, over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// Room for the three descriptors that one message can carry.
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(3));

/// Sends up to three descriptors, with one byte.
pub fn send(socket: impl AsFd, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    let one_byte = [IoSlice::new(&[0])];
    retry_on_intr(|| sendmsg(&socket, &one_byte, &mut control, SendFlags::empty()))?;
    Ok(())
}

/// Waits for the descriptors of one message. None once the other side is gone.
///
/// No program that this process starts will inherit them.
pub fn receive(socket: impl AsFd) -> Option<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let message =
        retry_on_intr(|| recvmsg(&socket, &mut buffers, &mut control, RecvFlags::empty()));
    if message.ok()?.bytes == 0 {
        return None;
    }
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    for descriptor in &descriptors {
        let _ = fcntl_setfd(descriptor, FdFlags::CLOEXEC);
    }
    Some(descriptors)
}
