//! Reads the maps in another tool's file, so that no key is lost in silence.

use std::cell::RefCell;
use std::collections::HashSet;
use std::str::FromStr;

use crate::base::text;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::node::{At, Kind};

/// A map in another tool's file. When it is dropped, it warns of each key that was never read.
///
/// A method that reads a key gives None if the key is absent or null. If the value has the wrong
/// type, it reports an error and gives None too.
pub struct Fields<'a> {
    pub at: At<'a>,
    keys_read: RefCell<HashSet<String>>,
    diagnostics: &'a RefCell<Diagnostics>,
}

impl<'a> Fields<'a> {
    pub fn new(at: At<'a>, diagnostics: &'a RefCell<Diagnostics>) -> Self {
        Self {
            at,
            keys_read: RefCell::default(),
            diagnostics,
        }
    }

    /// Adds a warning that points at `key`.
    pub fn warn(&self, key: &str, message: impl Into<String>, help: &str) {
        self.diagnostics
            .borrow_mut()
            .error(Code::Import, self.at.key(key).key_place(), message)
            .help(help)
            .as_warning();
    }

    /// Adds an error that points at the value of `key`.
    pub fn error(&self, key: &str, message: impl Into<String>, help: impl Into<String>) {
        self.diagnostics
            .borrow_mut()
            .error(Code::Import, self.at.key(key).place(), message)
            .help(help.into());
    }

    fn report_wrong_type(&self, key: &str, expected: &str) {
        let message = format!("`{key}` must be {expected}");
        self.error(key, message, "mend it, and import again");
    }

    fn read(&self, key: &str) -> Option<At<'a>> {
        self.keys_read.borrow_mut().insert(key.to_owned());
        self.at
            .get(key)
            .filter(|at| !matches!(at.node.kind, Kind::Null))
    }

    /// The value itself as text, where the file has a scalar in place of a map.
    pub fn as_text(&self) -> Option<String> {
        match self.at.node.kind {
            Kind::Map(_) | Kind::List(_) | Kind::Null => None,
            _ => Some(self.at.spelling()),
        }
    }

    pub fn text(&self, key: &str) -> Option<String> {
        let at = self.read(key)?;
        if matches!(at.node.kind, Kind::Map(_) | Kind::List(_)) {
            self.report_wrong_type(key, "text");
            return None;
        }
        Some(at.spelling())
    }

    /// The text of a key that must be there. After an error, the text is empty.
    pub fn required_text(&self, key: &str) -> String {
        if self.read(key).is_none() {
            let message = format!("there is no `{key}` here");
            self.error(key, message, "add it, and import again");
        }
        self.text(key).unwrap_or_default()
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.parse(key, "a whole number")
    }

    pub fn boolean(&self, key: &str) -> Option<bool> {
        self.parse(key, "true or false")
    }

    fn parse<T: FromStr>(&self, key: &str, expected: &str) -> Option<T> {
        let parsed = self.text(key)?.parse().ok();
        if parsed.is_none() {
            self.report_wrong_type(key, expected);
        }
        parsed
    }

    /// The items of a list. A value that is not a list counts as a list of one.
    pub fn list(&self, key: &str) -> Vec<Self> {
        let Some(at) = self.read(key) else {
            return Vec::new();
        };
        match &at.node.kind {
            Kind::List(items) => (0..items.len())
                .map(|index| Self::new(at.item(index), self.diagnostics))
                .collect(),
            _ => vec![Self::new(at, self.diagnostics)],
        }
    }

    /// The items of a list of texts. One text counts as a list of one.
    pub fn texts(&self, key: &str) -> Vec<String> {
        let mut texts = Vec::new();
        for item in &self.list(key) {
            match item.as_text() {
                Some(text) => texts.push(text),
                None => self.report_wrong_type(key, "text, or a list of texts"),
            }
        }
        texts
    }

    pub fn map(&self, key: &str) -> Option<Self> {
        let at = self.read(key)?;
        if at.node.map().is_none() {
            self.report_wrong_type(key, "a map");
            return None;
        }
        Some(Self::new(at, self.diagnostics))
    }

    /// Says in one warning that those of `keys` which are present are not imported.
    pub fn leave_out(&self, keys: &[&str], why: &str) {
        let present: Vec<_> = keys.iter().filter(|key| self.read(key).is_some()).collect();
        if let Some(first) = present.first() {
            let names = text::list(present.iter().map(|key| format!("`{key}`")), 20);
            self.warn(first, format!("left out: {names}"), why);
        }
    }
}

impl Drop for Fields<'_> {
    fn drop(&mut self) {
        let unread: Vec<_> = self
            .at
            .keys()
            .filter(|key| !self.keys_read.borrow().contains(*key))
            .collect();
        self.leave_out(&unread, "flow has no equivalent");
    }
}
