//! The arguments of the tools. A model reads each doc comment as the description of its field.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::model::StepKey;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValidateWorkflow {
    /// A name from list_workflows, or the path of a file from the project's root.
    pub workflow: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRun {
    /// A name from list_workflows, such as `builtin:task`, or the path of a workflow from the project's root.
    pub workflow: String,
    /// The workflow's inputs by name, such as {"goal": "..."}. Its agents see nothing of this conversation, so put all that they need in these.
    #[serde(default)]
    pub inputs: IndexMap<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitForRun {
    /// The run's id, from start_run or list_runs.
    pub run: String,
    /// The longest time to wait. The default is 45, which is also the most.
    pub timeout_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetRun {
    /// The run's id, from start_run or list_runs.
    pub run: String,
    /// The path of a phase, such as `build` or `release/each[2]/test`, to get that phase's result too.
    pub phase: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRuns {
    /// How many runs to list. The default is 10, and the most is 100.
    pub limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetDiff {
    /// The run's id, from start_run or list_runs.
    pub run: String,
    /// The path of a phase, to get only its changes. This is the way to see work that failed or has not ended.
    pub phase: Option<String>,
    /// The path of a changed file, to get only its changes.
    pub file: Option<String>,
    /// Where to go on in a long diff: the `next_offset` of the last result.
    #[serde(default)]
    pub offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerQuestion {
    /// The run's id, from start_run or list_runs.
    pub run: String,
    /// The `question_id` of the question that the user has answered.
    #[schemars(with = "String")]
    pub question_id: StepKey,
    /// The user's answer: yes or no, one of the options, or any text, as the question's `answers` says.
    pub answer: String,
    /// What the user added to the answer, if the question has a use for a note.
    pub note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TellRun {
    /// The run's id, from start_run or list_runs.
    pub run: String,
    /// The note. It must make sense without this conversation.
    pub text: String,
    /// The path of the phase whose agents are to get the note. The default is all.
    pub phase: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContinueRun {
    /// The run's id, from start_run or list_runs.
    pub run: String,
    /// The change to make. It must make sense without this conversation.
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StopRun {
    /// The run's id, from start_run or list_runs.
    pub run: String,
}
