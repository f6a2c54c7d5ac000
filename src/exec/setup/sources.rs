//! Remembers which of the project's own files a setup has read.
//!
//! A setup such as `npm ci` may also build the project. Once a source file changes, that build is
//! out of date, and a check that used it would test old code.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::{OnPath, Result};
use crate::base::opened_files::OpenedFiles;
use crate::git::Worktree;

/// The file in a worktree's git folder that holds the [`SetupSources`] of its last setup, as JSON.
const SOURCES_FILE: &str = "flow-setup-sources";

/// Files of a commit: each path, with git's mode and id for it.
pub type Files = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub struct SetupSources {
    read: Files,
    /// The paths that have the extension of a file that was read, and were not read themselves.
    unread_of_same_kind: BTreeSet<String>,
}

impl SetupSources {
    /// Where it is not known which of `files` were opened, all of them count.
    pub fn new(files: &Files, opened: Option<&OpenedFiles>) -> Self {
        let mut read = files.clone();
        if let Some(opened) = opened {
            read.retain(|path, _| opened.contains(path));
        }
        let unread_of_same_kind = unread_of_same_kind(&read, files).cloned().collect();
        Self {
            read,
            unread_of_same_kind,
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

    /// A path at which `files` differ in a way that could change what setup makes. That is a file
    /// which it read, or a new file of the same kind, since a build finds its sources by extension.
    pub fn first_change<'a>(&'a self, files: &'a Files) -> Option<&'a str> {
        let is_changed = |path: &&String| files.get(*path) != self.read.get(*path);
        let is_new = |path: &&String| !self.unread_of_same_kind.contains(*path);
        let changed = self.read.keys().find(is_changed);
        let path = changed.or_else(|| unread_of_same_kind(&self.read, files).find(is_new))?;
        Some(path)
    }
}

fn unread_of_same_kind<'a>(read: &'a Files, files: &'a Files) -> impl Iterator<Item = &'a String> {
    let extensions: BTreeSet<&OsStr> = read.keys().filter_map(|path| extension(path)).collect();
    files.keys().filter(move |path| {
        !read.contains_key(*path) && extension(path).is_some_and(|it| extensions.contains(it))
    })
}

fn extension(path: &str) -> Option<&OsStr> {
    Path::new(path).extension()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is `path=id`.
    fn files(words: &str) -> Files {
        let entries = words.split(' ').filter_map(|word| word.split_once('='));
        entries.map(|(path, id)| (path.into(), id.into())).collect()
    }

    const BEFORE: &str = "a.ts=1 unused.ts=1 notes.md=1";

    #[test]
    fn a_change_counts_if_setup_read_the_file_or_would_find_it() {
        let sources = SetupSources::new(&files(BEFORE), Some(&["a.ts".to_owned()].into()));
        for (after, change) in [
            (BEFORE, None),
            ("a.ts=1 unused.ts=2 other.md=1", None),
            ("a.ts=2 unused.ts=1", Some("a.ts")),
            ("unused.ts=1", Some("a.ts")),
            ("a.ts=1 new.ts=1", Some("new.ts")),
        ] {
            assert_eq!(sources.first_change(&files(after)), change, "{after}");
        }
    }

    #[test]
    fn every_change_counts_if_it_is_not_known_what_setup_read() {
        let sources = SetupSources::new(&files(BEFORE), None);
        let after = files("a.ts=1 unused.ts=1 notes.md=2");
        assert_eq!(sources.first_change(&after), Some("notes.md"));
    }
}
