//! `flow events`.

use std::time::Duration;

use serde::Serialize;

use super::Exit;
use super::runs::{RunArg, Runs};
use crate::error::Result;
use crate::store::Event;
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Keep printing until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Changes nothing: events are always JSON
    #[arg(long = "json")]
    _json: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    seq: u64,
    at: jiff::Timestamp,
    #[serde(flatten)]
    event: &'a Event,
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = Runs::open()?;
    let id = runs.find(args.run.run.as_deref())?;
    let (mut seq, mut is_heard) = (0, true);
    loop {
        let is_live = runs.is_live(&id);
        runs.store.read(&id, seq, |record| {
            seq = record.seq;
            let line = serde_json::to_string(&Line { seq, at: record.at, event: &record.event });
            is_heard = is_heard && ui::out(line.unwrap_or_default());
        })?;
        if !(args.follow && is_live && is_heard) {
            return Ok(Exit::Success);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
