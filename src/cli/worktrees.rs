//! `flow worktrees`.

use std::path::PathBuf;

use indicatif::HumanBytes;
use serde::Serialize;

use super::Exit;
use super::runs::Runs;
use crate::error::Result;
use crate::git::{Repo, Worktree};
use crate::machine::disk_usage;
use crate::store::{CallState, RunRow, RunStatus};
use crate::{text, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Print the worktrees as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    InUse,
    /// All that it holds is under a ref.
    Saved,
    /// It holds work that is nowhere else.
    Unsaved,
    /// Its run or its repository is gone, so there is no telling.
    Unknown,
}

impl Standing {
    pub fn described(self) -> &'static str {
        match self {
            Self::InUse => "in use",
            Self::Saved => "safe to remove",
            Self::Unsaved => "holds the only copy of some work",
            Self::Unknown => {
                "its run or repository is gone, so it may hold the only copy of some work"
            }
        }
    }
}

#[derive(Serialize)]
struct Found {
    path: PathBuf,
    run: String,
    status: Option<RunStatus>,
    project: Option<PathBuf>,
    bytes: u64,
    standing: Standing,
}

/// Whether an engine, or a call that outlived one, is at work for the run.
pub fn is_at_work(runs: &Runs, run: &str) -> bool {
    runs.is_live(run) || runs.has_keepers(run)
}

pub async fn repo_of(row: Option<&RunRow>) -> Option<Repo> {
    let project = &row?.project;
    Repo::discover(project)
        .await
        .ok()?
        .filter(|repo| repo.root == *project)
}

/// For a run that is not at work.
pub async fn standing(runs: &Runs, repo: Option<&Repo>, run: &str, path: PathBuf) -> Standing {
    let Some(repo) = repo else {
        return Standing::Unknown;
    };
    let is_here = |call: &CallState| {
        call.site
            .is_some_and(|site| runs.home.worktree(run, site.0) == path)
    };
    // A resume takes the result of a call that was left open from its worktree.
    if runs
        .store
        .load(run)
        .is_ok_and(|state| state.running_calls().any(is_here))
    {
        return Standing::Unsaved;
    }
    let worktree = Worktree::new(repo, path);
    let is_saved = async || match worktree.head().await? {
        Some(head) => Ok(Some(
            !worktree.is_dirty().await? && repo.is_kept(&crate::git::run_refs(run), &head).await?,
        )),
        None => Ok::<_, crate::error::Error>(None),
    };
    match is_saved().await {
        Ok(Some(true)) => Standing::Saved,
        Ok(Some(false)) => Standing::Unsaved,
        Ok(None) | Err(_) => Standing::Unknown,
    }
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = Runs::open()?;
    let mut all = Vec::new();
    for (run, number) in runs.home.list_worktrees() {
        let path = runs.home.worktree(&run, number);
        let (row, status) = runs
            .store
            .runs_starting_with(&run)?
            .pop()
            .map(|row| runs.with_status(row))
            .transpose()?
            .unzip();
        let standing = match is_at_work(&runs, &run) {
            true => Standing::InUse,
            false => {
                standing(
                    &runs,
                    repo_of(row.as_ref()).await.as_ref(),
                    &run,
                    path.clone(),
                )
                .await
            }
        };
        all.push(Found {
            bytes: disk_usage(&path),
            path,
            run,
            status: status.flatten(),
            project: row.map(|row| row.project),
            standing,
        });
    }
    if args.json {
        ui::out_json(&all);
    } else if all.is_empty() {
        ui::out("There are no worktrees on disk.");
    } else {
        let row = |found: &Found| {
            let status = found.status.map_or_else(
                || "unknown".to_owned(),
                |status| ui::painted(status).to_string(),
            );
            let path = text::printable(&found.path.to_string_lossy()).into_owned();
            vec![
                found.run.clone(),
                status,
                HumanBytes(found.bytes).to_string(),
                path,
                found.standing.described().to_owned(),
            ]
        };
        let heading = ui::heading(["RUN", "STATUS", "SIZE", "PATH", "NOTE"]);
        ui::out(ui::table(
            &[heading]
                .into_iter()
                .chain(all.iter().map(row))
                .collect::<Vec<_>>(),
        ));
        let total = HumanBytes(all.iter().map(|found| found.bytes).sum());
        ui::out(format!(
            "\n{} in {}. `flow cleanup` removes those that are safe to.",
            total,
            text::count(all.len(), "worktree")
        ));
    }
    Ok(Exit::Success)
}
