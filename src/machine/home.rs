//! Where things are in the state folder.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::warm::{self, WarmWorktrees};
use crate::base::digest::Digest;
use crate::base::error::{Error, OnPath, Result};
use crate::base::text;

/// The folder in the state folder that caches fetched workflows. Each folder in it is named by its
/// commit.
pub const FETCHED: &str = "fetched-workflows";

/// The state folder, in which flow keeps the journal, the files of each run, and worktrees.
#[derive(Clone, Debug)]
pub struct Home {
    pub dir: PathBuf,
    /// Where the user's config file is, or would be.
    pub config_path: PathBuf,
    /// For the folder of a `flow runner` or of an eval: the machine's state folder, whose slots and
    /// cool-downs it shares.
    pub shared: Option<PathBuf>,
    /// Where new worktrees go, if that is not inside the state folder.
    pub outside_worktrees: Option<PathBuf>,
}

/// A folder outside the state folder `dir` for its worktrees, if it needs one.
///
/// Some build tools, such as node-gyp, fail in a path that has a space, as the default state folder
/// has on macOS. Only a state folder at or below the default one gets another place: a folder that
/// the user chose keeps its worktrees.
fn outside_worktrees(dir: &Path) -> Option<PathBuf> {
    let dir = real_path(dir);
    let platform = etcetera::base_strategy::choose_native_strategy().ok()?;
    if !may_break_build_tools(&dir) || !dir.starts_with(real_path(&default_dir(&platform))) {
        return None;
    }
    // Each state folder, and each runner in it, has worktrees of its own.
    let digest = Digest::of_bytes(dir.as_os_str().as_encoded_bytes());
    let outside = real_path(platform.home_dir())
        .join(".flow-worktrees")
        .join(text::head(digest.as_str(), 8));
    (!may_break_build_tools(&outside)).then_some(outside)
}

/// Whether a path has a space, or is not Unicode.
fn may_break_build_tools(path: &Path) -> bool {
    path.to_str()
        .is_none_or(|path| path.contains(char::is_whitespace))
}

/// A path with its links followed, or as it is if that cannot be done.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Makes `dir` for its owner alone. An error names `state_folder`.
fn make_private_folder(dir: &Path, state_folder: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .on("make the state folder", state_folder)
        .map_err(|error| error.help("set FLOW_HOME to a folder that you can write to"))
}

/// Reads the name of a worktree's folder, `<run>-<number>`.
pub(super) fn parse_worktree_name(name: &OsStr) -> Option<(String, u32)> {
    let (run, number) = name.to_str()?.rsplit_once('-')?;
    Some((run.to_owned(), number.parse().ok()?))
}

fn default_dir(platform: &impl BaseStrategy) -> PathBuf {
    platform
        .state_dir()
        .unwrap_or_else(|| platform.data_dir())
        .join("flow")
}

impl Home {
    pub fn new(dir: PathBuf, config_path: PathBuf) -> Self {
        Self {
            outside_worktrees: outside_worktrees(&dir),
            dir,
            config_path,
            shared: None,
        }
    }

    /// Finds the state folder, and does not make it. It is `FLOW_HOME`, or else the platform's
    /// usual place.
    pub fn locate() -> Result<Self> {
        if let Some(dir) = std::env::var_os("FLOW_HOME").filter(|dir| !dir.is_empty()) {
            let dir = std::path::absolute(&dir).on("find", Path::new(&dir))?;
            return Ok(Self::new(dir.clone(), dir.join("config.yaml")));
        }
        let platform = etcetera::base_strategy::choose_native_strategy().map_err(|_| {
            Error::usage("there is no home folder to keep runs in").help("set FLOW_HOME or HOME")
        })?;
        let config_dir = if cfg!(target_os = "macos") {
            platform.data_dir()
        } else {
            platform.config_dir()
        };
        Ok(Self::new(
            default_dir(&platform),
            config_dir.join("flow/config.yaml"),
        ))
    }

    /// Finds the state folder, or names a temporary one if there is none. It is for commands that
    /// need no state unless a workflow has to be fetched.
    pub fn locate_or_scratch() -> Self {
        let dir = std::env::temp_dir().join(format!("flow-{}", std::process::id()));
        Self::locate().unwrap_or_else(|_| Self::new(dir.clone(), dir.join("config.yaml")))
    }

    /// Makes the state folder, for its owner alone, since prompts and replies are kept in it.
    pub fn create(mut self) -> Result<Self> {
        for dir in [
            self.dir.join("runs"),
            self.inside_worktrees(),
            self.slot_numbers(),
            self.queue(),
            self.cool_downs(),
        ] {
            make_private_folder(&dir, &self.dir)?;
        }
        // Agent CLIs file their sessions under the real path of their folder.
        self.dir = self.dir.canonicalize().on("find", &self.dir)?;
        if self.dir.to_str().is_none() {
            return Err(Error::usage("the state folder's path is not valid Unicode")
                .help("set FLOW_HOME to another"));
        }
        self.outside_worktrees = outside_worktrees(&self.dir);
        if let Some(outside) = &self.outside_worktrees {
            make_private_folder(outside, outside)?;
        }
        Ok(self)
    }

    /// The folder that holds a state folder for each eval.
    pub fn evals(&self) -> PathBuf {
        real_path(&self.dir).join("evals")
    }

    /// The state folder of one eval. It shares this one's config, slots and cool-downs.
    pub fn of_eval(&self, name: &str) -> Self {
        Self {
            shared: Some(real_path(&self.dir)),
            ..Self::new(self.evals().join(name), self.config_path.clone())
        }
    }

    /// The machine's own state folder, which is this one unless that is a runner's or an eval's.
    pub fn of_machine(&self) -> Self {
        match &self.shared {
            Some(dir) => Self::new(dir.clone(), self.config_path.clone()),
            None => self.clone(),
        }
    }

    /// In an eval's folder: the clone in which one of its runs works.
    pub fn clone_of(&self, run: &str) -> PathBuf {
        self.dir.join("clones").join(run)
    }

    /// The user's config file, if there is one.
    pub fn config(&self) -> Option<&Path> {
        self.config_path.exists().then_some(&self.config_path)
    }

    pub fn journal(&self) -> PathBuf {
        self.dir.join("journal.db")
    }

    /// The folder that holds what runs and runners on this machine share.
    fn machine_wide_dir(&self) -> &Path {
        self.shared.as_ref().unwrap_or(&self.dir)
    }

    /// The folder with a file for each call that runs or waits under the machine's caps.
    pub fn queue(&self) -> PathBuf {
        self.machine_wide_dir().join("queue")
    }

    pub fn cool_downs(&self) -> PathBuf {
        self.machine_wide_dir().join("cool-downs")
    }

    /// The folder for the numbers that are handed out as `FLOW_SLOT`.
    pub fn slot_numbers(&self) -> PathBuf {
        self.machine_wide_dir().join("slots")
    }

    /// The folder with the files of a commit that holds workflows.
    pub fn fetched(&self, commit: &str) -> PathBuf {
        real_path(&self.dir).join(FETCHED).join(commit)
    }

    /// The folder in which new worktrees are made.
    pub fn worktrees(&self) -> PathBuf {
        self.outside_worktrees
            .clone()
            .unwrap_or_else(|| self.inside_worktrees())
    }

    fn inside_worktrees(&self) -> PathBuf {
        self.dir.join("worktrees")
    }

    /// The folder of the package caches that one project's sandboxed calls share.
    pub fn sandbox_caches(&self, project: &Path) -> PathBuf {
        let name = crate::base::digest::Digest::of(&project.to_string_lossy());
        self.dir.join("sandbox-caches").join(name.as_str())
    }

    /// The folder of worktrees that hold no work, and are being deleted.
    pub fn trash(&self) -> PathBuf {
        self.dir.join("trash")
    }

    /// The folder with a record of each warm worktree that no run is using.
    pub(super) fn warm_records(&self) -> PathBuf {
        self.dir.join("warm")
    }

    /// The folder of one of a run's worktrees, which may be a warm one that it has borrowed.
    pub fn worktree(&self, run: &str, number: u32) -> PathBuf {
        let name = format!("{run}-{number}");
        let inside = self.inside_worktrees().join(&name);
        let own = match &self.outside_worktrees {
            // A worktree that is already in the state folder stays there, with its work and its
            // conversations.
            Some(outside) if !inside.exists() => outside.join(name),
            _ => inside,
        };
        match warm::borrowed_through(&own) {
            Some(name) => own.with_file_name(name.0),
            None => own,
        }
    }

    /// The id of the run that has its worktree in `dir`, if one does.
    pub fn run_of_worktree(&self, dir: &Path) -> Option<String> {
        if let Some(name) = warm::name_of(dir) {
            return WarmWorktrees(self).borrower(&name);
        }
        let (run, number) = parse_worktree_name(dir.file_name()?)?;
        let worktree = self.worktree(&run, number).canonicalize().ok()?;
        (worktree == dir.canonicalize().ok()?).then_some(run)
    }

    /// The worktrees on disk, each as the id of its run and its number, in order.
    pub fn list_worktrees(&self) -> Vec<(String, u32)> {
        let inside = self.inside_worktrees();
        let mut found = Vec::new();
        for folder in self.outside_worktrees.iter().chain([&inside]) {
            let Ok(entries) = folder.read_dir() else {
                continue;
            };
            for path in entries.flatten().map(|entry| entry.path()) {
                let leads_to_removed_folder =
                    warm::borrowed_through(&path).is_some() && !path.exists();
                if !leads_to_removed_folder {
                    found.extend(path.file_name().and_then(parse_worktree_name));
                }
            }
        }
        found.sort();
        found.dedup();
        found
    }

    /// The folder of a run's files.
    pub fn run(&self, run: &str) -> PathBuf {
        self.dir.join("runs").join(run)
    }

    /// The file that a run's engine keeps locked for as long as it lives.
    pub fn engine_lock(&self, run: &str) -> PathBuf {
        self.run(run).join("lock")
    }

    /// The folder of a call's files.
    pub fn call(&self, run: &str, call: impl std::fmt::Display) -> PathBuf {
        self.run(run).join("calls").join(call.to_string())
    }
}
