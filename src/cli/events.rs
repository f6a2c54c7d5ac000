//! `flow events`.

use std::time::Duration;

use serde_json::{Value, json};

use super::Exit;
use super::runs::{RunArg, Runs};
use crate::error::Result;
use crate::store::Record;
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

pub async fn main(args: Args) -> Result<Exit> {
    let runs = Runs::open()?;
    let id = runs.find(args.run.run.as_deref())?;
    let (mut seq, mut is_heard) = (0, true);
    loop {
        let is_live = runs.is_live(&id);
        runs.store.read(&id, seq, |record| {
            seq = record.seq;
            is_heard = is_heard && ui::out(line(&record));
        })?;
        if !(args.follow && is_live && is_heard) {
            return Ok(Exit::Success);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn line(record: &Record) -> Value {
    let mut line = json!({ "seq": record.seq, "at": record.at });
    for (kind, fields) in json!(record.event).as_object_mut().into_iter().flatten() {
        line["type"] = kind.as_str().into();
        fields
            .as_object_mut()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| line[name] = value.take());
    }
    line
}
