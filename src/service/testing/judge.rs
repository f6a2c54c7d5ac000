//! Checks a run that has ended against what its test expects.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::compare::{caveat_difference, difference};
use super::judge_phase::judge_phase;
use super::suite::{Expected, ExpectedFile};
use crate::base::text;
use crate::exec::UNMOCKED;
use crate::loading::forms::Text;
use crate::model::UnitPath;
use crate::store::RunState;

/// A message for each way in which a run is not as expected. The test passes if there is none.
///
/// `questions` holds the unit and text of each question that the run asked. `files` holds the text
/// of each file that the test names and the run's result has.
pub fn judge(
    expected: &Expected,
    state: &RunState,
    questions: &[(UnitPath, String)],
    files: &HashMap<&str, String>,
) -> Vec<String> {
    let mut mismatches = unmocked_calls(state);
    let ending = state.ending.clone().unwrap_or_default();
    let status = ending.status.to_string();
    let expected_status = expected.status.as_deref().unwrap_or("succeeded");
    if status != expected_status {
        let mut message = format!("the run's status is `{status}`, not `{expected_status}`");
        if let Some(reason) = &ending.reason {
            message += &format!(": {reason}");
        }
        mismatches.push(message);
    }
    if let Some(outputs) = &expected.outputs {
        for (name, value) in &outputs.0 {
            let actual = ending.outputs.get(name);
            mismatches.extend(difference(&format!("outputs.{name}"), value, actual));
        }
    }
    if let Some(kinds) = &expected.caveats {
        mismatches.extend(caveat_difference(kinds, &state.caveats()));
    }
    for (path, phase) in &expected.phases {
        for mismatch in judge_phase(path, phase, state, questions) {
            mismatches.push(format!("`{path}`: {mismatch}"));
        }
    }
    for (path, file) in &expected.files {
        mismatches.extend(judge_file(path, file, files.get(path.as_str())));
    }
    mismatches
}

/// The errors of the calls that no mock rule answered.
///
/// They always fail the test, since a fallback model or `allow_failure` could otherwise hide them.
fn unmocked_calls(state: &RunState) -> Vec<String> {
    let messages: IndexSet<_> = state
        .calls
        .values()
        .filter_map(|call| call.outcome.as_ref()?.failure.as_ref())
        .filter(|failure| failure.message.starts_with(UNMOCKED))
        .map(|failure| failure.message.clone())
        .collect();
    messages.into_iter().collect()
}

fn judge_file(path: &str, expected: &ExpectedFile, contents: Option<&String>) -> Option<String> {
    match (expected, contents) {
        (ExpectedFile::Exists(false), None) | (ExpectedFile::Exists(true), Some(_)) => None,
        (ExpectedFile::Exists(false), Some(_)) => Some(format!("the result has the file {path}")),
        (_, None) => Some(format!("the result has no file {path}")),
        (ExpectedFile::Contains(Text(words)), Some(contents)) if contents.contains(words) => None,
        (ExpectedFile::Contains(Text(words)), Some(contents)) => {
            let contents = text::abridge(contents, 300);
            Some(format!("{path} does not hold {words:?}, but {contents:?}"))
        }
    }
}
