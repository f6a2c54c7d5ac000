//! Uses a git remote to carry calls between an engine and its runners.
//!
//! A request or an outcome travels as a commit. Its tree holds the message's files, and its parents
//! are the commits that the message is about, so that fetching it fetches those too.

mod files;

use std::path::Path;
use std::time::Duration;

use indexmap::IndexSet;

use super::Repo;
use super::command::{Git, Output};
use crate::base::error::{Error, OnPath, Result};
use crate::base::lock::Lock;
use crate::model::{CommitId, TreeId};

/// How long the remote has to answer. A first fetch of a large repository can take this long.
const TIMEOUT: Duration = Duration::from_secs(1800);

/// One entry in the tree of a commit that carries a message.
pub enum Packed {
    File(Vec<u8>),
    Tree(TreeId),
}

impl Repo {
    /// Opens a runner's own copy of a remote in `dir`, and makes it if need be. It has no files
    /// checked out. `commit` is any commit of the remote's, and tells which hash its ids use.
    pub async fn cache(dir: &Path, commit: &CommitId) -> Result<Self> {
        std::fs::create_dir_all(dir).on("make", dir)?;
        let _lock = Lock::wait(dir).await?;
        let format = if commit.as_str().len() == 64 {
            "--object-format=sha256"
        } else {
            "--object-format=sha1"
        };
        Self::init(dir, &["--template=", format]).await
    }

    /// Runs `git gc` if there are enough loose objects. flow's other commands never do.
    pub async fn collect_garbage(&self) -> Result<()> {
        self.git()
            .setting("gc.auto=6700")
            .setting("gc.autoDetach=false")
            .args(["gc", "--auto", "--quiet"])
            .run()
            .await?;
        Ok(())
    }

    /// The address of `remote`, which is the name of one of the repository's remotes or is itself
    /// an address. A path is made absolute.
    pub async fn address_of(&self, remote: &str) -> Result<String> {
        let configured = self.config_value(&format!("remote.{remote}.url")).await?;
        let address = configured.unwrap_or_else(|| remote.to_owned());
        // Both `https://host/path` and `host:path` have a colon before their first slash.
        let before_slash = address.split('/').next().unwrap_or_default();
        if before_slash.contains(':') {
            return Ok(address);
        }
        match self.root.join(&address).canonicalize() {
            Ok(path) => Ok(path.to_string_lossy().into_owned()),
            Err(_) => Err(Error::usage(format!(
                "`{remote}` is no remote of this repository, and no folder"
            ))),
        }
    }

    /// Makes a commit that carries a message. `contents` are the entries of its tree, each after
    /// its name, and `about` are its parents.
    pub async fn pack(
        &self,
        contents: Vec<(String, Packed)>,
        about: &[&CommitId],
    ) -> Result<CommitId> {
        let mut listing = String::new();
        for (name, entry) in contents {
            match entry {
                Packed::Tree(tree) => listing += &format!("040000 tree {tree}\t{name}\n"),
                Packed::File(bytes) => {
                    let blob = self.write_blob(bytes).await?;
                    listing += &format!("100644 blob {}\t{name}\n", blob.as_str());
                }
            }
        }
        let tree = self.git().args(["mktree"]).input(listing).tree_id().await?;
        let distinct: IndexSet<&CommitId> = about.iter().copied().collect();
        let parents = Vec::from_iter(distinct);
        self.commit(&tree, &parents, "A parcel of flow's").await
    }

    /// Pushes to `address`. Each of `refspecs` is `+<commit>:<ref>`, or `:<ref>` to delete a ref.
    pub async fn send(&self, address: &str, refspecs: &[String]) -> Result<()> {
        let push = [
            "push",
            "--quiet",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ];
        self.run_on_remote(&push, address, refspecs).await?;
        Ok(())
    }

    /// Fetches from `address`. `refspec` is `+<their ref>:<our ref>`, or just their ref, whose
    /// commit then arrives with no ref of ours pointing at it.
    pub async fn receive(&self, address: &str, refspec: String) -> Result<()> {
        let fetch = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
        ];
        self.run_on_remote(&fetch, address, &[refspec]).await?;
        Ok(())
    }

    /// The name of each ref at `address` that matches `pattern`, with the commit that it points at.
    pub async fn refs_at(&self, address: &str, pattern: String) -> Result<Vec<(String, CommitId)>> {
        let list = ["ls-remote", "--refs"];
        let listing = self.run_on_remote(&list, address, &[pattern]).await?.text();
        Ok(listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(id, name)| (name.to_owned(), CommitId::new(id.to_owned())))
            .collect())
    }

    /// Runs `git <command> -- <address> <refs>`. It calls no hooks, since those are meant for the
    /// user's own pushes.
    async fn run_on_remote(
        &self,
        command: &[&str],
        address: &str,
        refs: &[String],
    ) -> Result<Output> {
        let mut git = Git::without_terminal(&self.root)
            .without_hooks()
            .args(command.iter().copied())
            .args(["--", address])
            .args(refs.iter().map(String::as_str));
        let output = tokio::time::timeout(TIMEOUT, git.output())
            .await
            .map_err(|_| Error::new("it did not answer in 30 minutes"))??;
        if !output.succeeded() {
            let first_lines: Vec<&str> = output.stderr.lines().take(4).map(str::trim).collect();
            return Err(output.error(first_lines.join(" ")));
        }
        Ok(output)
    }
}
