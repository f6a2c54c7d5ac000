//! Where things are in the state folder.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::error::{Error, OnPath, Result};

#[derive(Clone, Debug)]
pub struct Home {
    pub dir: PathBuf,
    pub config_path: PathBuf,
    /// For a runner's folder: the state folder, whose slots and cool-downs it shares.
    pub shared: Option<PathBuf>,
}

impl Home {
    pub fn locate() -> Result<Self> {
        if let Some(dir) = std::env::var_os("FLOW_HOME").filter(|dir| !dir.is_empty()) {
            let dir = std::path::absolute(&dir).on("find", Path::new(&dir))?;
            return Ok(Self {
                config_path: dir.join("config.yaml"),
                dir,
                shared: None,
            });
        }
        let platform = etcetera::base_strategy::choose_native_strategy().map_err(|_| {
            Error::usage("there is no home folder to keep runs in").help("set FLOW_HOME or HOME")
        })?;
        let state = platform.state_dir().unwrap_or_else(|| platform.data_dir());
        let config = if cfg!(target_os = "macos") {
            platform.data_dir()
        } else {
            platform.config_dir()
        };
        Ok(Self {
            dir: state.join("flow"),
            config_path: config.join("flow/config.yaml"),
            shared: None,
        })
    }

    /// For commands that need no state, unless a workflow has to be fetched.
    pub fn locate_or_scratch() -> Self {
        let dir = std::env::temp_dir().join(format!("flow-{}", std::process::id()));
        Self::locate().unwrap_or_else(|_| Self {
            config_path: dir.join("config.yaml"),
            dir,
            shared: None,
        })
    }

    /// Makes the folder, for its owner alone: prompts and replies are kept in it.
    pub fn create(mut self) -> Result<Self> {
        for dir in [
            self.dir.join("runs"),
            self.worktrees(),
            self.slots(),
            self.queue(),
            self.cool_downs(),
        ] {
            let made = DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&dir)
                .on("make the state folder", &self.dir);
            made.map_err(|error| error.help("set FLOW_HOME to a folder that you can write to"))?;
        }
        // Agent CLIs file their sessions under the real path of their folder.
        self.dir = self.dir.canonicalize().on("find", &self.dir)?;
        if self.dir.to_str().is_none() {
            return Err(Error::usage("the state folder's path is not valid Unicode")
                .help("set FLOW_HOME to another"));
        }
        Ok(self)
    }

    pub fn config(&self) -> Option<&Path> {
        Some(&*self.config_path).filter(|path| path.exists())
    }

    pub fn journal(&self) -> PathBuf {
        self.dir.join("journal.db")
    }

    fn machine(&self) -> &Path {
        self.shared.as_ref().unwrap_or(&self.dir)
    }

    /// The calls that run or wait under the machine's caps.
    pub fn queue(&self) -> PathBuf {
        self.machine().join("queue")
    }

    pub fn cool_downs(&self) -> PathBuf {
        self.machine().join("cool-downs")
    }

    /// The numbers that `FLOW_SLOT` hands out.
    pub fn slots(&self) -> PathBuf {
        self.machine().join("slots")
    }

    /// The files of a commit that holds workflows.
    pub fn fetched(&self, commit: &str) -> PathBuf {
        self.dir
            .canonicalize()
            .unwrap_or_else(|_| self.dir.clone())
            .join(crate::workflow::source::FETCHED)
            .join(commit)
    }

    pub fn worktrees(&self) -> PathBuf {
        self.dir.join("worktrees")
    }

    /// Worktrees that hold no work, and are being deleted.
    pub fn trash(&self) -> PathBuf {
        self.dir.join("trash")
    }

    pub fn worktree(&self, run: &str, number: u32) -> PathBuf {
        self.worktrees().join(format!("{run}-{number}"))
    }

    /// The worktrees on disk, as their run and their number.
    pub fn list_worktrees(&self) -> Vec<(String, u32)> {
        let names = self
            .worktrees()
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        let parse = |name: &str| {
            name.rsplit_once('-')
                .and_then(|(run, number)| Some((run.to_owned(), number.parse().ok()?)))
        };
        let mut found: Vec<_> = names.filter_map(|name| parse(name.to_str()?)).collect();
        found.sort();
        found
    }

    pub fn run(&self, run: &str) -> PathBuf {
        self.dir.join("runs").join(run)
    }

    /// Held by the run's engine.
    pub fn engine_lock(&self, run: &str) -> PathBuf {
        self.run(run).join("lock")
    }

    pub fn call(&self, run: &str, call: impl std::fmt::Display) -> PathBuf {
        self.run(run).join("calls").join(call.to_string())
    }
}
