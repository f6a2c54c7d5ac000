//! The four subfolders of a task folder, and the moves between them. No move overwrites a file.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::error::{Error, OnPath, Result};
use crate::base::lock::Lock;
use crate::base::paths::short_name;
use crate::model::task::Task;

/// The subfolder for the tasks that have one status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusFolder {
    Pending,
    Current,
    Complete,
    Failed,
}

impl StatusFolder {
    pub const ALL: [Self; 4] = [Self::Pending, Self::Current, Self::Complete, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Current => "current",
            Self::Complete => "complete",
            Self::Failed => "failed",
        }
    }
}

/// What changes about a file when it is written to.
#[derive(PartialEq)]
pub struct Stamp {
    modified: SystemTime,
    size: u64,
}

impl Stamp {
    /// None if the file cannot be looked at.
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self {
            modified: file.modified().ok()?,
            size: file.len(),
        })
    }
}

/// A task folder, by its path.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn path(&self, status_folder: StatusFolder, file: &str) -> PathBuf {
        self.0.join(status_folder.name()).join(file)
    }

    /// Whether a subfolder has a file of this name.
    pub fn holds(&self, status_folder: StatusFolder, file: &str) -> bool {
        self.path(status_folder, file).symlink_metadata().is_ok()
    }

    /// Whether any subfolder has a file of this name.
    pub fn holds_anywhere(&self, file: &str) -> bool {
        let mut status_folders = StatusFolder::ALL.into_iter();
        status_folders.any(|status_folder| self.holds(status_folder, file))
    }

    /// Makes a subfolder if it is not there, and returns its path.
    fn make(&self, status_folder: StatusFolder) -> Result<PathBuf> {
        let dir = self.0.join(status_folder.name());
        fs::create_dir_all(&dir).on("make", &dir)?;
        Ok(dir)
    }

    /// Takes the lock that keeps other runs out of the folder. The lock is on the folder itself, so
    /// it adds no file to the checkout.
    pub fn lock_for_run(&self) -> Result<Lock> {
        self.make(StatusFolder::Pending)?;
        Lock::try_take(&self.0)?.ok_or_else(|| {
            Error::usage(format!(
                "the task folder {} is in use by another run",
                short_name(&self.0)
            ))
            .help("`flow status` shows which; `flow tasks add` gives that run more work")
        })
    }

    /// Takes the lock that keeps this run's other swarms out of the folder. None if one of them has
    /// it. Other runs are kept out by [`lock_for_run`](Self::lock_for_run).
    pub fn lock_for_swarm(&self) -> Result<Option<Lock>> {
        Lock::try_take(&self.make(StatusFolder::Pending)?)
    }

    /// The name and stamp of each file in a subfolder that may be a task, in order.
    pub fn files(&self, status_folder: StatusFolder) -> Vec<(String, Option<Stamp>)> {
        list(&self.0.join(status_folder.name()))
    }

    /// The files that are directly in the task folder, where no task belongs.
    pub(super) fn files_outside_subfolders(&self) -> impl Iterator<Item = PathBuf> {
        list(&self.0)
            .into_iter()
            .map(|(name, _)| self.0.join(name))
            .filter(|path| path.is_file())
    }

    pub(super) fn are_subfolders_empty(&self) -> bool {
        StatusFolder::ALL
            .iter()
            .all(|status_folder| self.files(*status_folder).is_empty())
    }

    /// Renames a file, if it is there, to a name that is not taken for a task's.
    pub fn set_aside(&self, status_folder: StatusFolder, file: &str) -> Result<()> {
        if !self.holds(status_folder, file) {
            return Ok(());
        }
        let path = self.path(status_folder, file);
        let now = jiff::Timestamp::now().as_millisecond();
        fs::rename(&path, path.with_added_extension(format!("{now}.bak"))).on("move", &path)
    }

    /// Moves a file to `to` from the first of `from` that has it, if any does. An older file of
    /// that name in `to` is given a number.
    pub fn shift(&self, file: &str, from: &[StatusFolder], to: StatusFolder) -> Result<()> {
        let Some(&from) = from.iter().find(|from| self.holds(**from, file)) else {
            return Ok(());
        };
        let source = self.path(from, file);
        let target = self.make(to)?.join(file);
        if self.holds(to, file) {
            fs::rename(&target, free_numbered_path(&target)).on("move", &target)?;
        }
        fs::rename(&source, target).on("move", &source)
    }

    /// Writes a new file in `pending/`. A running swarm sees all of it or none of it.
    pub fn add(&self, file: &str, task: &Task) -> Result<PathBuf> {
        let text = task
            .to_yaml()
            .map_err(|error| Error::caused_by("cannot write the task as YAML", error))?;
        let dir = self.make(StatusFolder::Pending)?;
        let path = dir.join(file);
        // A temporary file would be for its owner alone, and a task is an ordinary file.
        let mut partial = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(&dir)
            .on("write in", &dir)?;
        partial.write_all(text.as_bytes()).on("write in", &dir)?;
        partial
            .persist_noclobber(&path)
            .map_err(|failure| failure.error)
            .on("write", &path)?;
        Ok(path)
    }
}

/// For `task.md`, the first of `task.1.md`, `task.2.md` and so on that does not exist.
fn free_numbered_path(path: &Path) -> PathBuf {
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    (1..)
        .map(|number: u32| path.with_extension(format!("{number}.{extension}")))
        .find(|numbered| numbered.symlink_metadata().is_err())
        .unwrap_or_default()
}

/// The name and stamp of each file in `dir` that may be a task, in the natural order of the names.
fn list(dir: &Path) -> Vec<(String, Option<Stamp>)> {
    let Ok(entries) = dir.read_dir() else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for entry in entries.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !is_ignored(&name) {
            files.push((name, Stamp::of(&entry.path())));
        }
    }
    files.sort_by_cached_key(|(name, _)| natural_order(name));
    files
}

/// Whether a file is one of those that editors and people keep beside their tasks.
fn is_ignored(name: &str) -> bool {
    let endings = ["~", ".tmp", ".partial", ".swp", ".bak"];
    name.starts_with(['.', '#'])
        || endings.iter().any(|ending| name.ends_with(ending))
        || name.eq_ignore_ascii_case("README.md")
}

/// A key that sorts `t2` before `t10`.
///
/// The name is cut into numbers and single other bytes. A number sorts by its length and then by
/// its digits, and before anything that is no number.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let are_digits = |one: &u8, next: &u8| one.is_ascii_digit() && next.is_ascii_digit();
    let mut key = Vec::new();
    for piece in name.as_bytes().chunk_by(are_digits) {
        let is_number = piece[0].is_ascii_digit();
        let rank = if is_number { piece.len() } else { usize::MAX };
        key.push((rank, piece.to_vec()));
    }
    key
}
