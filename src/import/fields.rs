//! A map of another tool's. When it is dropped, each key that nobody asked for gets a warning, so none is lost in silence.

use std::cell::RefCell;
use std::collections::HashSet;

use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::node::{At, Kind};

type Notes<'a, 'd> = &'a RefCell<&'d mut Diagnostics>;

pub struct Fields<'a, 'd> {
    pub at: At<'a>,
    asked: RefCell<HashSet<String>>,
    notes: Notes<'a, 'd>,
}

impl<'a, 'd> Fields<'a, 'd> {
    pub fn of(at: At<'a>, notes: Notes<'a, 'd>) -> Self {
        Self {
            at,
            asked: RefCell::default(),
            notes,
        }
    }

    pub fn warn(&self, key: &str, message: impl Into<String>, help: &str) {
        self.notes
            .borrow_mut()
            .error(Code::Import, self.at.key(key).key_place(), message)
            .help(help)
            .as_warning();
    }

    pub fn error(&self, key: &str, message: impl Into<String>, help: impl Into<String>) {
        self.notes
            .borrow_mut()
            .error(Code::Import, self.at.key(key).place(), message)
            .help(help);
    }

    fn get(&self, key: &str) -> Option<At<'a>> {
        self.asked.borrow_mut().insert(key.to_owned());
        self.at
            .get(key)
            .filter(|at| !matches!(at.node.kind, Kind::Null))
    }

    fn misfit<T>(&self, key: &str, wanted: &str) -> Option<T> {
        self.error(
            key,
            format!("`{key}` must be {wanted}"),
            "mend it, and import again",
        );
        None
    }

    /// The text that stands where a map could.
    pub fn as_text(&self) -> Option<String> {
        (!matches!(self.at.node.kind, Kind::Map(_) | Kind::List(_) | Kind::Null))
            .then(|| self.at.spelling())
    }

    pub fn text(&self, key: &str) -> Option<String> {
        let at = self.get(key)?;
        if matches!(at.node.kind, Kind::Map(_) | Kind::List(_)) {
            self.misfit(key, "text")
        } else {
            Some(at.spelling())
        }
    }

    pub fn required(&self, key: &str) -> String {
        if self.get(key).is_none() {
            self.error(
                key,
                format!("there is no `{key}` here"),
                "add it, and import again",
            );
        }
        self.text(key).unwrap_or_default()
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.text(key)?
            .parse()
            .ok()
            .or_else(|| self.misfit(key, "a whole number"))
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.text(key)?
            .parse()
            .ok()
            .or_else(|| self.misfit(key, "true or false"))
    }

    /// The items of a list, or the one thing that stands for it.
    pub fn list(&self, key: &str) -> Vec<Self> {
        let items = self.get(key).map(|at| match &at.node.kind {
            Kind::List(items) => (0..items.len()).map(|index| at.item(index)).collect(),
            _ => vec![at],
        });
        items
            .into_iter()
            .flatten()
            .map(|at| Self::of(at, self.notes))
            .collect()
    }

    pub fn texts(&self, key: &str) -> Vec<String> {
        self.list(key)
            .iter()
            .filter_map(|item| {
                item.as_text()
                    .or_else(|| self.misfit(key, "text, or a list of texts"))
            })
            .collect()
    }

    pub fn map(&self, key: &str) -> Option<Self> {
        let at = self.get(key)?;
        if at.node.map().is_some() {
            Some(Self::of(at, self.notes))
        } else {
            self.misfit(key, "a map")
        }
    }

    /// Names these in one warning, if any is there.
    pub fn leave_out(&self, keys: &[&str], why: &str) {
        let present: Vec<_> = keys.iter().filter(|key| self.get(key).is_some()).collect();
        if let Some(first) = present.first() {
            self.warn(
                first,
                format!(
                    "left out: {}",
                    crate::text::list(present.iter().map(|key| format!("`{key}`")), 20)
                ),
                why,
            );
        }
    }
}

impl Drop for Fields<'_, '_> {
    fn drop(&mut self) {
        let unasked: Vec<_> = self
            .at
            .keys()
            .filter(|key| !self.asked.borrow().contains(*key))
            .collect();
        self.leave_out(&unasked, "flow has no equivalent");
    }
}
