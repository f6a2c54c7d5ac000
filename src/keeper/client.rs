//! The engine's side of a keeper.

use std::os::fd::AsFd;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::files::{CallDir, Cancel, Report, Spec};
use super::supervise::EXIT_DISK_FULL;
use super::{nursery, tree};
use crate::error::{Error, OnPath, Result};
use crate::harness::{Failure, FailureKind};
use crate::machine::Lock;

pub struct Keeper {
    dir: CallDir,
    /// None for one that an earlier engine started.
    line: Option<UnixStream>,
    /// Its pid, and then its exit code.
    heard: Vec<u8>,
}

pub fn is_running(dir: &CallDir) -> bool {
    Lock::is_held(&dir.lock())
}

impl Keeper {
    /// The keeper holds on to `slot`, its place under the machine's caps, for as long as it lives.
    pub async fn start(dir: &CallDir, spec: &Spec, slot: Option<std::fs::File>) -> Result<Self> {
        dir.write_spec(spec)?;
        // The lock travels to the keeper, so there is no moment at which it lives unlocked.
        let lock = Lock::wait(&dir.lock()).await?.hand_over();
        let locks: Vec<_> = lock.iter().chain(&slot).map(AsFd::as_fd).collect();
        let line = nursery::order(&dir.0, &locks).and_then(|line| {
            line.set_nonblocking(true)
                .and_then(|()| UnixStream::from_std(line))
        });
        Ok(Self {
            dir: dir.clone(),
            line: Some(line.on("start a keeper for", &dir.0)?),
            heard: Vec::new(),
        })
    }

    pub fn adopt(dir: &CallDir) -> Self {
        Self {
            dir: dir.clone(),
            line: None,
            heard: Vec::new(),
        }
    }

    /// Waits for the end, passing on a cancellation if one comes.
    pub async fn finish(mut self, cancelled: impl Future<Output = Cancel>) -> Result<Report> {
        tokio::select! {
            biased;
            _ = self.ended() => {}
            why = cancelled => {
                if let Err(error) = self.dir.cancel(why) {
                    let pid = self.heard.first_chunk().map(|pid| i32::from_ne_bytes(*pid)).ok_or(error)?;
                    tree::signal(pid, libc::SIGTERM);
                }
            }
        }
        let exit_code = self.ended().await;
        if let Some(report) = self.dir.report()? {
            return Ok(report);
        }
        // The keeper itself was lost, so it may have left processes behind.
        tree::end_marked(&self.dir);
        let failure = match self.line {
            Some(_) if exit_code == Some(EXIT_DISK_FULL) => {
                return Err(Error::new(format!(
                    "cannot write in {}: No space left on device",
                    self.dir.0.display()
                )));
            }
            Some(_) if self.heard.is_empty() => {
                let why = "no process could be started for it: the machine may be short of memory or of processes";
                return Ok(Report::not_run(FailureKind::Transient, why));
            }
            Some(_) if exit_code.is_some() => {
                Failure::new(FailureKind::Unknown, "its keeper process left no report")
            }
            Some(_) => Failure::new(FailureKind::Unknown, "its keeper process was killed"),
            None => Failure::new(FailureKind::Interrupted, "it was lost before it finished"),
        };
        Ok(Report {
            failure: Some(failure),
            ran: self.dir.lock().exists(),
            ..Report::default()
        })
    }

    async fn ended(&mut self) -> Option<u8> {
        if let Some(line) = &mut self.line {
            while self.heard.len() <= size_of::<u32>()
                && line
                    .read_buf(&mut self.heard)
                    .await
                    .is_ok_and(|read| read > 0)
            {}
            return self.heard.get(size_of::<u32>()).copied();
        }
        while is_running(&self.dir) {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        None
    }
}
