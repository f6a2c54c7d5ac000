//! Reads JSON that has comments and trailing commas, as many editors allow.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// Matches a comment. It also matches a string, so that nothing inside one is taken for a comment.
///
/// A `//` must follow white space, a comma or a bracket, so that an unquoted URL is left alone.
static STRING_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"|(?:^|[\s,\[\]{}])//.*|/\*(?s:.*?)\*/"#)
        .expect("the pattern is valid")
});

/// Captures a string, or else the closing bracket that follows a trailing comma.
static STRING_OR_TRAILING_COMMA: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"("(?:[^"\\]|\\.)*")|,(\s*[\]}])"#).expect("the pattern is valid")
});

/// Parses JSON that may have comments and trailing commas.
pub fn loose_json(text: &str) -> Option<Value> {
    if let Ok(value) = serde_json::from_str(text) {
        return Some(value);
    }
    let without_comments = blank_comments(text);
    let strict = STRING_OR_TRAILING_COMMA.replace_all(&without_comments, "$1$2");
    serde_json::from_str(&strict).ok()
}

/// Replaces `//` and `/* */` comments with spaces, so that all else keeps its line and its offset.
pub fn blank_comments(text: &str) -> Cow<'_, str> {
    if !text.contains("//") && !text.contains("/*") {
        return text.into();
    }
    STRING_OR_COMMENT.replace_all(text, |captures: &Captures| {
        let matched = &captures[0];
        let is_string = matched.starts_with('"');
        let comment_start = match matched.find('/') {
            Some(slash) if !is_string => slash,
            _ => return matched.to_owned(),
        };
        let mut blanked = matched[..comment_start].to_owned();
        for byte in matched[comment_start..].bytes() {
            blanked.push(if byte == b'\n' { '\n' } else { ' ' });
        }
        blanked
    })
}
