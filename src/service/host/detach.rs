//! Starts a run's engine as a process of its own, which outlives the command and the terminal that
//! started it.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::process::{Child, Command};

use super::{FailedWork, ReadyRun};
use crate::base::error::{Error, OnPath, Result};
use crate::base::lock::Lock;
use crate::base::{environment, text};
use crate::machine::Home;
use crate::service::compiled_run::CompiledRun;
use crate::service::{Listener, RunError, Runs};
use crate::store::{RunState, Store};

/// The hidden command of a detached engine: `flow __engine RUN [--retry] [--only PATH]...`.
pub const ENGINE_COMMAND: &str = "__engine";

/// How long a dashboard waits for a detached engine to start.
pub const DEFAULT_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

impl ReadyRun {
    /// Starts a detached engine, waits until it has written its first event, and gives the run as
    /// it then is.
    pub async fn detach(self, startup_timeout: Duration) -> Result<RunState> {
        // This releases the task folders, which the new engine locks for itself.
        drop(self.compiled);
        let store = &self.journal.store;
        let mut state = store.load(&self.journal.state().id)?;
        let log = self.home.run(&state.id).join("engine.log");
        let mut engine = spawn_engine(&state.id, &self.failed_work, self.lock, &log)?;
        let why = match wait_for_startup(&mut engine, store, &mut state, startup_timeout).await? {
            Startup::Started => return Ok(state),
            Startup::Exited(status) => format!("ended while starting ({status})"),
            Startup::TimedOut => {
                let _ = engine.kill().await;
                let timeout = humantime::format_duration(startup_timeout);
                format!("did not start within {timeout} (--startup-timeout)")
            }
        };
        let id = &state.id;
        let logged = std::fs::read_to_string(&log).unwrap_or_default();
        let logged = text::tail(&logged, 3000);
        let message = format!("the engine of run {id} {why}\n{logged}");
        let help = format!("`flow resume {id}` tries again, in the foreground");
        Err(Error::new(message.trim_end()).help(help))
    }
}

fn spawn_engine(run: &str, failed_work: &FailedWork, lock: Lock, log: &Path) -> Result<Child> {
    let log_file = File::create(log).on("write", log)?;
    let program = environment::own_program().on("find", "flow".as_ref())?;
    let mut command = Command::new(program);
    command.arg0("flow").args([ENGINE_COMMAND, run]);
    match failed_work {
        FailedWork::Retry => _ = command.arg("--retry"),
        FailedWork::RetryOnly(paths) => {
            command.args(paths.iter().map(|path| format!("--only={path}")));
        }
        FailedWork::Keep => {}
    }
    // The engine inherits the lock as its standard input, so the run is never seen without a
    // holder.
    command.stdin(lock.hand_over().map_or_else(Stdio::null, Stdio::from));
    command.stdout(log_file.try_clone().on("write", log)?);
    command.stderr(log_file);
    command.spawn().on("start", "the engine".as_ref())
}

enum Startup {
    Started,
    Exited(std::process::ExitStatus),
    TimedOut,
}

async fn wait_for_startup(
    engine: &mut Child,
    store: &Store,
    state: &mut RunState,
    timeout: Duration,
) -> Result<Startup> {
    let pid = engine.id();
    let seq_before = state.seq;
    let began = Instant::now();
    loop {
        let exit = engine.try_wait().on("watch", "the engine".as_ref())?;
        store.catch_up(state)?;
        let has_written = state.seq > seq_before && state.pid == pid;
        // A short run may have ended properly by now.
        let has_crashed = exit.is_some() && state.ending.is_none();
        if has_written && !has_crashed {
            return Ok(Startup::Started);
        }
        if let Some(status) = exit {
            return Ok(Startup::Exited(status));
        }
        if began.elapsed() >= timeout {
            return Ok(Startup::TimedOut);
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// The first thing that a detached engine does: it leaves its terminal, takes over the run's lock,
/// and compiles the run.
pub async fn take_over_detached_run(
    home: &Home,
    run: &str,
    failed_work: FailedWork,
    listener: &Listener,
) -> Result<ReadyRun, RunError> {
    let _ = rustix::process::setsid();
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    let lock = Lock::inherit().on("take over", "the run's lock".as_ref())?;
    let runs = Runs::open(home)?;
    let state = runs.store.load_whole(run)?;
    let mut spec = state.run_spec.clone();
    let compiled = CompiledRun::of_stored_run(&runs.home, &state, &mut spec, listener).await?;
    let run = ReadyRun::new(runs, state, compiled, lock, failed_work, listener);
    Ok(run)
}
