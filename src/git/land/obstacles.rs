//! Finds what stops a landing before it writes a file, where `git read-tree` would miss that or not
//! explain it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::checkout::Checkout;
use super::disk::{FileId, folders_of, list_paths};
use crate::base::error::{Error, Result};
use crate::git::raw_diff::Change;

impl Checkout {
    /// Fails if making `changes` would lose something of the user's, or could not be finished.
    /// `index` is a copy of the checkout's index that has just been refreshed.
    pub async fn refuse_obstacles(&self, changes: &[Change], index: &Path) -> Result<()> {
        let git = || self.git().with_index(index);
        let dirty = git()
            .args(["diff-files", "--name-only", "--ignore-submodules", "-z"])
            .paths()
            .await?;
        let mut edited = Vec::new();
        let mut deleted = Vec::new();
        for change in changes.iter().filter(|change| dirty.contains(&change.path)) {
            if self.on_disk(&change.path).is_some() {
                edited.push(&change.path);
            } else if change.new.is_some() {
                deleted.push(&change.path);
            }
        }
        refuse_any(&edited, "it changes files that you have edited")?;
        // To git a file that was deleted is no local edit, and it would bring the file back.
        refuse_any(&deleted, "it changes files that you have deleted")?;

        // git overwrites ignored files without a word.
        let mut in_the_way = Vec::from_iter(self.files_in_the_way(changes));
        if !in_the_way.is_empty() {
            let tracked = git().args(["ls-files", "-z"]).paths().await?;
            in_the_way.retain(|path| !tracked.contains(path));
        }
        refuse_any(&in_the_way, "it would overwrite untracked or ignored files")?;

        let unwritable = self.unwritable_folders(changes);
        refuse_any(
            &unwritable,
            "it changes files in folders that you cannot write to",
        )
    }

    /// The files, tracked or not, that stand where the changes put a new file or a folder.
    fn files_in_the_way(&self, changes: &[Change]) -> BTreeSet<PathBuf> {
        let removed: HashSet<FileId> = changes
            .iter()
            .filter(|change| change.new.is_none())
            .filter_map(|change| self.file_id(&change.path))
            .collect();
        let is_in_the_way =
            |path: &Path| self.file_id(path).is_some_and(|id| !removed.contains(&id));
        let mut found = BTreeSet::new();
        for change in changes.iter().filter(|change| change.new.is_some()) {
            for folder in folders_of(&change.path) {
                if is_in_the_way(folder) {
                    found.insert(folder.to_owned());
                }
            }
            if self.has_folder(&change.path) && !change.is_now_submodule() {
                self.collect_files_below(&change.path, &mut found);
            } else if change.old.is_none() && is_in_the_way(&change.path) {
                found.insert(change.path.clone());
            }
        }
        found
    }

    fn collect_files_below(&self, folder: &Path, found: &mut BTreeSet<PathBuf>) {
        let Ok(entries) = self.root.join(folder).read_dir() else {
            return;
        };
        for entry in entries.flatten() {
            let path = folder.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.collect_files_below(&path, found);
            } else {
                found.insert(path);
            }
        }
    }

    /// The folders that the changes write in and the user may not. For a path in a new folder, that
    /// is the nearest folder above it that exists.
    fn unwritable_folders(&self, changes: &[Change]) -> Vec<PathBuf> {
        let mut folders = BTreeSet::new();
        for change in changes {
            let nearest = match folders_of(&change.path).find(|path| self.has_folder(path)) {
                Some(folder) => self.root.join(folder),
                None => self.root.clone(),
            };
            folders.insert(nearest);
        }
        folders
            .into_iter()
            .filter(|folder| !is_writable(folder))
            .collect()
    }
}

fn is_writable(folder: &Path) -> bool {
    rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

/// Fails with `problem` and the list of `paths`, unless there are none.
pub fn refuse_any(paths: &[impl AsRef<Path>], problem: &str) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    Err(Error::new(format!("{problem}: {}", list_paths(paths))))
}
