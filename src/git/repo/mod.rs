//! The user's repository. Nothing here touches its checkout or its index.

mod ancestry;
mod cloning;
mod diff;
mod file_changes;
mod large_files;
mod log;
mod objects;
mod recommit;
mod refs;
mod search;
mod snapshot;

use std::path::{Path, PathBuf};

use tokio::sync::OnceCell;

use super::command::Git;
use crate::base::error::{Error, Result};
pub use diff::{Diff, DiffLines};
pub use file_changes::{FileChange, LineCounts, LineEnding, Patch};
pub use log::LoggedCommit;
pub use objects::BlobId;
pub use recommit::CommitContents;

const OLDEST_VERSION: [u32; 2] = [2, 38];

/// A repository, as seen from one of its checkouts.
pub struct Repo {
    /// The checkout's top folder.
    pub root: PathBuf,
    /// The git folder that holds this checkout's HEAD and index.
    pub(super) git_dir: PathBuf,
    /// The git folder that all checkouts share, with the objects, the refs and the config.
    pub(super) common_dir: PathBuf,
    /// Whether the user has given git a name and an address to commit under.
    has_identity: OnceCell<bool>,
}

/// git's version. It is an error if git is missing or too old.
pub async fn version() -> Result<String> {
    let line = Git::at(Path::new("/")).args(["version"]).text().await?;
    let version = line.split(' ').nth(2).unwrap_or_default();
    let numbers: Vec<u32> = version
        .split('.')
        .map_while(|number| number.parse().ok())
        .collect();
    if numbers.as_slice() < OLDEST_VERSION.as_slice() {
        let error = Error::usage(format!("git {version} is too old"));
        return Err(error.help("flow needs git 2.38 or later"));
    }
    Ok(version.to_owned())
}

impl Repo {
    /// The git folder that all of the repository's checkouts share.
    pub fn shared_git_dir(&self) -> &Path {
        &self.common_dir
    }

    /// None unless `root` is the top folder of a repository's checkout.
    pub async fn with_root(root: &Path) -> Option<Self> {
        let repo = Self::discover(root).await.ok()??;
        (repo.root == root).then_some(repo)
    }

    /// The repository whose checkout holds `dir`, if there is one.
    pub async fn discover(dir: &Path) -> Result<Option<Self>> {
        if !dir.ancestors().any(|dir| dir.join(".git").exists()) {
            return Ok(None);
        }
        let output = Git::at(dir)
            .args(["rev-parse", "--path-format=absolute"])
            .args(["--show-toplevel", "--git-dir", "--git-common-dir"])
            .output()
            .await?;
        let paths: Vec<PathBuf> = output.text().lines().map(PathBuf::from).collect();
        match <[PathBuf; 3]>::try_from(paths) {
            Ok([root, git_dir, common_dir]) => Ok(Some(Self {
                root,
                git_dir,
                common_dir,
                has_identity: OnceCell::new(),
            })),
            Err(_) if output.stderr.contains("not a git repository") => Ok(None),
            Err(_) => Err(Error::usage(format!(
                "git cannot open the repository here: {}",
                output.stderr.trim()
            ))),
        }
    }

    /// Runs `git init` in `dir`, with further `options`.
    pub(super) async fn init(dir: &Path, options: &[&str]) -> Result<Self> {
        Git::at(dir)
            .args(["init", "--quiet"])
            .args(options.iter().copied())
            .run()
            .await?;
        let repo = Self::discover(dir).await?;
        repo.ok_or_else(|| Error::new("git init made no repository"))
    }

    /// A command in the user's checkout. It does not refresh the index in passing, as `git status`
    /// otherwise would.
    pub(super) fn git(&self) -> Git {
        Git::at(&self.root).env("GIT_OPTIONAL_LOCKS", "0")
    }

    /// The value of one of git's settings. None if it is not set.
    pub(super) async fn config_value(&self, key: &str) -> Result<Option<String>> {
        let get = self.git().args(["config", "--get", key]);
        get.text_if_successful().await
    }

    /// The paths in the checkout that have uncommitted changes, or are untracked and not ignored.
    pub async fn uncommitted(&self) -> Result<Vec<String>> {
        self.git().uncommitted().await
    }

    /// Whether git would ignore this path. It need not exist.
    pub async fn ignores(&self, path: &str) -> Result<bool> {
        let ask = self.git().args(["check-ignore", "--quiet", "--", path]);
        ask.answers_yes().await
    }

    /// The ignored files in the checkout. A folder that holds nothing else stands for its files.
    pub async fn ignored_files(&self) -> Result<Vec<String>> {
        let list = self.git().args(["ls-files", "--others", "--ignored", "-z"]);
        let list = list.args(["--exclude-standard", "--directory"]);
        list.records().await
    }

    /// The untracked files, ignored or not, at or below `path`.
    pub async fn untracked(&self, path: &str) -> Result<Vec<String>> {
        let list = self.git().args(["ls-files", "--others", "-z", "--", path]);
        list.records().await
    }
}
