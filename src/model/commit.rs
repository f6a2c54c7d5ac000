//! The names of commits and trees, and what is recorded of merging commits.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The full id of a commit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommitId(String);

impl CommitId {
    pub fn new(id: String) -> Self {
        Self(id)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Names the commit's tree, without asking git for its id.
    pub fn tree(&self) -> TreeId {
        TreeId(format!("{self}^{{tree}}"))
    }

    /// The first eight digits of the id.
    pub fn short(&self) -> &str {
        crate::base::text::head(&self.0, 8)
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Names a tree: a set of files with no history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TreeId(String);

impl TreeId {
    pub fn new(id: String) -> Self {
        Self(id)
    }
}

impl fmt::Display for TreeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// One end of a change under review.
///
/// It is a commit, except in a run without isolation. There the files on disk are a tree, and so is
/// a repository with no commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommitOrTree(String);

impl CommitOrTree {
    pub fn of(object: &(impl Treeish + ?Sized)) -> Self {
        Self(object.revision().to_owned())
    }

    /// This end as a commit. Use it only in a run with isolation, where every change under review
    /// is between commits.
    #[cfg(feature = "temporal")]
    pub fn assume_commit(&self) -> CommitId {
        CommitId(self.0.clone())
    }
}

/// Whatever git can read files from. git's manual calls that a "tree-ish".
pub trait Treeish {
    /// The word that names the object on git's command line.
    fn revision(&self) -> &str;
}

impl Treeish for CommitId {
    fn revision(&self) -> &str {
        &self.0
    }
}

impl Treeish for TreeId {
    fn revision(&self) -> &str {
        &self.0
    }
}

impl Treeish for CommitOrTree {
    fn revision(&self) -> &str {
        &self.0
    }
}

/// The two ends of a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range<End = CommitId> {
    pub from: End,
    pub to: End,
}

impl Range<CommitOrTree> {
    pub fn between(from: &dyn Treeish, to: &dyn Treeish) -> Self {
        Self {
            from: CommitOrTree::of(from),
            to: CommitOrTree::of(to),
        }
    }
}

/// The newest commit that a run's base shared with the branch to land on, when the run started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForkPoint {
    pub branch: String,
    pub commit: CommitId,
}

/// The result of merging several commits into one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    /// The merge of all the commits that had no conflict.
    pub commit: CommitId,
    /// The commits that were left out, each with its files in conflict.
    pub conflicts: Vec<(CommitId, Vec<String>)>,
}

/// A conflict between two commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conflict {
    pub ours: CommitId,
    pub theirs: CommitId,
    pub files: Vec<String>,
    /// git's messages about the conflict, which also cover the kinds that leave no markers.
    pub notes: Vec<String>,
}
