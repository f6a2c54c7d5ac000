//! Lists, compares and reads the files of a commit or a tree.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::text_file::MAX_FILE_BYTES;
use crate::git::Repo;
use crate::model::{CommitOrTree, Treeish};

const LINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";

#[derive(Clone, Copy, PartialEq)]
pub enum EntryKind {
    File,
    Link,
    Submodule,
}

/// Every file, link and submodule of a commit or a tree.
pub struct TreeListing<'a> {
    repo: &'a Repo,
    source: CommitOrTree,
    /// Each path's mode, type and id, as git lists them.
    entries: BTreeMap<String, String>,
}

impl<'a> TreeListing<'a> {
    pub async fn of(repo: &'a Repo, source: &impl Treeish) -> Result<Self> {
        Ok(Self {
            repo,
            source: CommitOrTree::of(source),
            entries: repo.files(source).await?.into_iter().collect(),
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// What is at a path. None for a folder, and for a path that is not there.
    pub fn kind(&self, path: &str) -> Option<EntryKind> {
        let mode = self.entries.get(path)?.split(' ').next()?;
        Some(match mode {
            LINK_MODE => EntryKind::Link,
            SUBMODULE_MODE => EntryKind::Submodule,
            _ => EntryKind::File,
        })
    }

    /// A file's contents, or a link's target.
    pub async fn read(&self, path: &str) -> Result<Vec<u8>> {
        let limit = MAX_FILE_BYTES as usize;
        let contents = self.repo.read(&self.source, path, limit).await?;
        contents.ok_or_else(|| {
            let short_id = text::head(self.source.revision(), 8);
            Error::new(format!("git cannot read `{path}` in {short_id}"))
        })
    }

    pub async fn read_text(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(path).await?).into_owned())
    }

    /// The paths that are in only one of the two, or differ between them.
    pub fn differences(&self, other: &TreeListing) -> BTreeSet<String> {
        let differs = |path: &&str| self.entries.get(*path) != other.entries.get(*path);
        self.paths()
            .chain(other.paths())
            .filter(differs)
            .map(str::to_owned)
            .collect()
    }
}
