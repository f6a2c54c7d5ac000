//! The format of a mock file, and which calls each of its rules fits.
//!
//! The doc comments of these types are published in the mock file's schema.

use globset::Glob;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::loading::forms::{Length, Text};
use crate::model::{ErrorKind, Request, Role, TestVersion, Work};

/// Scripted replies for `flow run --mock`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Script {
    /// The first rule that fits an agent call answers it.
    pub(super) replies: Vec<Rule>,
}

/// An answer for the calls that it fits.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Fits a phase with this path, or each of its items. `*` stands for anything.
    pub(super) phase: Option<String>,
    /// Fits an `agent`, `reviewer`, `planner`, `worker`, `resolver` or `describer`. With `command` or `check` it stands in for one, which would otherwise run.
    pub(super) role: Option<Role>,
    /// Fits the task with this id. `*` stands for anything.
    pub(super) task: Option<String>,
    /// Fits this round.
    pub(super) round: Option<u32>,
    /// With `role: check`: fits the run of the `old` tests on the new code, or of the `new` tests on the old code. No other rule fits those.
    pub(super) tests: Option<TestVersion>,
    /// Fits this model string. `*` stands for anything.
    pub(super) model: Option<String>,
    /// Fits a prompt that holds this text.
    pub(super) when: Option<String>,
    /// Fits only so many calls.
    pub(super) times: Option<u32>,
    /// The reply. A list or a map is given as JSON.
    pub(super) reply: Option<Value>,
    /// Files to write, by path.
    #[serde(default)]
    pub(super) files: IndexMap<String, Text>,
    /// Fail in this way instead of replying.
    pub(super) fail: Option<ErrorKind>,
    /// The exit code of a command or a check. Default: 0.
    pub(super) exit_code: Option<u8>,
    /// How long the call takes.
    pub(super) delay: Option<Length>,
    /// What the call costs.
    pub(super) cost_usd: Option<f64>,
}

impl Rule {
    pub(super) fn fits(&self, request: &Request) -> bool {
        let model = request.work.model().map(ToString::to_string);
        let task = request.task.as_deref();
        // A rule that names no role is for any agent, and for no command.
        let fits_role = match self.role {
            Some(role) => role == request.role,
            None => model.is_some(),
        };
        self.times != Some(0)
            && fits_role
            && self.tests == request.tests
            && self.round.is_none_or(|round| round == request.round)
            && self.fits_text(&request.work)
            && self.fits_phase(&request.phase)
            && matches_if_given(self.task.as_deref(), task.unwrap_or_default())
            && matches_if_given(self.model.as_deref(), &model.unwrap_or_default())
    }

    /// `path` has no indices. A pattern that only ends in `*` names no phase in particular.
    pub(super) fn names_phase(&self, path: &str) -> bool {
        let Some(pattern) = &self.phase else {
            return false;
        };
        let id = path.rsplit('/').next().unwrap_or(path);
        pattern.contains(id) && matches_if_given(Some(&defining_phase(pattern)), path)
    }

    fn fits_text(&self, work: &Work) -> bool {
        let Some(words) = &self.when else {
            return true;
        };
        match work {
            Work::Agent { prompt, .. } => prompt.contains(words),
            Work::Command { program, .. } => program.to_string().contains(words),
        }
    }

    fn fits_phase(&self, path: &str) -> bool {
        matches_if_given(self.phase.as_deref(), path) || self.phase == Some(defining_phase(path))
    }
}

/// Whether `text` matches a pattern, or there is none. Only `*` is special in a pattern, since paths
/// hold brackets.
fn matches_if_given(pattern: Option<&str>, text: &str) -> bool {
    let Some(pattern) = pattern else {
        return true;
    };
    let literal_parts: Vec<_> = pattern.split('*').map(globset::escape).collect();
    let glob = Glob::new(&literal_parts.join("*"));
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(text))
}

/// The path of the phase that defines a unit: `notes/each[0]` gives `notes`.
pub(super) fn defining_phase(path: &str) -> String {
    let phase_ids: Vec<_> = path.split('/').filter(|part| !part.contains('[')).collect();
    phase_ids.join("/")
}
