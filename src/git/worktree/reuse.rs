//! What a worktree that is kept between runs remembers in its git folder.

use std::collections::BTreeSet;
use std::{fs, io};

use super::{Worktree, remove_all};
use crate::base::digest::Digest;
use crate::base::error::{OnPath, Result};
use crate::git::command::nul_terminated;
use crate::model::CommitId;

/// It holds a digest of how the worktree was prepared. A worktree without it is never kept.
const PREPARED_WITH_FILE: &str = "flow-prepared-with";
/// It lists the files that an earlier commit had here, and the latest has not.
const GONE_FILES_FILE: &str = "flow-gone-files";

impl Worktree<'_> {
    pub fn is_prepared_with(&self, digest: &Digest) -> bool {
        fs::read_to_string(self.admin.join(PREPARED_WITH_FILE))
            .is_ok_and(|it| it == digest.as_str())
    }

    pub fn mark_as_prepared_with(&self, digest: &Digest) -> Result<()> {
        let file = self.admin.join(PREPARED_WITH_FILE);
        fs::write(&file, digest.as_str()).on("write", &file)
    }

    pub fn mark_as_not_to_be_kept(&self) -> Result<()> {
        remove_all(&self.admin.join(PREPARED_WITH_FILE))
    }

    /// Takes note that the worktree goes from one commit to another. Says whether the new one lacks
    /// a file that any had since [`forget_gone_files`](Self::forget_gone_files).
    pub async fn note_move(&self, from: &CommitId, to: &CommitId) -> Result<bool> {
        let file = self.admin.join(GONE_FILES_FILE);
        let listed = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.on("read", &file)?,
        };
        let mut gone: BTreeSet<String> = listed.split_terminator('\0').map(str::to_owned).collect();
        if from != to {
            for change in self.repo.raw_changes(from, to).await? {
                match change.new {
                    Some(_) => gone.remove(&change.path_text()),
                    None => gone.insert(change.path_text()),
                };
            }
            fs::write(&file, nul_terminated(&gone)).on("write", &file)?;
        }
        Ok(!gone.is_empty())
    }

    pub fn forget_gone_files(&self) -> Result<()> {
        remove_all(&self.admin.join(GONE_FILES_FILE))
    }
}
