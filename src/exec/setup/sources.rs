//! Remembers which of the project's own files and folders a setup has read.
//!
//! A setup such as `npm ci` may also build the project. Once a source file changes, that build is
//! out of date, and a check that used it would test old code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{OnPath, Result};
use crate::base::files::remove_all;
use crate::base::opened_files::OpenedFiles;
use crate::git::Worktree;

/// The file in a worktree's git folder that holds the [`SetupSources`] of its last setup, as JSON.
const SOURCES_FILE: &str = "flow-setup-sources";
/// How git's mode for a plain file begins. A link or a submodule has another.
const PLAIN_FILE_MODE: &str = "100";

/// Files of a commit: each path, with git's mode and id for it.
pub type Files = BTreeMap<PathBuf, String>;

/// The folders that hold `files`, at any depth. The root is the empty path.
pub fn folders_of(files: &Files) -> BTreeSet<&Path> {
    let parents = files.keys().flat_map(|path| path.ancestors().skip(1));
    parents.chain([Path::new("")]).collect()
}

#[derive(Serialize, Deserialize)]
pub struct SetupSources {
    read: Files,
    listed_folders: BTreeSet<PathBuf>,
    /// The files and folders that were directly in `listed_folders`.
    entries: BTreeSet<PathBuf>,
}

impl SetupSources {
    /// Where it is not known which of `files` were opened, all of them count.
    pub fn new(files: &Files, opened: Option<OpenedFiles>) -> Self {
        let opened = opened.unwrap_or_else(|| OpenedFiles {
            files: files.keys().cloned().collect(),
            listed_folders: folders_of(files).into_iter().map(Path::to_owned).collect(),
        });
        let mut read = files.clone();
        // The system does not tell when a link is followed, and submodules are not watched.
        read.retain(|path, entry| {
            opened.files.contains(path) || !entry.starts_with(PLAIN_FILE_MODE)
        });
        Self {
            read,
            entries: entries_of(&opened.listed_folders, files),
            listed_folders: opened.listed_folders,
        }
    }

    /// None if there is no record, or if it is damaged.
    pub fn load(worktree: &Worktree) -> Option<Self> {
        serde_json::from_slice(&fs::read(worktree.admin.join(SOURCES_FILE)).ok()?).ok()
    }

    pub fn save(&self, worktree: &Worktree) -> Result<()> {
        let file = worktree.admin.join(SOURCES_FILE);
        let json = serde_json::to_vec(self).map_err(std::io::Error::from);
        json.and_then(|json| fs::write(&file, json))
            .on("write", &file)
    }

    pub fn forget(worktree: &Worktree) -> Result<()> {
        let file = worktree.admin.join(SOURCES_FILE);
        remove_all(&file).on("remove", &file)
    }

    /// Adds the files and folders that this setup read to those that a later one has opened.
    pub fn add_to(self, opened: &mut OpenedFiles) {
        opened.files.extend(self.read.into_keys());
        opened.listed_folders.extend(self.listed_folders);
    }

    /// How `files` differ in a way that could change what setup makes, as the end of the sentence
    /// "setup runs again, because …". None if they do not.
    pub fn first_change(&self, files: &Files) -> Option<String> {
        let is_changed = |path: &&PathBuf| files.get(*path) != self.read.get(*path);
        if let Some(path) = self.read.keys().find(is_changed) {
            return Some(format!("it depends on `{}`", path.display()));
        }
        let entries = entries_of(&self.listed_folders, files);
        let path = entries.symmetric_difference(&self.entries).next()?;
        Some(format!("it lists the folder of `{}`", path.display()))
    }
}

fn entries_of(folders: &BTreeSet<PathBuf>, files: &Files) -> BTreeSet<PathBuf> {
    let paths = files.keys().flat_map(|path| path.ancestors());
    let is_listed = |path: &&Path| path.parent().is_some_and(|it| folders.contains(it));
    paths.filter(is_listed).map(Path::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is `path=id`.
    fn files(words: &str) -> Files {
        let entries = words.split(' ').filter_map(|word| word.split_once('='));
        let plain_file = |(path, id): (&str, _)| (path.into(), format!("100644 blob {id}"));
        entries.map(plain_file).collect()
    }

    const BEFORE: &str = "src/a=1 src/unused=1 notes=1";

    #[test]
    fn a_change_counts_if_setup_read_the_file_or_listed_its_folder() {
        let opened = OpenedFiles {
            files: ["src/a".into()].into(),
            listed_folders: ["src".into()].into(),
        };
        let sources = SetupSources::new(&files(BEFORE), Some(opened));
        for (after, change) in [
            (BEFORE, ""),
            ("src/a=1 src/unused=2 tests/new=1", ""),
            ("src/a=2 src/unused=1", "it depends on `src/a`"),
            ("src/unused=1", "it depends on `src/a`"),
            ("src/a=1", "it lists the folder of `src/unused`"),
            (
                "src/a=1 src/unused=1 src/new/b=1",
                "it lists the folder of `src/new`",
            ),
        ] {
            let found = sources.first_change(&files(after));
            assert_eq!(found.unwrap_or_default(), change, "{after}");
        }
    }

    #[test]
    fn every_change_counts_if_it_is_not_known_what_setup_read() {
        let sources = SetupSources::new(&files(BEFORE), None);
        assert_eq!(sources.first_change(&files(BEFORE)), None);
        for after in [
            BEFORE.replace("notes=1", "notes=2"),
            format!("{BEFORE} new=1"),
        ] {
            assert!(sources.first_change(&files(&after)).is_some(), "{after}");
        }
    }
}
