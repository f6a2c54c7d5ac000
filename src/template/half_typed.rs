//! Finishes a template or an expression that stops in the middle, so that it can be parsed.

use super::cel::is_valid;
use super::handlebars::tags::{open_blocks, tag_text, tags};

/// The quote and the brackets that a text leaves open, as the text that closes them.
pub fn closers(text: &str) -> String {
    let mut open = Vec::new();
    let mut previous = ' ';
    for character in text.chars() {
        let is_in_quotes = matches!(open.last(), Some('"' | '\''));
        match character {
            _ if open.last() == Some(&character) && previous != '\\' => _ = open.pop(),
            _ if is_in_quotes => {}
            // An apostrophe, as in "don't", opens nothing.
            '"' | '\'' if !previous.is_alphanumeric() => open.push(character),
            '(' => open.push(')'),
            '[' => open.push(']'),
            '{' => open.push('}'),
            _ => {}
        }
        previous = character;
    }
    open.into_iter().rev().collect()
}

/// The text that closes the tag in which `start` ends. None if it does not end in a tag.
pub fn close_tag(start: &str) -> Option<String> {
    let tag = tag_text(start, tags(start).last()?);
    (!tag.ends_with("}}")).then(|| closers(tag))
}

/// The start of a template, with its last tag and its blocks closed. None if it does not end in a
/// tag.
pub fn finish_template(start: &str) -> Option<String> {
    let mut text = start.to_owned() + &close_tag(start)?;
    let all_tags: Vec<_> = tags(&text).collect();
    for block in open_blocks(&text, &all_tags).into_iter().rev() {
        let inside = tag_text(&text, block).trim_matches(['{', '}', '~', '#', ' ']);
        let name = inside.split_whitespace().next().unwrap_or_default();
        text = format!("{text}{{{{/{name}}}}}");
    }
    Some(text)
}

/// An expression that parses, and that has the path which ends at the byte `end` of `text`. It
/// keeps as much of the text as it can, since a macro there may declare the path's first name.
pub fn finish_expression(text: &str, end: usize) -> String {
    let start = &text[..end];
    let closed = start.to_owned() + &closers(start);
    let is_outside_path = |c: char| !c.is_alphanumeric() && !"_.".contains(c);
    let path = start.rsplit(is_outside_path).next().unwrap_or_default();
    let finished = [text, &closed].into_iter().find(|it| is_valid(it));
    finished.unwrap_or(path).to_owned()
}
