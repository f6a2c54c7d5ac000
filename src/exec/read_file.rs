//! Reads a file of the project for a template, as a phase would find it.

use std::path::PathBuf;

use super::local::Local;
use crate::base::blocking::run_blocking;
use crate::base::paths::below;
use crate::base::text_file::{MAX_FILE_BYTES, read_text, read_text_from};
use crate::git::Worktree;
use crate::machine::warm::WarmWorktrees;
use crate::model::{CommitId, WorktreeId};

impl Local {
    /// Reads a file from `commit`, or without isolation from the project's folder. The error says
    /// why it cannot be read.
    pub(super) async fn read_project_file(
        &self,
        path: &str,
        commit: Option<&CommitId>,
        worktree_id: Option<WorktreeId>,
    ) -> Result<String, String> {
        let settings = &self.settings;
        let path = match below(path.as_ref()) {
            Some(tidied) if !path.contains('\0') => tidied.to_string_lossy().into_owned(),
            _ => return Err("it is not a path inside the project".to_owned()),
        };
        let (Some(repo), Some(commit)) = (&settings.repo, commit) else {
            return read_inside(settings.project.clone(), path).await;
        };
        // One byte more than the limit shows that a file is over it.
        let committed = repo.read(commit, &path, MAX_FILE_BYTES as usize + 1).await;
        if let Some(bytes) = committed.map_err(|error| error.message)? {
            return read_text_from(bytes.as_slice());
        }
        if settings.copied_files.contains(&path) {
            return read_inside(settings.project.clone(), path).await;
        }
        // An ignored file is in no commit, but may be in the worktree of the phase before.
        let worktree_id = worktree_id.ok_or("there is no such file")?;
        let worktree = settings.home.worktree(&settings.run, worktree_id.0);
        let is_from_earlier_run =
            WarmWorktrees(&settings.home).is_from_before_loan(&settings.run, worktree_id, &path);
        if is_from_earlier_run && !Worktree::new(repo, worktree.clone()).is_prepared(&path) {
            return Err(
                "there is no such file, apart from one that an earlier run left".to_owned(),
            );
        }
        read_inside(worktree, path).await
    }
}

/// Reads a regular file below `root`, following only links that stay there.
async fn read_inside(root: PathBuf, path: String) -> Result<String, String> {
    let file = root.join(path);
    if let Ok(real_path) = file.canonicalize() {
        let real_root = root.canonicalize();
        if !real_root.is_ok_and(|root| real_path.starts_with(root)) {
            return Err("it is a link that leads out of the project".to_owned());
        }
        if !real_path.is_file() {
            return Err("it is not a file".to_owned());
        }
    }
    run_blocking(move || read_text(&file)).await
}
