//! `flow events`.

use std::time::Duration;

use serde_json::{Value, json};

use super::Exit;
use super::flags::RunArg;
use crate::base::error::Result;
use crate::frontend::{current_project, open_runs, terminal};
use crate::model::Record;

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
    let runs = open_runs()?;
    let id = runs.find(&current_project()?, args.run.run.as_deref())?;
    let mut last_seq = 0;
    let mut is_output_open = true;
    loop {
        // The lock is tested before reading, so that an engine's last events are printed too.
        let was_live = runs.is_live(&id);
        runs.store.read(&id, last_seq, |record| {
            last_seq = record.seq;
            is_output_open = is_output_open && terminal::out(line_of(&record));
        })?;
        if !(args.follow && was_live && is_output_open) {
            return Ok(Exit::Success);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// An event is stored as `{"<type>": {<fields>}}`. Users get it flat, as `{"seq", "at", "type",
/// <fields>}`.
fn line_of(record: &Record) -> Value {
    let mut line = json!({ "seq": record.seq, "at": record.at });
    let Value::Object(stored) = json!(record.event) else {
        return line;
    };
    for (event_type, fields) in stored {
        line["type"] = event_type.into();
        if let Value::Object(fields) = fields {
            for (name, value) in fields {
                line[name] = value;
            }
        }
    }
    line
}
