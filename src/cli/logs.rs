//! `flow logs`.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use serde_json::Value;

use super::Exit;
use super::runs::{RunArg, Runs, find_phase};
use crate::error::{Error, Result};
use crate::keeper::CallDir;
use crate::store::{CallState, RunStatus};
use crate::ui;
use crate::ui::logs::Printer;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Only this phase, and those inside it
    #[arg(long)]
    phase: Option<String>,
    /// Only this call, by its number in `flow view`
    #[arg(long, value_name = "ID")]
    call: Option<u32>,
    /// Keep printing until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Print the programs' own bytes, whole: their standard output on ours, and their standard error on ours
    #[arg(long)]
    raw: bool,
    /// List the calls as JSON, each with the folder that holds its prompt and output
    #[arg(long, conflicts_with_all = ["follow", "raw"])]
    json: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = Runs::open()?;
    let (mut state, mut status) = runs.load(args.run.run.as_deref())?;
    if let Some(phase) = &args.phase {
        // In a run that is being followed, a nested phase may be still to come.
        find_phase(
            &state,
            if args.follow {
                phase.split('/').next().unwrap_or_default()
            } else {
                phase
            },
        )?;
    }
    if let Some(call) = args
        .call
        .filter(|call| !args.follow && !(1..=state.calls.len()).contains(&(*call as usize)))
    {
        return Err(Error::usage(format!("run {} has no call {call}", state.id))
            .help(format!("`flow view {}` lists its calls", state.id)));
    }
    let is_wanted = |call: &&CallState| {
        args.phase
            .as_ref()
            .is_none_or(|phase| call.path.is_within(phase))
            && args.call.is_none_or(|id| call.id.0 == id)
    };
    let id = state.id.clone();
    let dir = |call: &CallState| CallDir(runs.home.call(&id, call.id));
    if args.json {
        let described = state.calls.values().filter(is_wanted).map(|call| {
            let mut described = ui::json::call(call);
            described["dir"] = dir(call).0.to_string_lossy().into();
            described
        });
        ui::out_json(&described.collect::<Value>());
        return Ok(Exit::Success);
    }
    let (mut printer, mut finished) = (Printer::new(args.raw), HashSet::new());
    let mut out = std::io::BufWriter::new(std::io::stdout());
    loop {
        let goes_on = (state.ending.is_none() && status != RunStatus::Crashed)
            || !runs.kept_calls(&state).is_empty();
        let mut unfinished = state.calls.values().filter(is_wanted).filter(|call| {
            if call.outcome.is_some() {
                finished.insert(call.id)
            } else {
                true
            }
        });
        let printed = unfinished
            .try_for_each(|call| printer.catch_up(call, &dir(call), &mut out))
            .and_then(|()| out.flush());
        match printed {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                return Ok(Exit::Success);
            }
            Err(error) => return Err(Error::new(format!("cannot print the logs: {error}"))),
            Ok(()) if args.follow && goes_on => {}
            Ok(()) => break,
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        status = runs.refresh(&mut state)?;
    }
    if args.follow && !args.raw {
        ui::say(format!("\n{}", ui::summary::closing(&state, status, None)));
    } else if !state.calls.values().any(|call| is_wanted(&call)) {
        ui::say(format!(
            "There are no calls to show; `flow view {id}` says how each phase stands."
        ));
    }
    Ok(Exit::Success)
}
