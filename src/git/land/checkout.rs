//! Finds the checkouts of a repository that have a branch, or count on it staying where it is.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::git::Repo;
use crate::git::command::Git;
use crate::git::raw_diff::Change;
use crate::model::Range;

/// An environment variable that holds the checkout's git folder in each git that a landing runs
/// there, so that a later engine can find those processes.
pub const LANDING_VARIABLE: &str = "__FLOW_LANDING";

/// The files in which an operation with a detached HEAD names the branches that it will come back
/// to, each with the word for what is being done to them.
const FILES_THAT_NAME_BUSY_BRANCHES: [(&str, &str); 4] = [
    ("rebase-merge/head-name", "rebased"),
    ("rebase-merge/update-refs", "rebased"),
    ("rebase-apply/head-name", "rebased"),
    ("BISECT_START", "bisected"),
];

/// A folder in which the repository is checked out.
#[derive(Debug, PartialEq)]
pub struct Checkout {
    pub root: PathBuf,
    /// The git folder that holds the checkout's HEAD and index.
    pub git_dir: PathBuf,
}

impl Checkout {
    /// The checkout that holds `dir`. None if `dir` is gone, or is in no checkout.
    async fn at(dir: &Path) -> Result<Option<Self>> {
        let printed = Git::at(dir)
            .args(["rev-parse", "--path-format=absolute"])
            .args(["--show-toplevel", "--git-dir"])
            .text_if_successful()
            .await?
            .unwrap_or_default();
        Ok(printed.split_once('\n').map(|(root, git_dir)| Self {
            root: root.into(),
            git_dir: git_dir.into(),
        }))
    }

    pub fn git(&self) -> Git {
        Git::in_work_tree(&self.root, &self.git_dir).env(LANDING_VARIABLE, &self.git_dir)
    }

    /// Whether the checkout's HEAD is on the branch with this full name.
    pub async fn is_on(&self, branch_ref: &str) -> Result<bool> {
        let read_head = self.git().args(["symbolic-ref", "--quiet", "HEAD"]);
        Ok(read_head.run_allowing(&[0, 1]).await?.text() == branch_ref)
    }

    pub async fn changes_in(&self, range: &Range) -> Result<Vec<Change>> {
        self.changes_between(range.from.as_str(), range.to.as_str())
            .await
    }

    /// The changes between two revisions, in which `HEAD` is this checkout's.
    pub async fn changes_between(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        self.git()
            .args(["diff-tree", "-r", "-z", "--raw", "--no-renames"])
            .args(["--ignore-submodules=none", from, to, "--"])
            .changes()
            .await
    }
}

impl Repo {
    /// The checkout in which flow was started.
    pub(super) fn own_checkout(&self) -> Checkout {
        Checkout {
            root: self.root.clone(),
            git_dir: self.git_dir.clone(),
        }
    }

    /// The git folder of every checkout, including flow's worktrees.
    pub(super) fn git_dirs(&self) -> Vec<PathBuf> {
        let mut git_dirs = vec![self.common_dir.clone()];
        if let Ok(linked) = self.common_dir.join("worktrees").read_dir() {
            git_dirs.extend(linked.flatten().map(|entry| entry.path()));
        }
        git_dirs
    }

    /// The full name of `branch`, or that of the branch which it is an alias for.
    pub(super) async fn branch_ref(&self, branch: &str) -> Result<String> {
        let name = format!("refs/heads/{branch}");
        let read_alias = self.git().args(["symbolic-ref", "--quiet", &name]);
        Ok(read_alias.text_if_successful().await?.unwrap_or(name))
    }

    /// The folder in which `branch` is checked out. It is an error if flow cannot open that folder.
    pub async fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let checkouts = self.checkouts_on(&self.branch_ref(branch).await?).await?;
        Ok(checkouts.into_iter().next().map(|checkout| checkout.root))
    }

    /// The checkouts that are on a branch. There are several only if the user has forced git to
    /// allow that.
    pub(super) async fn checkouts_on(&self, branch_ref: &str) -> Result<Vec<Checkout>> {
        let mut checkouts = Vec::new();
        // git lists a wrong path for a checkout that was moved or has its git folder elsewhere, so
        // flow's own checkout is asked directly.
        let own = self.own_checkout();
        let is_own_on_branch = own.is_on(branch_ref).await?;
        if is_own_on_branch {
            checkouts.push(own);
        }
        let listed = self.paths_listed_for(branch_ref).await?;
        if is_own_on_branch && listed.len() == 1 {
            return Ok(checkouts);
        }
        let git_dirs: Vec<PathBuf> = self
            .git_dirs()
            .iter()
            .filter_map(|dir| dir.canonicalize().ok())
            .collect();
        for path in listed {
            let found = Checkout::at(&path).await?;
            let Some(checkout) = found.filter(|found| git_dirs.contains(&found.git_dir)) else {
                let message = format!(
                    "git has it checked out in {}, but no checkout can be opened there",
                    path.display()
                );
                let help = "run flow in that checkout; if it is gone, run `git worktree prune`";
                return Err(Error::new(message).help(help));
            };
            if !checkouts.contains(&checkout) {
                checkouts.push(checkout);
            }
        }
        Ok(checkouts)
    }

    /// The paths at which `git worktree list` says that a branch is checked out.
    async fn paths_listed_for(&self, branch_ref: &str) -> Result<Vec<PathBuf>> {
        let _lock = self.lock_worktree_list().await?;
        let list = self.git().args(["worktree", "list", "--porcelain", "-z"]);
        let mut paths = Vec::new();
        let mut current = PathBuf::new();
        for record in list.records().await? {
            match record.split_once(' ') {
                Some(("worktree", path)) => current = path.into(),
                Some(("branch", name)) if name == branch_ref => paths.push(current.clone()),
                _ => {}
            }
        }
        Ok(paths)
    }

    /// Fails if some checkout is rebasing or bisecting the branch, and so counts on it staying
    /// where it is.
    pub(super) fn refuse_busy_branch(&self, branch_ref: &str) -> Result<()> {
        let short_name = branch_ref.strip_prefix("refs/heads/");
        let is_the_branch = |line: &str| line == branch_ref || Some(line) == short_name;
        for git_dir in self.git_dirs() {
            for (file, operation) in FILES_THAT_NAME_BUSY_BRANCHES {
                let names = fs::read_to_string(git_dir.join(file)).unwrap_or_default();
                if names.lines().any(is_the_branch) {
                    return Err(Error::new(format!("it is being {operation}")));
                }
            }
        }
        Ok(())
    }
}
