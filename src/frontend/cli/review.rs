//! `flow review`.

use std::io::Write;
use std::path::PathBuf;

use super::Exit;
use super::flags::SpendingFlags;
use crate::base::error::{Category, OnPath, Result};
use crate::frontend::terminal;
use crate::frontend::terminal::run_control::{Attachment, TerminalFrontend};
use crate::frontend::terminal::run_display::RunDisplay;
use crate::model::PanelVerdict;
use crate::service::review_gate::{ChangeChoice, ReviewRequest};
use crate::service::{Listener, Update};
use crate::view::review_report::{ReviewReport, annotations, markdown, sarif};

#[derive(clap::Args)]
pub struct Args {
    /// Review HEAD against this branch [default: the remote's own, else main or master]
    #[arg(long, value_name = "REF", conflicts_with = "pr")]
    base: Option<String>,
    /// Fetch this pull request, and review it against its base
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 31))]
    pr: Option<u64>,
    /// One seat of the panel. A majority must approve, and none find a blocker [default: auto]
    #[arg(long = "reviewer", value_name = "MODEL")]
    reviewers: Vec<String>,
    /// How the findings are printed. `github` gives annotations, and the job's summary
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    /// Post the findings on the pull request, in place of the earlier ones
    #[arg(long, requires = "pr", conflicts_with = "base")]
    post: bool,
    /// Confine the reviewers
    #[arg(long)]
    sandbox: bool,
    #[command(flatten)]
    spending: SpendingFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Github,
    Sarif,
}

/// Other commands exit with 1 for any failure. Here that must mean a rejection and nothing else.
pub async fn main(args: Args) -> Result<Exit> {
    match review(args).await {
        Err(error) if error.category != Category::Usage => {
            terminal::diagnostics::show_error(&error);
            Ok(Exit::NoVerdict)
        }
        ended => ended,
    }
}

async fn review(args: Args) -> Result<Exit> {
    let (mut service, display) = RunDisplay::with_service(false)?;
    service.listener = without_ending(display.listener(), args.format);
    let request = ReviewRequest {
        change: match args.pr {
            Some(number) => ChangeChoice::PullRequest(number),
            None => ChangeChoice::Head { base: args.base },
        },
        posts: args.post,
        reviewers: args.reviewers,
        spending: args.spending.into(),
        requires_sandbox: args.sandbox,
    };
    let (run, change) = match service.start_review(&request).await {
        Ok(started) => started,
        Err(error) => return display.show_refusal(error),
    };
    let id = run.state().id.clone();
    let mut frontend = TerminalFrontend::new(display.progress(), Attachment::Foreground)?;
    run.run_here(&mut frontend).await?;
    if frontend.was_interrupted() {
        return Ok(Exit::Interrupted);
    }
    let report = service.review_report(&id, &change).await?;
    print(&report, args.format)?;
    let exit = match report.verdict {
        PanelVerdict::Approved => Exit::Success,
        PanelVerdict::Rejected => Exit::Failed,
        // Posting this would take the earlier findings off the pull request.
        PanelVerdict::Inconclusive => return Ok(Exit::NoVerdict),
    };
    if args.post {
        change.post(&report).await?;
    }
    Ok(exit)
}

/// The report takes the place of the run's ending. In GitHub Actions no progress is shown either,
/// since a line of a model's there could be taken for a command.
fn without_ending(listener: Listener, format: Format) -> Listener {
    Listener::new(move |update| match update {
        Update::RunEnded { .. } => terminal::say(""),
        Update::Recorded { .. } if format == Format::Github => {}
        update => listener.send(update),
    })
}

fn print(report: &ReviewReport, format: Format) -> Result<()> {
    let text = match format {
        Format::Text => report.text(),
        Format::Markdown => markdown::summary(report, |_| true),
        Format::Github => {
            add_to_job_summary(report)?;
            annotations::commands(report).join("\n")
        }
        Format::Json => {
            terminal::out_json(report);
            return Ok(());
        }
        Format::Sarif => {
            terminal::out_json(&sarif::log(report));
            return Ok(());
        }
    };
    terminal::out(text);
    Ok(())
}

fn add_to_job_summary(report: &ReviewReport) -> Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").map(PathBuf::from) else {
        return Ok(());
    };
    let file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(&path);
    let summary = markdown::summary(report, |_| true);
    file.and_then(|mut file| writeln!(file, "{summary}"))
        .on("write", &path)
}
