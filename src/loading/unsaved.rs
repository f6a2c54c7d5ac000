//! The texts that an editor has open, which are read in place of their files.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::base::paths::tidy;
use crate::base::text_file::read_text;

/// An open file's text, or why flow would refuse to read it.
pub type OpenText = Result<Rc<str>, String>;

#[derive(Debug, Default)]
pub struct Unsaved {
    /// By [`real_path`].
    texts: BTreeMap<PathBuf, OpenText>,
    /// The files that have been asked for, open or not, by [`real_path`].
    asked_for: RefCell<BTreeSet<PathBuf>>,
}

impl Unsaved {
    pub fn new(texts: BTreeMap<PathBuf, OpenText>) -> Self {
        Self {
            texts,
            ..Self::default()
        }
    }

    pub fn read(&self, path: &Path) -> Result<String, String> {
        let path = real_path(path);
        self.asked_for.borrow_mut().insert(path.clone());
        match self.texts.get(&path) {
            Some(text) => text.clone().map(|text| text.to_string()),
            // Reading a pipe or a device could keep the editor waiting for ever.
            None if path.exists() && !path.is_file() && !path.is_dir() => {
                Err("it is not an ordinary file".to_owned())
            }
            None => read_text(&path),
        }
    }

    pub fn take_asked_for(&self) -> BTreeSet<PathBuf> {
        self.asked_for.take()
    }
}

/// The one path for a file that can be reached through `..` or links. The file need not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let real = path.canonicalize().ok().or_else(in_real_folder);
    real.unwrap_or_else(|| tidy(path))
}
