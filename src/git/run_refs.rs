//! The names of the refs that keep a run's commits from being collected as garbage.

use std::fmt::Display;

use crate::base::text;

const MAX_NAME_BYTES: usize = 150;

/// What the names of all of a run's refs start with.
pub fn run_refs(run: &str) -> String {
    format!("refs/flow/{run}/")
}

/// The full name of one of a run's refs. Any text as `name` gives a valid one.
pub fn run_ref(run: &str, name: &str) -> String {
    let words: Vec<&str> = name
        .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty())
        .collect();
    run_refs(run) + text::tail(&words.join("-"), MAX_NAME_BYTES)
}

/// The ref that holds what a call committed.
pub fn call_ref(run: &str, phase: &str, call: impl Display) -> String {
    run_ref(run, &format!("{phase}-{call}"))
}

/// The ref for the commits that a call made and left behind, given the ref for its result.
pub fn abandoned_ref(result_ref: &str) -> String {
    format!("{result_ref}-abandoned")
}
