//! The outline of a file: its sections, and the phases, inputs, agents and tests in them.

use std::path::Path;

use super::OpenFiles;
use super::cursor::parse_without_bad_lines;
use crate::base::text;
use crate::loading::node::{At, Kind, Node};
use crate::loading::source::Span;

const MAX_DETAIL_WIDTH: usize = 80;

pub struct Symbol {
    pub name: String,
    pub kind: SymbolKind,
    pub detail: Option<String>,
    pub name_span: Span,
    /// From the name to the end of the last value.
    pub whole_span: Span,
    pub children: Vec<Symbol>,
}

#[derive(Clone, Copy)]
pub enum SymbolKind {
    Section,
    Phase,
    Test,
    /// An input, an output, an agent or a harness.
    Declaration,
}

impl OpenFiles {
    pub fn outline(&self, path: &Path) -> Vec<Symbol> {
        let is_flows = self.open.get(path).is_some_and(|file| file.kind.is_some());
        let text = self.text(path).filter(|_| is_flows);
        let parsed = text.and_then(|text| parse_without_bad_lines(path, text.to_string()));
        let Some((source, root)) = parsed else {
            return Vec::new();
        };
        let root = At::root(&source, &root);
        let section = |key: &str| {
            let at = root.key(key);
            let children = match key {
                "phases" => phases(at),
                "tests" => tests(at),
                "inputs" | "outputs" | "agents" | "harnesses" => declarations(at),
                _ => Vec::new(),
            };
            symbol(key, SymbolKind::Section, at, children)
        };
        root.keys().map(section).collect()
    }
}

fn phases(at: At) -> Vec<Symbol> {
    let phase = |id: &str| {
        let inner = at.key(id).get("phases").map(phases);
        symbol(id, SymbolKind::Phase, at.key(id), inner.unwrap_or_default())
    };
    at.keys().map(phase).collect()
}

fn declarations(at: At) -> Vec<Symbol> {
    let declaration = |name: &str| symbol(name, SymbolKind::Declaration, at.key(name), Vec::new());
    at.keys().map(declaration).collect()
}

fn tests(at: At) -> Vec<Symbol> {
    let Kind::List(items) = &at.node.kind else {
        return Vec::new();
    };
    let test = |index| {
        let name = at.item(index).get("name")?.spelling();
        Some(symbol(&name, SymbolKind::Test, at.item(index), Vec::new()))
    };
    (0..items.len()).filter_map(test).collect()
}

fn symbol(name: &str, kind: SymbolKind, at: At, children: Vec<Symbol>) -> Symbol {
    let name_span = at.key_place().span;
    let end = end_of(at.node).max(name_span.end());
    let description = at.get("description").filter(|it| it.node.map().is_none());
    Symbol {
        // Editors refuse a symbol whose name is blank.
        name: match name.trim() {
            "" => "\"\"".to_owned(),
            name => text::headline(name, MAX_DETAIL_WIDTH),
        },
        kind,
        detail: description.map(|at| text::headline(&at.spelling(), MAX_DETAIL_WIDTH)),
        name_span,
        whole_span: Span {
            start: name_span.start,
            len: end - name_span.start,
        },
        children,
    }
}

fn end_of(node: &Node) -> usize {
    let ends_inside = match &node.kind {
        Kind::List(items) => items.iter().map(end_of).max(),
        Kind::Map(map) => {
            let entries = map.entries.values();
            entries.map(|it| end_of(&it.value).max(it.key.end())).max()
        }
        _ => None,
    };
    ends_inside.unwrap_or(node.span.end())
}
