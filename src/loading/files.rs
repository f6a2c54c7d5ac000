//! Reads the files that a workflow is made of, and keeps their texts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::address::Remote;
use super::built_in;
use super::source::Source;
use super::unsaved::Unsaved;
use crate::base::digest::Digest;
use crate::base::error::Error;
use crate::base::paths::short_name;
use crate::base::text_file::read_text;

/// Reads files and remembers them, so that a run can keep a copy and later be rebuilt from it.
///
/// It fetches no repository, since compiling starts no process. It notes the repositories that are
/// asked for, and its owner fetches those and compiles again.
#[derive(Debug, Default)]
pub struct Files {
    texts: BTreeMap<PathBuf, String>,
    /// A digest of each file that was read since the last call of [`Files::take_recent`].
    recent_digests: Vec<Digest>,
    /// The folder that holds each fetched repository's files, or the error from fetching it.
    checkouts: BTreeMap<Remote, Result<PathBuf, Error>>,
    /// The repositories that were asked for, and have yet to be fetched.
    unfetched: BTreeSet<Remote>,
    /// The folder below which nothing is read from disk.
    closed_folder: Option<PathBuf>,
    /// The files that were asked for there.
    refused: Vec<PathBuf>,
    unsaved: Option<Rc<Unsaved>>,
}

impl Files {
    /// Starts from a run's copy of its files, which are then read in place of those on disk.
    pub fn from_copy(texts: BTreeMap<PathBuf, String>) -> Self {
        Self {
            texts,
            ..Self::default()
        }
    }

    /// Reads an editor's texts, if there are any, in place of the files on disk.
    pub fn with_unsaved(unsaved: Option<Rc<Unsaved>>) -> Self {
        Self {
            unsaved,
            ..Self::default()
        }
    }

    /// Reads the files below `folder` only from the copy, since those on disk are not trusted.
    pub fn closed_below(mut self, folder: &Path) -> Self {
        self.closed_folder = Some(folder.to_owned());
        self
    }

    /// Takes the files of the closed folder that were asked for, and that the copy lacks.
    pub fn take_refused(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.refused)
    }

    /// The text of every file that was read, by its absolute path, for a run to store.
    pub fn into_copy(self) -> BTreeMap<PathBuf, String> {
        self.texts
    }

    /// Takes the digests of the files that were read since the last call. They tell when a file
    /// that a phase names has changed.
    pub fn take_recent(&mut self) -> Vec<Digest> {
        std::mem::take(&mut self.recent_digests)
    }

    /// The folder that holds a repository's files, or the error from fetching it. If it has yet to
    /// be fetched, this returns `None` and notes it for [`Files::take_wanted`].
    pub fn checkout(&mut self, remote: &Remote) -> Option<Result<PathBuf, Error>> {
        let checkout = self.checkouts.get(remote).cloned();
        if checkout.is_none() {
            self.unfetched.insert(remote.clone());
        }
        checkout
    }

    /// Takes the repositories that were asked for, and have yet to be fetched.
    pub fn take_wanted(&mut self) -> BTreeSet<Remote> {
        std::mem::take(&mut self.unfetched)
    }

    /// Records the result of fetching a repository.
    pub fn provide(&mut self, remote: Remote, checkout: Result<PathBuf, Error>) {
        self.checkouts.insert(remote, checkout);
    }

    /// Reads a file that `source` names, relative to the folder of `source`.
    pub fn read_beside(&mut self, source: &Source, name: &str) -> Result<Rc<Source>, String> {
        self.read(&source.beside(name)?)
    }

    /// Reads a file or a built-in workflow. Reading it again gives the same text, whatever has
    /// happened on disk.
    pub fn read(&mut self, path: &Path) -> Result<Rc<Source>, String> {
        let absolute = std::path::absolute(path).map_err(|error| error.to_string())?;
        let path: PathBuf = absolute.components().collect();
        if path.to_str().is_none() {
            return Err("its path is not valid Unicode".to_owned());
        }
        let text = self.text_of(&path)?;
        self.recent_digests.push(Digest::of_bytes(text.as_bytes()));
        Ok(Rc::new(Source {
            name: short_name(&path),
            path,
            text,
        }))
    }

    fn text_of(&mut self, path: &Path) -> Result<String, String> {
        if let Some(text) = self.texts.get(path) {
            return Ok(text.clone());
        }
        let text = match built_in::text(path) {
            Some(text) => text.to_owned(),
            None if self
                .closed_folder
                .as_ref()
                .is_some_and(|it| path.starts_with(it)) =>
            {
                self.refused.push(path.to_owned());
                return Err("the base of the change has no such file".to_owned());
            }
            None if let Some(unsaved) = &self.unsaved => unsaved.read(path)?,
            None => read_text(path)?,
        };
        self.texts.insert(path.to_owned(), text.clone());
        Ok(text)
    }
}
