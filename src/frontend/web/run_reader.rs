//! Reads runs for the cockpit's pages, and keeps the last few in memory.
//!
//! axum's handlers must be `Send`, and a run's state is not. So one task owns the states, and
//! handlers send it closures.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::exec::keeper::{self, CallDir};
use crate::machine::Home;
use crate::service::watch::{Watch, WatchedConfig};
use crate::service::{Project, Runs};
use crate::view::board::Machine;
use crate::view::json;
use crate::view::pages::{self, HarnessCard, HarnessUse};

const RUNS_KEPT_IN_MEMORY: usize = 6;
const RUNS_LISTED: u32 = 200;
/// How many of the latest runs the page of harnesses draws its figures from.
const RUNS_FOR_HARNESSES: u32 = 20;

type Read = Box<dyn FnOnce(&mut RunReader) + Send>;

pub struct RunReader {
    runs: Runs,
    project: Project,
    config: WatchedConfig,
    /// The run that was read most recently comes last.
    watches: IndexMap<String, Watch>,
    harness_use_by_run: HashMap<String, CountedUse>,
}

struct CountedUse {
    /// The run's last event when it was counted.
    seq: u64,
    harness_use: HarnessUse,
}

/// What every page shows around its own content.
#[derive(Serialize)]
pub struct Surroundings {
    project: String,
    machine: Machine,
}

/// How a handler reaches the [`RunReader`].
#[derive(Clone)]
pub struct ReaderHandle(mpsc::UnboundedSender<Read>);

/// The future does the reading, so it must be polled for any request to be answered.
pub fn start(runs: Runs, project: Project) -> (ReaderHandle, impl Future<Output = ()>) {
    let (sender, mut reads) = mpsc::unbounded_channel::<Read>();
    let mut reader = RunReader {
        runs,
        project,
        config: WatchedConfig::default(),
        watches: IndexMap::new(),
        harness_use_by_run: HashMap::new(),
    };
    let answer_reads = async move {
        while let Some(read) = reads.recv().await {
            read(&mut reader);
        }
    };
    (ReaderHandle(sender), answer_reads)
}

impl ReaderHandle {
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut RunReader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        let read_and_reply: Read = Box::new(move |reader| {
            let _ = sender.send(read(reader));
        });
        let _ = self.0.send(read_and_reply);
        result
            .await
            .map_err(|_| Error::new("the server is ending"))?
    }

    /// Reads one run, once it has been brought up to date.
    pub async fn read_run<T: Send + 'static>(
        &self,
        run: String,
        read: impl FnOnce(&Watch, &Home) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read(move |reader| {
            let (watch, home) = reader.watch(&run)?;
            read(watch, home)
        })
        .await
    }
}

impl RunReader {
    fn watch(&mut self, written: &str) -> Result<(&Watch, &Home)> {
        let id = self.runs.find(&self.project, Some(written))?;
        let watch = match self.watches.shift_remove(&id) {
            Some(mut watch) => {
                watch.refresh(&self.runs)?;
                watch
            }
            None => Watch::open(&self.runs, &id)?,
        };
        if self.watches.len() >= RUNS_KEPT_IN_MEMORY {
            self.watches.shift_remove_index(0);
        }
        Ok((self.watches.entry(id).or_insert(watch), &self.runs.home))
    }

    /// The latest runs, as `flow list --json` prints them.
    pub fn list(&self, of_all_projects: bool) -> Result<Value> {
        let project = (!of_all_projects).then_some(self.project.root.as_path());
        let rows = self.runs.store.runs(project, Some(RUNS_LISTED))?;
        let rows = self.runs.with_statuses(rows)?.into_iter();
        Ok(rows.map(|(row, status)| json::row(&row, status)).collect())
    }

    pub fn surroundings(&mut self) -> Surroundings {
        Surroundings {
            project: self.project.root.to_string_lossy().into_owned(),
            machine: self.config.machine(&self.runs.home),
        }
    }

    pub fn harnesses(&mut self) -> Result<Vec<HarnessCard>> {
        let uses = self.harness_use_of_latest_runs()?;
        let home = &self.runs.home;
        let machine = self.config.machine(home);
        Ok(pages::harnesses(self.config.current(home), &machine, &uses))
    }

    /// Oldest first. A run is counted again only if it has new events, and a damaged run is left
    /// out.
    fn harness_use_of_latest_runs(&mut self) -> Result<Vec<HarnessUse>> {
        let project = Some(self.project.root.as_path());
        let rows = self.runs.store.runs(project, Some(RUNS_FOR_HARNESSES))?;
        let mut counted_before = std::mem::take(&mut self.harness_use_by_run);
        let mut uses = Vec::new();
        for row in rows.into_iter().rev() {
            let seq = self.runs.store.last_seq(&row.id)?;
            let harness_use = match counted_before.remove(&row.id) {
                Some(counted) if counted.seq == seq => counted.harness_use,
                _ => match self.watch(&row.id) {
                    Ok((watch, _)) => HarnessUse::of(&watch.state),
                    Err(_) => continue,
                },
            };
            uses.push(harness_use.clone());
            let counted = CountedUse { seq, harness_use };
            self.harness_use_by_run.insert(row.id, counted);
        }
        Ok(uses)
    }

    /// A digest that changes whenever a page has something new to show. It costs little while
    /// nothing changes.
    ///
    /// `shown_run` is the run on the page, whose calls' output counts too.
    pub fn digest_of_present_state(&mut self, shown_run: Option<&str>) -> Result<Digest> {
        let unfinished_runs = self.runs.store.unfinished_runs()?;
        let live_engines: Vec<bool> = unfinished_runs
            .iter()
            .map(|row| self.runs.is_live(&row.id))
            .collect();
        let journal_version = self.runs.store.version()?;
        let machine = self.config.machine(&self.runs.home);
        let mut running_calls = Vec::new();
        let mut task_folder_times = Vec::new();
        if let Some(Ok((watch, home))) = shown_run.map(|run| self.watch(run)) {
            task_folder_times = watch.task_folder_times();
            for call in watch.state.running_calls() {
                let dir = CallDir(home.call(&watch.state.id, call.id));
                let is_running = keeper::is_running(&dir);
                running_calls.push((dir.last_output_at(), dir.current_status(), is_running));
            }
        }
        // A call that stays silent is shown as less healthy, and only the clock tells of that.
        let half_minute =
            (!running_calls.is_empty()).then(|| jiff::Timestamp::now().as_second() / 30);
        Ok(Digest::of(&(
            journal_version,
            live_engines,
            machine,
            running_calls,
            task_folder_times,
            half_minute,
        )))
    }
}
