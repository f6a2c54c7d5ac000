//! Finds stored runs, and tells which are alive.

use super::locate;
use crate::error::{Error, OnPath, Result};
use crate::keeper::{self, CallDir};
use crate::machine::{Home, Lock};
use crate::store::{CallState, Record, RunRow, RunState, RunStatus, Store, UnitPath};
use crate::text;

#[derive(clap::Args)]
pub struct RunArg {
    /// A run's id, or a unique prefix of it [default: this project's latest run]
    pub run: Option<String>,
}

pub struct Runs {
    pub home: Home,
    pub store: Store,
}

impl Runs {
    pub fn open() -> Result<Self> {
        let home = Home::locate()?.create()?;
        Ok(Self {
            store: Store::open(&home)?,
            home,
        })
    }

    pub fn find(&self, written: Option<&str>) -> Result<String> {
        let project = locate::project()?;
        let Some(prefix) = written else {
            let latest = self
                .store
                .runs(Some(&project), Some(1))?
                .pop()
                .map(|row| row.id);
            return latest.ok_or_else(|| {
                Error::usage(format!("there are no runs in {}", project.display()))
                    .help("`flow run` starts one; `flow list --all` shows other projects' runs")
            });
        };
        let describe = |rows: &[RunRow]| {
            let name = |row: &RunRow| {
                row.summary.as_ref().map_or(row.id.clone(), |summary| {
                    format!("{} ({})", row.id, summary.workflow)
                })
            };
            text::list(rows.iter().map(name), 8)
        };
        let mut matches = self
            .store
            .runs_starting_with(prefix.trim_start_matches("flow/"))?;
        match matches.len() {
            1 if !prefix.is_empty() => return Ok(matches.remove(0).id),
            0 => {}
            _ => {
                return Err(Error::usage(format!("`{prefix}` may be more than one run"))
                    .help(format!("it fits {}", describe(&matches))));
            }
        }
        let mut near = self.store.runs(None, None)?;
        near.sort_by_cached_key(|row| {
            (
                strsim::osa_distance(text::head(prefix, 20), text::head(&row.id, prefix.len()))
                    .min(3),
                row.project != project,
            )
        });
        near.truncate(5);
        let help = if near.is_empty() {
            "there are no runs yet".to_owned()
        } else {
            format!("the nearest are {}", describe(&near))
        };
        Err(Error::usage(format!("there is no run `{prefix}`")).help(help))
    }

    pub fn is_live(&self, run: &str) -> bool {
        Lock::is_held(&self.home.engine_lock(run))
    }

    /// None if an engine has it.
    pub async fn lock(&self, run: &str) -> Result<Option<Lock>> {
        let dir = self.home.run(run);
        std::fs::create_dir_all(&dir).on("make", &dir)?;
        let lock = Lock::take_unless_held(&self.home.engine_lock(run)).await?;
        if lock.is_some() {
            // These were meant for an engine that is gone.
            self.store.take_orders(run)?;
        }
        Ok(lock)
    }

    pub fn load(&self, written: Option<&str>) -> Result<(RunState, RunStatus)> {
        let mut state = self.store.load(&self.find(written)?)?;
        let status = self.refresh(&mut state)?;
        Ok((state, status))
    }

    /// Reads new events, and gives the run's true status.
    pub fn refresh(&self, state: &mut RunState) -> Result<RunStatus> {
        self.refresh_with(state, |_, _| {})
    }

    /// `observe` sees each event once it has been applied.
    pub fn refresh_with(
        &self,
        state: &mut RunState,
        mut observe: impl FnMut(&RunState, &Record),
    ) -> Result<RunStatus> {
        // The lock is looked at on both sides of reading, so that a run which starts or ends meanwhile is not called crashed.
        let was_live = self.is_live(&state.id);
        self.store.read(&state.id.clone(), state.seq, |record| {
            state.apply(&record);
            observe(state, &record);
        })?;
        Ok(
            if state.ending.is_some() || was_live || self.is_live(&state.id) {
                state.status()
            } else {
                RunStatus::Crashed
            },
        )
    }

    /// None for a run whose row cannot be read.
    pub fn with_status(&self, row: RunRow) -> Result<(RunRow, Option<RunStatus>)> {
        let is_open = |row: &RunRow| {
            row.summary
                .as_ref()
                .is_some_and(|summary| summary.ended_at.is_none())
        };
        if !is_open(&row) || self.is_live(&row.id) {
            let status = row.summary.as_ref().map(|summary| summary.status);
            return Ok((row, status));
        }
        let row = self.store.runs_starting_with(&row.id)?.pop().unwrap_or(row);
        let status = if is_open(&row) {
            Some(RunStatus::Crashed)
        } else {
            row.summary.as_ref().map(|summary| summary.status)
        };
        Ok((row, status))
    }

    /// Goes by the files alone, so that it holds for a damaged run too.
    pub fn has_keepers(&self, run: &str) -> bool {
        let mut dirs = self
            .home
            .run(run)
            .join("calls")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| CallDir(entry.path()));
        dirs.any(|dir| keeper::is_running(&dir) || keeper::is_running(&dir.setup()))
    }

    /// The calls whose keepers are alive, with or without an engine.
    pub fn kept_calls<'a>(&self, state: &'a RunState) -> Vec<(&'a CallState, CallDir)> {
        let dirs = |call: &'a CallState| {
            let dir = CallDir(self.home.call(&state.id, call.id));
            [(call, dir.setup()), (call, dir)]
        };
        state
            .running_calls()
            .flat_map(dirs)
            .filter(|(_, dir)| keeper::is_running(dir))
            .collect()
    }
}

/// The units that a path on the command line names: one, or one in each try and pass.
pub fn find_phase(state: &RunState, written: &str) -> Result<Vec<UnitPath>> {
    let is_named = |path: &&UnitPath| {
        path.as_str() == written || (!path.is_repetition() && path.public() == written)
    };
    let mut found: Vec<_> = state.units.keys().filter(is_named).cloned().collect();
    if found.is_empty() {
        // The parts of a swarm are no units, and are known by their calls.
        let parts = state
            .calls
            .values()
            .map(|call| &call.path)
            .filter(|path| path.as_str() == written || path.public() == written);
        found.extend(parts.cloned().collect::<indexmap::IndexSet<_>>());
    }
    if found.is_empty() && !state.phases.iter().any(|id| id == written) {
        let known: indexmap::IndexSet<_> = state
            .phases
            .iter()
            .cloned()
            .chain(
                state
                    .units
                    .keys()
                    .chain(state.calls.values().map(|call| &call.path))
                    .map(UnitPath::public),
            )
            .collect();
        let help = text::suggest(written, known.iter().map(String::as_str));
        return Err(Error::usage(format!("run {} has no phase `{written}`", state.id)).help(help));
    }
    Ok(found)
}
