//! Finds the conflict markers that git wrote during a call.
//!
//! Markers that the call wrote itself, as in a test's fixture, are fine, and are not reported.

use super::Worktree;
use super::reflog::Reflog;
use crate::base::error::Result;
use crate::model::{CommitId, TreeId, Treeish};

const OPENING_MARKER: &str = "<<<<<<< ";
const CLOSING_MARKER: &str = ">>>>>>> ";
/// How the label after a closing marker starts for `git stash pop` and for `git revert`. Other
/// operations name a commit there.
const FIXED_LABELS: [&str; 2] = ["Stashed changes", "parent of "];
/// How many closing markers of one file are looked at.
const MAX_LABELS: usize = 20;

impl Worktree<'_> {
    /// The files in which `tree` has more conflict markers than `start`, and git wrote them.
    pub(super) async fn files_with_new_markers(
        &self,
        start: &CommitId,
        tree: &TreeId,
        reflog: &Reflog,
    ) -> Result<Vec<String>> {
        let candidates = self
            .git()
            .args(["diff-tree", "-r", "-M", "--name-only", "-z"])
            .args(["--pickaxe-regex", &format!("-S^{OPENING_MARKER}")])
            .args([start.as_str(), tree.revision()])
            .records()
            .await?;
        let mut files = Vec::new();
        for file in candidates {
            let before = self.repo.text_to_search(start, &file).await?;
            let after = self.repo.text_to_search(tree, &file).await?;
            if count_conflicts(&after) <= count_conflicts(&before) {
                continue;
            }
            let is_written_by_git = reflog.has_combined_commits()
                || self.was_unmerged(&file).await?
                || self
                    .has_label_that_git_writes(&file, &before, &after)
                    .await?;
            if is_written_by_git {
                files.push(file);
            }
        }
        Ok(files)
    }

    /// Whether the index remembers that `file` was in conflict. It does even after `git add`, but
    /// not after a reset or a checkout.
    async fn was_unmerged(&self, file: &str) -> Result<bool> {
        let listing = self
            .git()
            .args(["ls-files", "--resolve-undo", "--"])
            .arg(format!(":(literal){file}"))
            .run()
            .await?;
        Ok(!listing.stdout.is_empty())
    }

    /// Whether a closing marker in `after` has one of git's fixed labels, or names a commit that
    /// has a third version of the file.
    async fn has_label_that_git_writes(
        &self,
        file: &str,
        before: &str,
        after: &str,
    ) -> Result<bool> {
        let labels = after
            .lines()
            .filter_map(|line| line.strip_prefix(CLOSING_MARKER));
        for label in labels.take(MAX_LABELS) {
            if FIXED_LABELS.iter().any(|fixed| label.starts_with(fixed)) {
                return Ok(true);
            }
            let revision = label.split([' ', ':']).next().unwrap_or(label);
            let Some(commit) = self.repo.resolve(revision).await? else {
                continue;
            };
            let theirs = self.repo.text_to_search(&commit, file).await?;
            if !theirs.is_empty() && theirs != before && theirs != after {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn count_conflicts(text: &str) -> usize {
    text.lines()
        .filter(|line| line.starts_with(OPENING_MARKER))
        .count()
}
