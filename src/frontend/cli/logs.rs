//! `flow logs`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::time::Duration;

use serde_json::Value;

use super::Exit;
use super::flags::RunArg;
use crate::base::error::{Error, Result};
use crate::exec::keeper::CallDir;
use crate::frontend::terminal::log_printer::Printer;
use crate::frontend::{current_project, open_runs, terminal};
use crate::machine::Home;
use crate::model::{CallId, RunStatus};
use crate::service::find_phase;
use crate::store::{CallState, RunState};
use crate::view;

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
    /// Print the programs' own bytes, whole: their standard output on ours, and their standard
    /// error on ours
    #[arg(long)]
    raw: bool,
    /// List the calls as JSON, each with the folder that holds its prompt and output
    #[arg(long, conflicts_with_all = ["follow", "raw"])]
    json: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = open_runs()?;
    let (mut state, mut status) = runs.load(&current_project()?, args.run.run.as_deref())?;
    args.check_against(&state)?;
    if args.json {
        print_calls_as_json(&args, &state, &runs.home);
        return Ok(Exit::Success);
    }
    let mut printer = CallsPrinter {
        printer: Printer::new(args.raw),
        fully_printed: HashSet::new(),
    };
    loop {
        let has_engine = state.ending.is_none() && status != RunStatus::Crashed;
        let may_write_more = has_engine || !runs.calls_with_keepers(&state).is_empty();
        match printer.print_new_output(&args, &state, &runs.home) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Exit::Success),
            Err(error) => return Err(Error::caused_by("cannot print the logs", error)),
            Ok(()) => {}
        }
        if !(args.follow && may_write_more) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        status = runs.refresh(&mut state)?;
    }
    if args.follow && !args.raw {
        let closing = view::summary::closing(&state, status, None);
        terminal::say(format!("\n{closing}"));
    } else if args.chosen_calls(&state).next().is_none() {
        terminal::say(format!(
            "There are no calls to show; `flow view {}` says how each phase stands.",
            state.id
        ));
    }
    Ok(Exit::Success)
}

impl Args {
    /// Refuses a phase or a call that the run does not have. With `--follow`, a nested phase or a
    /// call may be still to come.
    fn check_against(&self, state: &RunState) -> Result<()> {
        if let Some(phase) = &self.phase {
            let top_level_phase = phase.split('/').next().unwrap_or_default();
            find_phase(state, if self.follow { top_level_phase } else { phase })?;
        }
        if let Some(call) = self.call
            && !self.follow
            && !state.calls.contains_key(&CallId(call))
        {
            return Err(Error::usage(format!("run {} has no call {call}", state.id))
                .help(format!("`flow view {}` lists its calls", state.id)));
        }
        Ok(())
    }

    fn chosen_calls<'a>(&self, state: &'a RunState) -> impl Iterator<Item = &'a CallState> {
        state.calls.values().filter(|call| {
            let phase = self.phase.as_ref();
            phase.is_none_or(|phase| call.path.is_within(phase))
                && self.call.is_none_or(|number| call.id == CallId(number))
        })
    }
}

fn print_calls_as_json(args: &Args, state: &RunState, home: &Home) {
    let calls = args.chosen_calls(state).map(|call| {
        let mut described = view::json::call(call);
        described["dir"] = home.call(&state.id, call.id).to_string_lossy().into();
        described
    });
    terminal::out_json(&calls.collect::<Value>());
}

struct CallsPrinter {
    printer: Printer,
    /// The calls that had ended when they were last printed.
    fully_printed: HashSet<CallId>,
}

impl CallsPrinter {
    fn print_new_output(&mut self, args: &Args, state: &RunState, home: &Home) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout());
        for call in args.chosen_calls(state) {
            if self.fully_printed.contains(&call.id) {
                continue;
            }
            let dir = CallDir(home.call(&state.id, call.id));
            self.printer.catch_up(state, call, &dir, &mut out)?;
            if call.outcome.is_some() {
                self.fully_printed.insert(call.id);
            }
        }
        out.flush()
    }
}
