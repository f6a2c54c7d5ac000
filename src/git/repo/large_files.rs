//! Finds the files over some size that a series of commits brings into the repository.

use std::collections::{HashMap, HashSet};

use super::Repo;
use crate::base::error::Result;
use crate::git::raw_diff::{Change, Entry};
use crate::model::CommitId;

#[derive(Default)]
pub struct LargeFiles {
    /// The path and the size of each that the last commit has, and that is new or has grown.
    pub grown: Vec<(String, u64)>,
    /// Whether an earlier commit of the series has one that the last commit no longer has.
    pub has_dropped_one: bool,
}

impl Repo {
    /// The files of more than `limit` bytes that the commits in `start..head` add, apart from those
    /// that came with `merged_in`. A file in Git LFS is stored as a small pointer.
    pub async fn large_files(
        &self,
        start: &CommitId,
        head: &CommitId,
        merged_in: &[CommitId],
        limit: u64,
    ) -> Result<LargeFiles> {
        let filter = format!("--filter=blob:limit={}", limit.saturating_add(1));
        let listed = self
            .new_objects(start, head, merged_in)
            .args(["--quiet", &filter, "--filter-print-omitted"])
            .text()
            .await?;
        let large: HashSet<&str> = listed
            .lines()
            .filter_map(|id| id.strip_prefix('~'))
            .collect();
        if large.is_empty() {
            return Ok(LargeFiles::default());
        }

        let mut changes = self.raw_changes(start, head).await?;
        changes.retain(|change| blob_of(&change.new).is_some_and(|id| large.contains(id)));
        let kept: HashSet<&str> = changes.iter().filter_map(|it| blob_of(&it.new)).collect();
        let sizes = self.blob_sizes(&changes).await?;
        let size_of = |entry| blob_of(entry).and_then(|id| sizes.get(id).copied());
        let mut grown = Vec::new();
        for change in &changes {
            if let Some(size) = size_of(&change.new)
                && size > size_of(&change.old).unwrap_or(0)
            {
                grown.push((change.path_text(), size));
            }
        }
        Ok(LargeFiles {
            grown,
            has_dropped_one: kept.len() < large.len(),
        })
    }

    /// The size of each blob on either side of `changes`, by its id.
    async fn blob_sizes(&self, changes: &[Change]) -> Result<HashMap<String, u64>> {
        let entries = changes.iter().flat_map(|change| [&change.old, &change.new]);
        let ids: String = entries
            .filter_map(blob_of)
            .map(|id| format!("{id}\n"))
            .collect();
        let list = ["cat-file", "--batch-check=%(objectname) %(objectsize)"];
        let listed = self.git().args(list).input(ids).text().await?;
        let parse = |line: &str| {
            let (id, size) = line.split_once(' ')?;
            Some((id.to_owned(), size.parse().ok()?))
        };
        Ok(listed.lines().filter_map(parse).collect())
    }
}

fn blob_of(entry: &Option<Entry>) -> Option<&str> {
    let file = entry.as_ref().filter(|entry| entry.is_plain_file())?;
    Some(&file.id)
}
