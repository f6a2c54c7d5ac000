//! The client's names for files, and its positions in them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gen_lsp_types::{Location, Uri};
use tempfile::TempDir;

use super::positions::{Columns, Positions};
use crate::loading::built_in;
use crate::loading::source::{Place, Source};
use crate::loading::unsaved::real_path;

pub struct Documents {
    columns: Columns,
    open: HashMap<PathBuf, OpenDocument>,
    /// Built-in workflows have no files, so the client is shown copies. They go with the server.
    copies: Option<TempDir>,
}

struct OpenDocument {
    /// The client may reach the file through a link, or escape other characters than flow would.
    uri: Uri,
    version: i32,
    has_byte_order_mark: bool,
    has_carriage_returns: bool,
}

/// None for a document that is no file, such as one that has never been given a name.
pub fn path_of(uri: &Uri) -> Option<PathBuf> {
    let path = uri.to_file_path().ok().filter(|_| uri.scheme() == "file")?;
    Some(real_path(&path))
}

impl Documents {
    pub fn new(columns: Columns) -> Self {
        Self {
            columns,
            open: HashMap::new(),
            copies: None,
        }
    }

    pub fn update(&mut self, path: PathBuf, uri: Uri, version: i32, text: &str) {
        let document = OpenDocument {
            uri,
            version,
            has_byte_order_mark: text.starts_with('\u{feff}'),
            has_carriage_returns: text.contains("\r\n"),
        };
        self.open.insert(path, document);
    }

    pub fn close(&mut self, path: &Path) {
        self.open.remove(path);
    }

    /// None for a file that is not open.
    pub fn version(&self, path: &Path) -> Option<i32> {
        Some(self.open.get(path)?.version)
    }

    pub fn line_ending(&self, path: &Path) -> &'static str {
        match self.open.get(path) {
            Some(document) if document.has_carriage_returns => "\r\n",
            _ => "\n",
        }
    }

    pub fn uri(&self, path: &Path) -> Option<Uri> {
        match self.open.get(path) {
            Some(document) => Some(document.uri.clone()),
            None => Uri::from_file_path(path).ok(),
        }
    }

    pub fn positions<'a>(&self, path: &Path, text: &'a str) -> Positions<'a> {
        let has_mark = self.open.get(path).is_some_and(|it| it.has_byte_order_mark);
        Positions::new(text, self.columns, has_mark)
    }

    pub fn location(&mut self, place: &Place) -> Option<Location> {
        let source = &place.source;
        let path = match built_in::text(&source.path) {
            Some(_) => self.copy_of_built_in(source)?,
            None => real_path(&source.path),
        };
        let range = self.positions(&path, &source.text).range(place.span);
        Some(Location::new(self.uri(&path)?, range))
    }

    fn copy_of_built_in(&mut self, source: &Source) -> Option<PathBuf> {
        if self.copies.is_none() {
            self.copies = TempDir::with_prefix("flow-built-in-").ok();
        }
        let path = self.copies.as_ref()?.path().join(source.path.file_name()?);
        if !path.exists() {
            std::fs::write(&path, &source.text).ok()?;
            let mut permissions = path.metadata().ok()?.permissions();
            permissions.set_readonly(true);
            std::fs::set_permissions(&path, permissions).ok()?;
        }
        Some(real_path(&path))
    }
}
