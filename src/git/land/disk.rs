//! Looks at the files of a checkout as git does, which is without following links.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::checkout::Checkout;
use crate::base::text;

/// Identifies a file whatever its path. On a file system that ignores case, two paths that differ
/// only in case have the same one.
#[derive(PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
        }
    }
}

impl Checkout {
    /// What is at `path` in the checkout: a file, a link or a folder.
    pub fn on_disk(&self, path: &Path) -> Option<Metadata> {
        metadata_below(&self.root, path)
    }

    /// The file or link at `path` in the checkout. None for a folder.
    pub fn file_on_disk(&self, path: &Path) -> Option<Metadata> {
        self.on_disk(path).filter(|found| !found.is_dir())
    }

    /// The id of the file or link at `path` in the checkout. None for a folder.
    pub fn file_id(&self, path: &Path) -> Option<FileId> {
        self.file_on_disk(path).as_ref().map(FileId::of)
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.on_disk(path).is_some_and(|found| found.is_dir())
    }
}

/// What is at `path` below `root`. None if nothing is, and also if a link stands in the place of
/// one of its folders.
pub fn metadata_below(root: &Path, path: &Path) -> Option<Metadata> {
    if folders_of(path).any(|folder| root.join(folder).is_symlink()) {
        return None;
    }
    root.join(path).symlink_metadata().ok()
}

/// The folders above a relative path, innermost first.
pub fn folders_of(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors()
        .skip(1)
        .filter(|folder| !folder.as_os_str().is_empty())
}

/// The first few of `paths`, as a list for a message.
pub fn list_paths(paths: &[impl AsRef<Path>]) -> String {
    text::list(paths.iter().map(|path| path.as_ref().to_string_lossy()), 10)
}
