//! The files at a project's root, as a worktree would have them.

use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::text_file::read_text;
use crate::git::Repo;

/// Leaves out the files that git ignores. A command that needs one, as `npm ci` needs its lock
/// file, would work in the user's checkout and fail in every worktree.
pub struct RootFiles {
    root: PathBuf,
    ignored: Vec<String>,
}

impl RootFiles {
    pub async fn of_project(root: &Path, repo: Option<&Repo>) -> Result<Self> {
        let ignored = match repo {
            Some(repo) => repo.ignored().await?,
            None => Vec::new(),
        };
        Ok(Self::new(root, ignored))
    }

    pub(super) fn new(root: &Path, ignored: Vec<String>) -> Self {
        Self {
            root: root.to_owned(),
            ignored,
        }
    }

    /// Whether there is such a file or folder, and git does not ignore it.
    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).exists() && !self.is_ignored(path)
    }

    pub fn is_ignored(&self, path: &str) -> bool {
        self.ignored.iter().any(|ignored| ignored == path)
    }

    /// Empty if the file is absent, or cannot be read.
    pub fn text(&self, path: &str) -> String {
        if !self.has(path) {
            return String::new();
        }
        read_text(&self.root.join(path)).unwrap_or_default()
    }
}
