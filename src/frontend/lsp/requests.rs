//! Answers the client's questions about a document.

use std::path::PathBuf;
use std::rc::Rc;

use gen_lsp_types as lsp;

use super::documents::path_of;
use super::positions::Positions;
use super::{Session, diagnostics};
use crate::base::text;
use crate::language::compile::{Name, NameKind};
use crate::loading::source::Place;
use crate::service::editing::{Completion, Symbol, SymbolKind};

/// The most that is shown of a declaration.
const MAX_EXCERPT_LINES: usize = 15;
const MAX_EXCERPT_LINE_BYTES: usize = 200;

/// An open document, and a place in it.
struct Spot {
    path: PathBuf,
    text: Rc<str>,
    offset: usize,
}

impl Session {
    fn spot(&self, params: &lsp::TextDocumentPositionParams) -> Option<Spot> {
        let path = path_of(&params.text_document.uri)?;
        let text = self.files.text(&path)?;
        let offset = self
            .documents
            .positions(&path, &text)
            .offset(params.position);
        Some(Spot { path, text, offset })
    }

    pub(super) async fn complete(
        &self,
        params: lsp::CompletionParams,
    ) -> Option<Vec<lsp::CompletionItem>> {
        let spot = self.spot(&params.text_document_position_params)?;
        let completions = self.files.completions(&spot.path, spot.offset).await;
        let positions = self.documents.positions(&spot.path, &spot.text);
        let item = |(rank, completion)| completion_item(completion, rank, &spot, &positions);
        Some(completions.into_iter().enumerate().map(item).collect())
    }

    pub(super) async fn hover(&self, params: lsp::HoverParams) -> Option<lsp::Hover> {
        let spot = self.spot(&params.text_document_position_params)?;
        let (name, word) = self.files.meaning(&spot.path, spot.offset).await?;
        let range = self.documents.positions(&spot.path, &spot.text).range(word);
        Some(lsp::Hover::new(documentation(&name)?.into(), Some(range)))
    }

    pub(super) async fn definition(
        &mut self,
        params: lsp::DefinitionParams,
    ) -> Option<lsp::Location> {
        let spot = self.spot(&params.text_document_position_params)?;
        let (name, _) = self.files.meaning(&spot.path, spot.offset).await?;
        self.documents.location(&name.declared?)
    }

    pub(super) fn outline(
        &self,
        params: &lsp::DocumentSymbolParams,
    ) -> Option<Vec<lsp::DocumentSymbol>> {
        let path = path_of(&params.text_document.uri)?;
        let text = self.files.text(&path)?;
        let positions = self.documents.positions(&path, &text);
        Some(document_symbols(self.files.outline(&path), &positions))
    }

    pub(super) fn quick_fixes(
        &self,
        params: &lsp::CodeActionParams,
    ) -> Option<Vec<lsp::CodeAction>> {
        let uri = &params.text_document.uri;
        let kinds = params.context.only.as_ref();
        if kinds.is_some_and(|kinds| !kinds.contains(&lsp::CodeActionKind::QuickFix)) {
            return None;
        }
        let shown = self.shown.get(&path_of(uri)?)?;
        Some(diagnostics::quick_fixes(shown, uri, params.range))
    }
}

fn completion_item(
    completion: Completion,
    rank: usize,
    spot: &Spot,
    positions: &Positions,
) -> lsp::CompletionItem {
    let Completion {
        name,
        mut replaced,
        text,
    } = completion;
    // The protocol requires the range to hold the cursor, which may be before a list's hyphen.
    if spot.offset < replaced.start {
        replaced.start = spot.offset;
        replaced.len = 0;
    }
    let kind = match name.kind {
        NameKind::Key => lsp::CompletionItemKind::Property,
        NameKind::Value => lsp::CompletionItemKind::EnumMember,
        NameKind::Phase => lsp::CompletionItemKind::Function,
        NameKind::Agent => lsp::CompletionItemKind::Class,
        NameKind::Field => lsp::CompletionItemKind::Field,
        NameKind::File => lsp::CompletionItemKind::File,
    };
    // A client matches the text that is replaced against the filter, so a dot must be in both.
    let replaces_dot = spot.text[replaced.start..replaced.end()].starts_with('.');
    lsp::CompletionItem {
        kind: Some(kind),
        documentation: documentation(&name).map(Into::into),
        sort_text: Some(format!("{rank:05}")),
        filter_text: replaces_dot.then(|| format!(".{}", name.label)),
        text_edit: Some(lsp::TextEdit::new(positions.range(replaced), text).into()),
        label: name.label,
        ..lsp::CompletionItem::default()
    }
}

fn documentation(name: &Name) -> Option<lsp::MarkupContent> {
    let excerpt = name.declared.as_ref().map(|place| {
        let lines = excerpt(place, name.kind == NameKind::File);
        // The fence is longer than any in the text, so that the text cannot end it.
        let backticks = lines.split(|c| c != '`').map(str::len).max();
        let fence = "`".repeat(backticks.unwrap_or(0).max(2) + 1);
        let extension = place.source.path.extension().unwrap_or_default();
        let language = if extension == "md" {
            "markdown"
        } else {
            "yaml"
        };
        format!("{fence}{language}\n{}\n{fence}", text::printable(&lines))
    });
    let parts = [name.description.clone(), excerpt];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    let markdown = || lsp::MarkupContent::new(lsp::MarkupKind::Markdown, parts.join("\n\n"));
    (!parts.is_empty()).then(markdown)
}

/// The first lines of a declaration: its own, and those that are indented further.
fn excerpt(place: &Place, is_whole_file: bool) -> String {
    let (before, from_key) = place
        .source
        .text
        .split_at_checked(place.span.start)
        .unwrap_or_default();
    let indent_of = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let indent = indent_of(before.rsplit('\n').next().unwrap_or_default());
    let mut lines = from_key.lines();
    let first = lines.next();
    let is_inside = |line: &&str| is_whole_file || line.is_empty() || indent_of(line) > indent;
    let inside = lines.take_while(is_inside);
    let inside = inside.map(|line| line.get(indent..).unwrap_or_default());
    let shown = first.into_iter().chain(inside).take(MAX_EXCERPT_LINES);
    let shown: Vec<_> = shown
        .map(|line| text::head(line, MAX_EXCERPT_LINE_BYTES))
        .collect();
    shown.join("\n").trim_end().to_owned()
}

fn document_symbols(symbols: Vec<Symbol>, positions: &Positions) -> Vec<lsp::DocumentSymbol> {
    let convert = |symbol: Symbol| {
        let kind = match symbol.kind {
            SymbolKind::Section => lsp::SymbolKind::Module,
            SymbolKind::Phase | SymbolKind::Test => lsp::SymbolKind::Function,
            SymbolKind::Declaration => lsp::SymbolKind::Variable,
        };
        lsp::DocumentSymbol::new(
            symbol.name,
            symbol.detail,
            kind,
            None,
            None,
            positions.range(symbol.whole_span),
            positions.range(symbol.name_span),
            Some(document_symbols(symbol.children, positions)),
        )
    };
    symbols.into_iter().map(convert).collect()
}
