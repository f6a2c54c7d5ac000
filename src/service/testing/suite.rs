//! The format of a `*.test.yaml` file.
//!
//! The names and doc comments of these types become the published schema, which editors show.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::exec::{Mock, MockRule, Mockable, check_paths};
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::forms::{Named, Strings, Text, inline_schema, widen};
use crate::loading::node::At;
use crate::model::CaveatKind;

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
    /// The answers to questions, those of agents too, by phase. One answer is given every time that the phase asks. A list is given in order.
    #[serde(default)]
    pub answers: IndexMap<String, Answers>,
    /// Notes, as `flow tell` sends them. One that no agent can get fails the test.
    #[serde(default)]
    pub notes: Vec<TestNote>,
    /// The first rule that fits an agent call answers it. A call that none fits fails the test.
    #[serde(default)]
    pub replies: Vec<MockRule>,
    /// What must be true. Default: the run succeeds.
    #[serde(default)]
    pub expect: Expected,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Answers {
    InOrder(Vec<TestAnswer>),
    Always(TestAnswer),
}

inline_schema!(Answers, |generator| {
    let answer = TestAnswer::json_schema(generator);
    let list = json_schema!({ "type": "array", "items": answer });
    let mut schema = widen(answer, list);
    schema.insert(
        "type".to_owned(),
        json!(["string", "number", "boolean", "object", "array"]),
    );
    schema
});

#[derive(Deserialize)]
#[serde(untagged)]
pub enum TestAnswer {
    WithNote(AnswerWithNote),
    Plain(Text),
}

inline_schema!(TestAnswer, |generator| {
    widen(
        AnswerWithNote::json_schema(generator),
        Text::json_schema(generator),
    )
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerWithNote {
    /// The answer, as for `flow answer`.
    pub answer: Text,
    /// What `--note` would add to it.
    pub note: Option<String>,
}

/// A note for the run's agents.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestNote {
    /// What it says.
    #[schemars(length(min = 1))]
    pub text: String,
    /// The phase whose agents it is for. Default: all.
    pub phase: Option<String>,
    /// It is sent while the first call of this phase runs. Default: before the run starts.
    pub during: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    /// How the run ends. Default: `succeeded`.
    #[schemars(extend("enum" = ["succeeded", "failed", "waiting", "stopped"]))]
    pub status: Option<String>,
    /// The run's outputs. A map need only name the fields that matter.
    pub outputs: Option<Named<Value>>,
    /// The kinds of the run's caveats, in any order. `[]` expects none.
    pub caveats: Option<Vec<CaveatKind>>,
    /// By the phase's path, such as `release/each[2]/confirm`.
    #[serde(default)]
    pub phases: IndexMap<String, ExpectedPhase>,
    /// Text that each file of the result holds, by path; or `true` or `false`, for whether it is there.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, Text>")]
    pub files: IndexMap<String, ExpectedFile>,
}

/// What a test expects of one file of the result.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum ExpectedFile {
    Exists(bool),
    Contains(Text),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedPhase {
    /// How it ends; `pending` or `waiting` if it does not.
    #[schemars(extend("enum" = ["succeeded", "failed", "skipped", "blocked", "waiting", "pending"]))]
    pub status: Option<String>,
    /// Its output. A map need only name the fields that matter.
    #[serde(default, deserialize_with = "some_even_if_null")]
    #[schemars(with = "Value")]
    pub output: Option<Value>,
    /// Text that the note of its answer holds.
    pub note: Option<Text>,
    /// Text that its error holds.
    pub error: Option<Text>,
    /// How many rounds it took.
    pub rounds: Option<u32>,
    /// The kinds of its caveats, in any order. `[]` expects none.
    pub caveats: Option<Vec<CaveatKind>>,
    /// The model of each of its agent calls, reviews too, in order.
    pub models: Option<Strings>,
    /// Texts that are each in some prompt or question of the phase's, or of a phase inside it.
    #[serde(default)]
    pub prompt_contains: Strings,
    /// Texts that are in none of them.
    #[serde(default)]
    pub prompt_omits: Strings,
}

/// Reads `null` as `Some(null)`, so that a test can expect a null output.
fn some_even_if_null<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(source).map(Some)
}

impl Case {
    /// Reports the mistakes that can be found without running the test, given the workflow's phases.
    pub fn check(&self, at: At, phases: &[Mockable], diagnostics: &mut Diagnostics) {
        Mock::check(&self.replies, at.key("replies"), diagnostics);
        check_paths(&self.files, at.key("files"), diagnostics);
        check_paths(&self.branch_files, at.key("branch_files"), diagnostics);
        for (index, (why, help)) in Mock::strays(&self.replies, phases) {
            let place = at.key("replies").item(index).key("phase").place();
            diagnostics.error(Code::UnknownPhase, place, why).help(help);
        }
        for (index, note) in self.notes.iter().enumerate() {
            for (key, path) in [("phase", &note.phase), ("during", &note.during)] {
                if let Some((why, help)) = path.as_ref().and_then(|it| Mockable::refuse(phases, it))
                {
                    let place = at.key("notes").item(index).key(key).place();
                    diagnostics.error(Code::UnknownPhase, place, why).help(help);
                }
            }
        }
        for path in self.answers.keys() {
            if let Some((why, help)) = Mockable::refuse(phases, path) {
                let place = at.key("answers").key(path).key_place();
                diagnostics.error(Code::UnknownPhase, place, why).help(help);
            }
        }
    }
}
