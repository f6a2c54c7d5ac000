//! Merges commits without a checkout.

use serde::{Deserialize, Serialize};

use super::{CommitId, Repo};
use crate::error::{Error, Result};

/// A longer file is searched for markers only this far.
const MAX_SEARCHED_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    /// Everything that merged.
    pub commit: CommitId,
    /// The commits that did not, each with the files in conflict.
    pub conflicts: Vec<(CommitId, Vec<String>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conflict {
    pub ours: CommitId,
    pub theirs: CommitId,
    pub files: Vec<String>,
    /// git's account of it, which also covers conflicts that leave no markers.
    pub notes: Vec<String>,
}

pub struct TreeMerge {
    /// With markers where there is a conflict.
    pub tree: CommitId,
    pub conflict: Option<Conflict>,
}

impl CommitId {
    /// Names its tree, without asking git for the id.
    pub fn tree(&self) -> Self {
        Self(format!("{self}^{{tree}}"))
    }
}

impl Repo {
    pub async fn merge_trees(&self, ours: &CommitId, theirs: &CommitId) -> Result<TreeMerge> {
        let merge = [
            "merge-tree",
            "--write-tree",
            "--name-only",
            "--allow-unrelated-histories",
            "-z",
        ];
        let output = self
            .git()
            .args(merge)
            .args([ours.as_str(), theirs.as_str()])
            .expect(&[0, 1])
            .await?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let mut records = printed.split('\0');
        let tree = records.next().filter(|tree| !tree.is_empty());
        let tree = tree.ok_or_else(|| {
            Error::new(format!("git merge-tree failed: {}", output.stderr.trim()))
        })?;
        let files = records
            .by_ref()
            .take_while(|file| !file.is_empty())
            .map(str::to_owned)
            .collect();
        let notes = records.filter(|note| note.starts_with("CONFLICT") && note.contains("): "));
        let notes = notes.map(|note| note.trim_end().to_owned()).collect();
        let conflict = Conflict {
            ours: ours.clone(),
            theirs: theirs.clone(),
            files,
            notes,
        };
        Ok(TreeMerge {
            tree: CommitId(tree.to_owned()),
            conflict: (output.code != Some(0)).then_some(conflict),
        })
    }

    pub async fn join(&self, first: &CommitId, others: &[CommitId], message: &str) -> Result<Join> {
        let mut join = Join {
            commit: first.clone(),
            conflicts: Vec::new(),
        };
        for other in others {
            let base = self.merge_base(&join.commit, other).await?;
            if base.as_ref() == Some(other) {
                continue;
            }
            if base.as_ref() == Some(&join.commit) {
                join.commit = other.clone();
                continue;
            }
            let merge = self.merge_trees(&join.commit, other).await?;
            match merge.conflict {
                None => {
                    join.commit = self
                        .commit(&merge.tree, &[&join.commit, other], message)
                        .await?
                }
                Some(conflict) => join.conflicts.push((other.clone(), conflict.files)),
            }
        }
        Ok(join)
    }

    /// The files of a conflict that still have markers in `commit`.
    ///
    /// Lines that only look like markers, as under a heading, are told apart by the two sides having had them too.
    pub async fn unresolved(&self, conflict: &Conflict, commit: &CommitId) -> Result<Vec<String>> {
        let mut unresolved = Vec::new();
        for file in &conflict.files {
            let count = async |commit: &CommitId| {
                let bytes = self
                    .read(commit, file, MAX_SEARCHED_BYTES)
                    .await?
                    .unwrap_or_default();
                let text = String::from_utf8_lossy(&bytes);
                let is_ours = |line: &str| {
                    [&conflict.ours, &conflict.theirs]
                        .iter()
                        .any(|id| line.contains(id.as_str()))
                };
                let is_marker = |line: &&str| {
                    line.trim_end() == "======="
                        || ["<<<<<<<", ">>>>>>>", "||||||| "]
                            .iter()
                            .any(|mark| line.starts_with(mark))
                };
                let markers = || text.lines().filter(is_marker);
                Ok::<_, Error>((markers().any(is_ours), markers().count()))
            };
            let (is_labelled, found) = count(commit).await?;
            if is_labelled
                || (found > 0
                    && found > count(&conflict.ours).await?.1 + count(&conflict.theirs).await?.1)
            {
                unresolved.push(file.clone());
            }
        }
        Ok(unresolved)
    }
}
