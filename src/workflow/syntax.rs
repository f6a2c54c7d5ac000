//! From text to a tree, with hints for the ways in which YAML surprises people.

use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use serde_saphyr::DuplicateKeyPolicy;

use super::diagnostic::{Code, Diagnostics};
use super::node::{Kind, Node, UNQUOTED_TAG};
use super::source::{Place, Source, Span, offset_of};

const MAX_NODES: usize = 1_000_000;
/// Each level of phases takes two levels of the document, and schemas need some more.
const MAX_DEPTH: usize = 200;
const QUOTE_TAG: &str =
    "quote it, as in \"{{inputs.goal}}\": YAML reads an unquoted `{` as the start of a map";

pub fn parse(source: &Rc<Source>, diagnostics: &mut Diagnostics) -> Option<Node> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_events: MAX_NODES * 2,
            max_depth: MAX_DEPTH,
            max_aliases: MAX_NODES,
            max_merge_keys: MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let is_json = source.path.extension().is_some_and(|extension| {
        ["json", "jsonc"]
            .iter()
            .any(|json| extension.eq_ignore_ascii_case(json))
    });
    let text = if is_json {
        blank_comments(&source.text)
    } else {
        source.text.as_str().into()
    };
    match serde_saphyr::from_str_with_options::<Node>(&text, options) {
        Ok(mut root) => report_oddities(&mut root, source, diagnostics).then_some(root),
        Err(error) => {
            report_syntax(&error, source, diagnostics);
            None
        }
    }
}

/// JSON, which may have comments and trailing commas.
pub fn loose_json(text: &str) -> Option<serde_json::Value> {
    static TEXT_OR_LAST_COMMA: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"("(?:[^"\\]|\\.)*")|,(\s*[\]}])"#).expect("the pattern is valid")
    });
    let strict = |text: &str| serde_json::from_str(text).ok();
    strict(text).or_else(|| strict(&TEXT_OR_LAST_COMMA.replace_all(&blank_comments(text), "$1$2")))
}

/// Puts spaces in place of JSON's `//` and `/* */` comments, so that every place stays where it is.
fn blank_comments(text: &str) -> std::borrow::Cow<'_, str> {
    static TEXT_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|(?:^|[\s,\[\]{}])//.*|/\*(?s:.*?)\*/"#)
            .expect("the pattern is valid")
    });
    if !text.contains("//") && !text.contains("/*") {
        return text.into();
    }
    TEXT_OR_COMMENT.replace_all(text, |found: &regex::Captures| {
        let Some((before, comment)) = found[0]
            .find('/')
            .filter(|_| !found[0].starts_with('"'))
            .map(|at| found[0].split_at(at))
        else {
            return found[0].to_owned();
        };
        before
            .chars()
            .chain(
                comment
                    .bytes()
                    .map(|byte| if byte == b'\n' { '\n' } else { ' ' }),
            )
            .collect()
    })
}

fn report_syntax(error: &serde_saphyr::Error, source: &Rc<Source>, diagnostics: &mut Diagnostics) {
    let text = &source.text;
    let described = error.without_snippet().to_string();
    let mut start = error.location().map_or(0, |at| {
        offset_of(text, at.line() as usize, at.column() as usize)
    });
    if described.contains("found a tab") {
        // The parser points at the value before the tab.
        start += text[start..].find('\t').unwrap_or(0);
    }
    let start = text.floor_char_boundary(start.min(text.trim_end().len()));
    let place = Place {
        source: source.clone(),
        span: Span { start, len: 1 },
    };
    if error.budget_breach().is_some() {
        let message = format!(
            "the file is over the limit of {MAX_NODES} values or {MAX_DEPTH} levels, aliases included"
        );
        diagnostics
            .error(Code::Limit, place, message)
            .help("split it, or nest less");
        return;
    }
    let message = described
        .split(" at line ")
        .next()
        .unwrap_or_default()
        .trim();
    let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    if message.contains("multiple") && message.contains("documents") {
        diagnostics
            .error(Code::Syntax, place, "the file holds more than one document")
            .help("remove the second `---`");
    } else {
        diagnostics.error(Code::Syntax, place, message).help(hint(
            line,
            text[..line_start].lines().next_back().unwrap_or_default(),
        ));
    }
}

fn hint(line: &str, above: &str) -> &'static str {
    let indent = &line[..line.len() - line.trim_start().len()];
    let item = line.trim_start().trim_start_matches("- ");
    let value = item
        .split_once(": ")
        .map_or(item, |(_, value)| value.trim_start());
    if line.starts_with("```") {
        "remove the Markdown fence around the text"
    } else if [line, above]
        .iter()
        .any(|line| line.trim_start().starts_with("//") || line.trim_start().starts_with("/*"))
    {
        "comments start with `#`"
    } else if [line, above]
        .iter()
        .any(|line| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}'))
    {
        "there is a no-break space here or just above, as in text copied from a web page: type a plain space"
    } else if indent.contains('\t') {
        "indent with spaces: YAML does not allow tabs"
    } else if value.starts_with("{{") || (value.starts_with(['[', '{']) && value.contains(" {{")) {
        QUOTE_TAG
    } else if item.starts_with(['"', '{', '[', '}', ']']) {
        "check the quotes, commas and brackets here and just before"
    } else if value.starts_with(['"', '\'']) {
        "quote the whole value, or write it as a block under `|`"
    } else if value.contains(": ") || value.ends_with(':') && value != item {
        "quote the value, or write it as a block under `|`: YAML reads `: ` in unquoted text as the start of a map"
    } else if value.starts_with(['!', '*', '&', '@', '`', '%', '[', '{']) {
        "quote the value: YAML gives its first character a meaning"
    } else {
        "check the indentation, quotes and brackets here and just before"
    }
}

/// YAML takes a leading `!` for a tag and drops it, which would turn `if: ! a` or `run: ! grep x` into its opposite.
fn report_tag(key: Span, source: &Rc<Source>, diagnostics: &mut Diagnostics) -> bool {
    let after_key = source
        .text
        .get(key.start + key.len..)
        .and_then(|rest| rest.trim_start().strip_prefix(':'));
    let Some(value) = after_key
        .map(str::trim_start)
        .filter(|value| value.starts_with('!') && !value.starts_with("!!"))
    else {
        return false;
    };
    let place = Place {
        source: source.clone(),
        span: Span {
            start: source.text.len() - value.len(),
            len: 1,
        },
    };
    diagnostics
        .error(
            Code::Syntax,
            place,
            "YAML reads this `!` as a tag, and drops it",
        )
        .help("quote the value, as in \"!inputs.fix\"");
    true
}

/// Says whether the node can be used. An entry whose value cannot is dropped.
fn report_oddities(node: &mut Node, source: &Rc<Source>, diagnostics: &mut Diagnostics) -> bool {
    let place = |span| Place {
        source: source.clone(),
        span,
    };
    match &mut node.kind {
        Kind::Map(map) if map.entries.contains_key(UNQUOTED_TAG) => {
            let len = source
                .text
                .get(node.span.start..)
                .and_then(|rest| rest.find("}}"))
                .map_or(1, |end| end + 2);
            diagnostics
                .error(
                    Code::Syntax,
                    place(Span { len, ..node.span }),
                    "this template tag is not quoted",
                )
                .help(QUOTE_TAG);
            false
        }
        Kind::Map(map) => {
            for (name, span) in &map.duplicates {
                let (line, _) = place(map.entries[name].key).line_and_column();
                diagnostics
                    .error(
                        Code::DuplicateKey,
                        place(*span),
                        format!("the key `{name}` is written twice"),
                    )
                    .help(format!(
                        "it is already on line {line}; rename or remove one of the two"
                    ));
            }
            map.entries.retain(|name, entry| {
                let is_usable = !report_tag(entry.key, source, diagnostics)
                    && report_oddities(&mut entry.value, source, diagnostics);
                map.dropped.extend((!is_usable).then(|| name.clone()));
                is_usable
            });
            true
        }
        Kind::List(items) => items.iter_mut().fold(true, |all, item| {
            report_oddities(item, source, diagnostics) & all
        }),
        _ => true,
    }
}
