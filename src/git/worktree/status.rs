//! Reads `git status` in a worktree.

use std::fs;

use super::{Worktree, fail_if_permission_denied};
use crate::base::error::{OnPath, Result};
use crate::git::command::Git;
use crate::git::raw_diff::SUBMODULE_MODE;
use crate::model::CommitId;

/// A file in the git folder which says that the worktree holds work that no commit can.
const NESTED_WORK_FILE: &str = "flow-nested-work";

/// Where a worktree's HEAD is, and how its files differ from that commit.
#[derive(Default)]
pub(super) struct Status {
    /// The commit that HEAD is at. None on a branch that has no commit yet.
    pub head: Option<CommitId>,
    /// The branch that HEAD is on. None if it is detached.
    pub branch: Option<String>,
    /// The files that were added, edited or deleted on disk, and not staged.
    pub unstaged: Vec<String>,
    /// Whether there are changes that `unstaged` does not name, such as staged ones.
    pub has_other_changes: bool,
    /// The files in a conflict that leaves no markers, so that nothing shows if it was resolved.
    pub unmarked_conflicts: Vec<String>,
    /// Submodules and nested repositories with changes, which no commit of flow's can hold.
    pub nested: Vec<String>,
}

impl Status {
    /// Whether there are changes to commit.
    pub fn is_dirty(&self) -> bool {
        self.has_other_changes || !self.unstaged.is_empty()
    }

    pub fn is_detached_at(&self, commit: &CommitId) -> bool {
        self.head.as_ref() == Some(commit) && self.branch.is_none()
    }
}

impl Git {
    pub(in crate::git) async fn uncommitted(self) -> Result<Vec<String>> {
        let status = self.args(["status", "--porcelain", "-z", "--no-renames", "-unormal"]);
        let records = status.records().await?.into_iter();
        // Each record is two letters of status, a space and a path.
        let path_in = |record: String| Some(record.get(3..)?.to_owned());
        Ok(records.filter_map(path_in).collect())
    }
}

impl Worktree<'_> {
    pub(super) async fn status(&self) -> Result<Status> {
        let output = self
            .git()
            .args(["status", "--porcelain=v2", "--branch", "-z", "-uall"])
            .args(["--no-renames", "--ignore-submodules=none"])
            .run()
            .await?;
        fail_if_permission_denied(&output)?;
        let mut status = Status::default();
        let mut untracked = Vec::new();
        // git's manual gives the format under "Porcelain Format Version 2". A record starts with
        // `#` for a header, `?` for an untracked path, `1` for a changed one and `u` for a
        // conflict.
        for record in output.records() {
            // The path is the last field, and may hold spaces.
            let field_count = if record.starts_with('u') { 11 } else { 9 };
            let fields: Vec<&str> = record.splitn(field_count, ' ').collect();
            match fields[..] {
                ["#", "branch.oid", id] if id != "(initial)" => {
                    status.head = Some(CommitId::new(id.to_owned()));
                }
                ["#", "branch.head", name] if name != "(detached)" => {
                    status.branch = Some(name.to_owned());
                }
                ["#", ..] => {}
                ["?", ..] => {
                    let path = &record["? ".len()..];
                    // With every untracked file listed, only a repository is shown as a folder.
                    match path.strip_suffix('/') {
                        Some(repository) => status.nested.push(repository.to_owned()),
                        None => untracked.push(path.to_owned()),
                    }
                }
                ["1", _, kind, _, _, SUBMODULE_MODE, _, _, path] if kind.starts_with('S') => {
                    status.nested.push(path.to_owned());
                }
                // A file that is no submodule was modified or deleted, and nothing of it is staged.
                ["1", ".M" | ".D", "N...", _, _, _, _, _, path] => {
                    status.unstaged.push(path.to_owned());
                }
                ["u", sides, .., path] => {
                    if !self.conflict_leaves_markers(sides, path) {
                        status.unmarked_conflicts.push(path.to_owned());
                    }
                    status.has_other_changes = true;
                }
                _ => status.has_other_changes = true,
            }
        }
        let ignored_links = self.find_ignored_links(&untracked).await?;
        untracked.retain(|path| !ignored_links.contains(path));
        status.unstaged.extend(untracked);
        Ok(status)
    }

    /// git writes markers only in a text file that both sides changed (`UU`) or added (`AA`).
    fn conflict_leaves_markers(&self, sides: &str, path: &str) -> bool {
        matches!(sides, "UU" | "AA")
            && fs::read(self.path.join(path)).is_ok_and(|bytes| !bytes.contains(&0))
    }

    /// Whether the worktree holds changes that are in no commit.
    pub async fn is_dirty(&self) -> Result<bool> {
        Ok(self.has_any_change(&self.status().await?))
    }

    fn has_any_change(&self, status: &Status) -> bool {
        status.is_dirty() || !status.nested.is_empty() || self.holds_nested_work()
    }

    /// Whether the worktree is at `commit`, and holds no change.
    pub async fn holds_only(&self, commit: &CommitId) -> Result<bool> {
        let status = self.status().await?;
        Ok(status.is_detached_at(commit) && !self.has_any_change(&status))
    }

    /// The paths that have uncommitted changes, or are untracked and not ignored.
    pub async fn uncommitted(&self) -> Result<Vec<String>> {
        self.git().uncommitted().await
    }

    /// Whether a capture has found work here in a submodule or a nested repository.
    pub fn holds_nested_work(&self) -> bool {
        self.admin.join(NESTED_WORK_FILE).exists()
    }

    /// Notes that the worktree holds nested work. Once a commit points at a nested repository, git
    /// shows the worktree as clean, so nothing else would tell.
    pub(super) fn mark_nested_work(&self, nested: &[String]) -> Result<()> {
        fs::write(self.admin.join(NESTED_WORK_FILE), nested.join("\n")).on("write in", &self.admin)
    }
}
