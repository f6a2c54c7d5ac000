//! Takes a mistake out of a parsed document, so that the rest of the document can be checked.

use super::node::{Kind, Map, Node};

/// A key to drop from a document, or to rename.
pub struct Repair {
    /// The keys and indexes that lead from the root to the mistake.
    pub path: Vec<String>,
    /// The key that was probably meant.
    pub rename_to: Option<String>,
}

/// The error of a repair that has no key to drop, because the mistake is the whole document.
pub struct Unrepairable;

impl Repair {
    pub fn drop_key(path: Vec<String>) -> Self {
        Self {
            path,
            rename_to: None,
        }
    }

    /// Renames or drops the innermost key on the path. So a mistake in an item of a list drops the
    /// key that holds the whole list.
    pub fn apply(mut self, root: &mut Node) -> Result<(), Unrepairable> {
        while let Some(key) = self.path.pop() {
            let Some(parent) = root.descendant_mut(&self.path) else {
                // An earlier repair has dropped a key that held this one.
                return Ok(());
            };
            if let Kind::Map(map) = &mut parent.kind {
                rename_or_drop(map, key, self.rename_to);
                return Ok(());
            }
        }
        Err(Unrepairable)
    }
}

fn rename_or_drop(map: &mut Map, key: String, rename_to: Option<String>) {
    if let Some(entry) = map.entries.shift_remove(&key)
        && let Some(new_key) = rename_to
        && !map.entries.contains_key(&new_key)
    {
        map.entries.insert(new_key, entry);
    } else {
        map.dropped.push(key);
    }
}
