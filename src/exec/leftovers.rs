//! Lists a worktree's leftovers: what it holds that a clean worktree at the same commit would not.
//! `check.clean` uses them to decide whether a check must be confirmed.

use std::fs;

use super::Call;
use super::local::Local;
use crate::base::blocking::write_durably;
use crate::base::error::{OnPath, Result};
use crate::git::Worktree;
use crate::model::{CommitId, Role};

/// The file in a check's folder that lists the leftovers from before it ran. They are kept on disk
/// because a later engine may be the one to put the check's outcome together.
const LEFTOVERS_FILE: &str = "leftovers.json";
const MAX_LISTED: usize = 50;

impl Local {
    pub(super) async fn list_leftovers(
        &self,
        worktree: &Worktree<'_>,
        commit: &CommitId,
    ) -> Result<Vec<String>> {
        let base = self.settings.base.as_ref().unwrap_or(commit);
        let mut leftovers = worktree.leftovers(base, commit).await?;
        if leftovers.len() > MAX_LISTED {
            let unlisted = leftovers.len() - MAX_LISTED;
            leftovers.truncate(MAX_LISTED);
            leftovers.push(format!("and {unlisted} more"));
        }
        Ok(leftovers)
    }

    /// Records the leftovers if the call is a check that asks for them. This comes before the check
    /// runs, since what the check itself writes says nothing about the commit.
    pub(super) async fn record_leftovers_before_check(
        &self,
        call: Call<'_>,
        worktree: &Worktree<'_>,
    ) -> Result<()> {
        let request = call.request;
        let Some(commit) = &request.start else {
            return Ok(());
        };
        let asks_for_them = request.lists_leftovers && request.role == Role::Check;
        if !asks_for_them || self.mock_for(request).is_some() {
            return Ok(());
        }
        let leftovers = self.list_leftovers(worktree, commit).await?;
        if leftovers.is_empty() {
            return Ok(());
        }
        let file = self.call_dir(call).0.join(LEFTOVERS_FILE);
        let json = serde_json::to_vec(&leftovers).unwrap_or_default();
        write_durably(file, json).await
    }

    /// The leftovers that were recorded before a check. Empty for any other call.
    pub(super) fn recorded_leftovers(&self, call: Call<'_>) -> Result<Vec<String>> {
        let file = self.call_dir(call).0.join(LEFTOVERS_FILE);
        if !call.request.lists_leftovers || !file.exists() {
            return Ok(Vec::new());
        }
        let json = fs::read(&file).on("read", &file)?;
        let leftovers = serde_json::from_slice(&json).map_err(std::io::Error::from);
        leftovers.on("read", &file)
    }
}
