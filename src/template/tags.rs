//! What can be told from a template's tags without parsing it.

use crate::workflow::source::Span;

pub const MAX_NESTING: usize = 32;
/// The parser nests each `{{else if}}` in the one before.
pub const MAX_ELSES: usize = 1000;

/// The spans of a text's `{{...}}` tags, less the escaped ones.
pub fn tags(text: &str) -> impl Iterator<Item = Span> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + text[from..].find("{{")?;
            from = text[start..]
                .find("}}")
                .map_or(text.len(), |end| start + end + 2);
            if !text[..start].ends_with('\\') {
                return Some(Span {
                    start,
                    len: from - start,
                });
            }
        }
    })
}

fn sigil(text: &str, tag: Span) -> Option<char> {
    text[tag.start..tag.start + tag.len]
        .trim_start_matches(['{', '~', ' '])
        .chars()
        .next()
}

pub fn unclosed_block(text: &str, tags: &[Span]) -> Option<Span> {
    let mut open = Vec::new();
    for &tag in tags {
        match sigil(text, tag) {
            Some('#') => open.push(tag),
            Some('/') => drop(open.pop()),
            _ => {}
        }
    }
    open.pop()
}

/// The parser recurses, so depth is measured before it runs.
pub fn too_deep(text: &str, tags: &[Span]) -> Option<Span> {
    let (mut blocks, mut elses) = (0_usize, 0);
    tags.iter().copied().find(|&tag| {
        match sigil(text, tag) {
            Some('#') => blocks += 1,
            Some('/') => blocks = blocks.saturating_sub(1),
            _ => {}
        }
        let words = text[tag.start..tag.start + tag.len]
            .trim_matches(['{', '}', '~'])
            .trim();
        let is_chained = ["else", "^"].iter().any(|word| {
            words
                .strip_prefix(word)
                .is_some_and(|rest| !rest.is_empty())
        });
        elses = if blocks == 0 {
            0
        } else {
            elses + usize::from(is_chained)
        };
        let mut brackets =
            text[tag.start..tag.start + tag.len]
                .bytes()
                .scan(0_usize, |depth, byte| {
                    match byte {
                        b'(' | b'[' | b'{' => *depth += 1,
                        b')' | b']' | b'}' => *depth = depth.saturating_sub(1),
                        _ => {}
                    }
                    Some(*depth)
                });
        blocks > MAX_NESTING || elses > MAX_ELSES || brackets.any(|depth| depth > MAX_NESTING)
    })
}
