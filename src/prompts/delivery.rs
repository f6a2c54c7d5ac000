//! The prompts that name a file, for when a prompt, a diff or a reply has to travel in one.

use serde_json::json;

use super::render;

/// A short prompt that tells the agent to read its real one from the file at `path`.
pub fn by_file(path: &str) -> String {
    render("by-file", &json!({ "path": path }))
}

/// A paragraph to append to a reviewer's prompt, which says that the whole diff is at `path`.
pub fn attached_diff(path: &str) -> String {
    let paragraph = render("attached-diff", &json!({ "path": path }));
    format!("\n\n{paragraph}")
}

/// The prompt, with a demand that the reply be written to `path`, for an agent that runs in tmux.
pub fn with_answer_file(prompt: &str, path: &str) -> String {
    render("answer-file", &json!({ "prompt": prompt, "path": path }))
}
