//! Parses YAML or JSON into a tree, and reports what is valid YAML but cannot be what was meant.

use std::borrow::Cow;
use std::path::Path;
use std::rc::Rc;

use serde_saphyr::DuplicateKeyPolicy;

use super::deserialize::UNQUOTED_TAG_KEY;
use super::diagnostic::{Code, Diagnostics};
use super::help::{Fix, Help};
use super::json_comments::blank_comments;
pub use super::json_comments::loose_json;
use super::node::{Kind, Map, Node};
use super::source::{Place, Source, Span};
use super::syntax_errors::{self, UNQUOTED_TAG_HINT};

/// The most values that a file may hold once its aliases are expanded.
pub(super) const MAX_NODES: usize = 1_000_000;
/// The deepest that a file may nest. Each level of phases takes two levels of the document, and the
/// schemas in a workflow need some more.
pub(super) const MAX_DEPTH: usize = 200;

/// Parses a file and reports its mistakes. Returns `None` if nothing of it can be used.
///
/// JSON is parsed as YAML too, once its comments are out of the way.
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
    let text = if is_json(&source.path) {
        blank_comments(&source.text)
    } else {
        Cow::Borrowed(source.text.as_str())
    };
    match serde_saphyr::from_str_with_options::<Node>(&text, options) {
        Ok(mut root) => {
            let is_usable = check_node(&mut root, source, diagnostics);
            is_usable.then_some(root)
        }
        Err(error) => {
            syntax_errors::report(&error, source, diagnostics);
            None
        }
    }
}

pub fn is_json(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("json") || extension.eq_ignore_ascii_case("jsonc")
}

/// Reports the duplicate keys, unquoted template tags and YAML tags at or below a node, and returns
/// whether the node can be used. A map's entry whose value cannot be used is dropped.
fn check_node(node: &mut Node, source: &Rc<Source>, diagnostics: &mut Diagnostics) -> bool {
    match &mut node.kind {
        Kind::Map(map) if map.entries.contains_key(UNQUOTED_TAG_KEY) => {
            report_unquoted_template_tag(node.span.start, source, diagnostics);
            false
        }
        Kind::Map(map) => {
            report_duplicate_keys(map, source, diagnostics);
            map.entries.retain(|key, entry| {
                let is_usable = check_for_yaml_tag(entry.key, source, diagnostics)
                    && check_node(&mut entry.value, source, diagnostics);
                if !is_usable {
                    map.dropped.push(key.clone());
                }
                is_usable
            });
            true
        }
        Kind::List(items) => {
            let mut all_are_usable = true;
            for item in items {
                all_are_usable &= check_for_tag_as_item(item, source, diagnostics)
                    && check_node(item, source, diagnostics);
            }
            all_are_usable
        }
        _ => true,
    }
}

fn report_unquoted_template_tag(start: usize, source: &Rc<Source>, diagnostics: &mut Diagnostics) {
    let rest = source.text.get(start..).unwrap_or_default();
    let len = rest.find("}}").map_or(1, |closing| closing + "}}".len());
    let place = Place::new(source, Span { start, len });
    let fix = place.text().ends_with("}}").then(|| Fix {
        title: "Quote the tag".to_owned(),
        place: place.clone(),
        // JSON's quoting is valid YAML too.
        replacement: serde_json::Value::from(place.text()).to_string(),
    });
    diagnostics
        .error(Code::Syntax, place, "this template tag is not quoted")
        .help(Help::from(UNQUOTED_TAG_HINT).with_fix(fix));
}

fn report_duplicate_keys(map: &Map, source: &Rc<Source>, diagnostics: &mut Diagnostics) {
    for duplicate in &map.duplicates {
        let key = &duplicate.key;
        let (line, _) = Place::new(source, map.entries[key].key).line_and_column();
        let place = Place::new(source, duplicate.span);
        let message = format!("the key `{key}` is written twice");
        let help = format!("it is already on line {line}; rename or remove one of the two");
        diagnostics
            .error(Code::DuplicateKey, place, message)
            .help(help);
    }
}

/// Reports a value that starts with `!`, and returns whether the value after `key` can be used.
///
/// YAML takes a leading `!` for a tag and drops it, which would turn `if: ! a` or `run: ! grep x`
/// into its opposite.
fn check_for_yaml_tag(key: Span, source: &Rc<Source>, diagnostics: &mut Diagnostics) -> bool {
    let after_key = source.text.get(key.start + key.len..).unwrap_or_default();
    let Some(after_colon) = after_key.trim_start().strip_prefix(':') else {
        return true;
    };
    let value = after_colon.trim_start();
    let is_standard_tag = value.starts_with("!!");
    if !value.starts_with('!') || is_standard_tag {
        return true;
    }
    let start = source.text.len() - value.len();
    let place = Place::new(source, Span { start, len: 1 });
    let message = "YAML reads this `!` as a tag, and drops it";
    diagnostics
        .error(Code::Syntax, place, message)
        .help("quote the value, as in \"!inputs.fix\"");
    false
}

/// In a list, YAML takes a word such as `!NAME` for the tag of an empty item.
fn check_for_tag_as_item(item: &Node, source: &Rc<Source>, diagnostics: &mut Diagnostics) -> bool {
    let before = source.text.get(..item.span.start).unwrap_or_default();
    let before = before.trim_end();
    let word = before
        .rsplit([' ', '\n', '[', ','])
        .next()
        .unwrap_or_default();
    if !matches!(item.kind, Kind::Null) || !word.starts_with('!') || word.starts_with("!!") {
        return true;
    }
    let span = Span {
        start: before.len() - word.len(),
        len: word.len(),
    };
    let message = "YAML reads this `!` as a tag, and drops it";
    diagnostics
        .error(Code::Syntax, Place::new(source, span), message)
        .help(format!("put it in quotes: \"{word}\""));
    false
}
