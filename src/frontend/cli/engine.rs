//! Gives a run its engine, in the foreground or detached. This is also the hidden command that a
//! detached engine runs.

use super::Exit;
use super::flags::EngineFlags;
use crate::base::error::Result;
use crate::frontend::terminal::run_control::{Attachment, TerminalFrontend};
use crate::frontend::terminal::run_display::RunDisplay;
use crate::machine::Home;
use crate::model::RunStatus;
use crate::service::host::{FailedWork, ReadyRun, take_over_detached_run};

#[derive(clap::Args)]
pub struct Args {
    run: String,
    /// Try again what failed the run.
    #[arg(long)]
    retry: bool,
    /// Try just this phase, item or task again.
    #[arg(long)]
    only: Vec<String>,
}

/// The detached engine. What it prints goes to the run's engine.log.
pub async fn main(args: Args) -> Result<Exit> {
    let failed_work = if args.retry {
        FailedWork::Retry
    } else if !args.only.is_empty() {
        FailedWork::RetryOnly(args.only)
    } else {
        FailedWork::Keep
    };
    let home = Home::locate()?;
    let display = RunDisplay::new(&home, false);
    match take_over_detached_run(&home, &args.run, failed_work, &display.listener()).await {
        Ok(run) => run_here(run, &display, Attachment::Detached).await,
        Err(error) => display.show_refusal(error),
    }
}

pub async fn run(run: ReadyRun, flags: &EngineFlags, display: &RunDisplay) -> Result<Exit> {
    if !flags.detach {
        return run_here(run, display, Attachment::Foreground).await;
    }
    let state = run.detach(flags.startup_timeout).await?;
    display.show_detached(&state);
    Ok(Exit::Success)
}

async fn run_here(run: ReadyRun, display: &RunDisplay, attachment: Attachment) -> Result<Exit> {
    let mut frontend = TerminalFrontend::new(display.progress(), attachment)?;
    let status = run.run_here(&mut frontend).await?;
    if frontend.was_interrupted() && status == RunStatus::Stopped {
        return Ok(Exit::Interrupted);
    }
    Ok(status.into())
}
