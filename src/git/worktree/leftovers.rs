//! Finds a worktree's leftovers: what it holds that a clean one at the same commit would not.
//!
//! A clean worktree has the files that `workspace.copy` and `workspace.setup` make. Those are
//! called prepared here, and count as leftovers only once they have changed.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use super::{Worktree, remove_all};
use crate::base::blocking::run_blocking;
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::{change_stamp, replace_file};
use crate::git::command::nul_terminated;
use crate::model::CommitId;

/// A file in the git folder that holds the [`Stamps`] of the prepared paths, as JSON.
const PREPARED_FILE: &str = "flow-prepared";

/// A file in the git folder that lists what was untracked when a setup began, until that has ended.
const BEFORE_SETUP_FILE: &str = "flow-before-setup";

/// Paths in the worktree, each with its [`change_stamp`].
type Stamps = BTreeMap<String, u64>;

impl Worktree<'_> {
    /// The files and folders that git does not track, including ignored and empty ones. A folder
    /// stands for everything in it.
    pub async fn untracked(&self) -> Result<Vec<String>> {
        let list = self
            .git()
            .args(["ls-files", "--others", "--directory", "-z"]);
        list.records().await
    }

    /// Records as prepared whatever is untracked now and is not in `untracked_before`.
    pub async fn record_prepared(&self, untracked_before: &[String]) -> Result<()> {
        let mut made = self.untracked().await?;
        made.retain(|path| !untracked_before.contains(path));
        let mut prepared = self.read_prepared();
        prepared.extend(self.with_stamps(made).await);
        self.write_prepared(&prepared)
    }

    /// Notes what is untracked now. It is written to disk, since flow may die during the setup.
    pub async fn begin_setup(&self) -> Result<()> {
        let list = nul_terminated(&self.untracked().await?);
        let file = self.admin.join(BEFORE_SETUP_FILE);
        replace_file(&file, list.as_ref(), false).on("write", &file)
    }

    /// Records as prepared what a setup has made, even one that failed. Does nothing if none has begun.
    pub async fn end_setup(&self) -> Result<()> {
        let file = self.admin.join(BEFORE_SETUP_FILE);
        let list = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read.on("read", &file)?,
        };
        let untracked_before = Vec::from_iter(list.split_terminator('\0').map(str::to_owned));
        self.record_prepared(&untracked_before).await?;
        remove_all(&file)
    }

    /// Has the chosen prepared paths count as leftovers from now on, as if they had been edited.
    pub fn count_prepared_as_changed(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let mut prepared = self.read_prepared();
        for (_, stamp) in prepared.iter_mut().filter(|(path, _)| is_chosen(path)) {
            *stamp = 0;
        }
        self.write_prepared(&prepared)
    }

    /// Forgets the prepared paths that are no longer on disk, as after `git clean -x`. Returns
    /// whether there were any.
    pub fn forget_missing_prepared(&self) -> Result<bool> {
        let mut prepared = self.read_prepared();
        let count_before = prepared.len();
        prepared.retain(|path, _| self.path.join(path).symlink_metadata().is_ok());
        let were_any_missing = prepared.len() < count_before;
        if were_any_missing {
            self.write_prepared(&prepared)?;
        }
        Ok(were_any_missing)
    }

    /// Forgets every prepared path, and gives them.
    pub fn take_prepared(&self) -> Result<Vec<String>> {
        let prepared = self.read_prepared();
        self.write_prepared(&Stamps::new())?;
        Ok(prepared.into_keys().collect())
    }

    /// Whether a file is a prepared one, or is in a prepared folder.
    pub fn is_prepared(&self, file: &str) -> bool {
        let prepared = self.read_prepared();
        prepared
            .keys()
            .any(|path| Path::new(file).starts_with(path))
    }

    /// Whether any prepared path has changed since it was made.
    pub async fn has_changed_prepared(&self) -> bool {
        let prepared = self.read_prepared();
        let now = self.with_stamps(prepared.keys().cloned().collect()).await;
        now.iter().any(|(path, stamp)| prepared[path] != *stamp)
    }

    /// The untracked paths that are not prepared.
    pub async fn unprepared(&self) -> Result<Vec<String>> {
        let prepared = self.read_prepared();
        let mut untracked = self.untracked().await?;
        untracked.retain(|path| !prepared.contains_key(path));
        Ok(untracked)
    }

    fn read_prepared(&self) -> Stamps {
        // If the file cannot be read, everything is a leftover, which only costs a second check.
        let json = fs::read(self.admin.join(PREPARED_FILE)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    fn write_prepared(&self, prepared: &Stamps) -> Result<()> {
        let json = serde_json::to_vec(prepared)
            .map_err(|error| Error::caused_by("cannot record the prepared files", error))?;
        let file = self.admin.join(PREPARED_FILE);
        fs::write(&file, json).on("write", &file)
    }

    /// The leftovers of the worktree, which is at `commit`, in words for a message. `base` is the
    /// commit that the run began at.
    pub async fn leftovers(&self, base: &CommitId, commit: &CommitId) -> Result<Vec<String>> {
        let prepared = self.read_prepared();
        let untracked = self.untracked().await?;
        let (prepared_paths, mut leftovers): (Vec<_>, Vec<_>) = untracked
            .into_iter()
            .partition(|path| prepared.contains_key(path));
        for (path, stamp) in self.with_stamps(prepared_paths).await {
            if prepared[&path] != stamp {
                leftovers.push(path);
            }
        }
        for path in self.converted_files(base, commit).await? {
            leftovers.push(format!(
                "{path} (git stores other line endings or contents)"
            ));
        }
        for path in self.submodules_with_untracked_files().await? {
            leftovers.push(format!("{path} (files in the submodule)"));
        }
        Ok(leftovers)
    }

    /// Each of `paths` with its change stamp. A folder such as `node_modules` takes long to walk,
    /// so this is done off the engine's thread.
    async fn with_stamps(&self, paths: Vec<String>) -> Vec<(String, u64)> {
        let root = self.path.clone();
        let with_stamp = move |path: String| {
            let stamp = change_stamp(&root.join(&path));
            (path, stamp)
        };
        run_blocking(move || paths.into_iter().map(with_stamp).collect()).await
    }

    /// The files changed since `base` whose size on disk is not their size in `commit`, because git
    /// filtered them or converted their line endings when it stored them.
    async fn converted_files(&self, base: &CommitId, commit: &CommitId) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        let mut blob_ids = String::new();
        for change in self.changes_between(base, commit).await? {
            if let Some(entry) = &change.new
                && entry.is_plain_file()
            {
                paths.push(change.path_text());
                blob_ids += &format!("{}\n", entry.id);
            }
        }
        let stored_sizes = self
            .git()
            .args(["cat-file", "--batch-check=%(objectsize)"])
            .input(blob_ids)
            .text()
            .await?;
        let mut converted = Vec::new();
        for (path, stored_size) in paths.into_iter().zip(stored_sizes.lines()) {
            let on_disk = self.path.join(&path).metadata();
            if on_disk.is_ok_and(|file| file.len().to_string() != stored_size) {
                converted.push(path);
            }
        }
        Ok(converted)
    }

    async fn submodules_with_untracked_files(&self) -> Result<Vec<String>> {
        if !self.has_submodules() {
            return Ok(Vec::new());
        }
        let script =
            r#"test -z "$(git ls-files --others --directory)" || printf '%s\0' "$displaypath""#;
        self.git_for_submodules()
            .args(["submodule", "--quiet", "foreach", "--recursive", script])
            .records()
            .await
    }
}
