//! Moves one of the user's branches, or pushes. Nothing else in flow does either.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use super::command::Git;
use super::{CommitId, Repo};
use crate::error::{Error, Result};

const PUSH_PATIENCE: Duration = Duration::from_secs(1800);

impl Repo {
    pub async fn branch_tip(&self, branch: &str) -> Result<Option<CommitId>> {
        self.resolve(&format!("refs/heads/{branch}")).await
    }

    pub async fn contains(&self, tip: &CommitId, commit: &CommitId) -> Result<bool> {
        self.git()
            .args(["merge-base", "--is-ancestor", commit.as_str(), tip.as_str()])
            .holds()
            .await
    }

    pub async fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let listing = self
            .git()
            .args(["worktree", "list", "--porcelain", "-z"])
            .run()
            .await?;
        let mut checkout = None;
        for record in listing.records() {
            match record.split_once(' ') {
                Some(("worktree", path)) => checkout = Some(path.into()),
                Some(("branch", name)) if name.strip_prefix("refs/heads/") == Some(branch) => {
                    return Ok(checkout);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Fast-forwards a branch to the commit that the ref `kept` holds, or changes nothing.
    pub async fn fast_forward(&self, branch: &str, kept: &str) -> Result<()> {
        let git = match self.checkout_of(branch).await? {
            Some(checkout) => {
                // To git a file that was deleted is no local edit, and a merge would bring it back.
                let changes = Git::at(&checkout).args([
                    "diff-tree",
                    "-r",
                    "--name-only",
                    "--diff-filter=MT",
                    "-z",
                    "HEAD",
                    kept,
                    "--",
                ]);
                let changes: HashSet<String> = changes.run().await?.records().collect();
                let deleted = Git::at(&checkout)
                    .args(["diff-files", "--name-only", "--diff-filter=D", "-z"])
                    .run()
                    .await?;
                let overlap: Vec<_> = deleted
                    .records()
                    .filter(|file| changes.contains(file))
                    .collect();
                if !overlap.is_empty() {
                    return Err(Error::new(format!(
                        "it changes files that you have deleted: {}",
                        crate::text::list(overlap, 10)
                    )));
                }
                // The user's `mergeOptions` could turn this into a squash, or stash their edits.
                let git = Git::at(&checkout).setting(&format!("branch.{branch}.mergeOptions="));
                let flags = [
                    "--ff-only",
                    "--no-overwrite-ignore",
                    "--no-autostash",
                    "--no-verify-signatures",
                    "--quiet",
                ];
                git.args(["merge"]).args(flags).args([kept])
            }
            // Unlike `update-ref`, this refuses a branch that is being rebased or bisected.
            None => self
                .git()
                .args([
                    "fetch",
                    "--quiet",
                    "--no-tags",
                    "--no-write-fetch-head",
                    "--no-recurse-submodules",
                    ".",
                ])
                .arg(format!("{kept}:refs/heads/{branch}")),
        };
        git.run().await.map(drop)
    }

    /// The remote that `branch` follows, or else `origin`, or else the only one.
    pub async fn remote_for(&self, branch: &str) -> Result<Option<String>> {
        let remotes = self.git().args(["remote"]).run().await?.line();
        let remotes: Vec<&str> = remotes.lines().collect();
        let followed = self
            .git()
            .args(["config", "--get", &format!("branch.{branch}.remote")])
            .attempt()
            .await?
            .line();
        let named = [&*followed, "origin"]
            .into_iter()
            .find(|name| remotes.contains(name));
        Ok(named
            .or(remotes.first().copied().filter(|_| remotes.len() == 1))
            .map(str::to_owned))
    }

    /// The remote's branch must be absent, or where flow left it. The user's hooks run: Git LFS uploads from one.
    pub async fn push(
        &self,
        remote: &str,
        branch: &str,
        commit: &CommitId,
        ours: Option<&CommitId>,
    ) -> Result<()> {
        let lease = format!(
            "--force-with-lease=refs/heads/{branch}:{}",
            ours.map_or("", CommitId::as_str)
        );
        let refspec = format!("{commit}:refs/heads/{branch}");
        let push = Git::reaching_out(&self.root).args([
            "push",
            "--quiet",
            "--no-follow-tags",
            &lease,
            "--",
            remote,
            &refspec,
        ]);
        let pushed = tokio::time::timeout(PUSH_PATIENCE, push.run()).await;
        pushed
            .map_err(|_| Error::new("git push did not finish in 30 minutes"))?
            .map(drop)
    }
}
