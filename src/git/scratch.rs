//! Repositories of flow's own, for tests of workflows and for the demo.

use std::path::Path;

use super::Repo;
use super::command::Git;
use crate::error::{Error, Result};

impl Repo {
    /// Makes a repository of `dir`, with all that it holds as the first commit.
    pub async fn create(dir: &Path, message: &str) -> Result<Self> {
        Git::at(dir)
            .args(["init", "--quiet", "--initial-branch=main"])
            .run()
            .await?;
        let repo = Self::discover(dir)
            .await?
            .ok_or_else(|| Error::new("git init made no repository"))?;
        repo.commit_all_on("main", message).await.map(|()| repo)
    }

    /// Never for a user's repository: it changes HEAD and the index.
    pub async fn commit_all_on(&self, branch: &str, message: &str) -> Result<()> {
        let parent = self.resolve("HEAD").await?;
        self.git()
            .args(["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")])
            .run()
            .await?;
        self.git().args(["add", "--all", "--force"]).run().await?;
        let tree = self.git().args(["write-tree"]).id().await?;
        self.keep(
            "HEAD",
            &self
                .commit(&tree, &Vec::from_iter(&parent), message)
                .await?,
        )
        .await
    }
}
