//! Reads the list of changed files that a diff prints under `--raw -z`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::command::Git;
use crate::base::error::Result;

const ABSENT_MODE: &str = "000000";
const FILE_MODES: [&str; 2] = ["100644", "100755"];
const LINK_MODE: &str = "120000";
pub const SUBMODULE_MODE: &str = "160000";

/// A path at which the two sides of a diff differ.
pub struct Change {
    /// The path from the top of the repository, exactly as git has it, even if it is not UTF-8.
    pub path: PathBuf,
    /// What was at the path. None if the change adds it.
    pub old: Option<Entry>,
    /// What is at the path after the change. None if the change removes it.
    pub new: Option<Entry>,
}

/// What a tree or an index holds at one path.
pub struct Entry {
    pub mode: String,
    /// The id of the contents: a blob, or the commit of a submodule.
    pub id: String,
}

impl Entry {
    pub(super) fn parse(mode: &str, id: &str) -> Option<Self> {
        (mode != ABSENT_MODE).then(|| Self {
            mode: mode.to_owned(),
            id: id.to_owned(),
        })
    }

    pub fn is_plain_file(&self) -> bool {
        FILE_MODES.contains(&self.mode.as_str())
    }

    pub fn is_link(&self) -> bool {
        self.mode == LINK_MODE
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE_MODE
    }
}

impl Change {
    /// Reads a pair of records. The header is `:<old mode> <new mode> <old id> <new id> <status>`.
    fn parse(header: &[u8], path: &[u8]) -> Option<Self> {
        let header = str::from_utf8(header).ok()?.trim_start_matches(':');
        let fields: Vec<&str> = header.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _status] = fields[..] else {
            return None;
        };
        Some(Self {
            path: OsStr::from_bytes(path).into(),
            old: Entry::parse(old_mode, old_id),
            new: Entry::parse(new_mode, new_id),
        })
    }

    /// The path as text, with whatever is not UTF-8 replaced.
    pub fn path_text(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    /// Whether the path holds a symbolic link after the change.
    pub fn is_now_link(&self) -> bool {
        self.new.as_ref().is_some_and(Entry::is_link)
    }

    /// Whether the path holds a submodule after the change.
    pub fn is_now_submodule(&self) -> bool {
        self.new.as_ref().is_some_and(Entry::is_submodule)
    }
}

impl Git {
    /// Runs a diff that has `--raw -z` and does not look for renames.
    pub async fn changes(self) -> Result<Vec<Change>> {
        let output = self.run().await?;
        let records: Vec<&[u8]> = output.raw_records().collect();
        let (pairs, _) = records.as_chunks();
        let changes = pairs
            .iter()
            .filter_map(|[header, path]| Change::parse(header, path));
        Ok(changes.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_added_link_has_no_old_entry() {
        let change = Change::parse(b":000000 120000 0000 abcd A", b"node_modules").unwrap();
        assert!(change.old.is_none());
        assert!(change.is_now_link());
    }

    #[test]
    fn a_path_that_is_not_utf8_stays_exact() {
        let change = Change::parse(b":100644 000000 abcd 0000 D", b"caf\xe9").unwrap();
        assert_eq!(change.path.as_os_str().as_bytes(), b"caf\xe9");
        assert!(change.new.is_none());
    }
}
