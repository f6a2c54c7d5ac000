//! `flow report`.

use super::Exit;
use super::flags::RunArg;
use crate::base::error::Result;
use crate::frontend::{current_project, open_runs, terminal};
use crate::view::report::Report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Print the report as JSON, with no list cut short
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<Exit> {
    let (state, status) = open_runs()?.load(&current_project()?, args.run.run.as_deref())?;
    let report = Report::of(&state, status);
    if args.json {
        terminal::out_json(&report);
    } else {
        terminal::out(report.markdown());
    }
    Ok(Exit::Success)
}
