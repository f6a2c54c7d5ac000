//! `flow diff`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use console::style;
use serde_json::json;

use super::Exit;
use super::flags::RunArg;
use crate::base::error::{OnPath, Result};
use crate::base::text;
use crate::frontend::{current_service, terminal};
use crate::service::Listener;
use crate::service::diff::{Changes, DiffRequest};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Only this phase's changes, even if it failed or has not ended
    #[arg(long)]
    phase: Option<String>,
    /// List the commits and the changed files as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let request = DiffRequest {
        run: args.run.run,
        phase: args.phase,
    };
    let service = current_service(Listener::ignoring_all())?;
    let changes = service.changes(&request).await?;
    if let Some(files) = &changes.left_out_conflicts {
        let files = text::list(files, 10);
        terminal::note(format!(
            "work that conflicts with the rest is left out ({files})"
        ));
    }
    let range = &changes.range;
    let files = changes.repo.changed(range).await?;
    if args.json {
        terminal::out_json(&json!({ "from": range.from, "to": range.to, "changed": files }));
    } else if !files.is_empty() {
        print_diff(&changes).await?;
    } else if request.phase.is_some() {
        terminal::say("It changed nothing.");
    } else {
        terminal::say(
            "No phase that succeeded changed anything. --phase shows failed or unfinished work.",
        );
    }
    Ok(Exit::Success)
}

/// A terminal gets the diff in colour. A pipe gets the exact bytes, which `git apply` can read.
async fn print_diff(changes: &Changes) -> Result<()> {
    let file = tempfile::NamedTempFile::new().on("make a file in", &std::env::temp_dir())?;
    let path = file.path();
    let is_piped = !io::stdout().is_terminal();
    changes
        .repo
        .write_diff(&changes.range, path, is_piped)
        .await?;
    let mut diff = BufReader::new(File::open(path).on("read", path)?);
    // The reader may close its end early, as `head` does.
    let _ = if is_piped {
        io::copy(&mut diff, &mut io::stdout()).map(drop)
    } else {
        print_in_colour(diff)
    };
    Ok(())
}

fn print_in_colour(diff: impl BufRead) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for bytes in diff.split(b'\n') {
        let bytes = bytes?;
        let line = String::from_utf8_lossy(&bytes);
        let line = text::printable(line.trim_end_matches('\r'));
        let is_heading = ["d", "+++ ", "--- "]
            .iter()
            .any(|start| line.starts_with(start));
        let styled = match line.chars().next() {
            _ if is_heading => style(&line).bold(),
            Some('+') => style(&line).green(),
            Some('-') => style(&line).red(),
            Some('@') => style(&line).cyan(),
            _ => style(&line),
        };
        writeln!(out, "{styled}")?;
    }
    Ok(())
}
