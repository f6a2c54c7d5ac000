//! `flow.lock`: the commit that each repository and ref is pinned to. Its format is kept for good.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, OnPath, Result};
use crate::machine::{Lock, replace_file};
use crate::workflow::files::read_text;
use crate::workflow::paths::short_name;
use crate::workflow::source::is_commit_id;

const VERSION: u32 = 1;
const HEADING: &str = "# Written by flow. Commit it; `flow lock --update` moves the pins.\n";

/// From `<url>@<ref>` to a commit.
pub type Pins = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    #[serde(default)]
    pins: Pins,
}

/// All that every version has in common.
#[derive(Deserialize)]
struct Stamp {
    version: u32,
}

pub struct LockFile(PathBuf);

impl LockFile {
    pub fn of(project: &Path) -> Self {
        Self(project.join("flow.lock"))
    }

    pub fn read(&self) -> Result<Pins> {
        if !self.0.exists() {
            return Ok(Pins::new());
        }
        let broken = |why: String| {
            Error::usage(format!("cannot read {}: {why}", short_name(&self.0)))
                .help("mend it, or delete it and run `flow lock`")
        };
        let text = read_text(&self.0).map_err(broken)?;
        if serde_saphyr::from_str::<Stamp>(&text).is_ok_and(|stamp| stamp.version > VERSION) {
            return Err(Error::usage(format!(
                "{} was written by a newer flow",
                short_name(&self.0)
            ))
            .help("upgrade flow"));
        }
        let contents: Contents = serde_saphyr::from_str(&text)
            .map_err(|error| broken(error.without_snippet().to_string()))?;
        match contents
            .pins
            .iter()
            .find(|(_, commit)| !is_commit_id(commit))
        {
            Some((name, _)) => Err(broken(format!(
                "the pin of {name} is not the full id of a commit"
            ))),
            None => Ok(contents.pins),
        }
    }

    /// Two runs may add pins at once.
    pub async fn change(&self, change: impl FnOnce(&mut Pins)) -> Result<()> {
        let _alone = Lock::wait(self.0.parent().unwrap_or(Path::new("."))).await?;
        let before = self.read()?;
        let mut contents = Contents {
            version: VERSION,
            pins: before.clone(),
        };
        change(&mut contents.pins);
        if contents.pins == before {
            return Ok(());
        }
        let text =
            serde_yaml::to_string(&contents).map_err(|error| Error::new(error.to_string()))?;
        replace_file(&self.0, format!("{HEADING}{text}").as_bytes(), true).on("write", &self.0)
    }
}
