//! Runs Handlebars' parser, and explains its errors in terms of the tag that is wrong.

use handlebars::{Template, TemplateError, TemplateErrorReason};

use super::cursor::Cursor;
use super::tags::{MAX_ELSE_IFS, MAX_NESTING, first_too_deep, open_blocks, tag_text};
use crate::base::text;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::source::offset_of;

pub const LITERAL_BRACES_HELP: &str = "write `\\{{` where the braces are meant literally";

/// Parses the cursor's text. Gives None after reporting why it cannot be parsed.
pub fn parse(cursor: &Cursor, diagnostics: &mut Diagnostics) -> Option<Template> {
    let text = &cursor.source.text;
    if let Some(tag) = first_too_deep(text, &cursor.tags) {
        let message = format!(
            "the template is over the limit of {MAX_NESTING} levels or {MAX_ELSE_IFS} of `else if`"
        );
        diagnostics
            .error(Code::Limit, cursor.source.locate(tag), message)
            .help("nest less");
        return None;
    }
    Template::compile(text)
        .inspect_err(|error| report_syntax_error(error, cursor, diagnostics))
        .ok()
}

fn report_syntax_error(error: &TemplateError, cursor: &Cursor, diagnostics: &mut Diagnostics) {
    let text = &cursor.source.text;
    let offset = match error.pos() {
        Some((line, column)) => offset_of(text, line, column),
        None => text.len(),
    };
    let last_tag_read = cursor.tags.iter().rfind(|tag| tag.start <= offset);
    let mut wrong_tag = last_tag_read.copied().unwrap_or_default();
    let written = tag_text(text, wrong_tag);

    let message = if let TemplateErrorReason::MismatchingClosedHelper(open, _) = error.reason() {
        format!("this tag does not close `{{{{#{open}}}}}`")
    } else if !written.ends_with("}}") {
        "this tag is never closed with `}}`".to_owned()
    } else if offset >= text.len()
        && let Some(block) = open_blocks(text, &cursor.tags).pop()
    {
        wrong_tag = block;
        "this block is never closed".to_owned()
    } else {
        let shown = text::headline(written, 60);
        format!("`{shown}` is not a valid template tag")
    };
    diagnostics
        .error(Code::Template, cursor.source.locate(wrong_tag), message)
        .help(help_for_tag(tag_text(text, wrong_tag)));
}

/// How to mend a tag. Brackets and operators are right in CEL, so they get help of their own.
fn help_for_tag(tag: &str) -> String {
    const OPERATORS: [&str; 8] = [" > ", " < ", "==", "!=", ">=", "<=", "&&", "||"];
    if tag.contains('[') {
        "templates write these as {{phases.run-tests.output}} and {{inputs.list.[0].name}}"
            .to_owned()
    } else if OPERATORS.iter().any(|operator| tag.contains(operator)) {
        "templates compare with helpers, as in {{#if (gt inputs.n 1)}} \
         or {{#if (eq inputs.mode \"fast\")}}"
            .to_owned()
    } else {
        let examples = "{{inputs.goal}} or {{#if inputs.fix}}…{{/if}}";
        format!("tags look like {examples}; {LITERAL_BRACES_HELP}")
    }
}
