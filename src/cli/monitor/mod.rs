//! `flow monitor`.

mod healing;
mod interactive;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

use super::runs::Runs;
use super::watch::{Settings, Watch};
use super::{Exit, locate};
use crate::error::Result;
use crate::store::RunStatus;
use crate::ui::board::Machine;
use crate::ui::monitor::{self, Overview};
use crate::ui::news::Item;
use crate::workflow::forms::parse_duration;
use crate::{text, ui};
use healing::Healer;
pub use healing::{COMMAND as HEAL_COMMAND, HealArgs, heal};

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
    healing: healing::Policy,
}

/// The runs on show. One that has ended stays, so that its end is seen.
struct Monitor {
    runs: Runs,
    /// Where new runs are looked for. None if one run was named, and Some(None) for every project.
    scope: Option<Option<PathBuf>>,
    watches: IndexMap<String, Watch>,
    /// By run, why it cannot be read.
    damaged: IndexMap<String, String>,
    settings: Settings,
    healer: Healer,
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = Runs::open()?;
    let named = args
        .run
        .as_deref()
        .map(|run| runs.find(Some(run)))
        .transpose()?;
    let scope = named
        .is_none()
        .then_some(Some(locate::project()?).filter(|_| !args.all));
    let watches = named
        .map(|id| Watch::open(&runs, &id).map(|watch| (id, watch)))
        .transpose()?
        .into_iter()
        .collect();
    let (damaged, settings) = Default::default();
    let mut monitor = Monitor {
        runs,
        scope,
        watches,
        damaged,
        settings,
        healer: Healer::new(args.healing),
    };
    monitor.refresh()?;
    let interval = args.interval.max(Duration::from_millis(20));
    if args.once || args.json {
        monitor.heal_and_wait().await;
        monitor.refresh()?;
        let overview = monitor.overview();
        if args.json {
            ui::out_json(&overview)
        } else {
            _ = ui::out(monitor::snapshot(&overview))
        }
        return Ok(monitor.exit());
    }
    let has_terminal = std::io::stdout().is_terminal() && std::io::stdin().is_terminal();
    if has_terminal && std::env::var_os("TERM").is_none_or(|term| term != "dumb") {
        if args.stay || !monitor.is_finished() {
            interactive::run(&mut monitor, interval, args.stay).await?;
        }
    } else {
        monitor.print_changes(interval, args.stay).await?;
    }
    monitor.print_summary();
    Ok(monitor.exit())
}

impl Monitor {
    /// Gives the news, each with its run. A crash leaves no event, so it is told here.
    fn refresh(&mut self) -> Result<Vec<(String, Item)>> {
        let mut news = Vec::new();
        let mut tell = |id: &String, text: String| {
            news.push((
                id.clone(),
                Item {
                    seq: 0,
                    at: jiff::Timestamp::now(),
                    text,
                    is_trouble: false,
                },
            ));
        };
        for row in self
            .scope
            .iter()
            .map(|_| self.runs.store.unfinished_runs())
            .collect::<Result<Vec<_>>>()?
            .concat()
            .into_iter()
            .rev()
        {
            let is_in_scope = self
                .scope
                .iter()
                .flatten()
                .all(|project| *project == row.project);
            if is_in_scope
                && !self.watches.contains_key(&row.id)
                && !self.damaged.contains_key(&row.id)
            {
                match Watch::open(&self.runs, &row.id) {
                    Ok(watch) => {
                        tell(
                            &row.id,
                            format!(
                                "{} is {}",
                                text::headline(&watch.state.origin.workflow, 60),
                                watch.status
                            ),
                        );
                        self.watches.insert(row.id, watch);
                    }
                    Err(error) => _ = self.damaged.insert(row.id, error.message),
                }
            }
        }
        for (id, watch) in &mut self.watches {
            let before = watch.status;
            match watch.refresh(&self.runs) {
                Ok(items) => news.extend(items.into_iter().map(|item| (id.clone(), item))),
                Err(error) => _ = self.damaged.insert(id.clone(), error.message),
            }
            if watch.status == RunStatus::Crashed && before != RunStatus::Crashed {
                let text = "crashed: its engine ended without warning".to_owned();
                news.push((
                    id.clone(),
                    Item {
                        seq: 0,
                        at: jiff::Timestamp::now(),
                        text,
                        is_trouble: true,
                    },
                ));
            }
        }
        self.watches.retain(|id, _| !self.damaged.contains_key(id));
        Ok(news)
    }

    fn overview(&mut self) -> Overview {
        let home = &self.runs.home;
        let mut notes: Vec<_> = self
            .damaged
            .values()
            .map(|why| text::headline(why, 300))
            .collect();
        notes.extend(
            self.watches
                .values()
                .filter_map(|watch| self.healer.note(watch)),
        );
        Overview {
            runs: self
                .watches
                .values()
                .map(|watch| watch.board(home))
                .collect(),
            machine: Machine::of(home, self.settings.current(home).machine_caps().total),
            notes,
            shows_projects: self.scope == Some(None),
        }
    }

    async fn heal_and_wait(&mut self) {
        for (id, command_line) in self.healer.due(self.watches.values()) {
            let outcome = super::action::perform(command_line).await;
            self.healer.settle(&id, outcome);
        }
    }

    /// Nothing is left that a key could resume, answer or stop.
    fn is_finished(&self) -> bool {
        self.watches
            .values()
            .all(|watch| watch.status.is_finished())
    }

    /// Nothing more will happen unless a person acts.
    fn is_at_rest(&self) -> bool {
        let is_at_rest = |watch: &Watch| {
            (watch.state.ending.is_some() || watch.status == RunStatus::Crashed)
                && !self.healer.will_heal(watch)
        };
        self.watches.values().all(is_at_rest)
    }

    async fn print_changes(&mut self, interval: Duration, stays: bool) -> Result<()> {
        if !self.watches.is_empty() {
            ui::out(monitor::snapshot(&self.overview()) + "\n");
        }
        while stays || !self.is_at_rest() {
            self.heal_and_wait().await;
            tokio::time::sleep(interval).await;
            for (id, item) in self.refresh()? {
                if !ui::out(format!("{} {id} {}", text::clock_time(item.at), item.text)) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn print_summary(&mut self) {
        for watch in self.watches.values() {
            ui::out(format!(
                "\n{}",
                ui::summary::closing(&watch.state, watch.status, None)
            ));
        }
        let overview = self.overview();
        let gap = if overview.runs.is_empty() { "" } else { "\n" };
        ui::out(format!(
            "{gap}{}",
            overview
                .notes
                .iter()
                .cloned()
                .chain([overview.verdict()])
                .collect::<Vec<_>>()
                .join("\n")
        ));
    }

    fn exit(&self) -> Exit {
        let is_bad = |watch: &Watch| matches!(watch.status, RunStatus::Failed | RunStatus::Crashed);
        if self.watches.values().any(is_bad) || !self.damaged.is_empty() {
            Exit::Failed
        } else {
            Exit::Success
        }
    }
}
