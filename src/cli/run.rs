//! `flow run`.

use std::path::{Path, PathBuf};

use super::host::Launch;
use super::prepared::Prepared;
use super::runs::Runs;
use super::{Exit, binding, locate, preflight, start};
use crate::engine::{base_data, via};
use crate::error::{Error, OnPath, Result};
use crate::library::{Fetching, Library};
use crate::machine::Home;
use crate::store::{Event, Journal, Recipe, RunState};
use crate::ui::dry_run::Preview;
use crate::workflow::built_in;
use crate::workflow::files::{read_text, read_text_from};
use crate::workflow::land::Via;
use crate::{text, ui};

#[derive(Default, clap::Args)]
pub struct Args {
    /// A file, a git address, or a name: in workflows/ or .flow/workflows/, or built in [default: flow.yaml]
    pub workflow: Option<String>,
    /// The workflow's inputs. NAME=@FILE reads a file, NAME=@- standard input, and @@ starts a value with @
    #[arg(value_name = "NAME=VALUE")]
    pub inputs: Vec<String>,
    /// Give an agent, a harness or `auto` another model, or a chain of them with commas between
    #[arg(long = "agent", value_name = "NAME=MODEL", value_parser = binding)]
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
    /// Start from this branch, tag or commit
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Start from a snapshot of the checkout, uncommitted changes included
    #[arg(long)]
    pub include_uncommitted: bool,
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
    pub fetching: Fetching,
    #[command(flatten)]
    pub spending: super::spending::Spending,
    #[command(flatten)]
    pub launch: Launch,
}

pub async fn main(mut args: Args) -> Result<Exit> {
    if let Some(input) = args
        .workflow
        .take_if(|first| first.contains('=') && !Path::new(first).is_file())
    {
        args.inputs.insert(0, input);
    }
    if args.help {
        return help(args.workflow.as_deref(), args.options.fetching).await;
    }
    let inputs = args
        .inputs
        .iter()
        .map(|input| read_input(input))
        .collect::<Result<_>>()?;
    start(
        Subject::Written(args.workflow),
        inputs,
        args.agents,
        &args.options,
    )
    .await
}

async fn help(workflow: Option<&str>, fetching: Fetching) -> Result<Exit> {
    let Some(written) = workflow else {
        let mut flow = <super::Cli as clap::CommandFactory>::command();
        flow.build();
        let _ = flow
            .find_subcommand_mut("run")
            .map(clap::Command::print_help);
        return Ok(Exit::Success);
    };
    let Some(plan) = locate::plan(workflow, fetching).await? else {
        return Ok(Exit::Usage);
    };
    ui::out(ui::graph::usage(&plan, written));
    Ok(Exit::Success)
}

/// The workflow to run.
pub enum Subject {
    Written(Option<String>),
    BuiltIn(&'static str),
}

pub async fn start(
    subject: Subject,
    inputs: Vec<(String, String)>,
    agents: Vec<(String, String)>,
    args: &Options,
) -> Result<Exit> {
    let absolute = |path: &Path| std::path::absolute(path).on("find", path);
    let (home, project) = (Home::locate()?, locate::project()?);
    let mut library = Library::new(&home, &project, args.fetching);
    let path = match subject {
        Subject::Written(written) => locate::workflow(written.as_deref(), &mut library).await?,
        Subject::BuiltIn(name) => built_in::path(name),
    };
    let mut recipe = Recipe {
        path: absolute(&path)?,
        address: library.entry.clone(),
        locked: args.fetching.locked,
        offline: args.fetching.offline,
        inputs,
        agents,
        land: args.land,
        mock: args.mock.as_deref().map(absolute).transpose()?,
        yes: args.yes,
        keep_worktrees: args.keep_worktrees,
        ..Recipe::default()
    };
    args.spending.apply_to(&mut recipe);
    let Some(mut prepared) =
        Prepared::new(&mut library, &mut recipe, &project, args.launch.json).await?
    else {
        return Ok(Exit::Usage);
    };
    let id = new_id();
    let mut notices = Vec::new();
    let mut origin = start::origin(&prepared, &recipe, args, &id, &mut notices).await?;
    if args.dry_run {
        let preview = Preview::of(
            &prepared.plan,
            &base_data(&prepared.plan, &id, &origin),
            &prepared.project,
            via(&prepared.plan, &recipe),
        );
        notices
            .iter()
            .for_each(|notice| ui::say(format!("note: {}", text::printable(notice))));
        if args.launch.json {
            ui::out_json(&preview)
        } else {
            _ = ui::out(preview.text())
        }
        return Ok(Exit::Success);
    }
    if prepared.mock.is_none() {
        start::check_harnesses(&prepared.plan, &[], &mut notices)?;
    }
    if super::pool::settings(&home, &prepared, &[])?.is_some() && !prepared.private.is_empty() {
        notices.push(
            "the files of `workspace.copy` stay on this machine, so runners work without them"
                .to_owned(),
        );
    }
    preflight::check_folders(&prepared, &mut notices)?;
    prepared.lock_folders()?;
    let runs = Runs::open()?;
    if args.probe {
        let failures = super::probe::plan(
            &runs.home,
            &prepared.plan,
            &base_data(&prepared.plan, &id, &origin),
        )
        .await?;
        start::check_harnesses(&prepared.plan, &failures, &mut Vec::new())?;
    }
    library.save().await?;
    start::mention_leftovers(&runs, &origin.project, &mut notices);
    start::fix_base(&prepared, args, &id, &mut origin).await?;
    let lock = runs
        .lock(&id)
        .await?
        .ok_or_else(|| Error::new(format!("the run id {id} is taken")).help("try again"))?;

    let from = origin.base.as_ref().map(|base| {
        let name = args
            .base
            .as_ref()
            .or(prepared.plan.workspace.base.as_ref())
            .or(origin.began_on.as_ref());
        format!(
            ", from {}{}",
            base.short(),
            name.map(|name| format!(" ({name})")).unwrap_or_default()
        )
    });
    ui::say(text::printable(&format!(
        "Run {id} of {}{}",
        origin.workflow,
        from.unwrap_or_default()
    )));
    let journal = super::host::journal(&runs.home, Journal::new(runs.store, RunState::new(&id)));
    journal
        .journal
        .append(Event::RunStarted { origin, recipe })?;
    notices
        .into_iter()
        .try_for_each(|notice| journal.journal.notice(notice))?;
    args.launch
        .go(runs.home, journal, prepared, lock, true)
        .await
}

/// Eight characters, without those that are easily mistaken for one another.
fn new_id() -> String {
    const LETTERS: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";
    let mut random = fastrand::Rng::with_seed(std::hash::BuildHasher::hash_one(
        &std::hash::RandomState::new(),
        std::process::id(),
    ));
    (0..8)
        .map(|_| char::from(LETTERS[random.usize(..LETTERS.len())]))
        .collect()
}

fn read_input(written: &str) -> Result<(String, String)> {
    let Some((name, value)) = written.split_once('=') else {
        return Err(
            Error::usage(format!("`{}` is not an input", text::headline(written, 60)))
                .help("write inputs as NAME=VALUE, with quotes around a value that has spaces"),
        );
    };
    let help = "@ names a file; write @@ for a value that starts with @";
    let unreadable = |error: Error| {
        Error::usage(format!(
            "cannot read the input `{written}`: {}",
            error.message
        ))
        .help(help)
    };
    Ok((name.to_owned(), read_value(value).map_err(unreadable)?))
}

pub fn read_value(written: &str) -> Result<String> {
    let value = match written.strip_prefix('@') {
        None => Ok(written.to_owned()),
        Some(literal) if literal.starts_with('@') => Ok(literal.to_owned()),
        Some("-") => read_text_from(std::io::stdin()),
        Some(file) => read_text(Path::new(file)),
    };
    value.map_err(Error::usage)
}
