//! Files that hold a list of tasks, as Task Master and beads write them.
//!
//! flow never changes or moves such a file. A task of the list gets a file of its own when a worker
//! takes it, and from then on that file stands for it.

use serde_json::Value;

use crate::model::task::Task;

/// The keys that lead to the list of tasks in a file, and the list. None for a file of one task.
pub fn find(document: &Value) -> Option<(Vec<&str>, &[Value])> {
    if let Value::Array(items) = document {
        return Some((Vec::new(), items));
    }
    // Task Master keeps its tasks under the name of a tag, which is `master` by default.
    let (keys, items) = match document["master"]["tasks"].as_array() {
        Some(items) => (vec!["master", "tasks"], items),
        None => (vec!["tasks"], document["tasks"].as_array()?),
    };
    // One task may list its own steps under `tasks`.
    let is_whole_task = |item: &Value| item.is_object() && Task::read(item).is_ok();
    let is_list = items.iter().any(is_whole_task) || Task::read(document).is_err();
    is_list.then_some((keys, items))
}

/// The name of the file that a task of the list `list_stem` gets.
pub fn own_file_name(list_stem: &str, task: &Task) -> String {
    let prefix = format!("{list_stem}-");
    let id = task.id.strip_prefix(&prefix).unwrap_or(&task.id);
    format!("{prefix}{id}.yaml")
}
