//! What can be told from a template's tags without parsing it.

use crate::loading::source::Span;

/// The limit on blocks inside blocks, on brackets inside a tag, and on includes inside includes.
pub const MAX_NESTING: usize = 32;
/// The limit on `{{else if}}` tags in a block, since the parser nests each in the one before.
pub const MAX_ELSE_IFS: usize = 1000;

/// The spans of a text's `{{...}}` tags, less the escaped ones. An unclosed tag runs to the end.
pub fn tags(text: &str) -> impl Iterator<Item = Span> {
    let mut end = 0;
    std::iter::from_fn(move || {
        loop {
            let start = end + text[end..].find("{{")?;
            end = match text[start..].find("}}") {
                Some(distance) => start + distance + "}}".len(),
                None => text.len(),
            };
            let is_escaped = text[..start].ends_with('\\');
            if !is_escaped {
                let len = end - start;
                return Some(Span { start, len });
            }
        }
    })
}

/// One of the [`tags`] of `text` as it is written, with its braces.
pub fn tag_text(text: &str, tag: Span) -> &str {
    &text[tag.start..tag.start + tag.len]
}

/// The blocks that are still open at the end of the text, innermost last.
pub fn open_blocks(text: &str, tags: &[Span]) -> Vec<Span> {
    let mut open_blocks = Vec::new();
    for &tag in tags {
        let written = tag_text(text, tag);
        if opens_block(written) {
            open_blocks.push(tag);
        } else if closes_block(written) {
            open_blocks.pop();
        }
    }
    open_blocks
}

/// The first tag that is nested too deeply. The parser recurses, so this is asked before it runs.
pub fn first_too_deep(text: &str, tags: &[Span]) -> Option<Span> {
    let mut block_depth = 0_usize;
    let mut else_ifs = 0;
    for &tag in tags {
        let written = tag_text(text, tag);
        if opens_block(written) {
            block_depth += 1;
        } else if closes_block(written) {
            block_depth = block_depth.saturating_sub(1);
        }
        if block_depth == 0 {
            else_ifs = 0;
        } else if is_else_if(written) {
            else_ifs += 1;
        }
        if block_depth > MAX_NESTING || else_ifs > MAX_ELSE_IFS || has_too_many_brackets(written) {
            return Some(tag);
        }
    }
    None
}

fn opens_block(tag: &str) -> bool {
    tag.trim_start_matches(['{', '~', ' ']).starts_with('#')
}

fn closes_block(tag: &str) -> bool {
    tag.trim_start_matches(['{', '~', ' ']).starts_with('/')
}

/// Whether the tag is an `else`, or its short form `^`, with something after it.
fn is_else_if(tag: &str) -> bool {
    let inside = tag.trim_matches(['{', '}', '~']).trim();
    let after_else = inside.strip_prefix("else").or(inside.strip_prefix('^'));
    after_else.is_some_and(|rest| !rest.is_empty())
}

fn has_too_many_brackets(tag: &str) -> bool {
    let mut depth = 0_usize;
    for byte in tag.bytes() {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_NESTING {
            return true;
        }
    }
    false
}
