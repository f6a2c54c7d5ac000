//! Searches commits for text. The text goes to git's standard input, where no other user sees it.

use super::Repo;
use crate::base::error::Result;
use crate::git::command::Git;
use crate::model::{CommitId, Range};

impl Repo {
    fn grep(&self, commit: &CommitId, lines: &[&str], options: &[&str]) -> Git {
        self.git()
            .args(["grep", "--text", "--fixed-strings", "-f", "-"])
            .args(["--no-color", "--no-line-number", "--no-column"])
            .args(options.iter().copied())
            .args([commit.as_str(), "--"])
            .input(lines.join("\n"))
    }

    /// The files of a commit that hold any of these one-line texts.
    pub async fn files_with_any(&self, commit: &CommitId, lines: &[&str]) -> Result<Vec<String>> {
        if lines.is_empty() {
            return Ok(Vec::new());
        }
        let grep = self.grep(commit, lines, &["--files-with-matches", "-z"]);
        let output = grep.run_allowing(&[0, 1]).await?;
        let prefix = format!("{commit}:");
        let path_in = |record: String| Some(record.strip_prefix(&prefix)?.to_owned());
        Ok(output.records().filter_map(path_in).collect())
    }

    /// Those of these one-line texts that some file of a commit holds.
    pub async fn texts_in<'t>(&self, commit: &CommitId, lines: &[&'t str]) -> Result<Vec<&'t str>> {
        if lines.is_empty() {
            return Ok(Vec::new());
        }
        let grep = self.grep(commit, lines, &["--only-matching", "-h"]);
        let found = grep.run_allowing(&[0, 1]).await?.text();
        let lines = lines.iter().copied();
        Ok(lines.filter(|line| found.contains(line)).collect())
    }

    /// Hands `read` the contents of each commit, tree and file that `range` adds, in chunks. Those
    /// that came with `merged_in` are left out.
    pub async fn read_new_objects(
        &self,
        range: &Range,
        merged_in: &[CommitId],
        read: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        let list = self.new_objects(&range.from, &range.to, merged_in);
        let ids = list.run().await?.stdout;
        let print = self.git().args(["cat-file", "--batch", "--buffer"]);
        print.input(ids).stream(read).await
    }
}
