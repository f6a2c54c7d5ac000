//! Parses Markdown into a tree that a page draws with text nodes alone.
//!
//! The tree can hold no markup and no image, and no link but one to a web page.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use serde::Serialize;
use serde_json::Value;

use super::format::readable;
use super::syntax::{Colourer, Span};

/// Anything nested deeper is shown as plain text, so that no reply can overflow a stack.
const MAX_DEPTH: usize = 32;
/// The lines of a text's code that are coloured. The rest are plain, to keep a huge reply quick.
const MAX_COLOURED_LINES: usize = 500;

#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Node {
    Text(String),
    Element {
        #[serde(flatten)]
        kind: ElementKind,
        children: Vec<Node>,
    },
    Code {
        lines: Vec<Vec<Span>>,
    },
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ElementKind {
    Paragraph,
    Heading {
        level: usize,
    },
    Quote,
    Bullets,
    Numbers {
        start: u64,
    },
    Item,
    Table,
    HeadRow,
    Row,
    Cell,
    Emphasis,
    Strong,
    Struck,
    Literal,
    Link {
        url: String,
    },
    Rule,
    /// Only its children are shown.
    Group,
}

pub fn parse(markdown: &str) -> Vec<Node> {
    let markdown = readable(markdown);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut builder = TreeBuilder {
        events: Parser::new_ext(&markdown, options),
        coloured_lines: 0,
    };
    builder.nodes(0)
}

/// An agent's output. A string is Markdown, and so is each string among an object's fields.
pub fn of_output(output: &Value) -> Vec<Node> {
    let of_value = |value: &Value| match value {
        Value::String(markdown) => parse(markdown),
        data => vec![code_block(&readable(&format!("{data:#}")), "json", &mut 0)],
    };
    let Some(fields) = output.as_object().filter(|fields| !fields.is_empty()) else {
        return of_value(output);
    };
    let mut nodes = Vec::new();
    for (name, value) in fields {
        nodes.push(element(
            ElementKind::Heading { level: 1 },
            vec![Node::Text(readable(name))],
        ));
        nodes.extend(of_value(value));
    }
    nodes
}

fn element(kind: ElementKind, children: Vec<Node>) -> Node {
    Node::Element { kind, children }
}

struct TreeBuilder<'a> {
    events: Parser<'a>,
    coloured_lines: usize,
}

impl TreeBuilder<'_> {
    /// The nodes up to the end of the element that is open.
    fn nodes(&mut self, depth: usize) -> Vec<Node> {
        let mut nodes = Vec::new();
        while let Some(event) = self.events.next() {
            nodes.push(match event {
                Event::End(_) => break,
                Event::Start(_) if depth >= MAX_DEPTH => Node::Text(self.plain_text()),
                Event::Start(tag) => self.element(tag, depth + 1),
                Event::Code(code) => {
                    element(ElementKind::Literal, vec![Node::Text(readable(&code))])
                }
                Event::Rule => element(ElementKind::Rule, Vec::new()),
                other => Node::Text(text_of(&other)),
            });
        }
        nodes
    }

    fn element(&mut self, tag: Tag, depth: usize) -> Node {
        let kind = match tag {
            Tag::CodeBlock(kind) => {
                let language = match &kind {
                    CodeBlockKind::Fenced(info) => info.split([' ', ',']).next(),
                    CodeBlockKind::Indented => None,
                };
                let code = self.plain_text();
                return code_block(
                    &code,
                    language.unwrap_or_default(),
                    &mut self.coloured_lines,
                );
            }
            Tag::Image { dest_url, .. } => {
                let description = self.plain_text();
                return Node::Text(format!("[image: {description}] ({})", readable(&dest_url)));
            }
            Tag::Link { dest_url, .. } if is_web_address(&dest_url) => ElementKind::Link {
                url: readable(&dest_url),
            },
            Tag::Link { dest_url, .. } => {
                return Node::Text(format!("{} ({})", self.plain_text(), readable(&dest_url)));
            }
            Tag::Paragraph | Tag::HtmlBlock => ElementKind::Paragraph,
            Tag::Heading { level, .. } => ElementKind::Heading {
                level: level as usize,
            },
            Tag::BlockQuote(_) => ElementKind::Quote,
            Tag::List(None) => ElementKind::Bullets,
            Tag::List(Some(start)) => ElementKind::Numbers { start },
            Tag::Item => ElementKind::Item,
            Tag::Table(_) => ElementKind::Table,
            Tag::TableHead => ElementKind::HeadRow,
            Tag::TableRow => ElementKind::Row,
            Tag::TableCell => ElementKind::Cell,
            Tag::Emphasis => ElementKind::Emphasis,
            Tag::Strong => ElementKind::Strong,
            Tag::Strikethrough => ElementKind::Struck,
            _ => ElementKind::Group,
        };
        element(kind, self.nodes(depth))
    }

    /// All text up to the end of the element that is open.
    fn plain_text(&mut self) -> String {
        let mut text = String::new();
        let mut open_inside = 0;
        for event in self.events.by_ref() {
            match event {
                Event::Start(_) => open_inside += 1,
                Event::End(_) if open_inside == 0 => break,
                Event::End(_) => open_inside -= 1,
                other => text += &text_of(&other),
            }
        }
        text
    }
}

/// An entity such as `&#x202e;` becomes its character only here, so the text is made readable again.
fn text_of(event: &Event) -> String {
    match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
            readable(text)
        }
        Event::SoftBreak | Event::HardBreak => "\n".to_owned(),
        _ => String::new(),
    }
}

fn is_web_address(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

fn code_block(code: &str, language: &str, coloured_lines: &mut usize) -> Node {
    *coloured_lines += code.lines().count();
    let mut colourer = if language.is_empty() || *coloured_lines > MAX_COLOURED_LINES {
        Colourer::default()
    } else {
        Colourer::for_language(language)
    };
    let lines = code.lines().map(|line| colourer.line(line)).collect();
    Node::Code { lines }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paragraph_of(markdown: &str) -> Value {
        json!(parse(markdown))[0]["children"].clone()
    }

    #[test]
    fn elements_nest_as_they_are_written() {
        let strong = json!({ "kind": "strong", "children": ["b"] });
        let item = json!({ "kind": "item", "children": ["a ", strong] });
        let list = json!({ "kind": "numbers", "start": 3, "children": [item] });
        assert_eq!(json!(parse("3. a **b**")), json!([list]));
    }

    #[test]
    fn markup_and_images_are_text() {
        assert_eq!(paragraph_of("a <b>"), json!(["a ", "<b>"]));
        assert_eq!(
            paragraph_of("![cat](http://a.test/c)"),
            json!(["[image: cat] (http://a.test/c)"])
        );
        assert_eq!(paragraph_of("&#x202e;"), json!(["\\u{202e}"]));
    }

    #[test]
    fn only_a_web_address_becomes_a_link() {
        assert_eq!(
            paragraph_of("[a](https://a.test)")[0]["url"],
            "https://a.test"
        );
        for url in [
            "javascript:alert",
            "/runs/x",
            "//a.test",
            "data:text/html,x",
        ] {
            assert_eq!(
                paragraph_of(&format!("[a]({url})")),
                json!([format!("a ({url})")])
            );
        }
    }

    #[test]
    fn text_that_is_nested_very_deeply_is_still_shown() {
        let shown = json!(parse(&format!("{} deep", ">".repeat(50_000)))).to_string();
        assert!(shown.contains("deep"));
        assert_eq!(shown.matches("quote").count(), MAX_DEPTH);
    }
}
