//! Edits a worktree so that, for one call, the change that it holds does not configure the agent.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use super::agent_files::{self, CLI_FOLDERS, MCP_SERVERS};
use super::cli_settings::{self, SettingsKind};
use super::temporary_edits::TemporaryEdits;
use crate::base::error::{OnPath, Result};
use crate::base::text;
use crate::base::text_file::read_text;
use crate::prompts::{self, GuardedFiles};

/// How many files of each kind the prompt names.
const MAX_LISTED_FILES: usize = 40;
const MAX_LISTED_PATH_LENGTH: usize = 200;

/// What must be edited in a worktree, with all that had to be read from git for it.
pub struct GuardPlan {
    /// The changed paths that the agent must find as they are in the base.
    pub configuring_paths: BTreeSet<String>,
    /// Those of them that the base has.
    pub base_files: Vec<BaseFile>,
    /// The changed submodules to search for agents' files, which the base's listing does not show.
    pub changed_submodules: Vec<String>,
    pub is_for_opencode: bool,
}

/// A file or a link as it was before the change.
pub struct BaseFile {
    pub path: String,
    pub is_link: bool,
    /// The file's bytes, or the link's target.
    pub contents: Vec<u8>,
}

impl BaseFile {
    fn create_at(&self, path: &Path) -> io::Result<()> {
        if self.is_link {
            symlink(OsStr::from_bytes(&self.contents), path)
        } else {
            fs::write(path, &self.contents)
        }
    }
}

/// A worktree that has been edited for one call. Dropping this undoes the edits.
pub struct GuardedWorktree {
    edits: TemporaryEdits,
    /// The files that are as they were before the change.
    restored: BTreeSet<String>,
    /// The settings files that have lost whatever starts a program.
    trimmed: BTreeSet<String>,
    removed: BTreeSet<String>,
}

impl GuardedWorktree {
    /// Edits the worktree at `dir`, and keeps what is taken out in `backup_dir`.
    pub(super) fn new(dir: &Path, backup_dir: PathBuf, plan: &GuardPlan) -> Result<Self> {
        let mut worktree = Self {
            edits: TemporaryEdits::new(dir, backup_dir)?,
            restored: BTreeSet::new(),
            trimmed: BTreeSet::new(),
            removed: BTreeSet::new(),
        };
        worktree.restore_base(plan)?;
        for submodule in &plan.changed_submodules {
            worktree.remove_agent_files_in(submodule)?;
        }
        worktree.remove_code()?;
        if plan.is_for_opencode {
            worktree.turn_off_opencodes_helpers()?;
        }
        Ok(worktree)
    }

    fn restore_base(&mut self, plan: &GuardPlan) -> Result<()> {
        let root = self.edits.root().to_owned();
        // All are removed first, since one may be a link in the place of another's folder.
        for name in &plan.configuring_paths {
            self.remove(&root.join(name), name)?;
        }
        for file in &plan.base_files {
            let path = root.join(&file.path);
            let is_restored = self.edits.replace(&path, |path| file.create_at(path))?;
            if is_restored {
                self.removed.remove(&file.path);
                self.restored.insert(file.path.clone());
            }
        }
        Ok(())
    }

    fn remove_agent_files_in(&mut self, submodule: &str) -> Result<()> {
        let root = self.edits.root().to_owned();
        let walk = ignore::WalkBuilder::new(root.join(submodule))
            .standard_filters(false)
            .build();
        let files: Vec<_> = walk.flatten().map(ignore::DirEntry::into_path).collect();
        for file in files {
            let name = file.strip_prefix(&root).unwrap_or(&file).to_string_lossy();
            // A file is gone already if its folder was removed before it.
            if agent_files::configures_agent(&name) && file.symlink_metadata().is_ok() {
                self.remove(&file, &name)?;
            }
        }
        Ok(())
    }

    /// Takes out all that a CLI would run, whoever wrote it. Even the base's hooks and plugins run
    /// the project's files, which the change may have edited.
    fn remove_code(&mut self) -> Result<()> {
        let root = self.edits.root().to_owned();
        let settings_files = cli_settings::FILES.iter().map(|(name, _)| *name);
        let settings_at_root = settings_files.filter(|name| !name.contains('/'));
        for name in settings_at_root.chain([MCP_SERVERS]) {
            let path = root.join(name);
            if path.is_file() {
                self.remove_code_at(&path, name)?;
            }
        }
        for name in CLI_FOLDERS {
            let path = root.join(name);
            let Ok(real_path) = path.canonicalize() else {
                continue;
            };
            if real_path.starts_with(&root) && real_path != root {
                self.remove_code_at(&real_path, name)?;
            } else {
                // It is a link to the whole worktree, or to a place that flow must not edit.
                self.remove(&path, name)?;
            }
        }
        Ok(())
    }

    /// Removes all but prose and harmless settings at or below `path`. `name` is the path by which
    /// a CLI finds it, which differs if a link leads there.
    fn remove_code_at(&mut self, path: &Path, name: &str) -> Result<()> {
        if let Some(kind) = cli_settings::kind_of(name)
            && path.is_file()
        {
            return self.trim_settings(path, name, kind);
        }
        let is_harmless = if !path.is_dir() {
            agent_files::is_prose(name) || name.ends_with("/.gitignore")
        } else if path.is_symlink() {
            agent_files::is_prose_folder(name)
        } else if name.ends_with("/node_modules") {
            false
        } else {
            return self.remove_code_in_folder(path, name);
        };
        if !is_harmless {
            self.remove(path, name)?;
        }
        Ok(())
    }

    fn remove_code_in_folder(&mut self, path: &Path, name: &str) -> Result<()> {
        let entries: io::Result<Vec<_>> = path.read_dir().and_then(Iterator::collect);
        for entry in entries.on("read", path)? {
            let entry_name = format!("{name}/{}", entry.file_name().display());
            self.remove_code_at(&entry.path(), &entry_name)?;
        }
        Ok(())
    }

    fn trim_settings(&mut self, path: &Path, name: &str, kind: SettingsKind) -> Result<()> {
        let Ok(settings) = read_text(path) else {
            return self.remove(path, name);
        };
        if let Some(harmless) = cli_settings::without_code(kind, &settings) {
            self.edits.replace(path, |file| fs::write(file, harmless))?;
            self.trimmed.insert(name.to_owned());
        }
        Ok(())
    }

    /// Turns off opencode's formatters and language servers. If the user's own config turns them
    /// on, they run a project's build scripts.
    fn turn_off_opencodes_helpers(&mut self) -> Result<()> {
        let path = self.edits.root().join(cli_settings::OPENCODE);
        let written = read_text(&path).unwrap_or_default();
        let mut settings = cli_settings::parse_json(&written).unwrap_or_default();
        for key in ["formatter", "lsp"] {
            settings.insert(key.to_owned(), false.into());
        }
        let json = format!("{:#}\n", Value::Object(settings));
        self.edits.replace(&path, |file| fs::write(file, json))?;
        self.removed.remove(cli_settings::OPENCODE);
        self.trimmed.insert(cli_settings::OPENCODE.to_owned());
        Ok(())
    }

    fn remove(&mut self, path: &Path, name: &str) -> Result<()> {
        self.edits.remove(path)?;
        self.restored.remove(name);
        self.removed.insert(name.to_owned());
        Ok(())
    }

    /// The text that tells the agent how its folder differs from its commit. Empty if it does not.
    pub fn prompt_suffix(&self) -> String {
        if self.restored.is_empty() && self.trimmed.is_empty() && self.removed.is_empty() {
            return String::new();
        }
        prompts::guarded_files(&GuardedFiles {
            restored: list_for_prompt(&self.restored),
            trimmed: list_for_prompt(&self.trimmed),
            removed: list_for_prompt(&self.removed),
        })
    }
}

fn list_for_prompt(paths: &BTreeSet<String>) -> String {
    let quote = |path: &String| format!("`{}`", text::headline(path, MAX_LISTED_PATH_LENGTH));
    text::list(paths.iter().map(quote), MAX_LISTED_FILES)
}
