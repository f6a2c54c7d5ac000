//! `flow view`.

use super::Exit;
use super::runs::{RunArg, Runs};
use crate::error::Result;
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<Exit> {
    let (state, status) = Runs::open()?.load(args.run.run.as_deref())?;
    if args.json {
        ui::out_json(&ui::json::run(&state, status));
    } else {
        ui::out(ui::view::run(&state, status));
    }
    Ok(Exit::Success)
}
