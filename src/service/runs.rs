//! Finds stored runs, and tells which of them have a live engine.

use indexmap::IndexSet;

use super::Project;
use super::library::{Fetching, Library};
use crate::base::error::{Error, OnPath, Result};
use crate::base::lock::Lock;
use crate::base::text;
use crate::exec::keeper::{self, CallDir};
use crate::language::compile::Bindings;
use crate::language::plan::Plan;
use crate::loading::files::Files;
use crate::machine::Home;
use crate::model::{Record, RunStatus, UnitPath};
use crate::store::{CallState, RunRow, RunState, Store};

/// The runs of every project in one state folder.
pub struct Runs {
    pub home: Home,
    pub store: Store,
}

impl Runs {
    /// Makes the state folder and its journal if they are not there.
    pub fn open(home: &Home) -> Result<Self> {
        let home = home.clone().create()?;
        let store = Store::open(&home)?;
        Ok(Self { home, store })
    }

    /// The id of the run that the user means by an id, a unique prefix or a branch. With none, it
    /// is the project's latest.
    pub fn find(&self, project: &Project, written: Option<&str>) -> Result<String> {
        let Some(prefix) = written else {
            return self.latest(project);
        };
        let mut matches = self
            .store
            .runs_starting_with(prefix.trim_start_matches("flow/"))?;
        match matches.len() {
            0 => Err(self.unknown_run(project, prefix)?),
            1 if !prefix.is_empty() => Ok(matches.remove(0).id),
            _ => Err(Error::usage(format!("`{prefix}` may be more than one run"))
                .help(format!("it fits {}", list_runs(&matches)))),
        }
    }

    /// In one of flow's own worktrees, as after `flow open`, this is the run of that worktree.
    fn latest(&self, project: &Project) -> Result<String> {
        if let Some(run) = self.home.run_of_worktree(&project.root) {
            return Ok(run);
        }
        match self.store.runs(Some(&project.root), Some(1))?.pop() {
            Some(row) => Ok(row.id),
            None => Err(
                Error::usage(format!("there are no runs in {}", project.root.display()))
                    .help("`flow run` starts one; `flow list --all` shows other projects' runs"),
            ),
        }
    }

    /// The error suggests the ids that are nearest to the prefix, and of those the project's own
    /// first.
    fn unknown_run(&self, project: &Project, prefix: &str) -> Result<Error> {
        let mut nearest = self.store.runs(None, None)?;
        nearest.sort_by_cached_key(|row| {
            let start_of_id = text::head(&row.id, prefix.len());
            let distance = strsim::osa_distance(text::head(prefix, 20), start_of_id);
            (distance.min(3), row.project != project.root)
        });
        nearest.truncate(5);
        let help = if nearest.is_empty() {
            "there are no runs yet".to_owned()
        } else {
            format!("the nearest are {}", list_runs(&nearest))
        };
        Ok(Error::usage(format!("there is no run `{prefix}`")).help(help))
    }

    /// Whether an engine holds the run's lock.
    pub fn is_live(&self, run: &str) -> bool {
        Lock::is_held(&self.home.engine_lock(run))
    }

    /// Takes the lock that allows a process to write the run's events. Gives None if an engine
    /// holds it.
    pub async fn lock(&self, run: &str) -> Result<Option<Lock>> {
        let dir = self.home.run(run);
        std::fs::create_dir_all(&dir).on("make", &dir)?;
        let lock = Lock::take_unless_held(&self.home.engine_lock(run)).await?;
        if lock.is_some() {
            // Waiting orders were meant for an engine that is gone. An old `flow stop` must not
            // stop the next one.
            self.store.discard_orders(run)?;
        }
        Ok(lock)
    }

    /// Reads the run that [`find`](Self::find) finds, with its true status.
    pub fn load(&self, project: &Project, written: Option<&str>) -> Result<(RunState, RunStatus)> {
        let mut state = self.store.load(&self.find(project, written)?)?;
        let status = self.refresh(&mut state)?;
        Ok((state, status))
    }

    /// Applies the events that `state` lacks, and gives the run's true status.
    ///
    /// The journal alone cannot tell that status, since a crash leaves no event.
    pub fn refresh(&self, state: &mut RunState) -> Result<RunStatus> {
        self.refresh_with(state, |_, _| {})
    }

    /// Like [`refresh`](Self::refresh), and shows `observe` each event once it has been applied.
    pub fn refresh_with(
        &self,
        state: &mut RunState,
        mut observe: impl FnMut(&RunState, &Record),
    ) -> Result<RunStatus> {
        // The lock is tested before and after reading, so that a run which starts or ends meanwhile
        // is not called crashed.
        let was_live = self.is_live(&state.id);
        self.store.read(&state.id.clone(), state.seq, |record| {
            state.apply(&record);
            observe(state, &record);
        })?;
        if state.ending.is_some() || was_live || self.is_live(&state.id) {
            Ok(state.status())
        } else {
            Ok(RunStatus::Crashed)
        }
    }

    /// Gives a listed run its true status. The status is None if the run's summary cannot be read.
    pub fn with_status(&self, row: RunRow) -> Result<(RunRow, Option<RunStatus>)> {
        let stored_status = |row: &RunRow| row.summary.as_ref().map(|summary| summary.status);
        let has_no_ending = |row: &RunRow| {
            let summary = row.summary.as_ref();
            summary.is_some_and(|summary| summary.ended_at.is_none())
        };
        if !has_no_ending(&row) || self.is_live(&row.id) {
            let status = stored_status(&row);
            return Ok((row, status));
        }
        // The engine may have ended properly since the row was read, so the row is read again.
        let row = self.store.runs_starting_with(&row.id)?.pop().unwrap_or(row);
        let status = if has_no_ending(&row) {
            Some(RunStatus::Crashed)
        } else {
            stored_status(&row)
        };
        Ok((row, status))
    }

    pub fn with_statuses(&self, rows: Vec<RunRow>) -> Result<Vec<(RunRow, Option<RunStatus>)>> {
        rows.into_iter().map(|row| self.with_status(row)).collect()
    }

    /// Compiles the run's own copy of its workflow. Gives None if that no longer compiles.
    pub(super) async fn plan_of(&self, run: &str) -> Option<Plan> {
        let state = self.store.load_whole(run).ok()?;
        let spec = &state.run_spec;
        let mut library = Library::new(&self.home, &state.origin.project, Fetching::default());
        library.pins = spec.pins.clone();
        let mut files = Files::from_copy(spec.files.clone());
        let bindings = Bindings::of_stored_run(spec);
        library.compile(&spec.path, bindings, &mut files).await.0
    }

    /// Whether any keeper of the run is alive. This reads no events, so it works for a damaged run
    /// too.
    pub fn has_keepers(&self, run: &str) -> bool {
        let Ok(entries) = self.home.run(run).join("calls").read_dir() else {
            return false;
        };
        let mut dirs = entries.flatten().map(|entry| CallDir(entry.path()));
        dirs.any(|dir| dir.of_each_keeper().iter().any(keeper::is_running))
    }

    /// The calls whose keepers are alive, with or without an engine. Each comes with its keeper's
    /// folder.
    pub fn calls_with_keepers<'a>(&self, state: &'a RunState) -> Vec<(&'a CallState, CallDir)> {
        let mut found = Vec::new();
        for call in state.running_calls() {
            let call_dir = CallDir(self.home.call(&state.id, call.id));
            for dir in call_dir.of_each_keeper() {
                if keeper::is_running(&dir) {
                    found.push((call, dir));
                }
            }
        }
        found
    }
}

fn list_runs(rows: &[RunRow]) -> String {
    let describe = |row: &RunRow| match &row.summary {
        Some(summary) => format!("{} ({})", row.id, summary.workflow),
        None => row.id.clone(),
    };
    text::list(rows.iter().map(describe), 8)
}

/// The units that the user means by a phase's path: one, or one in each try and pass.
///
/// The list is empty for a phase of the workflow that has not started.
pub fn find_phase(state: &RunState, written: &str) -> Result<Vec<UnitPath>> {
    let names_unit = |path: &&UnitPath| {
        path.as_str() == written || (!path.is_repetition() && path.public() == written)
    };
    let units: Vec<_> = state.units.keys().filter(names_unit).cloned().collect();
    if !units.is_empty() {
        return Ok(units);
    }
    // The parts of a swarm are not units, so they are found through their calls.
    let call_paths = || state.calls.values().map(|call| &call.path);
    let parts: IndexSet<_> = call_paths()
        .filter(|path| path.as_str() == written || path.public() == written)
        .cloned()
        .collect();
    if !parts.is_empty() || state.phases.iter().any(|id| id == written) {
        return Ok(Vec::from_iter(parts));
    }
    let mut known = IndexSet::<String>::from_iter(state.phases.clone());
    known.extend(state.units.keys().chain(call_paths()).map(UnitPath::public));
    let help = text::suggest(written, known.iter().map(String::as_str));
    Err(Error::usage(format!("run {} has no phase `{written}`", state.id)).help(help))
}
