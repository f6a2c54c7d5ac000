//! `flow tell`.

use super::Exit;
use super::flags::{RunFlag, read_words};
use crate::base::error::Result;
use crate::frontend::terminal;
use crate::frontend::terminal::run_display::RunDisplay;
use crate::model::RunStatus;
use crate::service::tell::TellRequest;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// The note. @FILE reads it from a file, and @- from standard input
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    run: RunFlag,
    /// Tell only the agents under this phase, item or task, such as build or port/each[2]
    #[arg(long, value_name = "PHASE")]
    phase: Option<String>,
    /// End their running calls first, keeping their files and sessions
    #[arg(long)]
    now: bool,
    /// Print the note and who gets it as JSON
    #[arg(long)]
    json: bool,
}

/// Says that a run which follows its pull request has taken a request.
pub(super) fn print_request(id: &str, is_live: bool, json: bool) {
    if json {
        terminal::out_json(&serde_json::json!({ "id": id, "requested": true }));
    } else {
        terminal::out(view::follow_ups::request_receipt(id, is_live));
    }
}

pub async fn main(args: Args) -> Result<Exit> {
    let (service, display) = RunDisplay::with_service(args.json)?;
    let request = TellRequest {
        run: args.run.run,
        text: read_words(&args.text)?,
        phase: args.phase,
        ends_calls: args.now,
    };
    let told = match service.tell(&request).await {
        Ok(told) => told,
        Err(error) => return display.show_refusal(error),
    };
    let Some(note) = &told.note else {
        print_request(&told.state.id, told.status == RunStatus::Running, args.json);
        return Ok(Exit::Success);
    };
    if args.json {
        terminal::out_json(&view::json::note(note));
    } else {
        let mut lines = view::notes::receipt(&told.state, told.status, note);
        lines.extend(view::summary::next_steps(&told.state, told.status));
        terminal::out(lines.join("\n"));
    }
    Ok(Exit::Success)
}
