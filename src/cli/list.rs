//! `flow list` and `flow status`.

use serde_json::Value;

use super::runs::Runs;
use super::{Exit, locate};
use crate::error::Result;
use crate::store::{RunRow, RunStatus};
use crate::ui;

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
    let (runs, project) = (Runs::open()?, locate::project()?);
    let rows = if args.all {
        runs.store.runs(None, None)?
    } else {
        runs.store.runs(Some(&project), Some(LATEST))?
    };
    let rows = rows
        .into_iter()
        .map(|row| runs.with_status(row))
        .collect::<Result<Vec<_>>>()?;
    show(
        &rows,
        args.json,
        if args.all {
            "There are no runs yet."
        } else {
            "This project has no runs yet. `flow list --all` shows other projects' runs."
        },
    )
}

pub fn status(args: &StatusArgs) -> Result<Exit> {
    let runs = Runs::open()?;
    let mut rows = runs
        .store
        .unfinished_runs()?
        .into_iter()
        .map(|row| runs.with_status(row))
        .collect::<Result<Vec<_>>>()?;
    rows.retain(|(_, status)| !status.is_some_and(RunStatus::is_over));
    show(
        &rows,
        args.json,
        "No run is running, waiting or crashed. `flow list` shows the latest.",
    )?;
    for (row, _) in rows.iter().filter(|(_, status)| {
        !args.json && matches!(status, Some(RunStatus::Running | RunStatus::Crashed))
    }) {
        let lines = runs.store.load(&row.id).map(|state| {
            let (is_live, kept) = (runs.is_live(&row.id), runs.kept_calls(&state));
            let calls = state
                .running_calls()
                .filter(|call| is_live || kept.iter().any(|(kept, _)| kept.id == call.id))
                .map(|call| {
                    format!(
                        "call {}  {}",
                        call.id,
                        ui::progress::live_line(&runs.home, &state, call)
                    )
                });
            calls
                .chain(
                    state
                        .questions
                        .iter()
                        .map(|question| format!("{} waits for an answer", question.path.public())),
                )
                .collect()
        });
        let lines: Vec<String> = lines.unwrap_or_else(|error| vec![error.message]);
        if !lines.is_empty() {
            ui::out(format!(
                "\n{}:\n{}",
                row.id,
                ui::indent(&lines.join("\n"), "  ")
            ));
        }
    }
    Ok(Exit::Success)
}

fn show(rows: &[(RunRow, Option<RunStatus>)], json: bool, when_empty: &str) -> Result<Exit> {
    if json {
        ui::out_json(
            &rows
                .iter()
                .map(|(row, status)| ui::json::row(row, *status))
                .collect::<Value>(),
        );
    } else if rows.is_empty() {
        ui::out(when_empty);
    } else {
        ui::out(ui::view::runs(rows, &locate::project()?));
    }
    Ok(Exit::Success)
}
