//! Tells from a git folder whether an operation, such as a rebase, has stopped half-way there.

use std::path::Path;

use crate::base::error::{OnPath, Result};
use crate::base::files::remove_all;

/// What flow refuses to do while an operation is unfinished.
#[derive(Clone, Copy, PartialEq)]
pub enum Blocks {
    /// Taking an agent's work from its worktree. These operations have further steps to make.
    Capture,
    /// Landing in a checkout of the user's. These operations stay on the branch while they wait
    /// for the user to commit.
    Landing,
}

/// The file or folder that git keeps while an operation is unfinished, what messages call the
/// operation, and what it blocks.
const OPERATIONS: [(&str, &str, Blocks); 8] = [
    ("rebase-merge", "a rebase", Blocks::Capture),
    ("rebase-apply", "a rebase or `git am`", Blocks::Capture),
    ("sequencer", "a cherry-pick or revert", Blocks::Capture),
    ("BISECT_LOG", "a bisection", Blocks::Capture),
    ("MERGE_HEAD", "a merge", Blocks::Landing),
    ("CHERRY_PICK_HEAD", "a cherry-pick", Blocks::Landing),
    ("REVERT_HEAD", "a revert", Blocks::Landing),
    ("rebase-apply/applying", "`git am`", Blocks::Landing),
];

/// The other files that those operations leave in the git folder.
const OTHER_STATE_FILES: [&str; 2] = ["MERGE_MSG", "BISECT_START"];

/// The name of an operation that is unfinished in `git_dir` and blocks `what`, such as "a merge".
pub fn unfinished(git_dir: &Path, what: Blocks) -> Option<&'static str> {
    for (state_file, name, blocks) in OPERATIONS {
        if blocks == what && git_dir.join(state_file).exists() {
            return Some(name);
        }
    }
    None
}

/// Makes git forget every operation that is unfinished in `git_dir`.
pub fn forget_all(git_dir: &Path) -> Result<()> {
    let state_files = OPERATIONS.map(|(state_file, _, _)| state_file);
    for state_file in state_files.into_iter().chain(OTHER_STATE_FILES) {
        let path = git_dir.join(state_file);
        remove_all(&path).on("remove", &path)?;
    }
    Ok(())
}
