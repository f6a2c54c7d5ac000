//! The folder of an eval, which is a state folder of its own. So its runs are in no list of the
//! user's, though they share the machine's caps and cool-downs.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::digest::Digest;
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::{remove_all, replace_file};
use crate::base::lock::Lock;
use crate::base::text;
use crate::machine::Home;
use crate::model::eval::{Eval, VERSION};
use crate::service::Runs;
use crate::service::start::new_run_id;
use crate::view::eval::{EvalResults, Unfinished};

/// No run's id has a dash, so none starts like this.
const ID_PREFIX: &str = "eval-";

/// Whether the user means an eval by this id or prefix, and not a run.
pub fn is_eval_id(written: &str) -> bool {
    written.starts_with(ID_PREFIX)
}

pub(super) fn new_eval_id() -> String {
    format!("{ID_PREFIX}{}", new_run_id())
}

pub struct EvalFolder {
    pub id: String,
    pub home: Home,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl EvalFolder {
    pub(super) fn new(machine: &Home, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            home: machine.of_eval(id),
        }
    }

    /// The evals of every project.
    pub fn all(machine: &Home) -> Vec<Self> {
        let entries = machine.evals().read_dir().into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let folders = ids
            .filter(|id| is_eval_id(id))
            .map(|id| Self::new(machine, &id));
        folders.filter(|folder| folder.record().exists()).collect()
    }

    /// The eval that the user means by an id or a unique prefix.
    pub fn find(machine: &Home, written: &str) -> Result<Self> {
        let mut folders = Self::all(machine);
        let known = text::list(folders.iter().map(|folder| &folder.id), 8);
        folders.retain(|folder| folder.id.starts_with(written));
        let problem = match folders.len() {
            1 => return Ok(folders.remove(0)),
            0 if known.is_empty() => return Err(Error::usage("there are no evals yet")),
            0 => format!("there is no eval `{written}`"),
            _ => format!("`{written}` may be more than one eval"),
        };
        Err(Error::usage(problem).help(format!("there are {known}")))
    }

    fn record(&self) -> PathBuf {
        self.home.dir.join("eval.json")
    }

    pub fn load(&self) -> Result<Eval> {
        let path = self.record();
        let json = std::fs::read(&path).on("read", &path)?;
        let damaged = |why: &dyn std::fmt::Display| {
            Error::new(format!("{} is damaged: {why}", self.id))
                .help(format!("`flow cleanup {} --force` forgets it", self.id))
        };
        let Versioned { version } = serde_json::from_slice(&json).map_err(|it| damaged(&it))?;
        if version > VERSION {
            let message = format!(
                "{} has format version {version}, and this flow reads up to {VERSION}",
                self.id
            );
            return Err(Error::usage(message).help("it was written by a newer flow: upgrade"));
        }
        let eval: Eval = serde_json::from_slice(&json).map_err(|it| damaged(&it))?;
        if !eval.is_whole() {
            return Err(damaged(&"it lacks a task or a workflow"));
        }
        Ok(eval)
    }

    pub(super) fn save(&self, eval: &Eval) -> Result<()> {
        let path = self.record();
        let json =
            serde_json::to_vec(eval).map_err(|it| Error::caused_by("cannot store the eval", it))?;
        replace_file(&path, &json, true).on("write", &path)
    }

    fn lock_file(&self) -> PathBuf {
        self.home.dir.join("lock")
    }

    /// Makes the folder if it is new. Only the holder of the lock writes in it.
    pub(super) async fn lock(&mut self) -> Result<Lock> {
        self.home = self.home.clone().create()?;
        let lock = Lock::take_unless_held(&self.lock_file()).await?;
        lock.ok_or_else(|| Error::usage(format!("{} is already running", self.id)))
    }

    pub fn is_live(&self) -> bool {
        Lock::is_held(&self.lock_file())
    }

    /// Whether it is live, or a call has outlived the process that ran it.
    pub fn has_processes(&self) -> bool {
        let has_keepers = |runs: Runs| {
            let rows = runs.store.unfinished_runs().unwrap_or_default();
            rows.iter().any(|row| runs.has_keepers(&row.id))
        };
        self.is_live() || Runs::open(&self.home).is_ok_and(has_keepers)
    }

    /// Its results so far.
    pub fn results(&self) -> Result<EvalResults> {
        let unfinished = Unfinished {
            is_live: self.is_live(),
            ..Unfinished::default()
        };
        Ok(EvalResults::of(&self.load()?, &self.home.dir, unfinished))
    }

    pub fn remove(&self) -> Result<()> {
        remove_state_folder(&self.home)
    }
}

fn remove_state_folder(home: &Home) -> Result<()> {
    for dir in [home.worktrees(), home.dir.clone()] {
        remove_all(&dir).on("remove", &dir)?;
    }
    Ok(())
}

/// A state folder that is removed when this is dropped.
pub(super) struct ScratchFolder {
    pub home: Home,
    _lock: Lock,
}

impl ScratchFolder {
    /// Each project has one, so that what a killed process left is removed by the next.
    pub fn for_mining(machine: &Home, project: &Path) -> Result<Self> {
        let name = format!("mining-{}", Digest::of(&project.to_string_lossy()).as_str());
        let home = machine.clone().create()?.of_eval(&name).create()?;
        let is_busy = || Error::usage("this project is already being mined");
        let lock = Lock::try_take(&home.dir.with_extension("lock"))?.ok_or_else(is_busy)?;
        remove_state_folder(&home)?;
        Ok(Self {
            home: home.create()?,
            _lock: lock,
        })
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        let _ = remove_state_folder(&self.home);
    }
}
