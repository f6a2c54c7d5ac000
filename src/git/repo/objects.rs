//! Reads and writes a repository's objects: blobs, trees and commits.

use std::collections::HashSet;

use super::Repo;
use crate::base::error::Result;
use crate::base::paths::below;
use crate::base::text;
use crate::git::command::Git;
use crate::git::index::ScratchIndex;
use crate::model::{CommitId, TreeId, Treeish};

/// The id of a file's contents.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct BlobId(String);

/// An id may come from a browser, and git must never take it for an option or a ref.
impl TryFrom<String> for BlobId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        if [40, 64].contains(&id.len()) && id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            Ok(Self(id))
        } else {
            Err("that is not the id of a file's contents")
        }
    }
}

impl BlobId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Repo {
    /// Stores `contents` in the repository.
    pub(in crate::git) async fn write_blob(&self, contents: Vec<u8>) -> Result<BlobId> {
        let write = self.git().args(["hash-object", "-w", "--stdin"]);
        write.input(contents).text().await.map(BlobId)
    }

    pub async fn empty_tree(&self) -> Result<TreeId> {
        self.git().args(["mktree"]).tree_id().await
    }

    /// Makes a commit that no ref points to. It is in the user's name, or in flow's if git does not
    /// know theirs.
    pub async fn commit(
        &self,
        tree: &TreeId,
        parents: &[&CommitId],
        message: &str,
    ) -> Result<CommitId> {
        let mut git = self.with_some_identity(self.git()).await;
        git = git.args(["commit-tree", "--no-gpg-sign", tree.revision()]);
        for parent in parents {
            git = git.args(["-p", parent.as_str()]);
        }
        let message = format!("{}\n", text::printable(message.trim()));
        git.input(message).commit_id().await
    }

    pub(super) async fn with_some_identity(&self, git: Git) -> Git {
        if self.has_identity().await {
            return git;
        }
        git.setting("user.name=flow")
            .setting("user.email=flow@localhost")
    }

    /// Whether the user has given git a name and an address to commit under.
    pub async fn has_identity(&self) -> bool {
        let is_configured = async |variable| {
            let git = self.git().setting("user.useConfigOnly=true");
            let output = git.args(["var", variable]).output().await;
            output.is_ok_and(|output| output.succeeded())
        };
        let ask_git = async || {
            is_configured("GIT_AUTHOR_IDENT").await && is_configured("GIT_COMMITTER_IDENT").await
        };
        *self.has_identity.get_or_init(ask_git).await
    }

    /// The files of `commit`, with each of `paths` as it is in `source`, or absent if it is absent
    /// there.
    pub async fn tree_with_files_of(
        &self,
        commit: &CommitId,
        source: &CommitId,
        paths: &HashSet<String>,
    ) -> Result<TreeId> {
        let mut entries = Vec::new();
        for change in self.raw_changes(commit, source).await? {
            if !paths.contains(&change.path_text()) {
                continue;
            }
            // The mode 0 removes a path, whatever id is given with it.
            let (mode, id) = match (&change.new, &change.old) {
                (Some(new), _) => (&*new.mode, &new.id),
                (None, Some(old)) => ("0", &old.id),
                (None, None) => continue,
            };
            entries.extend(format!("{mode} {id}\t").as_bytes());
            entries.extend(change.path.as_os_str().as_encoded_bytes());
            entries.push(0);
        }
        let index = ScratchIndex::empty()?;
        let git = || {
            let git = self.git().setting("core.sparseCheckout=false");
            git.with_scratch_index(&index.file())
        };
        git().args(["read-tree", commit.as_str()]).run().await?;
        let update = git().args(["update-index", "-z", "--index-info"]);
        update.input(entries).run().await?;
        git().write_tree().await
    }

    /// A command that lists the objects which `head` leads to, and neither `start` nor any of
    /// `merged_in` does.
    pub(super) fn new_objects(
        &self,
        start: &CommitId,
        head: &CommitId,
        merged_in: &[CommitId],
    ) -> Git {
        self.git()
            .args(["rev-list", "--objects", "--no-object-names", head.as_str()])
            .args(["--not", start.as_str()])
            .args(merged_in.iter().map(CommitId::as_str))
    }

    /// A file as it is in a commit or a tree, up to `limit` bytes. None if there is no such file.
    pub async fn read(
        &self,
        source: &impl Treeish,
        path: &str,
        limit: usize,
    ) -> Result<Option<Vec<u8>>> {
        let output = self
            .git()
            .args(["cat-file", "blob", &format!("{}:{path}", source.revision())])
            .limit(limit)
            .output()
            .await?;
        if output.succeeded() {
            return Ok(Some(output.stdout));
        }
        // git has the same exit code for a file that is not there and for one that it cannot read.
        if !self.has_file(source, path).await? {
            return Ok(None);
        }
        let why = text::tail(output.stderr.trim(), 2000);
        Err(output.error(format!("git cannot read `{path}`: {why}")))
    }

    async fn has_file(&self, source: &impl Treeish, path: &str) -> Result<bool> {
        let Some(tidied) = below(path.as_ref()).filter(|_| !path.ends_with('/')) else {
            return Ok(false);
        };
        let list = self.git().args(["ls-tree", "-z", source.revision(), "--"]);
        let list = list.arg(format!(":(literal){}", tidied.display()));
        let is_blob = |entry: &String| entry.split(' ').nth(1) == Some("blob");
        Ok(list.records().await?.iter().any(is_blob))
    }

    /// The path of every file in a commit or a tree, each with its `<mode> <type> <id>`.
    pub async fn files(&self, source: &impl Treeish) -> Result<Vec<(String, String)>> {
        let list = self.git().args(["ls-tree", "-r", "-z", source.revision()]);
        let mut files = Vec::new();
        for record in list.run().await?.records() {
            if let Some((entry, path)) = record.split_once('\t') {
                files.push((path.to_owned(), entry.to_owned()));
            }
        }
        Ok(files)
    }
}
