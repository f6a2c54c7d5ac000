//! The prompts that ask an agent to resolve a merge conflict.

use serde_json::json;

use super::render;
use crate::model::Conflict;

/// Asks a swarm's worker to resolve a conflict between its own work and what merged meanwhile.
pub fn conflict(conflict: &Conflict) -> String {
    let mut data = json!(conflict);
    data["is_own"] = true.into();
    data["origins"] = json!([]);
    render("conflict", &data)
}

/// Asks `workspace.resolver` to resolve a conflict between the work of others.
/// `origins` says what is known of the work that came to each side.
pub fn resolve(conflict: &Conflict, origins: &[String]) -> String {
    let mut data = json!(conflict);
    data["is_own"] = false.into();
    data["origins"] = origins.into();
    render("conflict", &data)
}

/// Sends the work back because these files still have conflict markers.
pub fn markers_remain(files: &[String]) -> String {
    render("markers-remain", &json!({ "files": files }))
}
