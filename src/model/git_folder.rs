//! The records that flow keeps in a git folder, so that it can recover from a crash there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CommitId, Range};

/// The result of turning what a call left in its worktree into a commit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Capture {
    /// The commit that holds the call's work, or the starting commit if the work was refused.
    pub commit: CommitId,
    /// Submodules and nested repositories with changes, which no commit of flow's can hold.
    pub nested: Vec<String>,
    /// Why an agent's work cannot be taken, as in "it left a rebase unfinished".
    pub refusal: Option<String>,
    /// A commit that leads to everything that the call made and `commit` does not hold. It is
    /// kept under a ref that ends in `-abandoned`.
    pub abandoned: Option<CommitId>,
    /// The files in which a command left conflict markers.
    pub conflicted: Vec<String>,
    /// The branches that the call committed on, which belong to the user's repository.
    pub moved_branches: Vec<String>,
    /// How many commits an agent added to the history without making them, as by `git merge`.
    pub commits_brought_in: usize,
    /// The newest of those that are other people's work, since a branch or a tag leads to them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged_in: Vec<CommitId>,
}

impl Capture {
    /// The capture of a call that added nothing to the commit that it started from.
    pub fn unchanged(start: CommitId, nested: Vec<String>) -> Self {
        Self {
            commit: start,
            nested,
            refusal: None,
            abandoned: None,
            conflicted: Vec::new(),
            moved_branches: Vec::new(),
            commits_brought_in: 0,
            merged_in: Vec::new(),
        }
    }
}

/// A capture as it is stored: a JSON array of the name of its ref, which tells whose capture it
/// is, and the capture.
#[derive(Serialize, Deserialize)]
pub struct CaptureRecord(pub String, pub Capture);

/// What a landing is about to do to one checkout. It is on disk before the first file changes, so
/// that a landing which is interrupted can be undone.
#[derive(Serialize, Deserialize)]
pub struct LandingRecord {
    /// The checkout's top folder.
    pub root: PathBuf,
    /// The commit that the checkout is at, and the commit that it is being brought to.
    pub range: Range,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_capture_is_stored_in_an_array_after_the_name_of_its_ref() {
        let stored = json!(["refs/flow/run/build-1", {
            "commit": "abc",
            "nested": [],
            "refusal": "it left a rebase unfinished",
            "abandoned": "def",
            "conflicted": [],
            "moved_branches": ["main"],
            "commits_brought_in": 2,
        }]);
        let record: CaptureRecord = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(record).unwrap(), stored);
    }
}
