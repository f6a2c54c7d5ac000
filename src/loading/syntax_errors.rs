//! Reports the parser's errors, with hints for the ways in which YAML surprises people.

use std::rc::Rc;

use super::diagnostic::{Code, Diagnostics};
use super::source::{Place, Source, Span, offset_of};
use super::syntax::{MAX_DEPTH, MAX_NODES};

pub const UNQUOTED_TAG_HINT: &str =
    "quote it, as in \"{{inputs.goal}}\": YAML reads an unquoted `{` as the start of a map";

pub fn report(error: &serde_saphyr::Error, source: &Rc<Source>, diagnostics: &mut Diagnostics) {
    let text = &source.text;
    let description = error.without_snippet().to_string();
    let mut start = match error.location() {
        Some(location) => offset_of(text, location.line() as usize, location.column() as usize),
        None => 0,
    };
    if description.contains("found a tab") {
        // The parser points at the value before the tab.
        start += text[start..].find('\t').unwrap_or(0);
    }
    let start = text.floor_char_boundary(start.min(text.trim_end().len()));
    let place = Place::new(source, Span { start, len: 1 });

    if error.budget_breach().is_some() {
        let message = format!(
            "the file is over the limit of {MAX_NODES} values or {MAX_DEPTH} levels, \
             aliases included"
        );
        diagnostics
            .error(Code::Limit, place, message)
            .help("split it, or nest less");
        return;
    }
    let without_position = description.split(" at line ").next().unwrap_or_default();
    let message = without_position.trim();
    if message.contains("multiple") && message.contains("documents") {
        diagnostics
            .error(Code::Syntax, place, "the file holds more than one document")
            .help("remove the second `---`");
        return;
    }
    let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let line_above = text[..line_start].lines().next_back().unwrap_or_default();
    diagnostics
        .error(Code::Syntax, place, message)
        .help(hint(line, line_above));
}

/// The likeliest fix for a line that the parser stopped at.
fn hint(line: &str, line_above: &str) -> &'static str {
    let indent = &line[..line.len() - line.trim_start().len()];
    let item = line.trim_start().trim_start_matches("- ");
    let value = match item.split_once(": ") {
        Some((_key, value)) => value.trim_start(),
        None => item,
    };
    let has_unquoted_tag =
        value.starts_with("{{") || (value.starts_with(['[', '{']) && value.contains(" {{"));
    let has_colon_in_value = value.contains(": ") || (value.ends_with(':') && value != item);

    if line.starts_with("```") {
        "remove the Markdown fence around the text"
    } else if is_c_style_comment(line) || is_c_style_comment(line_above) {
        "comments start with `#`"
    } else if has_misplaced_no_break_space(line) || has_misplaced_no_break_space(line_above) {
        "there is a no-break space here or just above, as in text copied from a web page: \
         type a plain space"
    } else if indent.contains('\t') {
        "indent with spaces: YAML does not allow tabs"
    } else if has_unquoted_tag {
        UNQUOTED_TAG_HINT
    } else if item.starts_with(['"', '{', '[', '}', ']']) {
        "check the quotes, commas and brackets here and just before"
    } else if value.starts_with(['"', '\'']) {
        "quote the whole value, or write it as a block under `|`"
    } else if has_colon_in_value {
        "quote the value, or write it as a block under `|`: \
         YAML reads `: ` in unquoted text as the start of a map"
    } else if value.starts_with(['!', '*', '&', '@', '`', '%', '[', '{']) {
        "quote the value: YAML gives its first character a meaning"
    } else {
        "check the indentation, quotes and brackets here and just before"
    }
}

fn is_c_style_comment(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with("//") || line.starts_with("/*")
}

/// Whether a line has a no-break space where YAML needs a plain one: after a colon, or as indent.
fn has_misplaced_no_break_space(line: &str) -> bool {
    line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}')
}
