//! `--detach`: starts the engine as a process of its own, and waits until it is really running.

use std::fs::File;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::Exit;
use super::host::{self, Host, Launch};
use super::prepared::Prepared;
use super::runs::Runs;
use crate::error::{Error, OnPath, Result};
use crate::machine::{Home, Lock, environment};
use crate::store::{Journal, RunStatus};
use crate::{text, ui};

pub const COMMAND: &str = "__engine";

#[derive(clap::Args)]
pub struct EngineArgs {
    run: String,
    #[arg(long)]
    retry: bool,
}

pub async fn start(
    home: &Home,
    journal: &Journal,
    lock: Lock,
    launch: &Launch,
    retry: bool,
) -> Result<Exit> {
    let mut state = journal.store.load(&journal.state().id)?;
    let (id, log) = (state.id.clone(), home.run(&state.id).join("engine.log"));
    let output = File::create(&log).on("write", &log)?;
    let mut command =
        tokio::process::Command::new(environment::own_program().on("find", "flow".as_ref())?);
    command
        .arg0("flow")
        .args([COMMAND, &id])
        .args(retry.then_some("--retry"));
    // The engine inherits the lock as its standard input, so the run is never seen without a holder.
    command.stdin(lock.hand_over().map_or_else(Stdio::null, Stdio::from));
    command
        .stdout(output.try_clone().on("write", &log)?)
        .stderr(output);
    let mut engine = command.spawn().on("start", "the engine".as_ref())?;
    drop(command);
    let (pid, seq, began) = (engine.id(), state.seq, Instant::now());
    loop {
        let exit = engine.try_wait().on("watch", "the engine".as_ref())?;
        journal.store.catch_up(&mut state)?;
        let has_died = exit.is_some() && state.ending.is_none();
        if state.seq > seq && state.pid == pid && !has_died {
            break;
        }
        let why = match exit {
            Some(exit) => format!("ended while starting ({exit})"),
            None if began.elapsed() < launch.startup_timeout => {
                tokio::time::sleep(Duration::from_millis(5)).await;
                continue;
            }
            None => {
                let _ = engine.kill().await;
                format!(
                    "did not start within {} (--startup-timeout)",
                    humantime::format_duration(launch.startup_timeout)
                )
            }
        };
        let said = std::fs::read_to_string(&log).unwrap_or_default();
        let message = format!("the engine of run {id} {why}\n{}", text::tail(&said, 3000));
        return Err(Error::new(message.trim_end())
            .help(format!("`flow resume {id}` tries again, in the foreground")));
    }
    let next = ui::summary::next_steps(&state, RunStatus::Running).join("\n");
    let started = format!("Run {id} is running in the background.\n{next}");
    if launch.json {
        ui::say(started);
        ui::out_json(&ui::json::run(&state, state.status()));
    } else {
        ui::out(started);
    }
    Ok(Exit::Success)
}

/// The detached process.
pub async fn engine(args: EngineArgs) -> Result<Exit> {
    let _ = rustix::process::setsid();
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    let lock = Lock::inherit().on("take over", "the run's lock".as_ref())?;
    let Runs { home, store } = Runs::open()?;
    let state = store.load(&args.run)?;
    let Some(prepared) = Prepared::again(&home, &state, &mut state.recipe.clone(), false).await?
    else {
        return Ok(Exit::Usage);
    };
    let watched = host::journal(&home, Journal::new(store, state));
    Host {
        home,
        watched,
        retry: args.retry,
        json: false,
        is_detached: true,
    }
    .run(prepared, lock)
    .await
}
