//! Keeps the files that a landing replaces, so that undoing it needs no filter, network or free
//! space.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::checkout::Checkout;
use super::disk::{FileId, folders_of, metadata_below};
use crate::base::error::{OnPath, Result};
use crate::git::raw_diff::Change;

/// A folder that holds some of a checkout's files, each at the same relative path.
pub struct Backup {
    pub dir: PathBuf,
}

/// A file in a backup, as it was when it was put there.
pub struct KeptFile<'a> {
    pub path: &'a Path,
    stamp: Stamp,
}

/// What changes about a file when it is written to.
#[derive(PartialEq)]
struct Stamp {
    modified: Option<SystemTime>,
    size: u64,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self {
            modified: file.modified().ok(),
            size: file.len(),
        }
    }
}

impl Backup {
    /// Keeps each of the changed files that is on disk.
    pub fn keep<'a>(
        &self,
        checkout: &Checkout,
        changes: &'a [Change],
    ) -> Result<Vec<KeptFile<'a>>> {
        let mut kept_files = Vec::new();
        for change in changes {
            let path = &change.path;
            if checkout.file_on_disk(path).is_none() {
                continue;
            }
            let original = checkout.root.join(path);
            let kept = self.dir.join(path);
            link_or_copy(&original, &kept).on("keep a copy of", &original)?;
            let stamp = Stamp::of(&kept.symlink_metadata().on("read", &kept)?);
            kept_files.push(KeptFile { path, stamp });
        }
        Ok(kept_files)
    }

    /// Whether a file was edited after it was kept. The kept file is the original under a second
    /// name, so it shows an edit that came just before git replaced the original.
    pub fn was_edited(&self, file: &KeptFile<'_>) -> bool {
        let now = self.dir.join(file.path).symlink_metadata();
        now.is_ok_and(|now| Stamp::of(&now) != file.stamp)
    }

    /// Whether the checkout still has the file that was kept, or an exact copy of it.
    pub fn is_in_place(&self, checkout: &Checkout, path: &Path) -> bool {
        let kept_path = self.dir.join(path);
        let Some(found) = checkout.file_on_disk(path) else {
            return false;
        };
        let Ok(kept) = kept_path.symlink_metadata() else {
            return false;
        };
        if FileId::of(&found) == FileId::of(&kept) {
            return true;
        }
        found.is_file()
            && kept.is_file()
            && found.permissions() == kept.permissions()
            && found.len() == kept.len()
            && fs::read(checkout.root.join(path)).ok() == fs::read(&kept_path).ok()
    }

    /// Puts a file back, if it was kept and nothing stands in its place or in that of its folders.
    pub fn restore(&self, checkout: &Checkout, path: &Path) -> Result<()> {
        let was_kept = metadata_below(&self.dir, path).is_some_and(|kept| !kept.is_dir());
        let is_blocked = checkout.on_disk(path).is_some()
            || folders_of(path).any(|folder| checkout.file_on_disk(folder).is_some());
        if !was_kept || is_blocked {
            return Ok(());
        }
        let original = checkout.root.join(path);
        link_or_copy(&self.dir.join(path), &original).on("put back", &original)
    }
}

/// Gives a file a second name, or copies it on a file system that has no hard links. git replaces a
/// file by removing it first, so a second name is enough to keep it.
fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    if let Some(folder) = to.parent() {
        fs::create_dir_all(folder)?;
    }
    match fs::hard_link(from, to) {
        Ok(()) => Ok(()),
        // Two names that differ only in case may be one file, which is then there already.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(_) => match fs::read_link(from) {
            Ok(target) => std::os::unix::fs::symlink(target, to),
            Err(_) => fs::copy(from, to).map(drop),
        },
    }
}
