//! The terminal's part in a run whose engine is in this process: it passes on signals, and asks the
//! run's questions.

use super::progress::Progress;
use super::questions;
use super::signals::{self, Signal, Signals};
use crate::base::error::Result;
use crate::engine::{Control, Stop};
use crate::frontend::Exit;
use crate::service::host::Frontend;
use crate::store::Journal;

#[derive(Clone, Copy, PartialEq)]
pub enum Attachment {
    Foreground,
    /// The engine has no terminal, and answers come through `flow answer` or a dashboard.
    Detached,
}

pub struct TerminalFrontend<'a> {
    progress: &'a Progress,
    signals: Signals,
    attachment: Attachment,
    can_ask_questions: bool,
    was_interrupted: bool,
}

impl<'a> TerminalFrontend<'a> {
    pub fn new(progress: &'a Progress, attachment: Attachment) -> Result<Self> {
        if attachment == Attachment::Foreground {
            signals::leave_at_second_interrupt();
        }
        Ok(Self {
            progress,
            signals: Signals::new()?,
            attachment,
            can_ask_questions: questions::is_interactive(),
            was_interrupted: false,
        })
    }

    /// Whether the user has pressed Ctrl-C.
    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted
    }

    /// Any signal ends the running calls and stops the run. A second Ctrl-C leaves at once.
    async fn pass_on_signals(&mut self, control: &Control) {
        loop {
            let reason = match self.signals.next().await {
                Signal::Interrupt if self.was_interrupted => {
                    // The keepers have been told to end their calls, and a resume collects what
                    // they leave.
                    self.progress.clear();
                    std::process::exit(Exit::Interrupted as i32);
                }
                Signal::Interrupt => {
                    self.was_interrupted = true;
                    "interrupted by Ctrl-C"
                }
                Signal::Terminate => "stopped by SIGTERM",
                Signal::Hangup => "its terminal closed (SIGHUP); --detach outlives a terminal",
            };
            self.progress.release();
            self.progress
                .line("Ending the running calls, and keeping their work.".to_owned());
            control.stop(Stop::Now, reason);
        }
    }
}

impl Frontend for TerminalFrontend<'_> {
    fn waits_for_answers(&self) -> bool {
        self.can_ask_questions || self.attachment == Attachment::Detached
    }

    async fn run_beside_engine(&mut self, journal: &Journal, control: &Control) {
        if !self.can_ask_questions {
            return self.pass_on_signals(control).await;
        }
        let questions = questions::ask_each(journal, control, self.progress);
        tokio::join!(self.pass_on_signals(control), questions);
    }
}
