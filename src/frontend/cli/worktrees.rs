//! `flow worktrees`.

use indicatif::HumanBytes;

use super::Exit;
use crate::base::error::Result;
use crate::base::text;
use crate::frontend::{open_runs, terminal};
use crate::service::worktrees::{self, WorktreeReport};
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// Print the worktrees as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let reports = worktrees::list(&open_runs()?).await?;
    if args.json {
        terminal::out_json(&reports);
    } else if reports.is_empty() {
        terminal::out("There are no worktrees on disk.");
    } else {
        let mut rows = vec![view::heading(["RUN", "STATUS", "SIZE", "PATH", "NOTE"])];
        rows.extend(reports.iter().map(row_of));
        terminal::out(view::table(&rows));
        let size = HumanBytes(reports.iter().map(|report| report.bytes).sum());
        let count = text::count(reports.len(), "worktree");
        terminal::out(format!(
            "\n{size} in {count}. `flow cleanup` removes those that are safe to."
        ));
        if reports.iter().any(|report| report.is_warm) {
            terminal::out(
                "The warm ones are kept for later runs, and only `flow cleanup --warm` removes them.",
            );
        }
    }
    Ok(Exit::Success)
}

fn row_of(report: &WorktreeReport) -> Vec<String> {
    let status = match report.status {
        Some(status) => view::coloured_status(status).to_string(),
        None if report.is_warm => "warm".to_owned(),
        None => "unknown".to_owned(),
    };
    vec![
        report.run.clone(),
        status,
        HumanBytes(report.bytes).to_string(),
        text::printable(&report.path.to_string_lossy()).into_owned(),
        report.safety.description().to_owned(),
    ]
}
