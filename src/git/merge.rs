//! Merges commits without a checkout, and tells whether a conflict has been resolved.

use super::Repo;
use crate::base::error::Result;
use crate::model::{CommitId, Conflict, TreeId, Treeish};

/// How much of a file is searched for conflict markers.
const MAX_SEARCHED_BYTES: usize = 64 << 20;

/// The result of merging two commits.
pub struct TreeMerge {
    /// The merged files. Where there is a conflict, they hold its markers.
    pub tree: TreeId,
    pub conflict: Option<Conflict>,
}

impl Repo {
    /// Merges the files of two commits, and makes no commit of them.
    pub async fn merge_trees(&self, ours: &CommitId, theirs: &CommitId) -> Result<TreeMerge> {
        let output = self
            .git()
            .args(["merge-tree", "--write-tree", "--name-only"])
            .args(["--allow-unrelated-histories", "-z"])
            .args([ours.as_str(), theirs.as_str()])
            .run_allowing(&[0, 1])
            .await?;
        // git prints the tree, the files in conflict, an empty record, and then its messages.
        let printed = String::from_utf8_lossy(&output.stdout);
        let mut records = printed.split('\0');
        let tree = match records.next() {
            Some(id) if !id.is_empty() => TreeId::new(id.to_owned()),
            _ => {
                let why = output.stderr.trim();
                return Err(output.error(format!("git merge-tree failed: {why}")));
            }
        };
        let files = records
            .by_ref()
            .take_while(|file| !file.is_empty())
            .map(str::to_owned)
            .collect();
        let notes = records
            .filter(|note| note.starts_with("CONFLICT") && note.contains("): "))
            .map(|note| note.trim_end().to_owned())
            .collect();
        let conflict = (!output.succeeded()).then(|| Conflict {
            ours: ours.clone(),
            theirs: theirs.clone(),
            files,
            notes,
        });
        Ok(TreeMerge { tree, conflict })
    }

    /// Those of `files` in which `commit` has a marker that names one of `sides`, or more markers
    /// than all of `sides` have together.
    ///
    /// A line may only look like a marker, as under a heading, but then the sides have it too.
    pub async fn files_with_more_markers(
        &self,
        files: &[String],
        sides: &[&CommitId],
        commit: &CommitId,
    ) -> Result<Vec<String>> {
        let names_a_side = |line: &String| sides.iter().any(|side| line.contains(side.as_str()));
        let mut marked = Vec::new();
        for file in files {
            let markers = self.marker_lines(commit, file).await?;
            if markers.is_empty() {
                continue;
            }
            let mut markers_before = 0;
            for side in sides {
                markers_before += self.marker_lines(side, file).await?.len();
            }
            if markers.iter().any(names_a_side) || markers.len() > markers_before {
                marked.push(file.clone());
            }
        }
        Ok(marked)
    }

    /// The lines of a file that look like conflict markers.
    async fn marker_lines(&self, commit: &CommitId, file: &str) -> Result<Vec<String>> {
        let text = self.text_to_search(commit, file).await?;
        let markers = text.lines().filter(|line| looks_like_marker(line));
        Ok(markers.map(str::to_owned).collect())
    }

    /// As much of a file as is searched for conflict markers. It is empty if there is no such file.
    pub(super) async fn text_to_search(&self, source: &impl Treeish, file: &str) -> Result<String> {
        let bytes = self.read(source, file, MAX_SEARCHED_BYTES).await?;
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
    }
}

fn looks_like_marker(line: &str) -> bool {
    let starts = ["<<<<<<<", ">>>>>>>", "||||||| "];
    line.trim_end() == "=======" || starts.iter().any(|start| line.starts_with(start))
}
