//! `flow stop` and `flow kill`.

use std::time::{Duration, Instant};

use super::Exit;
use super::runs::{RunArg, Runs};
use crate::error::{Error, Result};
use crate::keeper::{self, Cancel};
use crate::runner::CallId;
use crate::store::{CallState, Ending, Event, Journal, Order, RunState, RunStatus};
use crate::{text, ui};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct StopArgs {
    #[command(flatten)]
    run: RunArg,
}

#[derive(clap::Args)]
pub struct KillArgs {
    #[command(flatten)]
    run: RunArg,
    /// End only this call, by its number in `flow view`. The next model in its chain is tried
    #[arg(long, value_name = "ID")]
    call: Option<u32>,
    /// Do not try the next model
    #[arg(long, requires = "call")]
    no_fallback: bool,
}

pub async fn stop(args: StopArgs) -> Result<Exit> {
    let runs = Runs::open()?;
    let (mut state, _) = runs.load(args.run.run.as_deref())?;
    let id = state.id.clone();
    if order(&runs, &id, &Order::Stop).await? {
        runs.refresh(&mut state)?;
        let running = state.running_calls().count();
        if running > 0 {
            ui::out(format!(
                "Run {id} will stop after {}. `flow kill {id}` does not wait.",
                text::count(running, "running call")
            ));
            return Ok(Exit::Success);
        }
        wait_until(&id, || Ok(!runs.is_live(&id))).await?;
    }
    mark_stopped(runs, &id, "stopped by `flow stop`").await
}

pub async fn kill(args: KillArgs) -> Result<Exit> {
    let runs = Runs::open()?;
    let (mut state, _) = runs.load(args.run.run.as_deref())?;
    let id = state.id.clone();
    let Some(call) = args.call.map(CallId) else {
        // The keepers are told directly too, in case the engine is gone or stuck.
        let is_heard = order(&runs, &id, &Order::Kill).await;
        runs.refresh(&mut state)?;
        end_keepers(&runs, &state, None, Cancel::WithRun).await?;
        if is_heard? {
            wait_until(&id, || Ok(!runs.is_live(&id))).await?;
        }
        return mark_stopped(runs, &id, "stopped by `flow kill`").await;
    };
    if !state.open_calls.contains(&call) {
        let open = state
            .open_calls
            .iter()
            .filter_map(|id| state.calls.get(id))
            .map(|call| format!("{} ({}, {})", call.id, call.path.public(), ui::who(call)));
        let help = if state.open_calls.is_empty() {
            "none of its calls is".to_owned()
        } else {
            format!("these are: {}", text::list(open, 20))
        };
        return Err(Error::usage(format!("call {call} of run {id} is not running")).help(help));
    }
    let why = if args.no_fallback {
        Cancel::WithoutFallback
    } else {
        Cancel::Alone
    };
    if order(&runs, &id, &Order::KillCall(call, why)).await? {
        wait_until(&id, || {
            runs.refresh(&mut state)
                .map(|status| status == RunStatus::Crashed || !state.open_calls.contains(&call))
        })
        .await?;
    }
    end_keepers(&runs, &state, Some(call), why).await?;
    ui::out(format!("Call {call} of run {id} has ended."));
    Ok(Exit::Success)
}

/// Hands an order to the run's engine. Says whether there was one to take it.
async fn order(runs: &Runs, id: &str, order: &Order) -> Result<bool> {
    if !runs.is_live(id) {
        return Ok(false);
    }
    runs.store.send(id, order)?;
    wait_until(id, || Ok(!runs.is_live(id) || !runs.store.has_orders(id)?)).await?;
    Ok(true)
}

async fn end_keepers(
    runs: &Runs,
    state: &RunState,
    only: Option<CallId>,
    why: Cancel,
) -> Result<()> {
    let mut kept = runs.kept_calls(state);
    kept.retain(|(call, _)| only.is_none_or(|only| call.id == only));
    kept.iter().try_for_each(|(_, dir)| dir.cancel(why))?;
    let is_sent =
        |call: &&CallState| call.request.queue.is_some() && only.is_none_or(|only| call.id == only);
    let sent: Vec<_> = state
        .running_calls()
        .filter(is_sent)
        .map(|call| call.id)
        .collect();
    if !sent.is_empty() && !runs.is_live(&state.id) {
        super::pool::cancel(&runs.home, &state.id, &sent, why).await?;
    }
    wait_until(&state.id, || {
        Ok(!kept.iter().any(|(_, dir)| keeper::is_running(dir)))
    })
    .await
}

async fn wait_until(id: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_done()? {
        if began.elapsed() > PATIENCE {
            return Err(Error::new(format!("run {id} has not responded for 30s"))
                .help("it may be suspended; it will act on this when it wakes"));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

/// A run that crashed, or that waits with no engine, is stopped by saying so in its journal.
async fn mark_stopped(runs: Runs, id: &str, reason: &str) -> Result<Exit> {
    let lock = runs.lock(id).await?;
    let state = runs.store.load(id)?;
    let still_running = runs.kept_calls(&state).len();
    let journal = Journal::new(runs.store, state);
    if lock.is_some()
        && matches!(
            journal.state().status(),
            RunStatus::Running | RunStatus::Waiting
        )
    {
        journal.append(Event::RunEnded {
            ending: Ending {
                status: RunStatus::Stopped,
                reason: Some(reason.to_owned()),
                ..Ending::default()
            },
        })?;
    }
    ui::out(match journal.state().status() {
        RunStatus::Stopped => format!("Run {id} is stopped. `flow resume {id}` goes on with it."),
        RunStatus::Running | RunStatus::Waiting => {
            format!("Run {id} stopped, and has been resumed since.")
        }
        status => format!("Run {id} has already {status}."),
    });
    if still_running > 0 {
        ui::out(format!(
            "It still has {}, which a resume will collect. `flow kill {id}` ends them.",
            text::count(still_running, "running call")
        ));
    }
    Ok(Exit::Success)
}
