//! The pages that draw on many runs. Each remembers what it has worked out of a run, so that the
//! run is read again only when it has changed.

use std::collections::HashMap;

use indexmap::IndexSet;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::RunReader;
use crate::base::error::Result;
use crate::store::RunRow;
use crate::view::json;
use crate::view::pages::{self, Concern, HarnessCard, HarnessUse, ListedRun, RunFilter, RunList};

const LATEST_RUNS: u32 = 200;
/// How many of the latest runs the page of harnesses draws its figures from.
const RUNS_FOR_HARNESSES: usize = 20;
/// For how long after its end a run may still need a person.
const CONCERNS_LAST: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Default)]
pub struct Remembered {
    is_mocked: HashMap<String, bool>,
    harness_use: HashMap<String, AsOfEvent<HarnessUse>>,
    /// Only of runs that have no engine.
    concerns: HashMap<String, AsOfEvent<Vec<Concern>>>,
}

/// What was worked out of a run when `seq` was its last event.
struct AsOfEvent<T> {
    seq: u64,
    value: T,
}

impl RunReader {
    fn rows(&self, of_all_projects: bool, limit: Option<u32>) -> Result<Vec<RunRow>> {
        let project = (!of_all_projects).then_some(self.project.root.as_path());
        self.runs.store.runs(project, limit)
    }

    /// The latest runs, as `flow list --json` prints them.
    pub fn list_as_json(&self, of_all_projects: bool) -> Result<Value> {
        let rows = self.rows(of_all_projects, Some(LATEST_RUNS))?;
        let rows = self.runs.with_statuses(rows)?.into_iter();
        Ok(rows.map(|(row, status)| json::row(&row, status)).collect())
    }

    pub fn list(&mut self, of_all_projects: bool, filter: &RunFilter) -> Result<RunList> {
        let rows = self.runs.with_statuses(self.rows(of_all_projects, None)?)?;
        let mut runs = Vec::new();
        for (row, status) in rows.iter().rev() {
            runs.push(ListedRun::of(row, *status, self.is_mocked(&row.id)));
        }
        Ok(pages::run_list(runs, filter))
    }

    /// A run whose first event cannot be read counts as a real one.
    fn is_mocked(&mut self, run: &str) -> bool {
        let known = self.remembered.is_mocked.entry(run.to_owned());
        *known.or_insert_with(|| self.runs.store.is_mocked(run).unwrap_or(false))
    }

    /// Those of every project, most urgent first. A damaged run is left out, and the list shows it.
    pub(super) fn concerns(&mut self) -> Result<Vec<Concern>> {
        let is_recent = |row: &RunRow| {
            let ended_at = row.summary.as_ref().and_then(|summary| summary.ended_at);
            ended_at.is_some_and(|at| Timestamp::now().duration_since(at) < CONCERNS_LAST)
        };
        let recent = self
            .rows(true, Some(LATEST_RUNS))?
            .into_iter()
            .filter(is_recent);
        let rows = self.runs.store.unfinished_runs()?.into_iter().chain(recent);
        let ids = IndexSet::<_>::from_iter(rows.map(|row| row.id));
        let mut known = std::mem::take(&mut self.remembered.concerns);
        let mut all = Vec::new();
        for id in ids {
            if self.runs.is_live(&id) {
                if let Ok((watch, _)) = self.watch(&id) {
                    all.extend(pages::concerns(&watch.state, watch.status));
                }
            } else if let Ok(of_run) = self.concerns_without_engine(&id, known.remove(&id)) {
                all.extend(of_run.value.iter().cloned());
                self.remembered.concerns.insert(id, of_run);
            }
        }
        all.sort_by_key(|concern| concern.kind);
        Ok(all)
    }

    fn concerns_without_engine(
        &self,
        run: &str,
        known: Option<AsOfEvent<Vec<Concern>>>,
    ) -> Result<AsOfEvent<Vec<Concern>>> {
        let last_seq = self.runs.store.last_seq(run)?;
        if let Some(known) = known.filter(|known| known.seq == last_seq) {
            return Ok(known);
        }
        let (state, status) = self.runs.load(&self.project, Some(run))?;
        Ok(AsOfEvent {
            seq: state.seq,
            value: pages::concerns(&state, status),
        })
    }

    pub fn harnesses(&mut self) -> Result<Vec<HarnessCard>> {
        let uses = self.harness_use_of_latest_runs()?;
        let home = &self.runs.home;
        let machine = self.config.machine(home);
        Ok(pages::harnesses(self.config.current(home), &machine, &uses))
    }

    /// Oldest first. Mocked runs and damaged ones are left out.
    fn harness_use_of_latest_runs(&mut self) -> Result<Vec<HarnessUse>> {
        let mut rows = self.rows(false, Some(LATEST_RUNS))?;
        rows.retain(|row| !self.is_mocked(&row.id));
        rows.truncate(RUNS_FOR_HARNESSES);
        let mut known = std::mem::take(&mut self.remembered.harness_use);
        let mut uses = Vec::new();
        for row in rows.into_iter().rev() {
            let seq = self.runs.store.last_seq(&row.id)?;
            let value = match known.remove(&row.id) {
                Some(known) if known.seq == seq => known.value,
                _ => match self.watch(&row.id) {
                    Ok((watch, _)) => HarnessUse::of(&watch.state),
                    Err(_) => continue,
                },
            };
            uses.push(value.clone());
            self.remembered
                .harness_use
                .insert(row.id, AsOfEvent { seq, value });
        }
        Ok(uses)
    }
}
