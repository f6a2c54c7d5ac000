//! One client's session, from `initialize` on: its open documents, and the diagnostics it is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use gen_lsp_types as lsp;
use lsp::LspNotificationMethod as Method;
use lsp_server::Notification;
use serde_json::from_value;

use super::connection::Connection;
use super::diagnostics::{self, Shown};
use super::documents::{Documents, path_of};
use super::positions::Columns;
use crate::machine::Home;
use crate::service::editing::OpenFiles;

pub struct Session {
    pub(super) files: OpenFiles,
    pub(super) documents: Documents,
    /// The diagnostics that the client has, by file.
    pub(super) shown: BTreeMap<PathBuf, Vec<Shown>>,
    /// The documents that have a new text since the diagnostics were last sent.
    edited: BTreeSet<PathBuf>,
    has_changes: bool,
}

impl Session {
    pub fn new(working_dir: &Path, columns: Columns) -> Self {
        Self {
            files: OpenFiles::new(Home::locate_or_scratch(), working_dir),
            documents: Documents::new(columns),
            shown: BTreeMap::new(),
            edited: BTreeSet::new(),
            has_changes: false,
        }
    }

    /// A notification that flow has no use for is ignored, as the protocol says.
    pub fn take_note(&mut self, notification: Notification) -> serde_json::Result<()> {
        let Notification { method, params } = notification;
        match Method::from(method.as_str()) {
            Method::TextDocumentDidOpen => {
                let document = from_value::<lsp::DidOpenTextDocumentParams>(params)?.text_document;
                self.set_text(document.uri, document.version, &document.text);
            }
            Method::TextDocumentDidChange => self.change(from_value(params)?)?,
            Method::TextDocumentDidClose => {
                let params: lsp::DidCloseTextDocumentParams = from_value(params)?;
                if let Some(path) = path_of(&params.text_document.uri) {
                    self.files.close(&path);
                    self.documents.close(&path);
                }
            }
            Method::TextDocumentDidSave | Method::WorkspaceDidChangeWatchedFiles => {
                self.files.note_change_on_disk();
            }
            _ => return Ok(()),
        }
        self.has_changes = true;
        Ok(())
    }

    fn change(&mut self, mut params: lsp::DidChangeTextDocumentParams) -> serde_json::Result<()> {
        use lsp::TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument as Whole;
        let Some(Whole(change)) = params.content_changes.pop() else {
            let why = "flow asked for the whole text with each change";
            return Err(serde::de::Error::custom(why));
        };
        let document = params.text_document;
        let uri = document.text_document_identifier.uri;
        self.set_text(uri, document.version, &change.text);
        Ok(())
    }

    fn set_text(&mut self, uri: lsp::Uri, version: i32, text: &str) {
        if let Some(path) = path_of(&uri) {
            self.files.set_text(&path, text);
            self.edited.insert(path.clone());
            self.documents.update(path, uri, version, text);
        }
    }

    /// Checks what has changed, and sends the diagnostics of each edited file and all that differ.
    pub async fn publish_diagnostics(&mut self, connection: &mut Connection) -> io::Result<()> {
        if !std::mem::take(&mut self.has_changes) {
            return Ok(());
        }
        self.files.check().await;
        let current = diagnostics::by_file(self.files.diagnostics(), &self.documents);
        let earlier = std::mem::replace(&mut self.shown, current);
        let edited = std::mem::take(&mut self.edited);
        let files = earlier.keys().chain(self.shown.keys()).chain(&edited);
        for file in BTreeSet::from_iter(files) {
            let diagnostics = diagnostics_in(&self.shown, file);
            let is_news = edited.contains(file) || diagnostics != diagnostics_in(&earlier, file);
            if is_news && let Some(uri) = self.documents.uri(file) {
                let version = self.documents.version(file);
                let params = lsp::PublishDiagnosticsParams::new(uri, version, diagnostics);
                connection.notify::<lsp::PublishDiagnosticsNotification>(params)?;
            }
        }
        Ok(())
    }
}

fn diagnostics_in(shown: &BTreeMap<PathBuf, Vec<Shown>>, file: &Path) -> Vec<lsp::Diagnostic> {
    let of_file = shown.get(file).into_iter().flatten();
    of_file.map(|shown| shown.diagnostic.clone()).collect()
}
