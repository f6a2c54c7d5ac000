//! Undoes what a landing wrote in a checkout, and keeps whatever the user has done there since.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::checkout::Checkout;
use super::checkout_update::CheckoutUpdate;
use super::disk::folders_of;
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::remove_all;
use crate::git::index::copy_index;
use crate::git::raw_diff::{Change, Entry};
use crate::model::{CommitId, LandingRecord};

impl CheckoutUpdate {
    /// Returns the files that were left as they are, because the user has edited them since.
    pub async fn undo(&self) -> Result<Vec<PathBuf>> {
        let Some(LandingRecord { root, range }) = self.read_record()? else {
            return Ok(Vec::new());
        };
        let checkout = Checkout {
            root,
            git_dir: self.git_dir.clone(),
        };
        // Where HEAD has changed a file, the landing is done or the user has taken the file over.
        let committed = checkout
            .changes_between(range.from.as_str(), "HEAD")
            .await?;
        let committed: HashSet<PathBuf> = committed.into_iter().map(|change| change.path).collect();
        let mut changes = checkout.changes_in(&range).await?;
        changes.retain(|change| !committed.contains(&change.path));
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        if !self.lock_index()? {
            let lock = self.index_lock();
            return Err(Error::new(format!("another git holds {}", lock.display())));
        }
        let edited_since = self.undo_files(&checkout, &changes).await?;
        self.undo_index(&checkout, &changes, &range.to).await?;
        Ok(edited_since)
    }

    /// Removes the files that the landing wrote, and puts back those that it replaced. Returns the
    /// files that hold neither version, which stay.
    async fn undo_files(&self, checkout: &Checkout, changes: &[Change]) -> Result<Vec<PathBuf>> {
        let backup = self.backup();
        let is_replaced = |change: &&Change| {
            checkout.file_on_disk(&change.path).is_some()
                && !backup.is_in_place(checkout, &change.path)
        };
        let replaced: Vec<&Change> = changes.iter().filter(is_replaced).collect();
        let differing = self
            .files_that_differ_from_landed(checkout, &replaced)
            .await?;
        let mut edited_since = Vec::new();
        for change in replaced {
            let is_as_landed = change.new.is_some() && !differing.contains(&change.path);
            if is_as_landed || is_half_written(checkout, change).await? {
                let file = checkout.root.join(&change.path);
                fs::remove_file(&file).on("remove", &file)?;
            } else {
                edited_since.push(change.path.clone());
            }
        }
        for change in changes {
            let was_submodule = change.old.as_ref().is_some_and(Entry::is_submodule);
            if !was_submodule {
                remove_empty_folders(checkout, &change.path);
            }
        }
        for change in changes {
            backup.restore(checkout, &change.path)?;
        }
        Ok(edited_since)
    }

    /// The files on disk that are not as `changes` make them. git does the comparing, so that
    /// filters and line endings count as they did when it wrote the files.
    async fn files_that_differ_from_landed(
        &self,
        checkout: &Checkout,
        changes: &[&Change],
    ) -> Result<HashSet<PathBuf>> {
        let mut entries = Vec::new();
        for change in changes {
            if let Some(Entry { mode, id }) = &change.new {
                entries.extend_from_slice(format!("{mode} {id}\t").as_bytes());
                entries.extend_from_slice(change.path.as_os_str().as_bytes());
                entries.push(0);
            }
        }
        let index = self.folder().join("comparing-index");
        remove_all(&index).on("write in", &self.folder())?;
        let git = || {
            checkout
                .git()
                .setting("core.ignoreStat=false")
                .with_scratch_index(&index)
        };
        let add_entries = git().args(["update-index", "-z", "--index-info"]);
        add_entries.input(entries).run().await?;
        let refresh = git().args(["update-index", "-q", "--refresh"]);
        refresh.run().await?;
        let compare = git().args(["diff-files", "--name-only", "-z"]);
        compare.paths().await
    }

    /// Resets the entries of the index that hold the version of the `landed` commit, and did not
    /// before the landing. What the user has staged stays.
    async fn undo_index(
        &self,
        checkout: &Checkout,
        changes: &[Change],
        landed: &CommitId,
    ) -> Result<()> {
        copy_index(&self.git_dir, &self.new_index())?;
        let differences_from_landed = |index: &Path| {
            checkout
                .git()
                .with_index(index)
                .args(["diff-index", "--cached", "--name-only"])
                .args(["--ignore-submodules=none", "-z", landed.as_str(), "--"])
        };
        let differed_before = differences_from_landed(&self.old_index()).paths().await?;
        let differs_now = differences_from_landed(&self.new_index()).paths().await?;
        let mut pathspecs = Vec::new();
        for Change { path, .. } in changes {
            if differed_before.contains(path) && !differs_now.contains(path) {
                pathspecs.extend_from_slice(path.as_os_str().as_bytes());
                pathspecs.push(0);
            }
        }
        if pathspecs.is_empty() {
            return Ok(());
        }
        checkout
            .git()
            .with_index(&self.new_index())
            .env("GIT_LITERAL_PATHSPECS", "1")
            .args(["reset", "--quiet", "--pathspec-from-file=-"])
            .args(["--pathspec-file-nul", "HEAD"])
            .input(pathspecs)
            .run()
            .await?;
        self.install_new_index()
    }
}

/// Whether a file holds only the start of its new contents, as when git was killed or the disk
/// filled up.
async fn is_half_written(checkout: &Checkout, change: &Change) -> Result<bool> {
    let Some(entry) = &change.new else {
        return Ok(false);
    };
    let on_disk = checkout.on_disk(&change.path);
    if entry.is_submodule() || !on_disk.is_some_and(|found| found.is_file()) {
        return Ok(false);
    }
    let file = checkout.root.join(&change.path);
    let written = fs::read(&file).on("read", &file)?;
    let read_blob = checkout.git().args(["cat-file", "blob", &entry.id]);
    let intended = read_blob.limit(written.len() + 1).run().await?.stdout;
    Ok(intended.len() > written.len() && intended.starts_with(&written))
}

/// Removes `path` and the folders above it, as far as they are empty folders.
fn remove_empty_folders(checkout: &Checkout, path: &Path) {
    for folder in std::iter::once(path).chain(folders_of(path)) {
        if checkout.on_disk(folder).is_none() {
            continue;
        }
        if fs::remove_dir(checkout.root.join(folder)).is_err() {
            break;
        }
    }
}
