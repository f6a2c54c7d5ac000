//! What a dashboard can do to a run. Each is a `flow` command in a process of its own, which outlives the dashboard.

use std::process::Stdio;

use serde::Deserialize;

use crate::machine::environment;
use crate::runner::CallId;
use crate::store::{RunState, StepKey};
use crate::text;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Answer { step: StepKey, value: String },
    Stop {},
    Resume {},
    Cancel { call: CallId },
}

impl Action {
    /// The error says why it cannot be done.
    pub fn command_line(&self, state: &RunState) -> Result<Vec<String>, String> {
        let words = |words: &[&str]| Ok(words.iter().map(|word| (*word).to_owned()).collect());
        match self {
            Self::Answer { step, value } => {
                // The phase may be asking something else by now, which this person has not read.
                let question = state
                    .questions
                    .iter()
                    .find(|question| question.step == *step);
                let question = question.ok_or("that question is no longer open")?;
                question.parse(value)?;
                words(&[
                    "answer",
                    "--run",
                    &state.id,
                    "--detach",
                    "--",
                    question.path.as_str(),
                    value,
                ])
            }
            Self::Stop {} => words(&["stop", &state.id]),
            Self::Resume {} => words(&["resume", &state.id, "--detach"]),
            Self::Cancel { call } => words(&["kill", &state.id, "--call", &call.to_string()]),
        }
    }
}

/// Gives what the command said, in a line.
pub async fn perform(command_line: Vec<String>) -> Result<String, String> {
    output_of(command_line)
        .await
        .map(|said| text::headline(&said, 300))
}

/// Its results, or else its progress. The error is on one line.
pub async fn output_of(command_line: Vec<String>) -> Result<String, String> {
    let run = async {
        let mut command = tokio::process::Command::new(environment::own_program()?);
        command
            .arg0("flow")
            .args(command_line)
            .env("NO_COLOR", "1")
            .stdin(Stdio::null())
            .process_group(0)
            .output()
            .await
    };
    let output = run
        .await
        .map_err(|error| format!("cannot run flow: {error}"))?;
    let [results, progress] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    match output.status.success() {
        true => Ok(if results.trim().is_empty() {
            progress
        } else {
            results
        }),
        false => {
            let words = progress
                .split_whitespace()
                .filter(|word| !["×", "│"].contains(word));
            Err(text::headline(
                &words.collect::<Vec<_>>().join(" ").replace(" help: ", "; "),
                600,
            ))
        }
    }
}
