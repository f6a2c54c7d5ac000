//! `flow eval`.

mod mine;
mod run;

use indicatif::{ProgressBar, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::Exit;
use crate::base::error::Result;
use crate::frontend::terminal::say;
use crate::frontend::terminal::signals::{self, Signal, Signals};
pub use run::{run_to_its_end, show_results};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make tasks from the commits whose tests fail before them and pass after them. It calls no agent
    Mine(mine::Args),
    /// Give each task to each workflow and to one agent alone, and judge the results with hidden tests
    Run(run::Args),
}

pub async fn main(args: Args) -> Result<Exit> {
    match args.command {
        Command::Mine(args) => mine::main(args).await,
        Command::Run(args) => run::main(args).await,
    }
}

/// A bar on standard error. It is hidden where that is no terminal.
fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>3} {bar:30} {pos}/{len} {wide_msg}");
    let bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    // One check or call may take minutes, and the clock shows that flow is still at work.
    bar.enable_steady_tick(std::time::Duration::from_secs(1));
    bar
}

fn say_above(bar: &ProgressBar, line: impl std::fmt::Display) {
    bar.suspend(|| say(line));
}

/// Does `work`, which must end soon after `stop` is cancelled. A signal cancels it, and the exit
/// code for that signal is then given too.
async fn until_signal<T>(
    stop: &CancellationToken,
    work: impl Future<Output = T>,
) -> Result<(T, Option<Exit>)> {
    let mut signals = Signals::new()?;
    signals::leave_at_second_interrupt();
    let mut work = std::pin::pin!(work);
    let exit = tokio::select! {
        done = &mut work => return Ok((done, None)),
        signal = signals.next() => match signal {
            Signal::Interrupt => Exit::Interrupted,
            Signal::Terminate | Signal::Hangup => Exit::Stopped,
        },
    };
    stop.cancel();
    Ok((work.await, Some(exit)))
}
