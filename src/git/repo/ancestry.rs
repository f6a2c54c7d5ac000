//! Questions about which commits lead to which.

use super::Repo;
use crate::base::error::Result;
use crate::model::{CommitId, Range};

impl Repo {
    /// Whether `commit` is `tip` or one of its ancestors.
    pub async fn contains(&self, tip: &CommitId, commit: &CommitId) -> Result<bool> {
        self.git()
            .args(["merge-base", "--is-ancestor", commit.as_str(), tip.as_str()])
            .answers_yes()
            .await
    }

    /// The newest ancestor that two commits share. None if their histories are unrelated.
    pub async fn merge_base(&self, one: &CommitId, other: &CommitId) -> Result<Option<CommitId>> {
        let output = self
            .git()
            .args(["merge-base", one.as_str(), other.as_str()])
            .run_allowing(&[0, 1])
            .await?;
        let id = output.text();
        Ok((!id.is_empty()).then(|| CommitId::new(id)))
    }

    /// How many commits `commit` has that `tip` lacks.
    pub async fn count_missing(&self, tip: &CommitId, commit: &CommitId) -> Result<usize> {
        let count = self
            .git()
            .args(["rev-list", "--count", &format!("{tip}..{commit}"), "--"])
            .text()
            .await?;
        Ok(count.parse().unwrap_or_default())
    }

    /// The commits of `range` that none of `without` leads to, each after its parents.
    pub async fn commits_in(&self, range: &Range, without: &[CommitId]) -> Result<Vec<CommitId>> {
        self.git()
            .args(["rev-list", "--topo-order", "--reverse", range.to.as_str()])
            .args(["--not", range.from.as_str()])
            .args(without.iter().map(CommitId::as_str))
            .args(["--"])
            .commit_ids()
            .await
    }

    /// The subjects of the latest commits up to `tip`, newest first. Merges are left out.
    pub async fn recent_subjects(&self, tip: &CommitId, count: usize) -> Result<Vec<String>> {
        self.git()
            .args([
                "log",
                "--no-merges",
                "--format=%s",
                "--encoding=UTF-8",
                "-z",
            ])
            .args([&format!("--max-count={count}"), tip.as_str(), "--"])
            .records()
            .await
    }

    /// The commits on the first-parent line of `range` that change the file `path`, oldest first.
    pub async fn commits_changing(&self, range: &Range, path: &str) -> Result<Vec<CommitId>> {
        self.git()
            .args(["rev-list", "--first-parent", "--reverse"])
            .arg(format!("{}..{}", range.from, range.to))
            .args(["--", &format!(":(literal,top){path}")])
            .commit_ids()
            .await
    }

    /// The newest ancestor of `commit` at which `branch` has ever been, as far as its reflog tells.
    pub async fn fork_point(&self, branch: &str, commit: &CommitId) -> Result<Option<CommitId>> {
        let branch_ref = format!("refs/heads/{branch}");
        let id = self
            .git()
            .args(["merge-base", "--fork-point", &branch_ref, commit.as_str()])
            .text_if_successful()
            .await?;
        Ok(id.map(CommitId::new))
    }

    /// Whether any of `commits` holds work that is in no branch, tag or remote branch, and in none
    /// of `landed`. Merge commits do not count as work.
    pub async fn has_unlanded(&self, commits: &[&CommitId], landed: &[&CommitId]) -> Result<bool> {
        let included = commits.iter().map(|commit| format!("{commit}\n"));
        let excluded = landed.iter().map(|commit| format!("^{commit}\n"));
        let revisions: String = included.chain(excluded).collect();
        let output = self
            .git()
            .args(["rev-list", "--max-count=1", "--no-merges", "--stdin"])
            .args(["--not", "--branches", "--tags", "--remotes"])
            .input(revisions)
            .run()
            .await?;
        Ok(!output.stdout.is_empty())
    }
}
