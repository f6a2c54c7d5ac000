//! The command line.
//!
//! To add a command, give it a file here with an `Args` struct and a `main` function. Then add a
//! variant to [`Command`], whose doc comment is the command's help, an arm to [`dispatch`], and its
//! name to a group in `overview.rs`. What the command does belongs in `service/`. Describe it in
//! `docs/commands.md`, and accept the new snapshots of `--help` in `tests/flow/pinned/`.

mod answer;
mod cleanup;
mod completions;
mod demo;
mod diff;
mod docs;
mod doctor;
mod doctor_project;
mod engine;
mod eval;
mod events;
mod flags;
mod follow_up;
mod graph;
mod import;
mod init;
mod list;
mod lock;
mod logs;
mod open;
mod overview;
mod prompt;
mod report;
mod resume;
mod review;
mod run;
mod runner;
mod schema;
mod skill;
mod stats;
mod stop;
mod tasks;
mod tell;
mod test;
mod validate;
mod view;
mod worktrees;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::{Exit, block_on, lsp, mcp, monitor, terminal, web};
use crate::base::error::Result;
use crate::service::host::ENGINE_COMMAND;

/// Run teams of coding agents from a YAML file, and come back to a reviewed branch.
#[derive(Parser)]
#[command(name = "flow", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a project file that fits this project, and a first workflow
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
    /// Review a branch or a pull request, as a gate for CI
    Review(review::Args),
    /// Go on with a run that stopped, failed or crashed, keeping what is done
    Resume(resume::Args),
    /// Answer a run's question
    Answer(answer::Args),
    /// Send a note to a run's agents
    Tell(tell::Args),
    /// Ask a run that has succeeded for one more change, on the same branch
    Continue(follow_up::Args),
    /// Open a shell on a phase's work, to fix it by hand before a resume
    Open(open::Args),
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
    /// Sum up a run on one page of Markdown, with the most urgent first
    Report(report::Args),
    /// Show how models, reviewers and workflows have done across runs
    Stats(stats::Args),
    /// Compare workflows on tasks from this repository's own history
    Eval(eval::Args),
    /// Watch live runs in the terminal, and heal those that crash
    Monitor(monitor::Args),
    /// Watch and steer runs in the browser
    Ui(web::Args),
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
    /// Serve an editor with diagnostics, completion and more, as a language server
    Lsp(lsp::Args),
    /// Let your own agent start and follow runs, as an MCP server
    Mcp(mcp::Args),
    /// Print or install an Agent Skill that teaches your own agent to use flow
    Skill(skill::Args),
    /// Print the JSON Schema of workflows, or of another kind of file
    Schema(schema::Args),
    /// Print a page of the manual
    Docs(docs::Args),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Args),
    /// Watch a whole run on a scratch repository
    Demo(demo::Args),
    #[command(name = ENGINE_COMMAND, hide = true)]
    Engine(engine::Args),
}

pub fn main() -> ExitCode {
    let command = parse_command_line();
    let exit = block_on(dispatch(command))
        .flatten()
        .unwrap_or_else(|error| {
            terminal::diagnostics::show_error(&error);
            Exit::from(&error)
        });
    exit.into()
}

/// Prints help or an error, and exits, unless the command line names something to do.
fn parse_command_line() -> Command {
    let matches = overview::with_grouped_commands(Cli::command()).try_get_matches();
    let mut error = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => return cli.command,
        Err(error) => error,
    };
    let is_run = std::env::args_os().nth(1).is_some_and(|word| word == "run");
    // People try `flow run --goal ...` for an input.
    if is_run && error.kind() == ErrorKind::UnknownArgument {
        let hint = "a workflow's inputs are written NAME=VALUE";
        let hints = ContextValue::StyledStrs(vec![hint.into()]);
        error.insert(ContextKind::Suggested, hints);
    }
    error.exit()
}

async fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Validate(args) => validate::main(&args).await,
        Command::Init(args) => init::main(&args).await,
        Command::Test(args) => test::main(args).await,
        Command::Graph(args) => graph::main(args).await,
        Command::Lock(args) => lock::main(args).await,
        Command::Import(args) => import::main(&args),
        Command::Docs(args) => docs::main(&args),
        Command::Completions(args) => Ok(completions::main(&args)),
        Command::Run(args) => run::main(args).await,
        Command::Prompt(args) => prompt::main(args).await,
        Command::Review(args) => review::main(args).await,
        Command::Tasks(args) => tasks::main(args).await,
        Command::Resume(args) => resume::main(args).await,
        Command::Answer(args) => answer::main(args).await,
        Command::Tell(args) => tell::main(args).await,
        Command::Continue(args) => follow_up::main(args).await,
        Command::Open(args) => open::main(args).await,
        Command::Stop(args) => stop::stop(args).await,
        Command::Kill(args) => stop::kill(args).await,
        Command::Status(args) => list::status(&args),
        Command::List(args) => list::main(&args),
        Command::View(args) => view::main(&args),
        Command::Report(args) => report::main(&args),
        Command::Stats(args) => stats::main(args).await,
        Command::Eval(args) => eval::main(args).await,
        Command::Monitor(args) => monitor::main(args).await,
        Command::Ui(args) => web::main(args).await,
        Command::Logs(args) => logs::main(args).await,
        Command::Events(args) => events::main(args).await,
        Command::Diff(args) => diff::main(args).await,
        Command::Worktrees(args) => worktrees::main(args).await,
        Command::Cleanup(args) => cleanup::main(args).await,
        Command::Doctor(args) => doctor::main(args).await,
        Command::Runner(args) => runner::main(args).await,
        Command::Lsp(_) => lsp::main().await,
        Command::Mcp(args) => mcp::main(&args).await,
        Command::Skill(args) => skill::main(&args),
        Command::Demo(args) => demo::main(args).await,
        Command::Engine(args) => engine::main(args).await,
        Command::Schema(args) => Ok(schema::main(&args)),
    }
}
