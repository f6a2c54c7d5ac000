//! Reads and writes the cool-downs in the state folder. Each is a file of its own.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Home;
use crate::base::digest::Digest;
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::{remove_all, replace_file};
use crate::base::text;
use crate::model::{CoolDown, Model};

impl CoolDown {
    /// The cool-down that keeps `model` waiting longest: its own, its provider's or its harness's.
    pub fn of(home: &Home, model: &Model) -> Option<Self> {
        let provider = Self::provider_of(model);
        let scopes = [None, model.name.as_deref(), Some(&provider)];
        scopes
            .into_iter()
            .filter_map(|scope| read_unless_over(&file_of(home, &model.harness, scope)))
            .max_by_key(|cool_down| cool_down.until)
    }

    /// Every cool-down that is not over yet.
    pub fn all(home: &Home) -> Vec<Self> {
        let Ok(files) = home.cool_downs().read_dir() else {
            return Vec::new();
        };
        files
            .flatten()
            .filter_map(|file| read_unless_over(&file.path()))
            .collect()
    }

    /// Stores the cool-down, in place of any earlier one for the same harness and model.
    pub fn begin(&self, home: &Home) -> Result<()> {
        let file = file_of(home, &self.harness, self.model.as_deref());
        let json = serde_json::to_vec(self)
            .map_err(|error| Error::caused_by("cannot record the cool-down", error))?;
        replace_file(&file, &json, false).on("write", &file)
    }

    /// Ends the cool-down ahead of its time.
    pub fn end(&self, home: &Home) -> Result<()> {
        let file = file_of(home, &self.harness, self.model.as_deref());
        remove_all(&file).on("remove", &file)
    }

    /// Words for a message, such as "opus is cooling down until" and the local time.
    pub fn describe(&self) -> String {
        let until = text::local_time(self.until);
        match &self.model {
            Some(model) => format!("{model} is cooling down until {until}"),
            None => format!("cooling down until {until}"),
        }
    }
}

fn file_of(home: &Home, harness: &str, model: Option<&str>) -> PathBuf {
    let name = Digest::of(&(harness, model));
    home.cool_downs().join(name.as_str()).with_extension("json")
}

/// The cool-down in a file. None if it is over, or if the file is missing or cannot be read.
fn read_unless_over(file: &Path) -> Option<CoolDown> {
    let json = fs::read(file).ok()?;
    let cool_down: CoolDown = serde_json::from_slice(&json).ok()?;
    (cool_down.until > Timestamp::now()).then_some(cool_down)
}
