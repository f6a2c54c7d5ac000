//! Groups a run's failures by their causes.

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::text;
use crate::model::{Model, Segment, UnitPath};
use crate::store::{FailedBecause, FailedUnit, RunState};
use crate::view::unit_label;

/// The failures of one cause are told apart by their errors, unless that makes more groups than this.
const MAX_GROUPS_OF_A_CAUSE: usize = 3;
const MAX_ERROR_BYTES: usize = 2000;
const NAMING_KEYS: [&str; 5] = ["name", "id", "title", "path", "file"];

#[derive(Serialize)]
pub(super) struct FailureGroup {
    pub cause: FailedBecause,
    /// The model whose calls failed, if that is the cause.
    pub model: Option<Model>,
    /// Whether the run moved past them, as under `allow_failure`.
    pub is_allowed: bool,
    pub failed: Vec<Failed>,
}

#[derive(Serialize)]
pub(super) struct Failed {
    /// What `--phase` and `--only` take.
    pub path: String,
    /// The item's value, the task's id, or else the path.
    pub name: String,
    pub error: String,
}

/// The failures that hold the run up come first, and of those the ones that a person mends at once.
pub(super) fn grouped(state: &RunState) -> Vec<FailureGroup> {
    let mut by_cause = IndexMap::<_, Vec<Failed>>::new();
    for FailedUnit {
        path,
        error,
        is_allowed,
        diagnosis,
    } in state.failed_units()
    {
        let key = (is_allowed, diagnosis.because, diagnosis.model);
        by_cause.entry(key).or_default().push(Failed {
            path: path.public(),
            name: name_of(state, &path),
            error: text::abridge(error.trim(), MAX_ERROR_BYTES).into_owned(),
        });
    }
    by_cause.sort_by_key(|(is_allowed, cause, _), _| (*is_allowed, *cause));
    let mut groups = Vec::new();
    for ((is_allowed, cause, model), failed) in by_cause {
        groups.extend(by_error(failed).into_iter().map(|failed| FailureGroup {
            cause,
            model: model.clone(),
            is_allowed,
            failed,
        }));
    }
    groups
}

fn name_of(state: &RunState, path: &UnitPath) -> String {
    if let Segment::Task(id) = path.last_segment() {
        return id.to_owned();
    }
    let item = state.units.get(path).and_then(|unit| unit.item.clone());
    name_in_item(state, path)
        .or(item)
        .unwrap_or_else(|| unit_label(state, path))
}

/// The name that an item which is a map gives itself. Whole items are on record once their phase has
/// ended.
fn name_in_item(state: &RunState, path: &UnitPath) -> Option<String> {
    let Segment::Item(index) = path.last_segment() else {
        return None;
    };
    let items = state.conclusion(&path.parent()?)?.result.items.as_ref()?;
    let (item, _) = items.get(index)?;
    let name = NAMING_KEYS.iter().find_map(|key| item.get(key))?;
    Some(text::headline(&text::show(name), 100))
}

/// The largest group comes first. Errors that are too rare for a group of their own share the last.
fn by_error(all: Vec<Failed>) -> Vec<Vec<Failed>> {
    let mut by_last_line = IndexMap::<_, Vec<_>>::new();
    for failed in all {
        by_last_line
            .entry(failed.last_line_without_particulars())
            .or_default()
            .push(failed);
    }
    let mut groups = Vec::from_iter(by_last_line.into_values());
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    if groups.len() > MAX_GROUPS_OF_A_CAUSE {
        let common = groups.iter().take_while(|group| group.len() > 1).count();
        let rare = groups.split_off(common.min(MAX_GROUPS_OF_A_CAUSE - 1));
        groups.push(rare.into_iter().flatten().collect());
    }
    groups
}

impl Failed {
    /// The last line of the error, which is where programs say what went wrong. The work's own name
    /// and all numbers are taken out.
    fn last_line_without_particulars(&self) -> String {
        let last_line = self.error.lines().last().unwrap_or_default();
        let is_in_word = |neighbour: Option<char>| neighbour.is_some_and(char::is_alphanumeric);
        let mut rest = last_line.to_owned();
        for (start, name) in last_line.rmatch_indices(&self.name) {
            let end = start + name.len();
            if !is_in_word(last_line[..start].chars().next_back())
                && !is_in_word(last_line[end..].chars().next())
            {
                rest.replace_range(start..end, "");
            }
        }
        rest.replace(char::is_numeric, "")
    }
}
