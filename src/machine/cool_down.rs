//! Harnesses and models that are out of quota, shared by every run on the machine.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Home, replace_file};
use crate::digest::Digest;
use crate::error::{OnPath, Result};
use crate::harness::Model;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CoolDown {
    pub harness: String,
    /// None for the whole harness.
    pub model: Option<String>,
    pub until: Timestamp,
    pub message: String,
}

impl CoolDown {
    fn path(home: &Home, harness: &str, model: Option<&str>) -> PathBuf {
        home.cool_downs()
            .join(Digest::of(&(harness, model)).as_str())
            .with_extension("json")
    }

    fn read(path: PathBuf) -> Option<Self> {
        serde_json::from_slice::<Self>(&std::fs::read(path).ok()?)
            .ok()
            .filter(|found| found.until > Timestamp::now())
    }

    pub fn of(home: &Home, model: &Model) -> Option<Self> {
        let paths =
            [None, model.name.as_deref()].map(|name| Self::path(home, &model.harness, name));
        paths
            .into_iter()
            .filter_map(Self::read)
            .max_by_key(|found| found.until)
    }

    pub fn all(home: &Home) -> Vec<Self> {
        home.cool_downs()
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|file| Self::read(file.path()))
            .collect()
    }

    pub fn begin(&self, home: &Home) -> Result<()> {
        let path = Self::path(home, &self.harness, self.model.as_deref());
        replace_file(&path, &serde_json::to_vec(self).unwrap_or_default(), false).on("write", &path)
    }

    pub fn end(&self, home: &Home) -> Result<()> {
        let path = Self::path(home, &self.harness, self.model.as_deref());
        super::remove_all(&path).on("remove", &path)
    }

    pub fn describe(&self) -> String {
        let which = self
            .model
            .as_ref()
            .map(|model| format!("{model} is "))
            .unwrap_or_default();
        format!(
            "{which}cooling down until {}",
            crate::text::local_time(self.until)
        )
    }
}
