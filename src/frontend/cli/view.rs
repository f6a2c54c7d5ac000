//! `flow view`.

use super::Exit;
use super::flags::RunArg;
use crate::base::error::Result;
use crate::frontend::{current_project, open_runs, terminal};
use crate::view;
use crate::view::board::RunView;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<Exit> {
    let runs = open_runs()?;
    let (state, status) = runs.load(&current_project()?, args.run.run.as_deref())?;
    if args.json {
        terminal::out_json(&view::json::run(&state, status));
    } else {
        terminal::out(view::details::run(&RunView::new(
            &state, status, &runs.home,
        )));
    }
    Ok(Exit::Success)
}
