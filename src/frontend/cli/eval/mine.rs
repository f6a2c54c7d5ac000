//! `flow eval mine`.

use std::path::PathBuf;

use indexmap::IndexMap;
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use super::{progress_bar, say_above, until_signal};
use crate::base::error::Result;
use crate::base::paths::short_name;
use crate::base::text;
use crate::frontend::cli::flags::parse_glob;
use crate::frontend::terminal::run_display::RunDisplay;
use crate::frontend::{Exit, terminal};
use crate::service::eval::{MineRequest, MinedCommit, Mining, MiningUpdate, PassedOver};
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// The shell command that runs the tests [default: the project file's check]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// The files that are tests. It may be repeated [default: guard.tests, or else the usual names]
    #[arg(long, value_name = "GLOB", value_parser = parse_glob)]
    tests: Vec<String>,
    /// Stop at this many tasks, counting those that were mined before
    #[arg(long, value_name = "N", default_value = "20", value_parser = clap::value_parser!(u32).range(1..))]
    max: u32,
    /// The folder for the tasks [default: .flow/evals]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Confine the setup and the check, whatever the project file says
    #[arg(long)]
    sandbox: bool,
    /// Print what became of each commit as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let (service, display) = RunDisplay::with_service(args.json)?;
    let request = MineRequest {
        check: args.check,
        tests: args.tests,
        max_tasks: args.max as usize,
        output: args.output,
        requires_sandbox: args.sandbox,
    };
    let bar = progress_bar();
    bar.set_length(args.max.into());
    let stop = CancellationToken::new();
    let report = |update: MiningUpdate<'_>| show(update, &bar);
    let (mined, signal) = until_signal(&stop, service.mine(&request, &stop, &report)).await?;
    bar.finish_and_clear();
    let mining = match mined {
        Ok(mining) => mining,
        Err(error) => return display.show_refusal(error),
    };
    if args.json {
        terminal::out_json(&mining);
    } else {
        terminal::out(summary(&mining));
    }
    let exit = if !mining.commits.iter().any(MinedCommit::is_task) {
        Exit::Failed
    } else {
        Exit::Success
    };
    Ok(signal.unwrap_or(exit))
}

fn show(update: MiningUpdate<'_>, bar: &ProgressBar) {
    match update {
        MiningUpdate::Notice(notice) => bar.suspend(|| terminal::note(notice)),
        MiningUpdate::LookingAt { number, of } => {
            bar.set_message(format!("tasks; at commit {number} of {of}"))
        }
        MiningUpdate::Looked(mined) => {
            say_above(bar, line_of(mined));
            bar.inc(mined.is_task().into());
        }
    }
}

fn line_of(mined: &MinedCommit) -> String {
    let mut outcome = mined.passed_over.map_or("a task", describe).to_owned();
    if let Some(output) = mined.output.as_ref().filter(|it| !it.is_empty()) {
        outcome += &format!(" ({output})");
    }
    format!("{} {}: {outcome}", mined.commit.short(), mined.subject)
}

fn describe(why: PassedOver) -> &'static str {
    match why {
        PassedOver::AlreadyMined => "it is a task already",
        PassedOver::Merge => "it is a merge",
        PassedOver::NoParent => "it has no parent in this clone",
        PassedOver::NoTests => "it changes no test",
        PassedOver::OnlyTests => "it changes only tests",
        PassedOver::TooLarge => "it changes too many files",
        PassedOver::Revert => "it is a revert, so its answer is in the history",
        PassedOver::ShortMessage => "its message is too short for a goal",
        PassedOver::SubjectQuotesChange => "its subject quotes its change",
        PassedOver::CannotCheck => "the check cannot be run",
        PassedOver::SetupFails => "the setup fails",
        PassedOver::FailsOnCommit => "the check fails on it",
        PassedOver::PassesOnParent => "its tests pass on its parent too",
        PassedOver::Flaky => "its tests are flaky",
    }
}

fn summary(mining: &Mining) -> String {
    let mut counts = IndexMap::<PassedOver, usize>::new();
    for why in mining.commits.iter().filter_map(|mined| mined.passed_over) {
        *counts.entry(why).or_default() += 1;
    }
    counts.sort_by_key(|_, count| std::cmp::Reverse(*count));
    let made = mining.commits.len() - counts.values().sum::<usize>();
    let mut lines = vec![format!(
        "Made {} in {}, from {}.",
        text::count(made, "task"),
        text::printable(&short_name(&mining.dir)),
        text::count(mining.commits.len(), "commit"),
    )];
    if !counts.is_empty() {
        let row = |(why, count): (&PassedOver, &usize)| {
            vec![format!("  {count}"), describe(*why).to_owned()]
        };
        let rows = Vec::from_iter(counts.iter().map(row));
        lines.push(format!("Passed over:\n{}", view::table(&rows)));
    }
    let last_line = if mining.commits.iter().any(MinedCommit::is_task) {
        "Read each goal, and add what an agent would need to know. Then: flow eval run WORKFLOW --dry-run"
    } else {
        "No commit is usable. See that --check and --tests fit this project; `flow doctor --project` tries its setup."
    };
    lines.push(last_line.to_owned());
    lines.join("\n")
}
