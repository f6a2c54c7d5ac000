//! Commands on an index, and the scratch index with which they leave the real one alone.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::command::{Git, nul_terminated};
use crate::base::error::{OnPath, Result};
use crate::model::TreeId;

/// An index in a temporary folder, which is removed when this is dropped.
pub struct ScratchIndex {
    folder: TempDir,
}

impl ScratchIndex {
    pub fn empty() -> Result<Self> {
        let folder = tempfile::tempdir().on("make a folder in", &std::env::temp_dir())?;
        Ok(Self { folder })
    }

    /// A scratch index that starts as a copy of the index in `git_dir`.
    pub fn copied_from(git_dir: &Path) -> Result<Self> {
        let scratch = Self::empty()?;
        copy_index(git_dir, &scratch.file())?;
        Ok(scratch)
    }

    /// The index's file, for [`Git::with_scratch_index`].
    pub fn file(&self) -> PathBuf {
        self.folder.path().join("index")
    }
}

/// Copies the index in `git_dir` to the file `copy`. It does nothing if there is no index.
pub fn copy_index(git_dir: &Path, copy: &Path) -> Result<()> {
    let index = git_dir.join("index");
    let Ok(modified) = index.metadata().and_then(|index| index.modified()) else {
        return Ok(());
    };
    fs::copy(&index, copy).on("copy", &index)?;
    // git compares this time with each file's, to catch edits made in the same instant as the last
    // `git add`.
    File::open(copy)
        .and_then(|copy| copy.set_modified(modified))
        .on("write", copy)
}

impl Git {
    /// Stores the index as a tree.
    pub async fn write_tree(self) -> Result<TreeId> {
        self.args(["write-tree"]).tree_id().await
    }

    /// Takes paths out of the index, and leaves their files on disk.
    pub async fn remove_from_index(self, paths: impl IntoIterator<Item = &String>) -> Result<()> {
        self.args(["update-index", "--force-remove", "-z", "--stdin"])
            .input(nul_terminated(paths))
            .run()
            .await?;
        Ok(())
    }
}
