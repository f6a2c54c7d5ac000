//! `flow cleanup`.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::HumanBytes;
use jiff::Timestamp;
use serde::Serialize;

use super::Exit;
use super::runs::Runs;
use super::worktrees::{Standing, is_at_work, repo_of, standing};
use crate::error::{OnPath, Result};
use crate::git::{self, CommitId, Repo, SCRATCH, Worktree};
use crate::machine::{disk_usage, remove_all};
use crate::store::{RunRow, RunState};
use crate::workflow::forms::parse_duration;
use crate::{text, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Forget this run: its worktrees, logs, journal and refs. Its branch stays
    run: Option<String>,
    /// Forget the runs that ended longer ago than this, such as 30d, and leave newer ones' worktrees alone
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "run")]
    older_than: Option<Duration>,
    /// Remove even the only copy of work that is on no branch. Live runs are still left alone
    #[arg(long)]
    force: bool,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Print what is removed and kept as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Item {
    run: String,
    /// A worktree, or else the folder of the run's own record.
    path: PathBuf,
    is_worktree: bool,
    bytes: u64,
    /// Why it stays.
    reason: Option<&'static str>,
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = Runs::open()?;
    let only = args
        .run
        .as_deref()
        .map(|run| runs.find(Some(run)))
        .transpose()?;
    let rows: BTreeMap<_, _> = runs
        .store
        .runs(None, None)?
        .into_iter()
        .map(|row| (row.id.clone(), row))
        .collect();
    let mut worktrees = BTreeMap::<String, Vec<PathBuf>>::new();
    for (run, number) in runs.home.list_worktrees() {
        worktrees
            .entry(run.clone())
            .or_default()
            .push(runs.home.worktree(&run, number));
    }
    let forgets = only.is_some() || args.older_than.is_some();
    if forgets {
        rows.keys()
            .for_each(|run| _ = worktrees.entry(run.clone()).or_default());
    }
    let mut items = Vec::new();
    for (run, paths) in worktrees
        .into_iter()
        .filter(|(run, _)| only.as_ref().is_none_or(|only| only == run))
    {
        let row = rows.get(&run);
        if args
            .older_than
            .is_none_or(|age| is_older(row, paths.first(), age))
        {
            Sweep {
                runs: &runs,
                args: &args,
                run: &run,
                row,
                items: &mut items,
            }
            .go(paths, forgets)
            .await?;
        }
    }
    if !args.dry_run {
        let entries = runs
            .home
            .worktrees()
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let is_abandoned = |path: &PathBuf| {
            let run = path
                .file_stem()
                .and_then(|name| name.to_str()?.rsplit_once('-'));
            path.extension()
                .is_some_and(|extension| extension == SCRATCH)
                && run.is_some_and(|(run, _)| !runs.is_live(run))
        };
        entries
            .filter(is_abandoned)
            .for_each(|path| _ = remove_all(&path));
        crate::machine::trash::sweep(&runs.home);
    }
    report(items, &args);
    Ok(Exit::Success)
}

fn is_older(row: Option<&RunRow>, worktree: Option<&PathBuf>, age: Duration) -> bool {
    let recorded = row
        .and_then(|row| row.summary.as_ref())
        .map(|summary| summary.ended_at.unwrap_or(summary.started_at));
    let last_active = recorded
        .or_else(|| Timestamp::try_from(worktree?.symlink_metadata().ok()?.modified().ok()?).ok());
    last_active.is_some_and(|then| {
        Duration::try_from(Timestamp::now().duration_since(then)).is_ok_and(|passed| passed >= age)
    })
}

/// The cleaning of one run.
struct Sweep<'a> {
    runs: &'a Runs,
    args: &'a Args,
    run: &'a str,
    row: Option<&'a RunRow>,
    items: &'a mut Vec<Item>,
}

impl Sweep<'_> {
    async fn go(mut self, worktrees: Vec<PathBuf>, forgets: bool) -> Result<()> {
        // Holding the run's lock keeps a resume from starting in the middle.
        let lock = if self.row.is_some() && !is_at_work(self.runs, self.run) {
            self.runs.lock(self.run).await?
        } else {
            None
        };
        let is_in_use = if self.row.is_some() {
            lock.is_none()
        } else {
            is_at_work(self.runs, self.run)
        };
        let repo = repo_of(self.row).await;
        let mut keeps_a_worktree = false;
        for path in worktrees {
            let standing = if is_in_use {
                Standing::InUse
            } else {
                standing(self.runs, repo.as_ref(), self.run, path.clone()).await
            };
            let stays =
                standing == Standing::InUse || (standing != Standing::Saved && !self.args.force);
            keeps_a_worktree |= stays;
            if self.note(&path, true, stays.then(|| standing.described())) {
                match &repo {
                    Some(repo) => Worktree::new(repo, path).remove().await?,
                    None => remove_all(&path).on("remove", &path)?,
                }
            }
        }
        match self.row {
            Some(row) if forgets => {
                self.forget(row, repo.as_ref(), is_in_use || keeps_a_worktree)
                    .await
            }
            _ => Ok(()),
        }
    }

    async fn forget(&mut self, row: &RunRow, repo: Option<&Repo>, is_needed: bool) -> Result<()> {
        let refs = match repo {
            Some(repo) => repo.refs(&git::run_refs(self.run)).await?,
            None => Vec::new(),
        };
        let has_ended = row
            .summary
            .as_ref()
            .is_some_and(|summary| summary.status.is_finished());
        let (store, run) = (&self.runs.store, self.run);
        let state = LazyCell::new(|| store.load(run).ok());
        let reason = match repo {
            _ if is_needed => Some("it is live, or a worktree of it stays"),
            _ if self.args.force => None,
            _ if !has_ended => Some("it has not finished"),
            Some(repo) if has_unlanded(repo, &refs, state.as_ref()).await? => {
                Some("its refs hold work that is on no branch")
            }
            _ => None,
        };
        let dir = self.runs.home.run(self.run);
        if self.note(&dir, false, reason) {
            if let Some(repo) = repo {
                if state.as_ref().is_some_and(|state| {
                    state
                        .calls
                        .values()
                        .any(|call| call.request.queue.is_some())
                }) && let Err(error) = super::pool::forget(&self.runs.home, repo, self.run).await
                {
                    ui::say(text::printable(&format!("note: {error}")));
                }
                repo.delete_refs(refs.iter().map(|(name, _)| &**name))
                    .await?;
            }
            self.runs.store.forget(self.run)?;
            remove_all(&dir).on("remove", &dir)?;
        }
        Ok(())
    }

    /// Says whether to remove it now.
    fn note(&mut self, path: &Path, is_worktree: bool, reason: Option<&'static str>) -> bool {
        self.items.push(Item {
            run: self.run.to_owned(),
            path: path.to_owned(),
            is_worktree,
            bytes: disk_usage(path),
            reason,
        });
        reason.is_none() && !self.args.dry_run
    }
}

/// A squashed result is on no branch itself, but its work is wherever the squash is.
async fn has_unlanded(
    repo: &Repo,
    refs: &[(String, CommitId)],
    state: Option<&RunState>,
) -> Result<bool> {
    let mut landed = Vec::new();
    for (result, commit) in state.into_iter().flat_map(|state| &state.prepared_landings) {
        landed.extend(
            repo.has_unlanded(&[commit], &[])
                .await
                .is_ok_and(|is_adrift| !is_adrift)
                .then_some(result),
        );
    }
    repo.has_unlanded(
        &refs.iter().map(|(_, commit)| commit).collect::<Vec<_>>(),
        &landed,
    )
    .await
}

fn report(items: Vec<Item>, args: &Args) {
    let (removed, kept): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| item.reason.is_none());
    if args.json {
        return ui::out_json(
            &serde_json::json!({ "dry_run": args.dry_run, "removed": removed, "kept": kept }),
        );
    }
    let name = |item: &Item| {
        if item.is_worktree {
            text::printable(&item.path.to_string_lossy()).into_owned()
        } else {
            format!("run {}", item.run)
        }
    };
    let verb = if args.dry_run {
        "Would remove"
    } else {
        "Removed"
    };
    removed.iter().for_each(|item| {
        _ = ui::out(format!(
            "{verb} {} ({})",
            name(item),
            HumanBytes(item.bytes)
        ))
    });
    kept.iter().for_each(|item| {
        _ = ui::out(format!(
            "Kept {}: {}",
            name(item),
            item.reason.unwrap_or_default()
        ))
    });
    ui::out(match removed.iter().map(|item| item.bytes).sum() {
        _ if removed.is_empty() => "Nothing to remove.".to_owned(),
        bytes => format!("{verb} {} in all.", HumanBytes(bytes)),
    });
    if !args.force
        && kept
            .iter()
            .any(|item| item.reason != Some(Standing::InUse.described()))
    {
        ui::out(
            "`flow resume RUN` saves what a crash left in a worktree. --force removes work that is nowhere else.",
        );
    }
}
