//! What a sandboxed program may do, as data. `exec/sandbox/` makes it, and a keeper enforces it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::HostRule;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SandboxPolicy {
    /// Each rule holds for all that is below its path, unless a longer path has another. What no
    /// rule covers is not there at all.
    pub paths: BTreeMap<PathBuf, PathRule>,
    /// The names of the inherited variables that the program sees. A `*` at the end of one stands
    /// for any text.
    pub inherited_variables: Vec<String>,
    pub hosts: Vec<HostRule>,
    /// The hosts whose refusal is reported only if the call fails.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quiet_hosts: Vec<HostRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logins: Vec<SharedLogin>,
}

/// A login of which the program gets a copy, and which the keeper keeps the same as that copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedLogin {
    pub original: PathBuf,
    /// The folder for the copy, which is the [`PathRule::Substitute`] of the original's.
    pub folder: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PathRule {
    Read,
    Write,
    /// The program finds it empty, and cannot write to it.
    Hide,
    /// The program finds an empty folder, whose contents are thrown away afterwards.
    Scratch,
    /// The program reads this other file in its place.
    Replace(PathBuf),
    /// The program reads and writes this other folder in its place.
    Substitute(PathBuf),
}

impl SandboxPolicy {
    /// The rule that holds for `path`. None if no rule covers it.
    pub fn rule_for(&self, path: &Path) -> Option<&PathRule> {
        path.ancestors().find_map(|path| self.paths.get(path))
    }

    pub fn inherits(&self, variable: &str) -> bool {
        let matches = |name: &String| match name.strip_suffix('*') {
            Some(start) => variable.starts_with(start),
            None => name == variable,
        };
        self.inherited_variables.iter().any(matches)
    }
}

/// What the keys under `sandbox` add to a call's policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SandboxSettings {
    pub hosts: Vec<HostRule>,
    /// Each is absolute, or starts with `~`, which is the home folder where the call is made.
    pub read: Vec<PathBuf>,
    /// As `read`.
    pub write: Vec<PathBuf>,
    pub variables: Vec<String>,
}

/// What a phase has in place of its run's sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PhaseSandbox {
    Off,
    On(Box<SandboxSettings>),
}

impl PhaseSandbox {
    /// The keys that hold for a phase's calls. None if those are not confined.
    pub fn in_effect<'a>(
        of_phase: Option<&'a Self>,
        of_run: Option<&'a SandboxSettings>,
    ) -> Option<&'a SandboxSettings> {
        match of_phase {
            None => of_run,
            Some(Self::Off) => None,
            Some(Self::On(settings)) => Some(settings),
        }
    }
}
