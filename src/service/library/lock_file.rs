//! Reads and writes a project's `flow.lock`.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, OnPath, Result};
use crate::base::files::replace_file;
use crate::base::lock::Lock;
use crate::base::paths::short_name;
use crate::base::text_file::read_text;
use crate::loading::source::is_commit_id;
use crate::model::lock_file::{Contents, Pins, VERSION, VersionOnly};

const HEADING: &str = "# Written by flow. Commit it; `flow lock --update` moves the pins.\n";

pub struct LockFile {
    path: PathBuf,
}

impl LockFile {
    pub fn of(project: &Path) -> Self {
        Self {
            path: project.join("flow.lock"),
        }
    }

    /// The pins in the file. A project without the file has none.
    pub fn read(&self) -> Result<Pins> {
        if !self.path.exists() {
            return Ok(Pins::new());
        }
        let text = read_text(&self.path).map_err(|why| self.unreadable(why))?;
        if serde_saphyr::from_str::<VersionOnly>(&text).is_ok_and(|file| file.version > VERSION) {
            let message = format!("{} was written by a newer flow", short_name(&self.path));
            return Err(Error::usage(message).help("upgrade flow"));
        }
        let contents: Contents = serde_saphyr::from_str(&text)
            .map_err(|error| self.unreadable(error.without_snippet()))?;
        for (name, commit) in &contents.pins {
            if !is_commit_id(commit) {
                let why = format!("the pin of {name} is not the full id of a commit");
                return Err(self.unreadable(why));
            }
        }
        Ok(contents.pins)
    }

    fn unreadable(&self, why: impl std::fmt::Display) -> Error {
        Error::usage(format!("cannot read {}: {why}", short_name(&self.path)))
            .help("mend it, or delete it and run `flow lock`")
    }

    /// Edits the pins, and writes the file if that changed them.
    ///
    /// It locks the project's folder meanwhile, since two runs may add pins at once.
    pub async fn change(&self, edit: impl FnOnce(&mut Pins)) -> Result<()> {
        let project = self.path.parent().unwrap_or(Path::new("."));
        let _lock = Lock::wait(project).await?;
        let old_pins = self.read()?;
        let mut pins = old_pins.clone();
        edit(&mut pins);
        if pins == old_pins {
            return Ok(());
        }
        let contents = Contents {
            version: VERSION,
            pins,
        };
        let yaml = serde_yaml::to_string(&contents)
            .map_err(|error| Error::caused_by("cannot write flow.lock", error))?;
        let text = format!("{HEADING}{yaml}");
        replace_file(&self.path, text.as_bytes(), true).on("write", &self.path)
    }
}
