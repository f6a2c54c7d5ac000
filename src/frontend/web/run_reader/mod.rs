//! Reads runs for the cockpit's pages, and keeps the last few in memory.
//!
//! axum's handlers must be `Send`, and a run's state is not. So one task owns the states, and
//! handlers send it closures.

mod across_runs;

use indexmap::IndexMap;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::exec::keeper::{self, CallDir};
use crate::machine::Home;
use crate::service::watch::{Watch, WatchedConfig, all_messages};
use crate::service::{Project, Runs};
use crate::view::board::Machine;
use crate::view::feed::FeedItem;
use crate::view::pages::{Concern, Page};
use crate::view::project_name;
use across_runs::Remembered;

/// Runs that have an engine are kept besides these, since their questions are looked for often.
const RUNS_KEPT_IN_MEMORY: usize = 6;
const MESSAGES_ON_A_PAGE: usize = 200;

type Read = Box<dyn FnOnce(&mut RunReader) + Send>;

pub struct RunReader {
    runs: Runs,
    project: Project,
    config: WatchedConfig,
    /// The run that was read most recently comes last.
    watches: IndexMap<String, Watch>,
    remembered: Remembered,
}

/// What every page shows around its own content.
#[derive(Serialize)]
pub struct Surroundings {
    project: String,
    project_name: String,
    machine: Machine,
    concerns: Vec<Concern>,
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
        remembered: Remembered::default(),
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
        let without_engine = self.watches.keys().filter(|id| !self.runs.is_live(id));
        let without_engine = Vec::from_iter(without_engine.cloned());
        for id in without_engine.iter().rev().skip(RUNS_KEPT_IN_MEMORY - 1) {
            self.watches.shift_remove(id);
        }
        Ok((self.watches.entry(id).or_insert(watch), &self.runs.home))
    }

    pub fn surroundings(&mut self) -> Result<Surroundings> {
        Ok(Surroundings {
            project: self.project.root.to_string_lossy().into_owned(),
            project_name: project_name(&self.project.root),
            machine: self.config.machine(&self.runs.home),
            concerns: self.concerns()?,
        })
    }

    /// Page 0 holds the latest of the run's messages.
    pub fn messages(&self, run: &str, page: usize) -> Result<Page<FeedItem>> {
        let id = self.runs.find(&self.project, Some(run))?;
        Ok(Page::from_end(
            all_messages(&self.runs, &id)?,
            MESSAGES_ON_A_PAGE,
            page,
        ))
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
