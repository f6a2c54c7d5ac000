//! Makes clones that hold some commits, their history, and nothing else.

use std::path::Path;

use super::Repo;
use crate::base::error::{Error, OnPath, Result};
use crate::model::CommitId;

impl Repo {
    /// A new repository in `dir` whose branch `main` is at `tip`. It has no later object, no other
    /// ref, and no trace of where it came from. Its files are not checked out.
    pub async fn clone_up_to(&self, tip: &CommitId, dir: &Path) -> Result<Self> {
        std::fs::create_dir_all(dir).on("make", dir)?;
        let ask_format = self.git().args(["rev-parse", "--show-object-format"]);
        let format = format!("--object-format={}", ask_format.text().await?);
        let clone = Self::init(dir, &["--initial-branch=main", "--template=", &format]).await?;
        clone.fetch_from(self, tip).await?;
        clone.keep("refs/heads/main", tip).await?;
        Ok(clone)
    }

    /// The clone in `dir`. Were that gone, [`discover`](Self::discover) would find whatever
    /// repository is around it.
    pub async fn at(dir: &Path) -> Result<Self> {
        let is_gone = || Error::new(format!("the clone {} is gone", dir.display()));
        if !dir.join(".git").is_dir() {
            return Err(is_gone());
        }
        let found = Self::discover(dir).await?;
        found.filter(|repo| repo.root == dir).ok_or_else(is_gone)
    }

    /// Copies a commit and its history from another repository on this machine, and makes no ref.
    pub async fn fetch_from(&self, source: &Self, commit: &CommitId) -> Result<()> {
        self.git()
            // Only this version of the protocol hands over a commit at which no ref points.
            .setting("protocol.version=2")
            .setting("protocol.file.allow=always")
            .args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"])
            .args([
                "--update-shallow",
                "--no-recurse-submodules",
                "--no-auto-gc",
            ])
            .arg(&source.common_dir)
            .arg(commit.as_str())
            .run()
            .await?;
        Ok(())
    }

    /// Whether the repository's history is cut off, as by `git clone --depth`.
    pub async fn is_shallow(&self) -> Result<bool> {
        let ask = self.git().args(["rev-parse", "--is-shallow-repository"]);
        Ok(ask.text().await? == "true")
    }
}
