//! Reads many commits at once, with one git command for each question.

use std::collections::{HashMap, HashSet};

use super::Repo;
use crate::base::error::Result;
use crate::model::{CommitId, Range};

/// The patches of this many changes are in memory at a time.
const PATCHES_AT_ONCE: usize = 200;

pub struct LoggedCommit {
    pub id: CommitId,
    pub parents: Vec<CommitId>,
    pub message: String,
}

impl LoggedCommit {
    /// None for a merge, and for a commit with no parent.
    pub fn change(&self) -> Option<Range> {
        let [parent] = self.parents.as_slice() else {
            return None;
        };
        Some(Range {
            from: parent.clone(),
            to: self.id.clone(),
        })
    }
}

fn lines_of<'a>(commits: impl IntoIterator<Item = &'a CommitId>, prefix: &str) -> String {
    let lines = commits.into_iter().map(|id| format!("{prefix}{id}\n"));
    lines.collect()
}

impl Repo {
    /// Those of `commits` that the repository has.
    pub async fn existing(&self, commits: &[&CommitId]) -> Result<HashSet<CommitId>> {
        let listing = self
            .git()
            .args(["cat-file", "--buffer", "--batch-check=%(objectname)"])
            .input(lines_of(commits.iter().copied(), ""))
            .text()
            .await?;
        let found = listing.lines().filter(|line| !line.ends_with(" missing"));
        Ok(found.map(|id| CommitId::new(id.to_owned())).collect())
    }

    /// The commits that one of `tips` leads to and none of `without` does, newest first.
    pub async fn log(
        &self,
        tips: &[&CommitId],
        without: &[&CommitId],
    ) -> Result<Vec<LoggedCommit>> {
        // With no commit named, git would list those of HEAD.
        if tips.is_empty() {
            return Ok(Vec::new());
        }
        let revisions =
            lines_of(tips.iter().copied(), "") + &lines_of(without.iter().copied(), "^");
        let records = self
            .git()
            .args(["log", "--stdin", "--no-show-signature", "--encoding=UTF-8"])
            .args(["-z", "--format=%H %P%n%B", "--"])
            .input(revisions)
            .records()
            .await?;
        let read = |record: &String| {
            let (ids, message) = record.split_once('\n')?;
            let mut ids = ids
                .split_whitespace()
                .map(|id| CommitId::new(id.to_owned()));
            Some(LoggedCommit {
                id: ids.next()?,
                parents: ids.collect(),
                message: message.to_owned(),
            })
        };
        Ok(records.iter().filter_map(read).collect())
    }

    /// For each change, by the commit at its end: an id that is the same wherever those lines are
    /// added and removed. An empty change has none. No two changes may end at the same commit.
    pub async fn patch_ids(&self, changes: &[&Range]) -> Result<HashMap<CommitId, String>> {
        let mut ids = HashMap::new();
        for changes in changes.chunks(PATCHES_AT_ONCE) {
            let pairs = changes.iter().map(|it| format!("{} {}\n", it.to, it.from));
            // With no context, a change keeps its id where the lines around it have changed.
            let patches = self
                .git()
                .args(["diff-tree", "--stdin", "-r", "--unified=0", "--full-index"])
                .input(pairs.collect::<String>())
                .run()
                .await?;
            let identify = self.git().args(["patch-id", "--stable"]);
            let listing = identify.input(patches.stdout).text().await?;
            for (id, commit) in listing.lines().filter_map(|line| line.split_once(' ')) {
                ids.insert(CommitId::new(commit.to_owned()), id.to_owned());
            }
        }
        Ok(ids)
    }
}
