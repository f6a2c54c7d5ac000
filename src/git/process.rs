//! Bounds on git's processes: how many run at once, how long each may take, and how one is ended.

use std::cell::Cell;
use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process_group};
use tokio::process::{Child, Command};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use crate::base::error::{Category, Error};

/// The longest that any git command may take. Filters, such as Git LFS's, are what can take long.
const DEADLINE: Duration = Duration::from_secs(3600);
/// How long a git command may still run after an interrupt. Most are saving work, and end well
/// within this time.
const TIME_AFTER_INTERRUPT: Duration = Duration::from_secs(5);
/// How long to wait for other processes to give back descriptors or memory.
const MAX_WAIT_FOR_RESOURCES: Duration = Duration::from_secs(10);
const DESCRIPTORS_FOR_THE_REST_OF_FLOW: u64 = 48;
const DESCRIPTORS_FOR_EACH_GIT: u64 = 8;

/// One permit for each git that may run at once. Under a low `ulimit -n`, gits take turns, so that
/// they leave descriptors for the calls.
static PERMITS: LazyLock<Semaphore> = LazyLock::new(|| {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let gits = limit.saturating_sub(DESCRIPTORS_FOR_THE_REST_OF_FLOW) / DESCRIPTORS_FOR_EACH_GIT;
    Semaphore::new(gits.clamp(1, 1024) as usize)
});

thread_local! {
    static RUNNING: Cell<usize> = const { Cell::new(0) };
    static INTERRUPTED: CancellationToken = CancellationToken::new();
}

/// Whether a git command that this thread started is still running.
pub fn is_busy() -> bool {
    RUNNING.get() > 0
}

/// Leaves each of this thread's git commands only a few seconds, both those that are running and
/// those that start later.
pub fn interrupt() {
    INTERRUPTED.with(CancellationToken::cancel);
}

/// Waits until the time for the git command `what` is up, and returns the error that says why.
pub async fn out_of_time(what: &str) -> Error {
    let interrupted = async {
        INTERRUPTED.with(CancellationToken::clone).cancelled().await;
        tokio::time::sleep(TIME_AFTER_INTERRUPT).await;
    };
    tokio::select! {
        () = interrupted => {
            Error::new(format!("{what} was interrupted")).in_category(Category::Resumable)
        }
        () = tokio::time::sleep(DEADLINE) => {
            Error::new(format!("{what} did not finish in an hour"))
        }
    }
}

/// Waits until `is_running` says no, or for `max_wait` at most. It is for a git that is no child to
/// be waited for, such as one that an earlier engine started.
pub async fn wait_while(is_running: impl Fn() -> bool, max_wait: Duration) {
    let began = Instant::now();
    while is_running() && began.elapsed() < max_wait {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// A running git that leads a process group. Dropping it before it has ended ends the group, which
/// includes git's filters.
pub struct Process {
    pub child: Child,
    _counted: CountedAsRunning,
    _permit: Option<SemaphorePermit<'static>>,
}

impl Process {
    /// Starts the command once there is a permit. If the system is out of descriptors or memory, it
    /// tries again for a while.
    pub async fn start(command: &mut Command) -> io::Result<Self> {
        let counted = CountedAsRunning::begin();
        let permit = PERMITS.acquire().await.ok();
        let began = Instant::now();
        loop {
            match command.spawn() {
                Err(error)
                    if is_lack_of_resources(&error) && began.elapsed() < MAX_WAIT_FOR_RESOURCES =>
                {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                spawned => {
                    return spawned.map(|child| Self {
                        child,
                        _counted: counted,
                        _permit: permit,
                    });
                }
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // A child that has been waited for has no id. On SIGTERM, git removes its lock files.
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(group, Signal::TERM);
        }
    }
}

fn is_lack_of_resources(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN | Errno::NOMEM)
    )
}

/// Makes [`is_busy`] true for as long as it exists.
struct CountedAsRunning;

impl CountedAsRunning {
    fn begin() -> Self {
        RUNNING.set(RUNNING.get() + 1);
        Self
    }
}

impl Drop for CountedAsRunning {
    fn drop(&mut self) {
        RUNNING.set(RUNNING.get() - 1);
    }
}
