//! Turns a workflow's files into a tree that can be sent to a runner, and back into files there.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::error::{OnPath, Result};
use crate::git::Repo;
use crate::git::command::{Git, nul_terminated};
use crate::git::index::ScratchIndex;
use crate::model::{CommitId, TreeId, Treeish};

impl Repo {
    /// Those of `paths` that git does not ignore.
    pub async fn unignored(&self, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let as_argument = |path: &PathBuf| format!("./{}", path.display());
        let output = self
            .git()
            .args(["check-ignore", "-z", "--stdin"])
            .input(nul_terminated(paths.iter().map(as_argument)))
            .run_allowing(&[0, 1])
            .await?;
        let ignored: Vec<String> = output.records().collect();
        paths.retain(|path| !ignored.contains(&as_argument(path)));
        Ok(paths)
    }

    /// The file of patterns that this clone alone ignores.
    pub fn excludes(&self) -> PathBuf {
        self.common_dir.join("info/exclude")
    }

    /// The tree of `base`, or an empty one, with `files` added as they now are below `root`.
    pub async fn tree_with(
        &self,
        base: Option<&CommitId>,
        root: &Path,
        files: &[PathBuf],
    ) -> Result<TreeId> {
        let index = ScratchIndex::empty()?;
        let git = || self.git_in_folder(root, &index.file());
        let base = base.map_or("--empty", CommitId::as_str);
        git().args(["read-tree", base]).run().await?;
        let paths = files.iter().map(|file| file.to_string_lossy());
        git()
            .args(["update-index", "--add", "--replace", "-z", "--stdin"])
            .input(nul_terminated(paths))
            .run()
            .await?;
        git().write_tree().await
    }

    /// Makes the folder `dir` with a tree's files. The folder appears whole or not at all.
    pub async fn unpack(&self, tree: &TreeId, dir: &Path) -> Result<()> {
        let parent = dir.parent().unwrap_or(dir);
        fs::create_dir_all(parent).on("write in", parent)?;
        let scratch = tempfile::tempdir_in(parent).on("write in", parent)?;
        let files = scratch.path().join("files");
        fs::create_dir(&files).on("make", &files)?;
        self.git_in_folder(&files, &scratch.path().join("index"))
            .env("GIT_LFS_SKIP_SMUDGE", "1")
            .args(["read-tree", "--reset", "-u"])
            .args(["--end-of-options", tree.revision()])
            .run()
            .await?;
        fs::rename(files, dir).on("make", dir)
    }

    /// A command that takes the folder `root` for this repository's checkout.
    fn git_in_folder(&self, root: &Path, scratch_index: &Path) -> Git {
        Git::in_work_tree(root, &self.git_dir)
            .setting("core.sparseCheckout=false")
            .with_scratch_index(scratch_index)
    }
}
