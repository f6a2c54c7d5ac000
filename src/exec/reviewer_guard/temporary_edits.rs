//! Edits of a worktree that last for one call. None goes through a link, since that could lead out
//! of the worktree.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::error::{OnPath, Result};
use crate::base::files::remove_all;

/// Edits that are undone when this is dropped. git could undo them for tracked files, but not for
/// ignored ones.
pub struct TemporaryEdits {
    root: PathBuf,
    /// The folder that holds what was removed or replaced, each under its index in `edited`.
    backup_dir: PathBuf,
    edited: Vec<PathBuf>,
}

impl TemporaryEdits {
    pub fn new(root: &Path, backup_dir: PathBuf) -> Result<Self> {
        remove_all(&backup_dir).on("remove", &backup_dir)?;
        Ok(Self {
            root: root.canonicalize().on("find", root)?,
            backup_dir,
            edited: Vec::new(),
        })
    }

    /// The worktree's path, with its links followed.
    pub fn root(&self) -> &Path {
        &self.root
    }

    fn backup_path(&self, index: usize) -> PathBuf {
        self.backup_dir.join(index.to_string())
    }

    /// The folders between the root and `path`, outermost first.
    fn folders_above<'a>(&self, path: &'a Path) -> Vec<&'a Path> {
        let ancestors = path.ancestors().skip(1);
        let mut folders: Vec<_> = ancestors.take_while(|dir| *dir != self.root).collect();
        folders.reverse();
        folders
    }

    /// Whether `path` is in the worktree, with no link or file in the place of a folder above it.
    fn is_reachable(&self, path: &Path) -> bool {
        let is_folder_or_absent = |folder: &&Path| match folder.symlink_metadata() {
            Ok(metadata) => metadata.is_dir(),
            Err(_) => true,
        };
        path.starts_with(&self.root) && self.folders_above(path).iter().all(is_folder_or_absent)
    }

    /// Removes whatever is at `path`. It does nothing if a link or a file is on the way there.
    pub fn remove(&mut self, path: &Path) -> Result<()> {
        if !self.is_reachable(path) {
            return Ok(());
        }
        if path.symlink_metadata().is_ok() {
            fs::create_dir_all(&self.backup_dir).on("make", &self.backup_dir)?;
            let moved = match fs::rename(path, self.backup_path(self.edited.len())) {
                Err(error) if error.kind() == io::ErrorKind::CrossesDevices => remove_all(path),
                other => other,
            };
            moved.on("set aside", path)?;
        }
        self.edited.push(path.to_owned());
        Ok(())
    }

    /// Has `create` make a file or a link in place of what is at `path`. It does nothing, and gives
    /// false, if a link or a file is on the way there.
    pub fn replace(
        &mut self,
        path: &Path,
        create: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<bool> {
        if !self.is_reachable(path) {
            return Ok(false);
        }
        for folder in self.folders_above(path) {
            if !folder.exists() {
                fs::create_dir(folder).on("make", folder)?;
                self.edited.push(folder.to_owned());
            }
        }
        self.remove(path)?;
        create(path).on("write", path)?;
        Ok(true)
    }
}

impl Drop for TemporaryEdits {
    fn drop(&mut self) {
        // Errors are ignored, because a guarded call's changes are never kept, and so its worktree
        // is reset afterwards.
        for (index, path) in self.edited.iter().enumerate().rev() {
            if self.is_reachable(path) && remove_all(path).is_ok() {
                let _ = fs::rename(self.backup_path(index), path);
            }
        }
        let _ = remove_all(&self.backup_dir);
    }
}
