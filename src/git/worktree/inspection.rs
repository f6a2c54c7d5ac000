//! Inspects a worktree after a call: where HEAD is, which commits were made, whether an operation
//! is unfinished, and what is on disk.
//!
//! That takes several git commands, which most calls do not need, because they only edit files. So
//! flow gives the worktree's git folder a fixed time of last change, which any other git that
//! writes there replaces. While that time stands, one `git status` is enough.

use std::fs::File;
use std::io;
use std::time::{Duration, SystemTime};

use super::Worktree;
use super::reflog::Reflog;
use super::status::Status;
use crate::base::error::{OnPath, Result};
use crate::git::operation::{self, Blocks};
use crate::model::CommitId;

/// The time of last change that marks a git folder as untouched since flow last worked in it.
fn untouched_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)
}

/// The state in which a call left its worktree.
pub(super) struct Inspection {
    pub status: Status,
    /// The call's moves of HEAD. None if no git but flow's has written in the git folder.
    pub reflog: Option<Reflog>,
    /// The operation that the call left unfinished, such as "a rebase".
    pub unfinished_operation: Option<&'static str>,
}

impl Worktree<'_> {
    /// Inspects the worktree after a call that began at `start`. On the way it mends whatever would
    /// keep git from seeing the call's work.
    pub(super) async fn inspect(&self, start: &CommitId) -> Result<Inspection> {
        self.register(start).await?;
        if self.is_untouched_by_other_gits() {
            let status = self.status().await?;
            if status.is_detached_at(start) {
                return Ok(Inspection {
                    status,
                    reflog: None,
                    unfinished_operation: None,
                });
            }
        }
        if !self.admin.join("index").exists() {
            self.git().args(["read-tree", start.as_str()]).run().await?;
        }
        self.clear_index_flags().await?;
        let mut status = self.status().await?;
        if status.head.is_none() {
            status.head = Some(self.put_head_on_empty_commit().await?);
        }
        Ok(Inspection {
            status,
            unfinished_operation: operation::unfinished(&self.admin, Blocks::Capture),
            reflog: Some(self.reflog().await?),
        })
    }

    /// Whether HEAD and the index are as flow left them, so that only the files need a look.
    pub(super) fn is_untouched_by_other_gits(&self) -> bool {
        let changed_at = self.admin.metadata().and_then(|folder| folder.modified());
        changed_at.is_ok_and(|time| time == untouched_time())
    }

    pub(super) fn mark_untouched(&self) {
        // If the mark cannot be set, the next inspection is only slower.
        let _ = self.set_git_folder_time(untouched_time());
    }

    pub(super) fn mark_touched(&self) -> Result<()> {
        self.set_git_folder_time(SystemTime::now())
            .on("write in", &self.admin)
    }

    fn set_git_folder_time(&self, time: SystemTime) -> io::Result<()> {
        File::open(&self.admin)?.set_modified(time)
    }

    /// Removes what other gits have left in the git folder, so that it is not taken for the next
    /// call's doing.
    pub(super) async fn remove_traces_of_other_gits(&self) -> Result<()> {
        operation::forget_all(&self.admin)?;
        self.clear_reflog().await
    }

    /// Clears `assume-unchanged` and `skip-worktree`, with which git does not look at a file.
    pub(super) async fn clear_index_flags(&self) -> Result<()> {
        let listing = self.git().args(["ls-files", "-v", "-z"]).run().await?;
        // Both lists hold paths that each end in a NUL.
        let mut with_either_flag: Vec<u8> = Vec::new();
        let mut with_skip_worktree: Vec<u8> = Vec::new();
        // Each record is a tag, a space and a path. The tag is S for `skip-worktree`, and any tag
        // is in lower case for `assume-unchanged`.
        for record in listing.stdout.split_inclusive(|byte| *byte == 0) {
            let [tag, _, path @ ..] = record else {
                continue;
            };
            let is_skipped = tag.eq_ignore_ascii_case(&b'S');
            if is_skipped || tag.is_ascii_lowercase() {
                with_either_flag.extend(path);
            }
            if is_skipped {
                with_skip_worktree.extend(path);
            }
        }
        if self.sparse_patterns_file().exists() {
            // A sparse checkout removed these files, which is no deletion, so they are put back.
            // git leaves those that are there, and then exits with 1.
            self.git()
                .args(["checkout-index", "--quiet", "--ignore-skip-worktree-bits"])
                .args(["-z", "--stdin"])
                .input(with_skip_worktree)
                .run_allowing(&[0, 1, 128])
                .await?;
            self.turn_off_sparse_checkout().await?;
        }
        if !with_either_flag.is_empty() {
            for clear_flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
                self.git()
                    .args(["update-index", clear_flag, "-z", "--stdin"])
                    .input(with_either_flag.clone())
                    .run()
                    .await?;
            }
        }
        Ok(())
    }
}
