//! All the data that the monitor shows at one moment.

use serde::Serialize;

use crate::base::text;
use crate::model::RunStatus::{self, Crashed, Failed, Running, Stopped, Succeeded, Waiting};
use crate::view::board::{Board, Machine};

/// The runs that are being watched, and the machine. `flow monitor --json` prints it as it is.
#[derive(Serialize)]
pub struct Overview {
    pub runs: Vec<Board>,
    pub machine: Machine,
    /// Lines that say what healing will do, and which runs cannot be read.
    pub notes: Vec<String>,
    /// Whether the runs may be of several projects, so that each must name its own.
    #[serde(skip)]
    pub shows_projects: bool,
}

impl Overview {
    /// Each status that some run has, with the number of runs that have it.
    pub(super) fn status_counts(&self) -> Vec<(RunStatus, usize)> {
        let mut counts = Vec::new();
        for status in [Running, Waiting, Crashed, Failed, Stopped, Succeeded] {
            let count = self.runs.iter().filter(|run| run.status == status).count();
            if count > 0 {
                counts.push((status, count));
            }
        }
        counts
    }

    pub(super) fn every_run_has_crashed(&self) -> bool {
        !self.runs.is_empty() && self.runs.iter().all(|run| run.status == Crashed)
    }

    /// A sentence that sums up the runs, such as `3 runs: 2 running, 1 crashed.`
    pub fn verdict(&self) -> String {
        if self.runs.is_empty() {
            return "No run is running, waiting or crashed. `flow list` shows the latest."
                .to_owned();
        }
        if self.every_run_has_crashed() {
            return "Every run has crashed. `flow resume RUN` goes on with one.".to_owned();
        }
        let counts: Vec<_> = self
            .status_counts()
            .iter()
            .map(|(status, count)| format!("{count} {status}"))
            .collect();
        let runs = text::count(self.runs.len(), "run");
        format!("{runs}: {}.", counts.join(", "))
    }
}
