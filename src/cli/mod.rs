//! The command line. Each command has a file of its own.

mod action;
mod answer;
mod cleanup;
mod cockpit;
mod completions;
mod demo;
mod detach;
mod diff;
mod docs;
mod doctor;
mod events;
mod graph;
mod host;
mod import;
mod init;
mod list;
mod locate;
mod lock;
mod logs;
mod monitor;
mod notify;
#[cfg_attr(not(feature = "temporal"), path = "pool_absent.rs")]
mod pool;
mod preflight;
mod prepared;
mod probe;
mod prompt;
mod resume;
mod run;
mod runner;
mod runs;
mod schema;
mod signals;
mod spending;
mod start;
mod stop;
mod tasks;
mod terminal;
mod test;
mod validate;
mod view;
mod watch;
mod worktrees;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, Subcommand};

use crate::error::{Cause, Error, Result};
use crate::store::RunStatus;
use crate::ui;

/// Run teams of coding agents from a YAML file, and come back to a reviewed branch.
#[derive(Parser)]
#[command(
    name = "flow",
    version,
    after_help = "New here? `flow demo` shows a whole run, and needs no agent."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a flow.yaml that fits this project, or a copy of a built-in workflow
    Init(init::Args),
    /// Check workflows, and report every mistake with its place
    Validate(validate::Args),
    /// Run workflows' tests, with mocked agents
    Test(test::Args),
    /// Draw a workflow's phases, as text, Mermaid or DOT
    Graph(graph::Args),
    /// Pin the workflows that come from git, in flow.lock
    Lock(lock::Args),
    /// Turn a file of oompa's, chorus's or gsd-2's into a workflow
    Import(import::Args),
    /// Run a workflow
    #[command(disable_help_flag = true)]
    Run(run::Args),
    /// Do one task, with no file, and have it reviewed
    Prompt(prompt::Args),
    /// Go on with a run that stopped, failed or crashed, keeping what is done
    Resume(resume::Args),
    /// Answer a run's question
    Answer(answer::Args),
    /// Stop a run once its running calls have ended
    Stop(stop::StopArgs),
    /// End a run's calls now, or just one of them
    Kill(stop::KillArgs),
    /// Show the runs that are running, waiting or crashed
    Status(list::StatusArgs),
    /// List this project's latest runs
    List(list::Args),
    /// Show one run in full
    View(view::Args),
    /// Watch live runs in the terminal, and heal those that crash
    Monitor(monitor::Args),
    /// Watch and steer runs in the browser
    Ui(cockpit::Args),
    /// Show what agents and commands said and did
    Logs(logs::Args),
    /// Print a run's journal as JSON Lines
    Events(events::Args),
    /// Show a run's changes
    Diff(diff::Args),
    /// Show a swarm's queue, add a task, or put a failed one back
    Tasks(tasks::Args),
    /// Show the worktrees on disk
    Worktrees(worktrees::Args),
    /// Remove worktrees, and old runs, where no work would be lost
    Cleanup(cleanup::Args),
    /// Say what is installed, and how to fix what is not
    Doctor(doctor::Args),
    /// Make the calls that phases with `runs_on` send to a queue
    Runner(runner::Args),
    /// Print the JSON Schema of workflows, or of another kind of file
    Schema(schema::Args),
    /// Print a page of the manual
    Docs(docs::Args),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Args),
    /// Watch a whole run on a scratch repository
    Demo(demo::Args),
    #[command(name = detach::COMMAND, hide = true)]
    Engine(detach::EngineArgs),
    #[command(name = monitor::HEAL_COMMAND, hide = true)]
    Heal(monitor::HealArgs),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
    Stopped = 4,
    Interrupted = 130,
}

impl From<RunStatus> for Exit {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Succeeded => Self::Success,
            RunStatus::Waiting => Self::Waiting,
            RunStatus::Stopped => Self::Stopped,
            RunStatus::Failed | RunStatus::Crashed | RunStatus::Running => Self::Failed,
        }
    }
}

pub fn main() -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(mut error) => {
            if error.kind() == ErrorKind::UnknownArgument
                && std::env::args_os()
                    .nth(1)
                    .is_some_and(|command| command == "run")
            {
                error.insert(
                    ContextKind::Suggested,
                    ContextValue::StyledStrs(vec![
                        "a workflow's inputs are written NAME=VALUE".into(),
                    ]),
                );
            }
            error.exit()
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let ended = runtime
        .map_err(|error| Error::new(format!("cannot start: {error}")))
        .and_then(|runtime| runtime.block_on(dispatch(command)));
    let exit = ended.unwrap_or_else(|error| {
        ui::diagnostics::show_error(&error);
        if error.cause == Cause::Usage {
            Exit::Usage
        } else {
            Exit::Failed
        }
    });
    ExitCode::from(exit as u8)
}

async fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Validate(args) => validate::main(&args).await,
        Command::Init(args) => init::main(&args),
        Command::Test(args) => test::main(args).await,
        Command::Graph(args) => graph::main(args).await,
        Command::Lock(args) => lock::main(args).await,
        Command::Import(args) => import::main(&args),
        Command::Docs(args) => docs::main(&args),
        Command::Completions(args) => Ok(completions::main(&args)),
        Command::Run(args) => run::main(args).await,
        Command::Prompt(args) => prompt::main(args).await,
        Command::Tasks(args) => tasks::main(args).await,
        Command::Resume(args) => resume::main(args).await,
        Command::Answer(args) => answer::main(args).await,
        Command::Stop(args) => stop::stop(args).await,
        Command::Kill(args) => stop::kill(args).await,
        Command::Status(args) => list::status(&args),
        Command::List(args) => list::main(&args),
        Command::View(args) => view::main(&args),
        Command::Monitor(args) => monitor::main(args).await,
        Command::Heal(args) => monitor::heal(args).await,
        Command::Ui(args) => cockpit::main(args).await,
        Command::Logs(args) => logs::main(args).await,
        Command::Events(args) => events::main(args).await,
        Command::Diff(args) => diff::main(args).await,
        Command::Worktrees(args) => worktrees::main(args).await,
        Command::Cleanup(args) => cleanup::main(args).await,
        Command::Doctor(args) => doctor::main(args).await,
        Command::Runner(args) => runner::main(args).await,
        Command::Demo(args) => demo::main(args).await,
        Command::Engine(args) => detach::engine(args).await,
        Command::Schema(args) => Ok(schema::main(&args)),
    }
}

/// Parses `NAME=MODEL`.
fn binding(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, model)) if !name.is_empty() && !model.is_empty() => {
            Ok((name.to_owned(), model.to_owned()))
        }
        _ => Err("write it as NAME=MODEL, as in coder=claude:sonnet or auto=codex".to_owned()),
    }
}
