//! Parcels: commits that carry files, and the commits that those are about, between machines through a remote.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command::{Git, Output};
use super::{CommitId, Repo};
use crate::error::{Error, OnPath, Result};
use crate::machine::Lock;

/// A first fetch of a large repository can take this long.
const PATIENCE: Duration = Duration::from_secs(1800);

pub enum Packed {
    File(Vec<u8>),
    Tree(CommitId),
}

impl Repo {
    /// A runner's copy of a remote, which has no checkout. `commit` is any of its own, and tells its kind of ids.
    pub async fn cache(dir: &Path, commit: &CommitId) -> Result<Self> {
        std::fs::create_dir_all(dir).on("make", dir)?;
        let _alone = Lock::wait(dir).await?;
        let format = if commit.as_str().len() == 64 {
            "--object-format=sha256"
        } else {
            "--object-format=sha1"
        };
        Git::at(dir)
            .args(["init", "--quiet", "--template=", format])
            .run()
            .await?;
        Self::discover(dir)
            .await?
            .ok_or_else(|| Error::new("git init made no repository"))
    }

    /// The address of a remote that is named, or the address that is given.
    pub async fn address_of(&self, remote: &str) -> Result<String> {
        let is_named = self
            .git()
            .args(["config", "--get", &format!("remote.{remote}.url")])
            .attempt()
            .await?;
        let address = if is_named.code == Some(0) {
            is_named.line()
        } else {
            remote.to_owned()
        };
        let is_path = !address
            .split('/')
            .next()
            .is_some_and(|start| start.contains(':'));
        match self.root.join(&address).canonicalize() {
            Ok(path) if is_path => Ok(path.to_string_lossy().into_owned()),
            Err(_) if is_path => Err(Error::usage(format!(
                "`{remote}` is no remote of this repository, and no folder"
            ))),
            _ => Ok(address),
        }
    }

    /// The user's hooks are for their own pushes.
    async fn reach(&self, args: &[&str], address: &str, refs: &[String]) -> Result<Output> {
        let git = Git::reaching_out(&self.root)
            .setting("core.hooksPath=/dev/null")
            .args(args.iter().copied());
        let mut git = git
            .args(["--", address])
            .args(refs.iter().map(String::as_str));
        let output = tokio::time::timeout(PATIENCE, git.attempt()).await;
        let output = output.map_err(|_| Error::new("it did not answer in 30 minutes"))??;
        let why = || {
            Error::new(
                output
                    .stderr
                    .lines()
                    .take(4)
                    .map(str::trim)
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        };
        if output.code == Some(0) {
            Ok(output)
        } else {
            Err(why())
        }
    }

    /// Each of `refs` is `+<commit>:<ref>`, or `:<ref>` to delete one.
    pub async fn send(&self, address: &str, refs: &[String]) -> Result<()> {
        let push = [
            "push",
            "--quiet",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ];
        self.reach(&push, address, refs).await.map(drop)
    }

    /// `refs` is a ref, whose commit is then under none here, or `+<theirs>:<ours>`.
    pub async fn receive(&self, address: &str, refs: String) -> Result<()> {
        let fetch = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
        ];
        self.reach(&fetch, address, &[refs]).await.map(drop)
    }

    pub async fn refs_at(&self, address: &str, pattern: String) -> Result<Vec<(String, CommitId)>> {
        let listing = self
            .reach(&["ls-remote", "--refs"], address, &[pattern])
            .await?
            .line();
        Ok(listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(id, name)| (name.to_owned(), CommitId(id.to_owned())))
            .collect())
    }

    pub async fn pack(
        &self,
        contents: Vec<(String, Packed)>,
        about: &[&CommitId],
    ) -> Result<CommitId> {
        let mut listing = String::new();
        for (name, packed) in contents {
            listing += &match packed {
                Packed::Tree(tree) => format!("040000 tree {tree}\t{name}\n"),
                Packed::File(bytes) => {
                    let blob = self
                        .git()
                        .args(["hash-object", "-w", "--stdin"])
                        .input(bytes)
                        .id()
                        .await?;
                    format!("100644 blob {blob}\t{name}\n")
                }
            };
        }
        let tree = self.git().args(["mktree"]).input(listing).id().await?;
        let parents: indexmap::IndexSet<_> = about.iter().copied().collect();
        self.commit(&tree, &Vec::from_iter(parents), "A parcel of flow's")
            .await
    }

    /// Those of `paths` that git does not ignore.
    pub async fn unignored(&self, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let list: String = paths
            .iter()
            .map(|path| format!("./{}\0", path.display()))
            .collect();
        let ignored = self
            .git()
            .args(["check-ignore", "-z", "--stdin"])
            .input(list)
            .expect(&[0, 1])
            .await?;
        let ignored: Vec<_> = ignored.records().collect();
        paths.retain(|path| !ignored.contains(&format!("./{}", path.display())));
        Ok(paths)
    }

    /// The patterns that this clone alone ignores.
    pub fn excludes(&self) -> PathBuf {
        self.common_dir.join("info/exclude")
    }

    fn with_index(&self, index: &Path, files: &Path) -> Git {
        let git = Git::at(files)
            .setting("core.sparseCheckout=false")
            .setting("core.splitIndex=false");
        git.env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", files)
            .env("GIT_INDEX_FILE", index)
    }

    /// The tree of `base`, or an empty one, with these files as they now are below `root`.
    pub async fn tree_with(
        &self,
        base: Option<&CommitId>,
        root: &Path,
        files: &[PathBuf],
    ) -> Result<CommitId> {
        let scratch = tempfile::tempdir().on("make a folder in", &std::env::temp_dir())?;
        let git = || self.with_index(&scratch.path().join("index"), root);
        git()
            .args(["read-tree", base.map_or("--empty", CommitId::as_str)])
            .run()
            .await?;
        let list: String = files
            .iter()
            .map(|file| format!("{}\0", file.display()))
            .collect();
        git()
            .args(["update-index", "--add", "--replace", "-z", "--stdin"])
            .input(list)
            .run()
            .await?;
        git().args(["write-tree"]).id().await
    }

    /// Makes the folder `dir` with a tree's files, whole or not at all.
    pub async fn unpack(&self, tree: &CommitId, dir: &Path) -> Result<()> {
        let around = dir.parent().unwrap_or(dir);
        let scratch = std::fs::create_dir_all(around)
            .and_then(|()| tempfile::tempdir_in(around))
            .on("write in", around)?;
        let files = scratch.path().join("files");
        std::fs::create_dir(&files).on("make", &files)?;
        let git = self
            .with_index(&scratch.path().join("index"), &files)
            .env("GIT_LFS_SKIP_SMUDGE", "1");
        git.args([
            "read-tree",
            "--reset",
            "-u",
            "--end-of-options",
            tree.as_str(),
        ])
        .run()
        .await?;
        std::fs::rename(files, dir).on("make", dir)
    }

    pub async fn collect_garbage(&self) -> Result<()> {
        self.git()
            .setting("gc.auto=6700")
            .setting("gc.autoDetach=false")
            .args(["gc", "--auto", "--quiet"])
            .run()
            .await
            .map(drop)
    }
}
