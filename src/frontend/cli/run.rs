//! `flow run`.

use std::path::{Path, PathBuf};

use clap::CommandFactory;

use super::flags::{AllowFlag, EngineFlags, FetchingFlags, SpendingFlags, parse_agent_binding};
use super::{Cli, Exit, engine, graph};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::text_file::{read_text, read_text_from};
use crate::frontend::terminal;
use crate::frontend::terminal::run_display::RunDisplay;
use crate::model::{HistoryStyle, LandFlags, Via};
use crate::service::start::{BaseChoice, DryRun, StartRequest, WorkflowChoice};
use crate::view;

#[derive(Default, clap::Args)]
pub struct Args {
    /// A file, a git address, or a name: in workflows/ or .flow/workflows/, or built in.
    /// builtin:NAME is always the built-in one [default: flow.yaml]
    pub workflow: Option<String>,
    /// The workflow's inputs. NAME=@FILE reads a file, NAME=@- standard input, and @@ starts a
    /// value with @
    #[arg(value_name = "NAME=VALUE")]
    pub inputs: Vec<String>,
    /// Give an agent, a harness or `auto` another model, or a chain of them with commas between
    #[arg(long = "agent", value_name = "NAME=MODEL", value_parser = parse_agent_binding)]
    pub agents: Vec<(String, String)>,
    #[command(flatten)]
    pub options: Options,
    /// Print this help; or, after a workflow, its inputs
    #[arg(long, short)]
    pub help: bool,
}

/// What `flow run` and `flow prompt` share.
#[derive(Default, clap::Args)]
pub struct Options {
    /// What becomes of the result
    #[arg(long, value_name = "HOW")]
    pub land: Option<Via>,
    /// The commits that land: those of every round, one, or one for each phase, item or task
    #[arg(long, value_name = "STYLE")]
    pub history: Option<HistoryStyle>,
    /// The name of the run's branch [default: flow/RUN]
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Open the pull request as a draft
    #[arg(long)]
    pub draft: bool,
    /// Open a pull request, and act on its checks, reviews and conflicts until it is ready
    #[arg(long)]
    pub follow_pr: bool,
    /// Start from this branch, tag or commit
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Start from a snapshot of the checkout, uncommitted changes included
    #[arg(long)]
    pub include_uncommitted: bool,
    /// A shell command that prepares each worktree, such as 'npm ci'. An empty one turns setup off
    #[arg(long, value_name = "COMMAND")]
    pub setup: Option<String>,
    /// Confine every agent, command, check and setup, whatever the workflow says
    #[arg(long)]
    pub sandbox: bool,
    /// Show the plan and its prompts, and run nothing
    #[arg(long, conflicts_with = "detach")]
    pub dry_run: bool,
    /// Take agents' replies from this file. Commands still run
    #[arg(long, value_name = "FILE")]
    pub mock: Option<PathBuf>,
    /// Answer yes to every yes-or-no question
    #[arg(long, short)]
    pub yes: bool,
    /// Leave the run's worktrees on disk when it ends
    #[arg(long)]
    pub keep_worktrees: bool,
    /// First ask every model one tiny question, and start only if each phase has one that answers
    #[arg(long, conflicts_with_all = ["dry_run", "mock"])]
    pub probe: bool,
    #[command(flatten)]
    pub guard: AllowFlag,
    #[command(flatten)]
    pub fetching: FetchingFlags,
    #[command(flatten)]
    pub spending: SpendingFlags,
    #[command(flatten)]
    pub engine: EngineFlags,
}

pub async fn main(mut args: Args) -> Result<Exit> {
    // In `flow run goal=...`, the first word is an input and not a workflow.
    if let Some(input) = args.workflow.take_if(|word| is_input(word)) {
        args.inputs.insert(0, input);
    }
    if args.help {
        return print_help(args.workflow.as_deref(), args.options.fetching).await;
    }
    let workflow = match args.workflow {
        Some(written) => WorkflowChoice::Written(written),
        None => WorkflowChoice::Default,
    };
    let inputs = args.inputs.iter().map(|input| read_input(input));
    let request = StartRequest {
        workflow,
        inputs: inputs.collect::<Result<_>>()?,
        agents: args.agents,
        ..args.options.to_request()
    };
    start(&request, &args.options).await
}

impl Options {
    /// A request for the default workflow, with no inputs.
    pub fn to_request(&self) -> StartRequest {
        StartRequest {
            base: BaseChoice {
                name: self.base.clone(),
                includes_uncommitted: self.include_uncommitted,
            },
            land: self.land.or(self.follow_pr.then_some(Via::Pr)),
            land_flags: LandFlags {
                history: self.history,
                branch: self.branch.clone(),
                is_draft: self.draft,
                follows: self.follow_pr,
            },
            setup: self.setup.clone(),
            requires_sandbox: self.sandbox,
            allow: self.guard.allow.clone(),
            mock: self.mock.clone(),
            spending: self.spending.into(),
            fetching: self.fetching.into(),
            answers_yes: self.yes,
            keeps_worktrees: self.keep_worktrees,
            probes_models: self.probe,
            ..StartRequest::default()
        }
    }
}

/// Starts the run, or shows it if `--dry-run` was given.
pub async fn start(request: &StartRequest, options: &Options) -> Result<Exit> {
    let (service, display) = RunDisplay::with_service(options.engine.json)?;
    if options.dry_run {
        return match service.dry_run(request).await {
            Ok(dry_run) => Ok(print_dry_run(&dry_run, options.engine.json)),
            Err(error) => display.show_refusal(error),
        };
    }
    match service.start(request).await {
        Ok(run) => engine::run(run, &options.engine, &display).await,
        Err(error) => display.show_refusal(error),
    }
}

fn print_dry_run(dry_run: &DryRun, json: bool) -> Exit {
    for notice in &dry_run.notices {
        terminal::note(notice);
    }
    if json {
        terminal::out_json(&dry_run.preview);
    } else {
        terminal::out(dry_run.preview.text());
    }
    Exit::Success
}

/// Prints the inputs of a workflow. With no workflow, it prints the help of `flow run`.
async fn print_help(workflow: Option<&str>, fetching: FetchingFlags) -> Result<Exit> {
    let Some(written) = workflow else {
        let mut flow = Cli::command();
        flow.build();
        if let Some(run) = flow.find_subcommand_mut("run") {
            let _ = run.print_help();
        }
        return Ok(Exit::Success);
    };
    let Some(plan) = graph::compile_to_describe(workflow, fetching).await? else {
        return Ok(Exit::Usage);
    };
    terminal::out(view::graph::usage(&plan, written));
    Ok(Exit::Success)
}

/// Whether a word that could name a workflow is a `NAME=VALUE`.
pub fn is_input(word: &str) -> bool {
    word.contains('=') && !Path::new(word).is_file()
}

/// Parses `NAME=VALUE`, and reads the file that the value may name.
pub fn read_input(written: &str) -> Result<(String, String)> {
    let Some((name, value)) = written.split_once('=') else {
        let message = format!("`{}` is not an input", text::headline(written, 60));
        let help = "write inputs as NAME=VALUE, with quotes around a value that has spaces";
        return Err(Error::usage(message).help(help));
    };
    let value = read_value(value).map_err(|why| {
        Error::usage(format!("cannot read the input `{written}`: {why}"))
            .help("@ names a file; write @@ for a value that starts with @")
    })?;
    Ok((name.to_owned(), value))
}

/// `@FILE` gives the file's text, `@-` gives standard input, and `@@` stands for one `@`. Anything
/// else is itself.
pub fn read_value(written: &str) -> Result<String, String> {
    match written.strip_prefix('@') {
        None => Ok(written.to_owned()),
        Some(literal) if literal.starts_with('@') => Ok(literal.to_owned()),
        Some("-") => read_text_from(std::io::stdin()),
        Some(file) => read_text(Path::new(file)),
    }
}
