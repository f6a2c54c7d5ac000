//! Joins commits without a checkout.

use serde::{Deserialize, Serialize};

use super::{CommitId, Repo};
use crate::error::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    /// Everything that merged.
    pub commit: CommitId,
    /// The commits that did not, each with the files in conflict.
    pub conflicts: Vec<(CommitId, Vec<String>)>,
}

impl Repo {
    pub async fn join(&self, first: &CommitId, others: &[CommitId], message: &str) -> Result<Join> {
        let mut join = Join { commit: first.clone(), conflicts: Vec::new() };
        for other in others {
            let base = self.merge_base(&join.commit, other).await?;
            if base.as_ref() == Some(other) {
                continue;
            }
            if base.as_ref() == Some(&join.commit) {
                join.commit = other.clone();
                continue;
            }
            let merge =
                ["merge-tree", "--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z"];
            let output = self.git().args(merge).args([join.commit.as_str(), other.as_str()]).expect(&[0, 1]).await?;
            let mut records = output.records();
            match (output.code, records.next()) {
                (Some(0), Some(tree)) => {
                    join.commit = self.commit(&CommitId(tree), &[&join.commit, other], message).await?
                }
                _ => join.conflicts.push((other.clone(), records.collect())),
            }
        }
        Ok(join)
    }
}
