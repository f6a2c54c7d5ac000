//! Turns Ctrl-C, SIGTERM and SIGHUP into a stop.

use std::cell::Cell;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Exit;
use crate::engine::{Control, Stop};
use crate::error::{Error, Result};
use crate::ui::progress::Progress;

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// None under `nohup`.
    hangup: Option<Signal>,
}

impl Signals {
    pub fn new() -> Result<Self> {
        Self::listen().map_err(|error| Error::new(format!("cannot watch for signals: {error}")))
    }

    fn listen() -> std::io::Result<Self> {
        // SAFETY: with no new action given, sigaction only fills in the old one, for which zeroes are a valid start.
        let ignores_hangup = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        };
        let hangup = (!ignores_hangup)
            .then(|| signal(SignalKind::hangup()))
            .transpose()?;
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup,
        })
    }

    /// For a command that only has to leave.
    pub async fn any(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
        }
    }

    pub async fn pass_on(
        &mut self,
        control: &Control,
        progress: &Progress,
        was_interrupted: &Cell<bool>,
    ) {
        loop {
            let reason = tokio::select! {
                _ = self.interrupt.recv() => {
                    if was_interrupted.replace(true) {
                        // The keepers have been told, and a resume collects what they leave.
                        progress.clear();
                        std::process::exit(Exit::Interrupted as i32);
                    }
                    "interrupted by Ctrl-C"
                }
                _ = self.terminate.recv() => "stopped by SIGTERM",
                Some(()) = async { self.hangup.as_mut()?.recv().await } => "its terminal closed (SIGHUP); --detach outlives a terminal",
            };
            progress.release();
            progress.line("Ending the running calls, and keeping their work.".to_owned());
            control.stop(Stop::Now, reason);
        }
    }
}
