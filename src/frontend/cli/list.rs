//! `flow list` and `flow status`.

use serde_json::Value;

use super::Exit;
use crate::base::error::Result;
use crate::frontend::{current_project, open_runs, terminal};
use crate::model::RunStatus;
use crate::service::Runs;
use crate::store::RunRow;
use crate::view;

/// How many runs `flow list` shows without `--all`.
const LATEST: u32 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Every run of every project, not just this project's latest 20
    #[arg(long)]
    all: bool,
    /// Print the runs as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Print the runs as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<Exit> {
    let runs = open_runs()?;
    let project = current_project()?;
    let rows;
    let when_empty;
    if args.all {
        rows = runs.store.runs(None, None)?;
        when_empty = "There are no runs yet.";
    } else {
        rows = runs.store.runs(Some(&project.root), Some(LATEST))?;
        when_empty = "This project has no runs yet. `flow list --all` shows other projects' runs.";
    }
    print_rows(&runs.with_statuses(rows)?, args.json, when_empty)?;
    Ok(Exit::Success)
}

pub fn status(args: &StatusArgs) -> Result<Exit> {
    let runs = open_runs()?;
    let mut rows = runs.with_statuses(runs.store.unfinished_runs()?)?;
    // A run may have ended since it was listed.
    rows.retain(|(_, status)| !status.is_some_and(RunStatus::is_over));
    let when_empty = "No run is running, waiting or crashed. `flow list` shows the latest.";
    print_rows(&rows, args.json, when_empty)?;
    if args.json {
        return Ok(Exit::Success);
    }
    for (row, status) in &rows {
        if !matches!(status, Some(RunStatus::Running | RunStatus::Crashed)) {
            continue;
        }
        let lines = activity_of(&runs, &row.id).unwrap_or_else(|error| vec![error.message]);
        if !lines.is_empty() {
            let lines = view::indent(&lines.join("\n"), "  ");
            terminal::out(format!("\n{}:\n{lines}", row.id));
        }
    }
    Ok(Exit::Success)
}

/// A line for each of the run's running calls and open questions.
fn activity_of(runs: &Runs, id: &str) -> Result<Vec<String>> {
    let state = runs.store.load(id)?;
    let is_live = runs.is_live(id);
    let with_keepers = runs.calls_with_keepers(&state);
    let mut lines = Vec::new();
    for call in state.running_calls() {
        // A crashed run's journal does not show the calls that have ended since the crash.
        if is_live || with_keepers.iter().any(|(other, _)| other.id == call.id) {
            let line = terminal::progress::live_line(&runs.home, &state, call);
            lines.push(format!("call {}  {line}", call.id));
        }
    }
    for question in &state.questions {
        lines.push(format!("{} waits for an answer", question.path.public()));
    }
    Ok(lines)
}

fn print_rows(rows: &[(RunRow, Option<RunStatus>)], json: bool, when_empty: &str) -> Result<()> {
    if json {
        let rows = rows
            .iter()
            .map(|(row, status)| view::json::row(row, *status));
        terminal::out_json(&rows.collect::<Value>());
    } else if rows.is_empty() {
        terminal::out(when_empty);
    } else {
        terminal::out(view::details::runs(rows, &current_project()?.root));
    }
    Ok(())
}
