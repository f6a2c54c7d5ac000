//! `flow monitor`: a full screen on a terminal, a line for each change elsewhere, or one snapshot.

mod draw;
mod healing;
mod interactive;
mod watched_runs;

use std::io::IsTerminal;
use std::time::Duration;

use super::action::BackgroundService;
use super::{Exit, current_project, open_runs, terminal};
use crate::base::error::Result;
use crate::base::text;
use crate::loading::forms::parse_duration;
use crate::model::RunStatus;
use crate::service::watch::{Watch, WatchedConfig};
use crate::view;
use draw::Overview;
use healing::{HealFlags, Healer};
use watched_runs::{Scope, WatchedRuns};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or a unique prefix of it [default: every live or crashed run of this project]
    run: Option<String>,
    /// Take in every project's runs
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Print one plain snapshot
    #[arg(long)]
    once: bool,
    /// Print that snapshot as JSON
    #[arg(long, conflicts_with = "stay")]
    json: bool,
    /// Keep watching for new runs when all have ended
    #[arg(long, conflicts_with = "once")]
    stay: bool,
    /// How often to look
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_duration)]
    interval: Duration,
    #[command(flatten)]
    healing: HealFlags,
}

struct Monitor {
    watched: WatchedRuns,
    config: WatchedConfig,
    healer: Healer,
    service: BackgroundService,
    /// How often the runs are read.
    interval: Duration,
    /// Whether to keep watching when all runs have ended.
    stays: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = open_runs()?;
    let project = current_project()?;
    let scope = match &args.run {
        Some(written) => Scope::OneRun(runs.find(&project, Some(written))?),
        None if args.all => Scope::AllProjects,
        None => Scope::Project(project.root.clone()),
    };
    let mut monitor = Monitor {
        service: BackgroundService::new(&runs.home, &project),
        watched: WatchedRuns::open(runs, scope)?,
        config: WatchedConfig::default(),
        healer: Healer::new(args.healing),
        interval: args.interval.max(SHORTEST_INTERVAL),
        stays: args.stay,
    };
    if args.once || args.json {
        monitor.print_snapshot(args.json).await?;
        return Ok(monitor.exit());
    }
    if !can_draw_full_screen() {
        monitor.print_changes().await?;
    } else if monitor.stays || !monitor.have_all_finished() {
        interactive::run(&mut monitor).await?;
    }
    monitor.print_summary();
    Ok(monitor.exit())
}

fn can_draw_full_screen() -> bool {
    std::io::stdout().is_terminal()
        && std::io::stdin().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

impl Monitor {
    fn overview(&mut self) -> Overview {
        let home = self.watched.home();
        let mut notes = Vec::new();
        for why in self.watched.why_damaged() {
            notes.push(text::headline(why, 300));
        }
        for watch in self.watched.iter() {
            notes.extend(self.healer.describe_prospects(watch));
        }
        Overview {
            runs: self.watched.iter().map(|watch| watch.board(home)).collect(),
            machine: self.config.machine(home),
            notes,
            shows_projects: self.watched.scope == Scope::AllProjects,
        }
    }

    /// Starts the heals that are due, and waits for each.
    async fn heal_due_runs(&mut self) {
        for request in self.healer.take_due(self.watched.iter()) {
            let run = request.run.clone();
            let result = self.service.heal(request).await;
            self.healer.record_result(&run, result);
        }
    }

    /// Whether every run has succeeded or failed, so that the full screen has nothing left to
    /// offer.
    fn have_all_finished(&self) -> bool {
        self.watched.iter().all(|watch| watch.status.is_finished())
    }

    /// Whether nothing more will happen unless a person acts.
    fn are_all_idle(&self) -> bool {
        self.watched.iter().all(|watch| {
            let has_no_engine = watch.state.ending.is_some() || watch.status == RunStatus::Crashed;
            has_no_engine && !self.healer.will_heal(watch)
        })
    }

    async fn print_snapshot(&mut self, json: bool) -> Result<()> {
        self.heal_due_runs().await;
        self.watched.refresh()?;
        let overview = self.overview();
        if json {
            terminal::out_json(&overview);
        } else {
            terminal::out(draw::snapshot(&overview));
        }
        Ok(())
    }

    async fn print_changes(&mut self) -> Result<()> {
        if self.watched.iter().next().is_some() {
            terminal::out(draw::snapshot(&self.overview()) + "\n");
        }
        while self.stays || !self.are_all_idle() {
            self.heal_due_runs().await;
            tokio::time::sleep(self.interval).await;
            for news in self.watched.refresh()? {
                let time = text::clock_time(news.at);
                let is_output_open = terminal::out(format!("{time} {} {}", news.run, news.text));
                if !is_output_open {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn print_summary(&mut self) {
        for watch in self.watched.iter() {
            let closing = view::summary::closing(&watch.state, watch.status, None);
            terminal::out(format!("\n{closing}"));
        }
        let overview = self.overview();
        if !overview.runs.is_empty() {
            terminal::out("");
        }
        for note in &overview.notes {
            terminal::out(note);
        }
        terminal::out(overview.verdict());
    }

    fn exit(&self) -> Exit {
        let has_gone_wrong =
            |watch: &Watch| matches!(watch.status, RunStatus::Failed | RunStatus::Crashed);
        let has_damaged_run = self.watched.why_damaged().next().is_some();
        if has_damaged_run || self.watched.iter().any(has_gone_wrong) {
            Exit::Failed
        } else {
            Exit::Success
        }
    }
}
