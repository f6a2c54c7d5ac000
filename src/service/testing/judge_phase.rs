//! Checks one phase of a run against what a test expects of it.

use indexmap::IndexSet;
use serde_json::Value;

use super::compare::{caveat_difference, difference};
use super::suite::ExpectedPhase;
use crate::base::text;
use crate::loading::forms::Text;
use crate::model::{PhaseResult, UnitPath, Work};
use crate::store::{CallState, RunState};
use crate::view::status::UnitStatus;

/// A message for each way in which the phase at `path`, as the test writes it, is not as expected.
pub(super) fn judge_phase(
    path: &str,
    expected: &ExpectedPhase,
    state: &RunState,
    questions: &[(UnitPath, String)],
) -> Vec<String> {
    let definition = UnitPath::default().phase(path).definition();
    if state.outline.iter().all(|phase| phase.path != definition) {
        let known = state.outline.iter().map(|phase| phase.path.as_str());
        let suggestion = text::suggest(path, known);
        return vec![format!("there is no such phase; {suggestion}")];
    }
    let unit = latest_unit_named(state, path);
    let mut calls: Vec<_> = state.calls.values().collect();
    calls.retain(|call| is_covered(&call.path, path));
    if unit.is_none() {
        // A path that leaves out an item's index covers the calls of every item, but names no
        // single result. One with an index that covers no call names an item that never ran.
        let names_a_missing_item = calls.is_empty() && path != definition;
        let units_that_ran = quoted_paths_of_units(state, &definition);
        if !units_that_ran.is_empty() && (is_about_the_result(expected) || names_a_missing_item) {
            let choices = text::list(units_that_ran, 5);
            return vec![format!("no such phase ran; name one of {choices}")];
        }
    }
    let conclusion = unit.and_then(|unit| state.conclusion(unit));
    let result = conclusion.map(|conclusion| &conclusion.result);
    let has_open_question = state.questions.iter().any(|it| it.path.is_within(path));
    let status = match result {
        Some(result) => result.status.into(),
        None if has_open_question => UnitStatus::Waiting,
        None => UnitStatus::Pending,
    };
    let mut mismatches = judge_result(expected, status, result);
    mismatches.extend(judge_models(expected, &calls));

    let mut prompts = Vec::new();
    for call in &calls {
        if let Work::Agent { prompt, .. } = &call.request.work {
            prompts.push(prompt.as_str());
        }
    }
    for (unit, question) in questions {
        if is_covered(unit, path) {
            prompts.push(question);
        }
    }
    mismatches.extend(judge_prompts(expected, &prompts));
    mismatches
}

/// The unit that a written path names. A path without its tries and passes names the latest of
/// them.
fn latest_unit_named<'a>(state: &'a RunState, path: &str) -> Option<&'a UnitPath> {
    let mut units = state.units.keys();
    units.rfind(|unit| unit.as_str() == path || (!unit.is_repetition() && unit.public() == path))
}

/// Whether a unit is at or inside a written path. Without an index, the path covers every item.
fn is_covered(unit: &UnitPath, path: &str) -> bool {
    let without_indexes = UnitPath::default().phase(&unit.definition());
    unit.is_within(path) || without_indexes.is_within(path)
}

/// The paths, in backticks, by which a test can name the units of one phase's definition.
fn quoted_paths_of_units(state: &RunState, definition: &str) -> IndexSet<String> {
    state
        .units
        .keys()
        .filter(|unit| unit.definition() == definition && !unit.is_repetition())
        .map(|unit| format!("`{}`", unit.public()))
        .collect()
}

/// Whether a test expects anything of the phase's result, and not only of its calls.
fn is_about_the_result(expected: &ExpectedPhase) -> bool {
    expected.status.is_some()
        || expected.output.is_some()
        || expected.error.is_some()
        || expected.note.is_some()
        || expected.rounds.is_some()
        || expected.caveats.is_some()
}

/// Checks the status, error, output, rounds and caveats. `result` is None if the phase has not
/// ended.
fn judge_result(
    expected: &ExpectedPhase,
    status: UnitStatus,
    result: Option<&PhaseResult>,
) -> Vec<String> {
    let mut mismatches = Vec::new();
    let error = result.and_then(|result| result.error.as_deref());
    let error = error.unwrap_or_default();
    if let Some(expected_status) = &expected.status
        && *expected_status != status.to_string()
    {
        let message = format!("its status is `{status}`, not `{expected_status}`: {error}");
        mismatches.push(message.trim_end_matches([':', ' ']).to_owned());
    }
    if let Some(Text(words)) = &expected.error
        && (error.is_empty() || !error.contains(words))
    {
        mismatches.push(format!("its error does not hold {words:?}, but {error:?}"));
    }
    if let Some(Text(words)) = &expected.note {
        let note = result.and_then(|result| result.note.as_deref());
        if !note.is_some_and(|note| note.contains(words)) {
            let note = note.unwrap_or_default();
            mismatches.push(format!("its note does not hold {words:?}, but {note:?}"));
        }
    }
    if let Some(output) = &expected.output {
        let actual = result.map(|result| &result.output);
        mismatches.extend(difference("output", output, actual));
    }
    if let Some(rounds) = expected.rounds {
        let actual = Value::from(result.and_then(|result| result.rounds));
        mismatches.extend(difference("rounds", &rounds.into(), Some(&actual)));
    }
    if let Some(kinds) = &expected.caveats {
        let actual = result.map(|result| result.caveats.as_slice());
        mismatches.extend(caveat_difference(kinds, actual.unwrap_or_default()));
    }
    mismatches
}

fn judge_models(expected: &ExpectedPhase, calls: &[&CallState]) -> Option<String> {
    let expected = Value::from(expected.models.as_ref()?.0.clone());
    let actual: Value = calls
        .iter()
        .filter_map(|call| call.request.work.model())
        .map(ToString::to_string)
        .collect();
    difference("models", &expected, Some(&actual))
}

/// Checks `prompt_contains` and `prompt_omits` against a phase's prompts and questions.
fn judge_prompts(expected: &ExpectedPhase, prompts: &[&str]) -> Vec<String> {
    let is_in_a_prompt = |words: &str| prompts.iter().any(|prompt| prompt.contains(words));
    let mut mismatches = Vec::new();
    for words in &expected.prompt_contains.0 {
        if !is_in_a_prompt(words) {
            let hint = match prompts.first() {
                Some(prompt) => format!("the first is:\n{}", text::abridge(prompt, 1500)),
                None => "it has none".to_owned(),
            };
            mismatches.push(format!("no prompt holds {words:?}; {hint}"));
        }
    }
    if prompts.is_empty() && !expected.prompt_omits.0.is_empty() {
        mismatches.push("it has no prompt for `prompt_omits` to look at".to_owned());
    }
    for words in &expected.prompt_omits.0 {
        if is_in_a_prompt(words) {
            mismatches.push(format!("a prompt holds {words:?}"));
        }
    }
    mismatches
}
