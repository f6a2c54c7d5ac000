//! The engine's side of a keeper.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, Command};

use super::files::{CallDir, Cancel, Report, Spec};
use super::supervise::EXIT_DISK_FULL;
use super::tree;
use crate::error::{Error, OnPath, Result};
use crate::harness::{Failure, FailureKind};
use crate::machine::{Lock, environment};

pub struct Keeper {
    dir: CallDir,
    /// None for one that an earlier engine started.
    child: Option<Child>,
}

pub fn is_running(dir: &CallDir) -> bool {
    Lock::is_held(&dir.lock())
}

impl Keeper {
    /// The keeper holds on to `slot`, its place under the machine's caps, for as long as it lives.
    pub async fn start(dir: &CallDir, spec: &Spec, slot: Option<std::fs::File>) -> Result<Self> {
        dir.write_spec(spec)?;
        // The keeper inherits the lock as its standard input, so there is no moment at which it lives unlocked.
        let lock = Lock::wait(&dir.lock()).await?.hand_over().map_or_else(Stdio::null, Stdio::from);
        let mut command = Command::new(environment::own_program().on("find", "flow".as_ref())?);
        command
            .arg0("flow")
            .arg(super::COMMAND)
            .arg(&dir.0)
            .stdin(lock)
            .stdout(slot.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::null());
        Ok(Self { dir: dir.clone(), child: Some(command.spawn().on("start a keeper for", &dir.0)?) })
    }

    pub fn adopt(dir: &CallDir) -> Self {
        Self { dir: dir.clone(), child: None }
    }

    /// Waits for the end, passing on a cancellation if one comes.
    pub async fn finish(mut self, cancelled: impl Future<Output = Cancel>) -> Result<Report> {
        tokio::select! {
            biased;
            _ = self.ended() => {}
            why = cancelled => {
                if let Err(error) = self.dir.cancel(why) {
                    let pid = self.child.as_ref().and_then(Child::id).ok_or(error)?;
                    tree::signal(pid as i32, libc::SIGTERM);
                }
            }
        }
        let exit_code = self.ended().await;
        if let Some(report) = self.dir.report()? {
            return Ok(report);
        }
        // The keeper itself was lost, so it may have left processes behind.
        tree::end_marked(&self.dir);
        let failure = match self.child {
            Some(_) if exit_code == Some(EXIT_DISK_FULL.into()) => {
                return Err(Error::new(format!("cannot write in {}: No space left on device", self.dir.0.display())));
            }
            Some(_) => Failure::new(FailureKind::Unknown, "its keeper process was killed"),
            None => Failure::new(FailureKind::Interrupted, "it was lost before it finished"),
        };
        Ok(Report { failure: Some(failure), ran: self.dir.lock().exists(), ..Report::default() })
    }

    async fn ended(&mut self) -> Option<i32> {
        if let Some(child) = &mut self.child {
            return child.wait().await.ok()?.code();
        }
        while is_running(&self.dir) {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        None
    }
}
