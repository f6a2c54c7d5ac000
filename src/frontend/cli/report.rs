//! `flow report`.

use super::flags::RunArg;
use super::{Exit, eval};
use crate::base::error::Result;
use crate::frontend::{current_service, open_runs, terminal};
use crate::service::Listener;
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
    let service = current_service(Listener::ignoring_all())?;
    let written = args.run.run.as_deref();
    if let Some(folder) = service.eval_meant_by(written)? {
        eval::show_results(&folder.results()?, args.json);
        return Ok(Exit::Success);
    }
    let (state, status) = open_runs()?.load(&service.project, written)?;
    let report = Report::of(&state, status);
    if args.json {
        terminal::out_json(&report);
    } else {
        terminal::out(report.markdown());
    }
    Ok(Exit::Success)
}
