//! Holds a run to what a test expects.

use std::collections::HashMap;

use serde_json::Value;

use super::{Expected, ExpectedFile, ExpectedPhase};
use crate::runner::{UNMOCKED, Work};
use crate::store::{RunState, UnitPath};
use crate::text;
use crate::workflow::forms::Text;

/// Everything that is not as expected. `asked` is each question so far, and `files` those of the result that the test names.
pub fn judge(
    expected: &Expected,
    state: &RunState,
    asked: &[(UnitPath, String)],
    files: &HashMap<&str, String>,
) -> Vec<String> {
    let failures = state
        .calls
        .values()
        .filter_map(|call| call.outcome.as_ref()?.failure.as_ref());
    // A fallback or `allow_failure` could otherwise hide these.
    let unmocked: indexmap::IndexSet<_> = failures
        .map(|failure| failure.message.clone())
        .filter(|why| why.starts_with(UNMOCKED))
        .collect();
    let (mut flaws, ending) = (
        Vec::from_iter(unmocked),
        state.ending.clone().unwrap_or_default(),
    );
    let status = expected.status.as_deref().unwrap_or("succeeded");
    if ending.status.to_string() != status {
        let why = ending
            .reason
            .map(|why| format!(": {why}"))
            .unwrap_or_default();
        flaws.push(format!(
            "the run's status is `{}`, not `{status}`{why}",
            ending.status
        ));
    }
    for (name, value) in expected.outputs.iter().flat_map(|outputs| &outputs.0) {
        flaws.extend(difference(
            &format!("outputs.{name}"),
            value,
            ending.outputs.get(name),
        ));
    }
    for (path, phase) in &expected.phases {
        flaws.extend(
            judge_phase(path, phase, state, asked)
                .into_iter()
                .map(|flaw| format!("`{path}`: {flaw}")),
        );
    }
    flaws.extend(expected.files.iter().filter_map(|(path, wanted)| {
        match (files.get(&**path), wanted) {
            (None, ExpectedFile::IsThere(false)) | (Some(_), ExpectedFile::IsThere(true)) => None,
            (Some(_), ExpectedFile::IsThere(false)) => {
                Some(format!("the result has the file {path}"))
            }
            (None, _) => Some(format!("the result has no file {path}")),
            (Some(text), ExpectedFile::Holds(Text(words))) => (!text.contains(words)).then(|| {
                format!(
                    "{path} does not hold {words:?}, but {:?}",
                    text::abridge(text, 300)
                )
            }),
        }
    }));
    flaws
}

fn judge_phase(
    path: &str,
    expected: &ExpectedPhase,
    state: &RunState,
    asked: &[(UnitPath, String)],
) -> Vec<String> {
    let is_named =
        |unit: &UnitPath| unit.as_str() == path || (!unit.is_repetition() && unit.public() == path);
    let unit = state.units.iter().rfind(|(unit, _)| is_named(unit));
    // Without an index, a path covers every item.
    let is_covered = |unit: &UnitPath| {
        unit.is_within(path)
            || UnitPath::default()
                .phase(&unit.definition())
                .is_within(path)
    };
    let calls: Vec<_> = state
        .calls
        .values()
        .filter(|call| is_covered(&call.path))
        .collect();
    let definition = UnitPath::default().phase(path).definition();
    let ran_as = state
        .units
        .keys()
        .filter(|unit| unit.definition() == definition && !unit.is_repetition());
    let ran_as: indexmap::IndexSet<_> = ran_as.map(|unit| format!("`{}`", unit.public())).collect();
    let is_of_result = expected.status.is_some()
        || expected.output.is_some()
        || expected.error.is_some()
        || expected.rounds.is_some();
    if state.outline.iter().all(|phase| phase.path != definition) {
        let known = state.outline.iter().map(|phase| &*phase.path);
        return vec![format!(
            "there is no such phase; {}",
            text::suggest(path, known)
        )];
    }
    if unit.is_none()
        && !ran_as.is_empty()
        && (is_of_result || (calls.is_empty() && path != definition))
    {
        return vec![format!(
            "no such phase ran; name one of {}",
            text::list(ran_as, 5)
        )];
    }
    let (result, mut flaws) = (
        unit.and_then(|(_, unit)| unit.ended.as_ref())
            .map(|ended| &ended.result),
        Vec::new(),
    );
    let unended = if state
        .questions
        .iter()
        .any(|question| question.path.is_within(path))
    {
        "waiting"
    } else {
        "pending"
    };
    let status = result.map_or(unended.to_owned(), |result| result.status.to_string());
    let error = result
        .and_then(|result| result.error.as_deref())
        .unwrap_or_default();
    if let Some(wanted) = expected.status.as_ref().filter(|wanted| **wanted != status) {
        flaws.push(
            format!("its status is `{status}`, not `{wanted}`: {error}")
                .trim_end_matches([':', ' '])
                .to_owned(),
        );
    }
    flaws.extend(
        expected
            .error
            .iter()
            .filter(|Text(words)| error.is_empty() || !error.contains(words))
            .map(|Text(words)| format!("its error does not hold {words:?}, but {error:?}")),
    );
    flaws.extend(
        expected
            .output
            .iter()
            .filter_map(|output| difference("output", output, result.map(|result| &result.output))),
    );
    let rounds = Value::from(result.and_then(|result| result.rounds));
    flaws.extend(
        expected
            .rounds
            .and_then(|wanted| difference("rounds", &wanted.into(), Some(&rounds))),
    );
    let models: Value = calls
        .iter()
        .filter_map(|call| call.request.work.model())
        .map(ToString::to_string)
        .collect();
    flaws.extend(
        expected
            .models
            .iter()
            .filter_map(|wanted| difference("models", &wanted.0.clone().into(), Some(&models))),
    );
    let prompts = calls.iter().filter_map(|call| {
        if let Work::Agent { prompt, .. } = &call.request.work {
            Some(prompt)
        } else {
            None
        }
    });
    let prompts: Vec<_> = prompts
        .chain(
            asked
                .iter()
                .filter(|(unit, _)| is_covered(unit))
                .map(|(_, text)| text),
        )
        .collect();
    let is_in_one = |words: &&String| prompts.iter().any(|prompt| prompt.contains(*words));
    let first = prompts.first().map_or("it has none".to_owned(), |prompt| {
        format!("the first is:\n{}", text::abridge(prompt, 1500))
    });
    flaws.extend(
        expected
            .prompt_contains
            .0
            .iter()
            .filter(|words| !is_in_one(words))
            .map(|words| format!("no prompt holds {words:?}; {first}")),
    );
    let has_nothing_to_omit = prompts.is_empty() && !expected.prompt_omits.0.is_empty();
    flaws.extend(
        has_nothing_to_omit.then(|| "it has no prompt for `prompt_omits` to look at".to_owned()),
    );
    flaws.extend(
        expected
            .prompt_omits
            .0
            .iter()
            .filter(is_in_one)
            .map(|words| format!("a prompt holds {words:?}")),
    );
    flaws
}

/// The first place in which they differ. Of a map, only the expected fields count.
fn difference(name: &str, expected: &Value, actual: Option<&Value>) -> Option<String> {
    match (expected, actual) {
        (_, None) => Some(format!("there is no {name}")),
        (Value::Object(fields), Some(Value::Object(actual))) if !fields.is_empty() => fields
            .iter()
            .find_map(|(key, value)| difference(&format!("{name}.{key}"), value, actual.get(key))),
        (Value::Array(items), Some(Value::Array(actual))) if items.len() == actual.len() => {
            (0..items.len()).find_map(|index| {
                difference(
                    &format!("{name}[{index}]"),
                    &items[index],
                    actual.get(index),
                )
            })
        }
        (_, Some(actual))
            if expected == actual
                || (expected.is_number() && expected.as_f64() == actual.as_f64()) =>
        {
            None
        }
        (_, Some(actual)) => Some(format!(
            "{name} is {}, not {expected}",
            text::abridge(&actual.to_string(), 600)
        )),
    }
}
