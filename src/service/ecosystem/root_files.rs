//! The files at a project's root, as a worktree would have them.

use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use crate::base::error::Result;
use crate::base::text;
use crate::base::text_file::read_text;
use crate::git::Repo;

pub(super) const NODE_MODULES: &str = "node_modules/";

/// Leaves out the files that git ignores. A command that needs one, as `npm ci` needs its lock
/// file, would work in the user's checkout and fail in every worktree.
pub struct RootFiles {
    root: PathBuf,
    ignored: Vec<String>,
}

impl RootFiles {
    pub async fn of_project(root: &Path, repo: Option<&Repo>) -> Result<Self> {
        let mut ignored = Vec::new();
        if let Some(repo) = repo {
            ignored = repo.ignored_files().await?;
            // The guesses need to know this even before anything is installed.
            if repo.ignores(NODE_MODULES).await? {
                ignored.push(NODE_MODULES.to_owned());
            }
        }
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

    /// Says which manifests cannot be parsed, and why. The guesses cannot use those.
    pub fn manifest_errors(&self) -> Vec<String> {
        let as_json = serde_json::from_str::<IgnoredAny>(&self.text("package.json"));
        let as_toml = toml::from_str::<IgnoredAny>(&self.text("pyproject.toml"));
        let mut errors = Vec::new();
        if let Err(error) = as_json
            && self.has("package.json")
        {
            errors.push(format!("package.json is not valid JSON: {error}"));
        }
        if let Err(error) = as_toml {
            let place_of_error = text::headline(&error.to_string(), 100);
            errors.push(format!("pyproject.toml is not valid: {place_of_error}"));
        }
        errors
    }

    /// Empty if the file is absent, or cannot be read.
    pub fn text(&self, path: &str) -> String {
        if !self.has(path) {
            return String::new();
        }
        read_text(&self.root.join(path)).unwrap_or_default()
    }
}
