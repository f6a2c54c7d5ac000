//! `*.test.yaml`: how a workflow's tests are written, and whether a run meets one.

mod judge;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::runner::{Mock, MockRule, Mockable, check_paths};
use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::forms::{Named, Strings, Text};
use crate::workflow::node::At;
use crate::workflow::paths::EXTENSIONS;
pub use judge::judge;

/// Tests of a workflow, for `flow test`. Each runs it in a scratch repository, with mocked agents.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "flow tests")]
#[serde(deny_unknown_fields)]
pub struct Suite {
    /// Where editors find this schema.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// A file relative to this one, a name as for `flow run`, or a git address. Default: this file's name without `.test`.
    pub workflow: Option<String>,
    /// One or more tests.
    #[schemars(length(min = 1))]
    pub tests: Vec<Case>,
}

/// One run, and what must be true of it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// What it shows.
    pub name: String,
    /// The workflow's inputs.
    #[serde(default)]
    pub inputs: Named<Value>,
    /// The files of the scratch repository's first commit, by path.
    #[serde(default)]
    pub files: IndexMap<String, Text>,
    /// Files of a second commit, on a branch of its own, from which the run then starts.
    #[serde(default)]
    pub branch_files: IndexMap<String, Text>,
    /// The answers to questions, by phase.
    #[serde(default)]
    pub answers: IndexMap<String, Text>,
    /// The first rule that fits an agent call answers it. A call that none fits fails the test.
    #[serde(default)]
    pub replies: Vec<MockRule>,
    /// What must be true. Default: the run succeeds.
    #[serde(default)]
    pub expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    /// How the run ends. Default: `succeeded`.
    #[schemars(extend("enum" = ["succeeded", "failed", "waiting", "stopped"]))]
    pub status: Option<String>,
    /// The run's outputs. A map need only name the fields that matter.
    pub outputs: Option<Named<Value>>,
    /// By the phase's path, such as `release/each[2]/confirm`.
    #[serde(default)]
    pub phases: IndexMap<String, ExpectedPhase>,
    /// Text that each file of the result holds, by path; or `true` or `false`, for whether it is there.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, Text>")]
    pub files: IndexMap<String, ExpectedFile>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum ExpectedFile {
    IsThere(bool),
    Holds(Text),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedPhase {
    /// How it ends; `pending` or `waiting` if it does not.
    #[schemars(extend("enum" = ["succeeded", "failed", "skipped", "blocked", "waiting", "pending"]))]
    pub status: Option<String>,
    /// Its output. A map need only name the fields that matter.
    #[serde(default, deserialize_with = "even_null")]
    #[schemars(with = "Value")]
    pub output: Option<Value>,
    /// Text that its error holds.
    pub error: Option<Text>,
    /// How many rounds it took.
    pub rounds: Option<u32>,
    /// The model of each of its agent calls, reviews too, in order.
    pub models: Option<Strings>,
    /// Texts that are each in some prompt or question of the phase's, or of a phase inside it.
    #[serde(default)]
    pub prompt_contains: Strings,
    /// Texts that are in none of them.
    #[serde(default)]
    pub prompt_omits: Strings,
}

fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Case {
    /// Reports what is wrong before it runs.
    pub fn check(&self, at: At, phases: &[Mockable], diagnostics: &mut Diagnostics) {
        Mock::check(&self.replies, at.key("replies"), diagnostics);
        check_paths(&self.files, at.key("files"), diagnostics);
        check_paths(&self.branch_files, at.key("branch_files"), diagnostics);
        let rules = Mock::strays(&self.replies, phases).into_iter();
        let rules =
            rules.map(|(index, flaw)| (at.key("replies").item(index).key("phase").place(), flaw));
        let answers = self.answers.keys();
        let answers = answers.filter_map(|path| {
            Some((
                at.key("answers").key(path).key_place(),
                Mockable::refuse(phases, path)?,
            ))
        });
        for (place, (why, help)) in rules.chain(answers) {
            diagnostics.error(Code::UnknownPhase, place, why).help(help);
        }
    }
}

/// The workflow that a test file is named after. None if it is not a test file.
pub fn subject_of(path: &Path) -> Option<PathBuf> {
    let (stem, extension) = path.file_name()?.to_str()?.rsplit_once(".test.")?;
    EXTENSIONS
        .contains(&extension)
        .then(|| path.with_file_name(stem))
}
