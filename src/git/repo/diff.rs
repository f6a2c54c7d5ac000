//! Tells how two commits or trees differ.

use std::path::Path;

use indexmap::IndexSet;

use super::Repo;
use crate::base::error::Result;
use crate::git::command::Git;
use crate::git::raw_diff::Change;
use crate::model::{CommitId, Range, Treeish};

/// A patch that may have been cut short.
pub struct Diff {
    pub text: String,
    pub is_whole: bool,
}

/// For each file that a diff shows, the lines of its new text that it shows.
pub type DiffLines = std::collections::HashMap<String, Vec<std::ops::Range<u64>>>;

/// The new lines of a hunk, from the part of its header such as `+12,3`.
fn new_lines_of_hunk(header: &str) -> Option<std::ops::Range<u64>> {
    let lines = header.split(' ').nth(2)?.strip_prefix('+')?;
    let (first, count) = lines.split_once(',').unwrap_or((lines, "1"));
    let first: u64 = first.parse().ok()?;
    Some(first..first + count.parse::<u64>().ok()?)
}

impl Repo {
    /// The lines that a forge shows of a change, and so takes comments on. A file whose name git
    /// must quote is left out.
    pub async fn lines_in_diff(&self, range: &Range) -> Result<DiffLines> {
        // With these indicators, no line of a file can pass for a header.
        let indicators = ["--output-indicator-new= ", "--output-indicator-old= "];
        let patch = self.diff_tree(range).args(["-M", "--unified=3"]);
        let patch = patch.args(indicators).text().await?;
        let mut lines = DiffLines::new();
        let mut file = None;
        for line in patch.split('\n') {
            if let Some(name) = line.strip_prefix("+++ ") {
                file = name.trim_end_matches('\t').strip_prefix("b/");
            } else if let (true, Some(file)) = (line.starts_with("@@ "), file) {
                let ranges = lines.entry(file.to_owned()).or_default();
                ranges.extend(new_lines_of_hunk(line));
            }
        }
        Ok(lines)
    }

    pub(super) fn diff_tree(&self, range: &Range<impl Treeish>) -> Git {
        self.git()
            .setting("core.quotePath=false")
            .args(["diff-tree", "-r"])
            .args([range.from.revision(), range.to.revision()])
    }

    /// The paths of the files that differ between the two ends of `range`.
    pub async fn changed(&self, range: &Range<impl Treeish>) -> Result<Vec<String>> {
        if range.from.revision() == range.to.revision() {
            return Ok(Vec::new());
        }
        let list = self.diff_tree(range).args(["--name-only", "-z"]);
        list.records().await
    }

    /// What each path holds on both sides, for those at which two commits differ.
    pub(in crate::git) async fn raw_changes(
        &self,
        from: &CommitId,
        to: &CommitId,
    ) -> Result<Vec<Change>> {
        let list = self.diff_tree(&Range::between(from, to));
        list.args(["--raw", "-z"]).changes().await
    }

    /// The paths of the files that the end of `range` has, and its start has not.
    pub async fn added(&self, range: &Range) -> Result<Vec<String>> {
        let only_added = ["--name-only", "--diff-filter=A", "-z"];
        self.diff_tree(range).args(only_added).records().await
    }

    /// The patch for these files alone, cut after `limit` bytes.
    pub async fn diff_of_files(
        &self,
        range: &Range,
        files: &[String],
        limit: usize,
    ) -> Result<String> {
        let mut patch = self.diff_tree(range).args(["-p", "--"]);
        for file in files {
            patch = patch.arg(format!(":(literal){file}"));
        }
        patch.limit(limit).text().await
    }

    /// The files that the last few commits up to `commit` changed, latest first. A repository's
    /// first commit is left out, because it adds everything and so says nothing.
    pub async fn recently_changed(&self, commit: &CommitId) -> Result<Vec<String>> {
        let output = self
            .git()
            .setting("log.showRoot=false")
            .args(["log", "-n5", "--first-parent", "-m"])
            .args(["--format=", "--name-only", "--no-renames", "-z"])
            .args([commit.as_str(), "--"])
            .limit(1 << 20)
            .run()
            .await?;
        let distinct: IndexSet<String> = output.records().collect();
        Ok(distinct.into_iter().collect())
    }

    /// The patch for `range`, cut just after `limit` bytes.
    pub async fn diff(&self, range: &Range<impl Treeish>, limit: usize) -> Result<Diff> {
        let patch = self.diff_tree(range).args(["-p", "-M"]);
        let output = patch.limit(limit + 1).run().await?;
        Ok(Diff {
            is_whole: output.stdout.len() <= limit,
            text: String::from_utf8_lossy(&output.stdout).into_owned(),
        })
    }

    /// Writes the whole patch for `range` to `file`.
    pub async fn write_diff(
        &self,
        range: &Range<impl Treeish>,
        file: &Path,
        with_binaries: bool,
    ) -> Result<()> {
        let mut patch = self.diff_tree(range).args(["-p", "-M"]);
        if with_binaries {
            patch = patch.arg("--binary");
        }
        patch.arg("--output").arg(file).run().await?;
        Ok(())
    }

    /// git's one-line summary of `range`, such as "2 files changed, 3 insertions(+)".
    pub async fn short_stat(&self, range: &Range<impl Treeish>) -> Result<String> {
        let summary = self.diff_tree(range).args(["--shortstat", "-M"]);
        Ok(summary.text().await?.trim().to_owned())
    }
}
