//! Runs CEL's parser, and adds help to its errors.

use cel::common::ast::IdedExpr;
use cel::parser::PrattParser;

use crate::base::text;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::source::{Span, offset_of};
use crate::template::reference::SourceText;

const MAX_BYTES: usize = 16 << 10;

pub fn is_valid(text: &str) -> bool {
    text.len() <= MAX_BYTES && PrattParser::new().parse(text).is_ok()
}

/// The expression's syntax tree. Gives None after reporting why it cannot be parsed.
pub fn parse(source: &SourceText, diagnostics: &mut Diagnostics) -> Option<IdedExpr> {
    let text = &source.text;
    if text.len() > MAX_BYTES {
        let message = "the expression is over the limit of 16 KiB";
        diagnostics.error(Code::Limit, source.place.clone(), message);
        return None;
    }
    let errors = match PrattParser::new().parse(text) {
        Ok(tree) => return Some(tree),
        Err(errors) => errors.errors,
    };
    let first_error = errors.first();
    let (line, column) = first_error.map_or((1, 1), |error| error.pos);
    let why = first_error.map_or("", |error| &error.msg);
    let why = text::headline(why.trim_start_matches("Syntax error: "), 120);
    let message = format!("this is not a valid expression: {why}");

    if text.contains("{{") {
        diagnostics
            .error(Code::Expression, source.place.clone(), message)
            .help("this is CEL, not a template: leave out the braces, as in `inputs.fix`");
        return None;
    }
    let has_operator_as_word = text
        .split_whitespace()
        .any(|word| ["and", "or", "not"].contains(&word));
    let help = if has_operator_as_word {
        "CEL writes `and`, `or` and `not` as `&&`, `||` and `!`"
    } else {
        "expressions are CEL, as in `phases.scan.output.count > 0 && inputs.fix`"
    };
    let start = offset_of(text, line.max(1) as usize, column.max(1) as usize);
    let place = source.locate(Span { start, len: 1 });
    diagnostics
        .error(Code::Expression, place, message)
        .help(help);
    None
}
