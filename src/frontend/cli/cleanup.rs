//! `flow cleanup`.

use std::time::Duration;

use indicatif::HumanBytes;
use serde_json::json;

use super::Exit;
use crate::base::error::Result;
use crate::base::text;
use crate::frontend::{current_project, open_runs, terminal};
use crate::loading::forms::parse_duration;
use crate::service::cleanup::{
    self, CleanupItem, CleanupReport, CleanupRequest, CleanupScope, KeptBecause,
};
use crate::service::eval::{EvalFolder, is_eval_id};
use crate::service::worktrees::WorktreeSafety;

#[derive(clap::Args)]
pub struct Args {
    /// Forget this run: its worktrees, logs, journal and refs. Its branch stays
    run: Option<String>,
    /// Forget the runs that ended longer ago than this, such as 30d, and leave newer ones'
    /// worktrees alone
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "run")]
    older_than: Option<Duration>,
    /// Remove only the worktrees that `workspace.keep_warm` keeps between runs, in every project
    #[arg(long, conflicts_with_all = ["run", "older_than"])]
    warm: bool,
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

pub async fn main(args: Args) -> Result<Exit> {
    let runs = open_runs()?;
    let scope = if let Some(eval) = args.run.as_ref().filter(|it| is_eval_id(it)) {
        CleanupScope::Run(EvalFolder::find(&runs.home, eval)?.id)
    } else if let Some(run) = &args.run {
        CleanupScope::Run(runs.find(&current_project()?, Some(run))?)
    } else if let Some(age) = args.older_than {
        CleanupScope::RunsOlderThan(age)
    } else if args.warm {
        CleanupScope::WarmWorktrees
    } else {
        CleanupScope::AllWorktrees
    };
    let request = CleanupRequest {
        scope,
        is_forced: args.force,
        is_dry_run: args.dry_run,
    };
    let report = cleanup::clean_up(&runs, &request).await?;
    for error in &report.runner_errors {
        terminal::note(error);
    }
    if args.json {
        terminal::out_json(
            &json!({ "dry_run": args.dry_run, "removed": report.removed, "kept": report.kept }),
        );
    } else {
        print_report(&report, &request);
    }
    Ok(Exit::Success)
}

fn print_report(report: &CleanupReport, request: &CleanupRequest) {
    let verb = if request.is_dry_run {
        "Would remove"
    } else {
        "Removed"
    };
    for item in &report.removed {
        let size = HumanBytes(item.bytes);
        terminal::out(format!("{verb} {} ({size})", name_of(item)));
    }
    for item in &report.kept {
        let reason: &str = item.reason.map(Into::into).unwrap_or_default();
        terminal::out(format!("Kept {}: {reason}", name_of(item)));
    }
    if report.removed.is_empty() {
        terminal::out("Nothing to remove.");
    } else {
        let bytes = report.removed.iter().map(|item| item.bytes).sum();
        terminal::out(format!("{verb} {} in all.", HumanBytes(bytes)));
    }
    let in_use = Some(KeptBecause::Worktree(WorktreeSafety::InUse));
    let force_may_help = report.kept.iter().any(|item| item.reason != in_use);
    if force_may_help && matches!(request.scope, CleanupScope::WarmWorktrees) {
        terminal::out(
            "The project's next run saves edits in a warm worktree. --force removes them.",
        );
    } else if force_may_help && !request.is_forced {
        terminal::out(
            "`flow resume RUN` saves what a crash left in a worktree. \
             --force removes work that is nowhere else.",
        );
    }
}

fn name_of(item: &CleanupItem) -> String {
    if item.is_worktree {
        text::printable(&item.path.to_string_lossy()).into_owned()
    } else {
        format!("run {}", item.run)
    }
}
