//! Listens for the signals that ask flow to end: Ctrl-C, SIGTERM and SIGHUP.

use std::time::Duration;

use tokio::signal::unix::{self, SignalKind};

use crate::base::error::{Error, Result};
use crate::frontend::{Exit, block_on};

/// How long the engine's thread has to act on a second Ctrl-C by itself.
const TIME_TO_RESPOND: Duration = Duration::from_secs(2);

pub enum Signal {
    Interrupt,
    Terminate,
    Hangup,
}

/// Once this has been made, those signals no longer end the process by themselves.
pub struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// None if SIGHUP is ignored, as under `nohup`. Listening for it would undo that.
    hangup: Option<unix::Signal>,
}

impl Signals {
    pub fn new() -> Result<Self> {
        let listen = |kind| {
            unix::signal(kind).map_err(|error| Error::caused_by("cannot watch for signals", error))
        };
        let hangup = if is_hangup_ignored() {
            None
        } else {
            Some(listen(SignalKind::hangup())?)
        };
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hangup,
        })
    }

    pub async fn next(&mut self) -> Signal {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        tokio::select! {
            _ = self.interrupt.recv() => Signal::Interrupt,
            _ = self.terminate.recv() => Signal::Terminate,
            Some(()) = hangup => Signal::Hangup,
        }
    }

    /// Waits for the next signal, for a command that treats them all alike.
    pub async fn any(&mut self) {
        self.next().await;
    }
}

/// Makes sure that a second Ctrl-C ends the process, even while the engine's thread is held up.
///
/// That thread waits whenever it writes to the journal, which another process may have locked, and
/// whenever it writes to a full pipe. To leave then loses no more than a crash does.
pub fn leave_at_second_interrupt() {
    let watch = async {
        let Ok(mut interrupts) = unix::signal(SignalKind::interrupt()) else {
            return;
        };
        interrupts.recv().await;
        interrupts.recv().await;
        tokio::time::sleep(TIME_TO_RESPOND).await;
        // Nothing is printed, since standard error may be what holds the other thread up.
        std::process::exit(Exit::Interrupted as i32);
    };
    // Without this thread, a second Ctrl-C still works unless the engine is held up.
    let _ = std::thread::Builder::new().spawn(|| block_on(watch));
}

fn is_hangup_ignored() -> bool {
    // SAFETY: with no new action given, sigaction only fills in the old one, for which zeroes are a
    // valid start.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
