//! The runs that the monitor shows. A run that has ended stays among them, so that its ending is
//! seen.

use std::path::PathBuf;

use indexmap::IndexMap;
use jiff::Timestamp;

use crate::base::error::Result;
use crate::base::text;
use crate::machine::Home;
use crate::model::RunStatus;
use crate::service::Runs;
use crate::service::watch::Watch;

#[derive(PartialEq)]
pub enum Scope {
    OneRun(String),
    /// The unfinished runs of the project with this root, including those that start later.
    Project(PathBuf),
    AllProjects,
}

pub struct WatchedRuns {
    runs: Runs,
    pub scope: Scope,
    watches: IndexMap<String, Watch>,
    /// By run, why its events cannot be read.
    damaged: IndexMap<String, String>,
}

/// Something that has happened in a run, in one line.
pub struct RunNews {
    pub run: String,
    pub at: Timestamp,
    pub text: String,
}

impl RunNews {
    fn now(run: &str, text: String) -> Self {
        Self {
            run: run.to_owned(),
            at: Timestamp::now(),
            text,
        }
    }
}

impl WatchedRuns {
    pub fn open(runs: Runs, scope: Scope) -> Result<Self> {
        let mut watches = IndexMap::new();
        if let Scope::OneRun(id) = &scope {
            watches.insert(id.clone(), Watch::open(&runs, id)?);
        }
        let mut watched = Self {
            runs,
            scope,
            watches,
            damaged: IndexMap::new(),
        };
        watched.refresh()?;
        Ok(watched)
    }

    pub fn home(&self) -> &Home {
        &self.runs.home
    }

    pub fn get(&self, run: &str) -> Option<&Watch> {
        self.watches.get(run)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Watch> {
        self.watches.values()
    }

    pub fn why_damaged(&self) -> impl Iterator<Item = &String> {
        self.damaged.values()
    }

    /// Takes in new runs and new events, and gives the news in them.
    pub fn refresh(&mut self) -> Result<Vec<RunNews>> {
        let mut news = self.watch_new_runs()?;
        for (id, watch) in &mut self.watches {
            let status_before = watch.status;
            match watch.refresh(&self.runs) {
                Ok(items) => news.extend(items.into_iter().map(|item| RunNews {
                    run: id.clone(),
                    at: item.at,
                    text: item.text,
                })),
                Err(error) => {
                    self.damaged.insert(id.clone(), error.message);
                }
            }
            // A crash leaves no event, so its news is made here.
            if watch.status == RunStatus::Crashed && status_before != RunStatus::Crashed {
                let text = "crashed: its engine ended without warning".to_owned();
                news.push(RunNews::now(id, text));
            }
        }
        self.watches.retain(|id, _| !self.damaged.contains_key(id));
        Ok(news)
    }

    fn watch_new_runs(&mut self) -> Result<Vec<RunNews>> {
        let only_project = match &self.scope {
            Scope::OneRun(_) => return Ok(Vec::new()),
            Scope::Project(root) => Some(root),
            Scope::AllProjects => None,
        };
        let mut news = Vec::new();
        let oldest_first = self.runs.store.unfinished_runs()?.into_iter().rev();
        for row in oldest_first {
            let is_known = self.watches.contains_key(&row.id) || self.damaged.contains_key(&row.id);
            if is_known || only_project.is_some_and(|root| *root != row.project) {
                continue;
            }
            match Watch::open(&self.runs, &row.id) {
                Ok(watch) => {
                    let workflow = text::headline(&watch.state.origin.workflow, 60);
                    let text = format!("{workflow} is {}", watch.status);
                    news.push(RunNews::now(&row.id, text));
                    self.watches.insert(row.id, watch);
                }
                Err(error) => {
                    self.damaged.insert(row.id, error.message);
                }
            }
        }
        Ok(news)
    }
}
