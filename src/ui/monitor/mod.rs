//! Draws the terminal monitor, and its plain snapshot, from the same lines.

mod pager;
mod rows;
mod screen;

use serde::Serialize;

use super::board::{Board, Machine};
use super::news::Item;
use crate::store::RunStatus;
use crate::text;
pub use pager::Pager;
pub use rows::Target;
pub use screen::{Focus, Prompt, Screen};

const SNAPSHOT_WIDTH: usize = 120;
const SNAPSHOT_ERRORS: usize = 5;
const SNAPSHOT_EVENTS: usize = 8;

#[derive(Serialize)]
pub struct Overview {
    pub runs: Vec<Board>,
    pub machine: Machine,
    /// What healing will do, and which runs cannot be read.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub shows_projects: bool,
}

impl Overview {
    fn count(&self, status: RunStatus) -> usize {
        self.runs.iter().filter(|run| run.status == status).count()
    }

    /// `2 running, 1 crashed`.
    fn tally(&self) -> Vec<(usize, RunStatus)> {
        use RunStatus::{Crashed, Failed, Running, Stopped, Succeeded, Waiting};
        let counts = [Running, Waiting, Crashed, Failed, Stopped, Succeeded]
            .map(|status| (self.count(status), status));
        counts.into_iter().filter(|(count, _)| *count > 0).collect()
    }

    fn has_all_crashed(&self) -> bool {
        !self.runs.is_empty() && self.count(RunStatus::Crashed) == self.runs.len()
    }

    /// How things stand, in a sentence.
    pub fn verdict(&self) -> String {
        let tally = self
            .tally()
            .iter()
            .map(|(count, status)| format!("{count} {status}"))
            .collect::<Vec<_>>()
            .join(", ");
        match self.runs.len() {
            0 => "No run is running, waiting or crashed. `flow list` shows the latest.".to_owned(),
            _ if self.has_all_crashed() => {
                "Every run has crashed. `flow resume RUN` goes on with one.".to_owned()
            }
            count => format!("{}: {tally}.", text::count(count, "run")),
        }
    }

    fn total_cost(&self) -> Option<f64> {
        self.runs
            .iter()
            .filter_map(|run| run.cost_usd)
            .reduce(|one, other| one + other)
    }

    /// The latest of every run's, oldest first.
    fn latest(&self, most: usize, items: impl Fn(&Board) -> &[Item]) -> Vec<(&Board, &Item)> {
        let mut all: Vec<_> = self
            .runs
            .iter()
            .flat_map(|run| items(run).iter().map(move |item| (run, item)))
            .collect();
        all.sort_by_key(|(_, item)| item.at);
        all.split_off(all.len().saturating_sub(most))
    }
}

pub fn snapshot(overview: &Overview) -> String {
    let mut lines = vec![rows::header(overview, 0)];
    lines.extend(rows::alerts(overview));
    lines.extend(
        rows::of_runs(overview, SNAPSHOT_WIDTH)
            .into_iter()
            .map(|row| row.line),
    );
    lines.extend(rows::errors(overview, SNAPSHOT_ERRORS, 40));
    lines.extend(rows::events(overview, SNAPSHOT_EVENTS, 40));
    lines
        .iter()
        .map(|line| line.to_string().trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}
