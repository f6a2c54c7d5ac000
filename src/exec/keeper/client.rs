//! The engine's side of a keeper: starts or adopts it, and waits for its report.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::call_dir::CallDir;
use super::process::EXIT_DISK_FULL;
use super::{fork_server, process_tree, sandbox};
use crate::base::blocking::run_blocking;
use crate::base::error::{Category, Error, OnPath, Result};
use crate::base::lock::Lock;
use crate::model::keeper::{Launch, Report};
use crate::model::{CancelReason, Failure, FailureKind};

/// How often the lock of an adopted keeper is tested, to learn whether it has ended.
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const PID_BYTES: usize = size_of::<i32>();

/// A handle on a keeper process. Dropping it leaves the process running.
pub struct Keeper {
    dir: CallDir,
    /// None for a keeper that an earlier engine started.
    connection: Option<KeeperConnection>,
}

/// The socket on which a keeper sends its pid when it starts, and its exit code when it ends.
struct KeeperConnection {
    socket: UnixStream,
    received: Vec<u8>,
}

impl KeeperConnection {
    fn pid(&self) -> Option<i32> {
        self.received.first_chunk().copied().map(i32::from_ne_bytes)
    }

    fn exit_code(&self) -> Option<u8> {
        self.received.get(PID_BYTES).copied()
    }

    /// Reads until the exit code has come, or the socket has closed without one.
    async fn wait_for_end(&mut self) {
        while self.exit_code().is_none() {
            let read = self.socket.read_buf(&mut self.received).await;
            if matches!(read, Ok(0) | Err(_)) {
                return;
            }
        }
    }
}

/// Whether a keeper is alive in this folder. It holds the folder's lock for as long as it lives.
pub fn is_running(dir: &CallDir) -> bool {
    Lock::is_held(&dir.lock())
}

impl Keeper {
    /// Writes `call.json`, and starts a keeper for it. The keeper holds `slot_lock`, the call's
    /// slot under the machine's caps, for as long as it lives.
    pub async fn start(dir: &CallDir, launch: &Launch, slot_lock: Option<File>) -> Result<Self> {
        dir.write_launch(launch)?;
        // The lock is taken here and passed on, so that a live keeper is never seen without it.
        let call_lock = Lock::wait(&dir.lock()).await?.hand_over();
        let locks: Vec<_> = call_lock
            .iter()
            .chain(&slot_lock)
            .map(File::as_fd)
            .collect();
        let connect = || {
            let socket = fork_server::start_keeper(&dir.0, &locks)?;
            socket.set_nonblocking(true)?;
            UnixStream::from_std(socket)
        };
        let connection = KeeperConnection {
            socket: connect().on("start a keeper for", &dir.0)?,
            received: Vec::new(),
        };
        Ok(Self {
            dir: dir.clone(),
            connection: Some(connection),
        })
    }

    /// A handle on the keeper that an earlier engine started in `dir`, which may have ended since.
    pub fn adopt(dir: &CallDir) -> Self {
        Self {
            dir: dir.clone(),
            connection: None,
        }
    }

    /// Waits for the keeper's report. If `cancelled` is ready first, it is asked to end the
    /// program.
    pub async fn finish(mut self, cancelled: impl Future<Output = CancelReason>) -> Result<Report> {
        tokio::select! {
            biased;
            () = self.wait_for_end() => {}
            reason = cancelled => self.cancel(reason)?,
        }
        self.wait_for_end().await;
        // A large report, of up to 16 MiB, is read on another thread. For a small one, waking that
        // thread would take longer than the read.
        let dir = self.dir.clone();
        let report = match dir.has_small_report() {
            true => dir.report()?,
            false => run_blocking(move || dir.report()).await?,
        };
        let Some(report) = report else {
            return self.report_lost_keeper().await;
        };
        if let Some(connection) = self.connection
            && let Ok(socket) = connection.socket.into_std()
        {
            fork_server::keep_for_another_call(socket);
        }
        Ok(report)
    }

    /// Cancels through a file, which carries the reason, or by a signal if that cannot be written.
    fn cancel(&self, reason: CancelReason) -> Result<()> {
        if let Err(error) = self.dir.cancel(reason) {
            let pid = self.connection.as_ref().and_then(KeeperConnection::pid);
            process_tree::signal(pid.ok_or(error)?, libc::SIGTERM);
        }
        Ok(())
    }

    async fn wait_for_end(&mut self) {
        if let Some(connection) = &mut self.connection {
            return connection.wait_for_end().await;
        }
        while is_running(&self.dir) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Makes the report for a keeper that left none, and kills the processes that it left behind.
    async fn report_lost_keeper(&self) -> Result<Report> {
        let connection = self.connection.as_ref();
        if connection.is_some_and(|connection| connection.received.is_empty()) {
            let message = "no process could be started for it: \
                the machine may be short of memory or of processes";
            return Ok(Report::not_run(FailureKind::Transient, message));
        }
        let dir = self.dir.clone();
        let disabled_repositories = run_blocking(move || clean_up_after_lost_keeper(&dir)).await?;
        let failure = match connection.map(KeeperConnection::exit_code) {
            None => Failure::new(FailureKind::Interrupted, "it was lost before it finished"),
            Some(None) => Failure::new(FailureKind::Unknown, "its keeper process was killed"),
            Some(Some(EXIT_DISK_FULL)) => {
                let dir = self.dir.0.display();
                let message = format!("cannot write in {dir}: No space left on device");
                return Err(Error::new(message).in_category(Category::DiskFull));
            }
            Some(Some(_)) => {
                Failure::new(FailureKind::Unknown, "its keeper process left no report")
            }
        };
        Ok(Report {
            failure: Some(failure),
            ran: self.dir.lock().exists(),
            disabled_repositories,
            ..Report::default()
        })
    }
}

/// Does what a keeper does last. It gives the folders whose repository was disabled.
fn clean_up_after_lost_keeper(dir: &CallDir) -> Result<Vec<String>> {
    process_tree::kill_marked(dir);
    // A launch that cannot be read was never run.
    match dir.launch() {
        Ok(Some(launch)) => sandbox::clean_up_after(&launch, dir),
        Ok(None) | Err(_) => Ok(Vec::new()),
    }
}
