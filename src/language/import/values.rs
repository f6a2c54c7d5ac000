//! Writes the kinds of value that every imported workflow needs: ids, chains and prompts.

use indexmap::IndexSet;
use serde_json::Value;

/// A chain of models without repeats: one model by itself, and several as a list.
pub fn model_chain(models: impl IntoIterator<Item = String>) -> Value {
    let models: IndexSet<String> = models.into_iter().collect();
    if models.len() == 1 {
        models[0].as_str().into()
    } else {
        models.into_iter().collect()
    }
}

/// Escapes text so that it stays as it is in a template.
pub fn escape_tags(text: &str) -> String {
    text.replace("{{", "\\{{")
}

/// The valid id of a phase or an input that is nearest to `name`.
pub fn to_id(name: &str) -> String {
    let id = name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c),
        "_",
    );
    if id.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        id
    } else {
        format!("_{id}")
    }
}

/// Joins the parts that are not blank, with a blank line between them. None if all are blank.
pub fn join_paragraphs(parts: impl IntoIterator<Item = String>) -> Option<String> {
    let mut paragraphs = Vec::new();
    for part in parts {
        // serde_yaml writes text as a block only if none of its lines ends in a space.
        let lines: Vec<_> = part.trim_matches('\n').lines().map(str::trim_end).collect();
        let paragraph = lines.join("\n");
        if !paragraph.trim().is_empty() {
            paragraphs.push(paragraph);
        }
    }
    if paragraphs.is_empty() {
        return None;
    }
    let mut text = paragraphs.join("\n\n");
    if text.contains('\n') {
        text.push('\n');
    }
    Some(text)
}
