//! `flow diff`.

use std::io::{BufRead, IsTerminal, Write};

use console::style;
use serde_json::json;

use super::Exit;
use super::runs::{RunArg, Runs, find_phase};
use crate::error::{Error, OnPath, Result};
use crate::git::{CommitId, Range, Repo};
use crate::store::{RunState, UnitPath};
use crate::{text, ui};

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
    let (state, _) = Runs::open()?.load(args.run.run.as_deref())?;
    let (Some(base), Some(repo)) = (
        &state.origin.base,
        Repo::discover(&state.origin.project).await?,
    ) else {
        let why = if state.origin.base.is_none() {
            "it had no isolation, and made no commits"
        } else {
            "its repository is gone"
        };
        return Err(Error::usage(format!("run {} has no diff: {why}", state.id))
            .help(format!("look in {}", state.origin.project.display())));
    };
    let range = match &args.phase {
        Some(phase) => find_phase(&state, phase)?
            .last()
            .and_then(|path| of_phase(&state, path)),
        None => Some(Range {
            from: base.clone(),
            to: result_so_far(&state, base, &repo).await?,
        }),
    };
    let range = range.unwrap_or_else(|| Range {
        from: base.clone(),
        to: base.clone(),
    });
    let files = repo.changed(&range).await?;
    if args.json {
        ui::out_json(&json!({ "from": range.from, "to": range.to, "changed": files }));
    } else if files.is_empty() {
        ui::say(if args.phase.is_some() {
            "It changed nothing."
        } else {
            "No phase that succeeded changed anything. --phase shows failed or unfinished work."
        });
    } else {
        let file = tempfile::NamedTempFile::new().on("make a file in", &std::env::temp_dir())?;
        let is_terminal = std::io::stdout().is_terminal();
        repo.write_diff(&range, file.path(), !is_terminal).await?;
        let mut diff =
            std::io::BufReader::new(std::fs::File::open(file.path()).on("read", file.path())?);
        // A pipe gets the exact bytes, fit for `git apply`. It may be closed early, as by `head`.
        let _ = if is_terminal {
            paint(diff)
        } else {
            std::io::copy(&mut diff, &mut std::io::stdout()).map(drop)
        };
    }
    Ok(Exit::Success)
}

fn of_phase(state: &RunState, path: &UnitPath) -> Option<Range> {
    let of_swarm = || {
        let swarm = state.swarms.get(path)?;
        Some(Range {
            from: swarm.opening.as_ref()?.start.clone(),
            to: swarm.head.clone()?,
        })
    };
    // Work that caught up with the swarm holds other tasks' changes too.
    let of_attempt = || {
        let attempt = state
            .swarms
            .values()
            .flat_map(|swarm| &swarm.attempts)
            .rfind(|attempt| attempt.path == *path)?;
        Some(Range {
            from: attempt.base.clone(),
            to: attempt.end()?.commit.clone()?,
        })
    };
    state
        .conclusion(path)
        .and_then(|ended| ended.result.range())
        .or_else(of_swarm)
        .or_else(of_attempt)
        .or_else(|| {
            let mut calls = state
                .calls
                .values()
                .filter(|call| call.path.is_within(path.as_str()));
            let from = calls.clone().next()?.request.start.clone()?;
            Some(Range {
                from,
                to: calls
                    .rfind(|call| {
                        call.outcome
                            .as_ref()
                            .is_some_and(|outcome| outcome.commit.is_some())
                    })?
                    .outcome
                    .as_ref()?
                    .commit
                    .clone()?,
            })
        })
}

/// The run's result, or what it would be if the run ended now.
async fn result_so_far(state: &RunState, base: &CommitId, repo: &Repo) -> Result<CommitId> {
    if let Some(commit) = state
        .ending
        .as_ref()
        .and_then(|ending| ending.commit.clone())
    {
        return Ok(commit);
    }
    let ended = state
        .phases
        .iter()
        .filter_map(|id| state.conclusion(&UnitPath::default().phase(id)));
    let swarms = state
        .swarms
        .values()
        .filter(|swarm| !swarm.is_closed)
        .filter_map(|swarm| swarm.head.clone());
    let heads: indexmap::IndexSet<_> = swarms
        .chain(ended.rev().flat_map(|ended| ended.flows.clone()))
        .collect();
    Ok(repo
        .join(base, &Vec::from_iter(heads), "The work so far")
        .await?
        .commit)
}

fn paint(diff: impl BufRead) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    for line in diff.split(b'\n') {
        let line =
            text::printable(String::from_utf8_lossy(&line?).trim_end_matches('\r')).into_owned();
        let painted = match line.as_bytes() {
            [b'd', ..] | [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => {
                style(&line).bold()
            }
            [b'+', ..] => style(&line).green(),
            [b'-', ..] => style(&line).red(),
            [b'@', ..] => style(&line).cyan(),
            _ => style(&line),
        };
        writeln!(out, "{painted}")?;
    }
    Ok(())
}
