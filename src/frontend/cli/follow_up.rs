//! `flow continue`.

use super::flags::{EngineFlags, RunFlag, read_words};
use super::resume::ChangeFlags;
use super::{Exit, engine};
use crate::base::error::Result;
use crate::frontend::terminal;
use crate::frontend::terminal::run_display::RunDisplay;
use crate::service::follow_up::{FollowUpRequest, FollowedUp};
use crate::view;

#[derive(clap::Args)]
#[command(mut_arg("reload", |flag| flag.help(
    "Read the workflow's files again, for the change's agent, check and panel"
)))]
pub struct Args {
    /// The change to make. @FILE reads it from a file, and @- from standard input
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    run: RunFlag,
    /// The phase or item whose agent makes it [default: the last that changed files]
    #[arg(long, value_name = "PHASE")]
    phase: Option<String>,
    #[command(flatten)]
    changes: ChangeFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

pub async fn main(args: Args) -> Result<Exit> {
    let (service, display) = RunDisplay::with_service(args.engine.json)?;
    let request = FollowUpRequest {
        run: args.run.run,
        text: read_words(&args.text)?,
        phase: args.phase,
        changes: args.changes.into(),
    };
    let (run, notices) = match service.follow_up(&request).await {
        Ok(FollowedUp::NeedsEngine { run, notices }) => (run, notices),
        Ok(FollowedUp::Requested(state)) => {
            super::tell::print_request(&state.id, true, args.engine.json);
            return Ok(Exit::Success);
        }
        Err(error) => return display.show_refusal(error),
    };
    terminal::say(view::follow_ups::opening(&run.state()).join("\n"));
    for notice in notices {
        terminal::note(&notice);
    }
    engine::run(*run, &args.engine, &display).await
}
