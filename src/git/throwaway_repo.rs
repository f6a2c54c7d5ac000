//! Makes the repositories in which `flow test` and `flow demo` run their workflows.

use std::path::Path;

use super::Repo;
use crate::base::error::Result;

impl Repo {
    /// Makes a repository of `dir`, with all that it holds as the first commit.
    pub async fn create(dir: &Path, message: &str) -> Result<Self> {
        let repo = Self::init(dir, &["--initial-branch=main"]).await?;
        repo.commit_all_on("main", message).await?;
        Ok(repo)
    }

    /// Switches to `branch` and commits every file there, ignored ones too. Never use it on a
    /// user's repository, since it changes HEAD and the index.
    pub async fn commit_all_on(&self, branch: &str, message: &str) -> Result<()> {
        let parent = self.resolve("HEAD").await?;
        self.git()
            .args(["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")])
            .run()
            .await?;
        self.git().args(["add", "--all", "--force"]).run().await?;
        let tree = self.git().write_tree().await?;
        let commit = self
            .commit(&tree, parent.as_ref().as_slice(), message)
            .await?;
        self.keep("HEAD", &commit).await
    }
}
