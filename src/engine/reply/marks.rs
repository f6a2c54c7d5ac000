//! Reads the marks that an author gives to its reviewers' findings.

use serde_json::{Map, Value};

use super::{Statement, addressed_objects, keyword};
use crate::model::FindingState;

const KEY: &str = "findings";

fn fields_of(object: &Statement) -> Map<String, Value> {
    serde_json::from_str(object.text).unwrap_or_default()
}

/// The entries under `findings`, if they are marks. A reply may quote a reviewer's own object, whose
/// findings have no `state`.
fn entries_of(object: &Statement) -> Option<Vec<Value>> {
    let mut fields = fields_of(object);
    match fields.remove(KEY)? {
        Value::Array(entries) if entries.is_empty() && !fields.is_empty() => None,
        Value::Array(entries) if entries.iter().all(|it| it.get("state").is_some()) => {
            Some(entries)
        }
        _ => None,
    }
}

pub(super) fn has_only_marks(object: &Statement) -> bool {
    fields_of(object).len() == 1 && entries_of(object).is_some()
}

/// The number and the state of each finding that the reply marks. A mark that is not clear is left
/// out, since marks are only counted, and are not worth another turn.
pub fn read(reply: &str) -> Vec<(usize, FindingState)> {
    let objects = addressed_objects(reply);
    let entries = objects.iter().rev().find_map(entries_of);
    entries.iter().flatten().filter_map(mark_of).collect()
}

fn mark_of(entry: &Value) -> Option<(usize, FindingState)> {
    let number = match &entry["id"] {
        Value::String(digits) => digits.trim().parse().ok()?,
        number => usize::try_from(number.as_u64()?).ok()?,
    };
    match keyword(entry["state"].as_str()?).as_str() {
        "fixed" => Some((number, FindingState::Fixed)),
        "disputed" => Some((number, FindingState::Disputed)),
        _ => None,
    }
}

/// The reply without the object that holds its marks. None if it has no such object, if that holds
/// more than is addressed to flow, or if nothing else would be left.
pub fn without_marks(reply: &str) -> Option<String> {
    let objects = addressed_objects(reply);
    let object = objects.iter().rfind(|it| entries_of(it).is_some())?;
    let mut keys = fields_of(object).into_iter().map(|(key, _)| key);
    if !keys.all(|key| [KEY, "status", "tasks"].contains(&key.as_str())) {
        return None;
    }
    let is_fenced = object.lead_in().len() < object.before.trim_end().len();
    let mut after = object.after.trim();
    if is_fenced {
        after = after.trim_start_matches(['`', '~']).trim_start();
    }
    let prose = format!("{}\n\n{after}", object.lead_in());
    Some(prose.trim().to_owned()).filter(|prose| !prose.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::reply::status;

    #[test]
    fn clear_marks_are_read_and_the_others_are_left_out() {
        let reply = r#"Done.
{"findings": [{"id": 1, "state": "Fixed"}, {"id": "2", "state": "disputed"},
  {"id": 3, "state": "not fixed"}, {"id": -1, "state": "fixed"}, {"state": "fixed"}]}"#;
        let expected = [(1, FindingState::Fixed), (2, FindingState::Disputed)];
        assert_eq!(read(reply), expected);
    }

    #[test]
    fn the_object_and_its_fence_are_taken_out_of_the_reply() {
        let marks = r#"{"findings": [{"id": 1, "state": "fixed"}]}"#;
        for (reply, prose) in [
            (format!("Done.\n{marks}"), Some("Done.")),
            (
                format!("Done.\n```json\n{marks}\n```\nBye."),
                Some("Done.\n\nBye."),
            ),
            (marks.to_owned(), None),
        ] {
            assert_eq!(without_marks(&reply).as_deref(), prose, "{reply}");
        }
    }

    #[test]
    fn a_quoted_verdict_is_no_mark() {
        let reply = "They wrote:\n{\"findings\": [{\"id\": 1, \"message\": \"x\"}]}";
        assert_eq!(read(reply), []);
        assert_eq!(without_marks(reply), None);
        let own_answer = "The scan gives:\n{\"status\": \"ok\", \"findings\": []}";
        assert_eq!(without_marks(own_answer), None);
    }

    #[test]
    fn marks_after_a_workers_status_do_not_hide_its_tasks() {
        let reply = r#"{"status": "done", "tasks": [{"id": "a"}]}
{"findings": [{"id": 1, "state": "fixed"}]}"#;
        assert_eq!(status::read(reply).tasks.len(), 1);
    }
}
