//! The user's repository. Nothing here touches its checkout or its index.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::CommitId;
use super::command::Git;
use crate::error::{Error, OnPath, Result};

pub struct Repo {
    pub root: PathBuf,
    pub(super) git_dir: PathBuf,
    pub(super) common_dir: PathBuf,
    has_identity: OnceCell<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub from: CommitId,
    pub to: CommitId,
}

pub struct Diff {
    pub text: String,
    pub is_whole: bool,
}

/// git's version, or why it will not do.
pub async fn version() -> Result<String> {
    let line = Git::at(Path::new("/"))
        .args(["version"])
        .run()
        .await?
        .line();
    let version = line.split(' ').nth(2).unwrap_or_default();
    let numbers: Vec<u32> = version
        .split('.')
        .map_while(|number| number.parse().ok())
        .collect();
    if numbers.as_slice() < [2, 38].as_slice() {
        return Err(
            Error::usage(format!("git {version} is too old")).help("flow needs git 2.38 or later")
        );
    }
    Ok(version.to_owned())
}

impl Repo {
    /// The repository whose checkout holds `dir`, if there is one.
    pub async fn discover(dir: &Path) -> Result<Option<Self>> {
        if !dir.ancestors().any(|dir| dir.join(".git").exists()) {
            return Ok(None);
        }
        let args = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
        ];
        let output = Git::at(dir).args(args).attempt().await?;
        match <[PathBuf; 3]>::try_from(output.line().lines().map(PathBuf::from).collect::<Vec<_>>())
        {
            Ok([root, git_dir, common_dir]) => Ok(Some(Self {
                root,
                git_dir,
                common_dir,
                has_identity: OnceCell::new(),
            })),
            _ if output.stderr.contains("not a git repository") => Ok(None),
            _ => Err(Error::usage(format!(
                "git cannot open the repository here: {}",
                output.stderr.trim()
            ))),
        }
    }

    pub(super) fn git(&self) -> Git {
        Git::at(&self.root).env("GIT_OPTIONAL_LOCKS", "0")
    }

    pub async fn resolve(&self, revision: &str) -> Result<Option<CommitId>> {
        if revision.contains('\0') || revision.len() > 1000 {
            return Ok(None);
        }
        let commit = format!("{revision}^{{commit}}");
        let output = self
            .git()
            .args([
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &commit,
            ])
            .attempt()
            .await?;
        Ok(Some(output.line())
            .filter(|id| output.code == Some(0) && !id.starts_with('^'))
            .map(CommitId))
    }

    pub async fn current_branch(&self) -> Result<Option<String>> {
        let output = self
            .git()
            .args(["symbolic-ref", "--quiet", "--short", "HEAD"])
            .expect(&[0, 1])
            .await?;
        Ok(Some(output.line()).filter(|name| !name.is_empty()))
    }

    pub async fn uncommitted(&self) -> Result<Vec<String>> {
        let output = self
            .git()
            .args(["status", "--porcelain", "-z", "--no-renames", "-unormal"])
            .run()
            .await?;
        Ok(output
            .records()
            .filter_map(|record| Some(record.get(3..)?.to_owned()))
            .collect())
    }

    /// The untracked files, ignored or not, at or below `path`.
    pub async fn untracked(&self, path: &str) -> Result<Vec<String>> {
        Ok(self
            .git()
            .args(["ls-files", "--others", "-z", "--", path])
            .run()
            .await?
            .records()
            .collect())
    }

    /// The checkout as a tree, less the files in `without`, made through a copy of the index.
    pub async fn snapshot(&self, without: &[String]) -> Result<CommitId> {
        let scratch = tempfile::tempdir().on("make a folder in", &std::env::temp_dir())?;
        let (index, copy) = (self.git_dir.join("index"), scratch.path().join("index"));
        if let Ok(modified) = index.metadata().and_then(|index| index.modified()) {
            std::fs::copy(&index, &copy).on("copy", &index)?;
            // git compares this time with each file's, to catch edits made in the same instant as the last `add`.
            std::fs::File::open(&copy)
                .and_then(|copy| copy.set_modified(modified))
                .on("write", &copy)?;
        }
        let git = || self.git().env("GIT_INDEX_FILE", &copy);
        git().args(["add", "--all"]).run().await?;
        if !without.is_empty() {
            git()
                .args(["update-index", "--force-remove", "-z", "--stdin"])
                .input(without.join("\0") + "\0")
                .run()
                .await?;
        }
        git().args(["write-tree"]).id().await
    }

    pub async fn empty_tree(&self) -> Result<CommitId> {
        self.git().args(["mktree"]).id().await
    }

    pub async fn commit(
        &self,
        tree: &CommitId,
        parents: &[&CommitId],
        message: &str,
    ) -> Result<CommitId> {
        let is_known = async |who| {
            self.git()
                .setting("user.useConfigOnly=true")
                .args(["var", who])
                .attempt()
                .await
                .is_ok_and(|out| out.code == Some(0))
        };
        let has_identity =
            async || is_known("GIT_AUTHOR_IDENT").await && is_known("GIT_COMMITTER_IDENT").await;
        let mut git = self.git();
        if !*self.has_identity.get_or_init(has_identity).await {
            git = git
                .setting("user.name=flow")
                .setting("user.email=flow@localhost");
        }
        let parents = parents.iter().flat_map(|parent| ["-p", parent.as_str()]);
        let message = format!("{}\n", crate::text::printable(message.trim()));
        git.args(["commit-tree", "--no-gpg-sign", tree.as_str()])
            .args(parents)
            .input(message)
            .id()
            .await
    }

    /// Points one of flow's own refs at a commit.
    pub async fn keep(&self, name: &str, commit: &CommitId) -> Result<()> {
        self.git()
            .args(["update-ref", name, commit.as_str()])
            .run()
            .await
            .map(drop)
    }

    /// Whether a ref below `prefix` leads to `commit`.
    pub async fn is_kept(&self, prefix: &str, commit: &CommitId) -> Result<bool> {
        let output = self
            .git()
            .args([
                "for-each-ref",
                "--count=1",
                "--contains",
                commit.as_str(),
                prefix,
            ])
            .run()
            .await?;
        Ok(!output.stdout.is_empty())
    }

    pub async fn refs(&self, prefix: &str) -> Result<Vec<(String, CommitId)>> {
        let output = self
            .git()
            .args(["for-each-ref", "--format=%(refname) %(objectname)", prefix])
            .run()
            .await?
            .line();
        Ok(output
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, id)| (name.to_owned(), CommitId(id.to_owned())))
            .collect())
    }

    /// One of the refs below `prefix` that point at `commit`.
    pub async fn ref_at(&self, prefix: &str, commit: &CommitId) -> Result<Option<String>> {
        let list = [
            "for-each-ref",
            "--count=1",
            "--format=%(refname)",
            "--points-at",
            commit.as_str(),
            prefix,
        ];
        Ok(Some(self.git().args(list).run().await?.line()).filter(|name| !name.is_empty()))
    }

    pub async fn delete_refs(&self, names: impl Iterator<Item = &str>) -> Result<()> {
        let script: String = names.map(|name| format!("delete {name}\n")).collect();
        self.git()
            .args(["update-ref", "--no-deref", "--stdin"])
            .input(script)
            .run()
            .await
            .map(drop)
    }

    /// Whether any of `commits` holds work that no branch, tag or remote branch does, and none of `landed`.
    pub async fn has_unlanded(&self, commits: &[&CommitId], landed: &[&CommitId]) -> Result<bool> {
        let tips = commits.iter().map(|commit| format!("{commit}\n"));
        let tips: String = tips
            .chain(landed.iter().map(|commit| format!("^{commit}\n")))
            .collect();
        let args = [
            "rev-list",
            "--max-count=1",
            "--no-merges",
            "--stdin",
            "--not",
            "--branches",
            "--tags",
            "--remotes",
        ];
        Ok(!self
            .git()
            .args(args)
            .input(tips)
            .run()
            .await?
            .stdout
            .is_empty())
    }

    pub async fn is_branch_name(&self, name: &str) -> Result<bool> {
        let is_plain =
            !name.starts_with('-') && !name.contains('\0') && name != "HEAD" && name.len() < 200;
        Ok(is_plain
            && self
                .git()
                .args(["check-ref-format", &format!("refs/heads/{name}")])
                .holds()
                .await?)
    }

    /// Puts `commit` on the branch `name`, or on one named like it, and says which.
    ///
    /// A branch is moved only from `ours`, where flow left it, and git refuses to move one that is checked out.
    pub async fn put_branch(
        &self,
        name: &str,
        commit: &CommitId,
        ours: Option<&CommitId>,
    ) -> Result<String> {
        // A branch called `flow` leaves no room for any below `flow/`.
        let flat = name.replace('/', "-");
        let numbered = (2..20).map(|number| format!("{name}-{number}"));
        let mut refusal = Error::new(format!("the branch {name} is taken"));
        for name in [name.to_owned()]
            .into_iter()
            .chain(numbered)
            .chain([flat.clone(), format!("{flat}-{}", commit.short())])
        {
            match self.resolve(&format!("refs/heads/{name}")).await? {
                Some(tip) if tip == *commit => return Ok(name),
                Some(tip) if Some(&tip) != ours => {}
                _ => {
                    match self
                        .git()
                        .args([
                            "branch",
                            "--force",
                            "--no-track",
                            "--",
                            &name,
                            commit.as_str(),
                        ])
                        .run()
                        .await
                    {
                        Ok(_) => return Ok(name),
                        Err(error) => refusal = error,
                    }
                }
            }
        }
        Err(refusal)
    }

    pub async fn merge_base(&self, one: &CommitId, other: &CommitId) -> Result<Option<CommitId>> {
        let output = self
            .git()
            .args(["merge-base", one.as_str(), other.as_str()])
            .expect(&[0, 1])
            .await?;
        Ok(Some(output.line())
            .filter(|id| !id.is_empty())
            .map(CommitId))
    }

    fn diff_tree(&self, range: &Range) -> Git {
        self.git().setting("core.quotePath=false").args([
            "diff-tree",
            "-r",
            range.from.as_str(),
            range.to.as_str(),
        ])
    }

    pub async fn changed(&self, range: &Range) -> Result<Vec<String>> {
        if range.from == range.to {
            return Ok(Vec::new());
        }
        Ok(self
            .diff_tree(range)
            .args(["--name-only", "-z"])
            .run()
            .await?
            .records()
            .collect())
    }

    /// What the last few commits changed, latest first. A first commit adds everything, and so says nothing.
    pub async fn recently_changed(&self, commit: &CommitId) -> Result<Vec<String>> {
        let log = [
            "log",
            "-n5",
            "--first-parent",
            "-m",
            "--format=",
            "--name-only",
            "--no-renames",
            "-z",
        ];
        let git = self.git().setting("log.showRoot=false").args(log);
        let files: indexmap::IndexSet<_> = git
            .args([commit.as_str(), "--"])
            .limit(1 << 20)
            .run()
            .await?
            .records()
            .collect();
        Ok(files.into_iter().collect())
    }

    pub async fn diff(&self, range: &Range, limit: usize) -> Result<Diff> {
        let output = self
            .diff_tree(range)
            .args(["-p", "-M"])
            .limit(limit + 1)
            .run()
            .await?;
        Ok(Diff {
            is_whole: output.stdout.len() <= limit,
            text: String::from_utf8_lossy(&output.stdout).into_owned(),
        })
    }

    pub async fn write_diff(&self, range: &Range, file: &Path, with_binaries: bool) -> Result<()> {
        let git = self
            .diff_tree(range)
            .args(["-p", "-M"])
            .args(with_binaries.then_some("--binary"));
        git.arg("--output").arg(file).run().await.map(drop)
    }

    pub async fn short_stat(&self, range: &Range) -> Result<String> {
        Ok(self
            .diff_tree(range)
            .args(["--shortstat", "-M"])
            .run()
            .await?
            .line()
            .trim()
            .to_owned())
    }

    /// A file as it is in a commit, up to `limit` bytes.
    pub async fn read(
        &self,
        commit: &CommitId,
        path: &str,
        limit: usize,
    ) -> Result<Option<Vec<u8>>> {
        let output = self
            .git()
            .args(["cat-file", "blob", &format!("{commit}:{path}")])
            .limit(limit)
            .attempt()
            .await?;
        Ok((output.code == Some(0)).then_some(output.stdout))
    }

    /// Every file in a commit, with the id of its contents.
    pub async fn files(&self, commit: &CommitId) -> Result<Vec<(String, String)>> {
        let output = self
            .git()
            .args(["ls-tree", "-r", "-z", commit.as_str()])
            .run()
            .await?;
        Ok(output
            .records()
            .filter_map(|record| {
                record
                    .split_once('\t')
                    .map(|(id, path)| (path.to_owned(), id.to_owned()))
            })
            .collect())
    }
}
