//! Holds the journal and the runs that have been opened. Requests come to it as jobs, since a run's state is not `Send`.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::cli::runs::Runs;
use crate::cli::watch::{Settings, Watch};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::keeper::{self, CallDir};
use crate::machine::Home;
use crate::store::{RunRow, RunStatus};
use crate::ui::board::Machine;
use crate::ui::{json, web};

const RUNS_KEPT_OPEN: usize = 6;
const RUNS_LISTED: u32 = 200;
const RUNS_FOR_HARNESSES: u32 = 20;

type Job = Box<dyn FnOnce(&mut Desk) + Send>;

pub struct Desk {
    runs: Runs,
    project: PathBuf,
    settings: Settings,
    /// The one that was last looked at comes last.
    watches: IndexMap<String, Watch>,
    /// By run, with the event that it was counted up to.
    harness_use: HashMap<String, (u64, web::HarnessUse)>,
}

#[derive(Clone)]
pub struct Handle(mpsc::UnboundedSender<Job>);

/// The future does the jobs, and must be polled for any request to be answered.
pub fn open(runs: Runs, project: PathBuf) -> (Handle, impl Future<Output = ()>) {
    let (sender, mut jobs) = mpsc::unbounded_channel::<Job>();
    let (settings, watches, harness_use) = Default::default();
    let mut desk = Desk {
        runs,
        project,
        settings,
        watches,
        harness_use,
    };
    (Handle(sender), async move {
        while let Some(job) = jobs.recv().await {
            job(&mut desk);
        }
    })
}

impl Handle {
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Desk) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = oneshot::channel();
        let _ = self
            .0
            .send(Box::new(move |desk| drop(sender.send(job(desk)))));
        answer
            .await
            .map_err(|_| Error::new("the server is ending"))?
    }

    /// Looks at a run as it now is.
    pub async fn look<T: Send + 'static>(
        &self,
        run: String,
        look: impl FnOnce(&Watch, &Home) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(move |desk| desk.watch(&run).and_then(|(watch, home)| look(watch, home)))
            .await
    }
}

impl Desk {
    fn watch(&mut self, written: &str) -> Result<(&Watch, &Home)> {
        let id = self.runs.find(Some(written))?;
        let watch = match self.watches.shift_remove(&id) {
            Some(mut watch) => watch.refresh(&self.runs).map(|_| watch)?,
            None => Watch::open(&self.runs, &id)?,
        };
        self.watches
            .drain(..self.watches.len().saturating_sub(RUNS_KEPT_OPEN - 1));
        Ok((self.watches.entry(id).or_insert(watch), &self.runs.home))
    }

    fn rows(&self, of_all: bool, most: u32) -> Result<Vec<(RunRow, Option<RunStatus>)>> {
        let rows = self
            .runs
            .store
            .runs(Some(&*self.project).filter(|_| !of_all), Some(most))?;
        rows.into_iter()
            .map(|row| self.runs.with_status(row))
            .collect()
    }

    /// As `flow list --json` prints them.
    pub fn list(&self, of_all: bool) -> Result<Value> {
        Ok(self
            .rows(of_all, RUNS_LISTED)?
            .iter()
            .map(|(row, status)| json::row(row, *status))
            .collect())
    }

    fn machine(&mut self) -> Machine {
        Machine::of(
            &self.runs.home,
            self.settings.current(&self.runs.home).machine_caps().total,
        )
    }

    pub fn surroundings(&mut self) -> Value {
        json!({ "project": self.project.to_string_lossy(), "machine": self.machine() })
    }

    pub fn harnesses(&mut self) -> Result<Vec<web::HarnessCard>> {
        let (mut uses, mut before) = (Vec::new(), std::mem::take(&mut self.harness_use));
        for (row, _) in self.rows(false, RUNS_FOR_HARNESSES)?.into_iter().rev() {
            let seq = self.runs.store.last_seq(&row.id)?;
            let known = before
                .remove(&row.id)
                .filter(|(then, _)| *then == seq)
                .map(|(_, known)| known);
            let known = known.or_else(|| {
                self.watch(&row.id)
                    .ok()
                    .map(|(watch, _)| web::HarnessUse::of(&watch.state))
            });
            uses.extend(known.clone());
            self.harness_use
                .extend(known.map(|known| (row.id, (seq, known))));
        }
        let machine = self.machine();
        Ok(web::harnesses(
            self.settings.current(&self.runs.home),
            &machine,
            &uses,
        ))
    }

    /// Changes whenever a page has something new to show, and costs little while none has.
    pub fn pulse(&mut self, run: Option<&str>) -> Result<Digest> {
        let unfinished = self.runs.store.unfinished_runs()?;
        let alive: Vec<_> = unfinished
            .iter()
            .map(|row| self.runs.is_live(&row.id))
            .collect();
        let (version, machine) = (self.runs.store.version()?, self.machine());
        let output = run
            .and_then(|run| self.watch(run).ok())
            .map(|(watch, home)| {
                let dirs = watch
                    .state
                    .running_calls()
                    .map(|call| CallDir(home.call(&watch.state.id, call.id)));
                dirs.map(|dir| {
                    (
                        dir.last_output_at(),
                        dir.happening(),
                        keeper::is_running(&dir),
                    )
                })
                .collect::<Vec<_>>()
            });
        // A call's health changes with its silence, which nothing else tells of.
        let half_minute = output
            .as_ref()
            .filter(|calls| !calls.is_empty())
            .map(|_| jiff::Timestamp::now().as_second() / 30);
        Ok(Digest::of(&(version, alive, machine, output, half_minute)))
    }
}
