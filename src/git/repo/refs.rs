//! Reads a repository's refs, and writes those that are flow's own, including a run's branch.

use super::Repo;
use crate::base::error::{Error, Result};
use crate::model::CommitId;

impl Repo {
    /// The commit that `revision` names, if any. It may be any text, even an agent's.
    pub async fn resolve(&self, revision: &str) -> Result<Option<CommitId>> {
        if revision.contains('\0') || revision.len() > 1000 {
            return Ok(None);
        }
        let id = self
            .git()
            .args(["rev-parse", "--verify", "--quiet", "--end-of-options"])
            .arg(format!("{revision}^{{commit}}"))
            .text_if_successful()
            .await?;
        // git accepts `^main`, which excludes a commit, and prints its id after a `^`.
        Ok(id.filter(|id| !id.starts_with('^')).map(CommitId::new))
    }

    pub async fn branch_tip(&self, branch: &str) -> Result<Option<CommitId>> {
        self.resolve(&format!("refs/heads/{branch}")).await
    }

    /// The branch that the checkout is on. None if its HEAD is detached.
    pub async fn current_branch(&self) -> Result<Option<String>> {
        // `--short` would give `heads/main` where a tag is called `main` too.
        let output = self
            .git()
            .args(["symbolic-ref", "--quiet", "HEAD"])
            .run_allowing(&[0, 1])
            .await?;
        Ok(output.text().strip_prefix("refs/heads/").map(str::to_owned))
    }

    /// Points one of flow's own refs at a commit.
    pub async fn keep(&self, name: &str, commit: &CommitId) -> Result<()> {
        let update = self.git().args(["update-ref", name, commit.as_str()]);
        update.run().await?;
        Ok(())
    }

    /// Whether `commit` can be reached from a ref below `prefix`.
    pub async fn is_kept(&self, prefix: &str, commit: &CommitId) -> Result<bool> {
        let output = self
            .git()
            .args(["for-each-ref", "--count=1"])
            .args(["--contains", commit.as_str(), prefix])
            .run()
            .await?;
        Ok(!output.stdout.is_empty())
    }

    /// The full name of each ref below `prefix`, with the commit that it points at.
    pub async fn refs(&self, prefix: &str) -> Result<Vec<(String, CommitId)>> {
        let listing = self
            .git()
            .args(["for-each-ref", "--format=%(refname) %(objectname)", prefix])
            .text()
            .await?;
        Ok(listing
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, id)| (name.to_owned(), CommitId::new(id.to_owned())))
            .collect())
    }

    /// One of the refs below `prefix` that point at `commit`.
    pub async fn ref_at(&self, prefix: &str, commit: &CommitId) -> Result<Option<String>> {
        let name = self
            .git()
            .args(["for-each-ref", "--count=1", "--format=%(refname)"])
            .args(["--points-at", commit.as_str(), prefix])
            .text()
            .await?;
        Ok((!name.is_empty()).then_some(name))
    }

    pub async fn delete_refs(&self, names: impl Iterator<Item = &str>) -> Result<()> {
        let script: String = names.map(|name| format!("delete {name}\n")).collect();
        self.git()
            .args(["update-ref", "--no-deref", "--stdin"])
            .input(script)
            .run()
            .await?;
        Ok(())
    }

    /// Whether `name` is valid as the name of a branch.
    pub async fn is_branch_name(&self, name: &str) -> Result<bool> {
        if name.starts_with('-') || name.contains('\0') || name == "HEAD" || name.len() >= 200 {
            return Ok(false);
        }
        self.git()
            .args(["check-ref-format", &format!("refs/heads/{name}")])
            .answers_yes()
            .await
    }

    /// Puts `commit` on the branch `wanted`, or on one named like it, and returns that name.
    ///
    /// A branch that exists is moved only if it is at one of `own_tips`, where flow left it. git
    /// itself refuses to move one that is checked out.
    pub async fn put_branch(
        &self,
        wanted: &str,
        commit: &CommitId,
        own_tips: &[CommitId],
    ) -> Result<String> {
        let mut last_error = Error::new(format!("the branch {wanted} is taken"));
        for name in branch_names_to_try(wanted, commit) {
            match self.branch_tip(&name).await? {
                Some(tip) if tip == *commit => return Ok(name),
                Some(tip) if !own_tips.contains(&tip) => continue,
                _ => {}
            }
            let set_branch = self
                .git()
                .args(["branch", "--force", "--no-track", "--"])
                .args([&name, commit.as_str()]);
            match set_branch.run().await {
                Ok(_) => return Ok(name),
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }
}

fn branch_names_to_try(wanted: &str, commit: &CommitId) -> Vec<String> {
    let mut names = vec![wanted.to_owned()];
    names.extend((2..20).map(|number| format!("{wanted}-{number}")));
    // A branch called `flow` leaves no room for any below `flow/`.
    let flat = wanted.replace('/', "-");
    names.push(flat.clone());
    names.push(format!("{flat}-{}", commit.short()));
    names
}
