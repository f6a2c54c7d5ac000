//! Notices changes to what worktrees share with the user's checkout besides commits: the config,
//! the hooks and the stash. A call that changes these changes them for the user too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::Repo;
use crate::base::error::Result;

/// The shared files besides the config and the hooks: what messages call each, and its path in the
/// git folder.
const OTHER_FILES: [(&str, &str); 3] = [
    ("`info/exclude`", "info/exclude"),
    ("`info/attributes`", "info/attributes"),
    ("the stash", "logs/refs/stash"),
];

/// The contents of a repository's shared files at one moment.
#[derive(Clone, PartialEq)]
pub struct SharedSettings {
    config: Vec<u8>,
    /// The contents of the hooks and the other files, by what messages call each.
    files: BTreeMap<String, Vec<u8>>,
}

impl Repo {
    /// Reads the shared files as they are now. It runs no git.
    pub fn shared_settings(&self) -> io::Result<SharedSettings> {
        let mut files = BTreeMap::new();
        for (name, path) in OTHER_FILES {
            files.insert(name.to_owned(), contents(&self.common_dir.join(path))?);
        }
        let hooks = self.common_dir.join("hooks");
        if hooks.is_dir() {
            for hook in hooks.read_dir()? {
                let path = hook?.path();
                // A file with an extension, such as `pre-push.sample`, is no hook that git runs.
                if path.extension().is_none() {
                    let name = path.file_name().unwrap_or_default().display();
                    files.insert(format!("the hook `{name}`"), contents(&path)?);
                }
            }
        }
        Ok(SharedSettings {
            config: fs::read(self.common_dir.join("config"))?,
            files,
        })
    }

    /// Names each file and setting that differs. It never gives a value, which may be a secret.
    /// `worktrees` is the folder that holds flow's worktrees.
    pub async fn describe_changes(
        &self,
        before: &SharedSettings,
        after: &SharedSettings,
        worktrees: &Path,
    ) -> Result<Vec<String>> {
        let worktrees = worktrees.to_string_lossy();
        let mut changes = BTreeSet::new();
        for name in before.files.keys().chain(after.files.keys()) {
            let new_contents = after.files.get(name);
            if before.files.get(name) != new_contents {
                let new_text = String::from_utf8_lossy(new_contents.map_or(&[], Vec::as_slice));
                changes.insert(describe_change(name, &new_text, &worktrees));
            }
        }
        let old_config = self.parse_config(&before.config).await?;
        let new_config = self.parse_config(&after.config).await?;
        for key in old_config.keys().chain(new_config.keys()) {
            let new_value = new_config.get(key);
            if old_config.get(key) != new_value {
                let name = format!("the setting `{key}`");
                let new_text = new_value.map_or("", String::as_str);
                changes.insert(describe_change(&name, new_text, &worktrees));
            }
        }
        Ok(changes.into_iter().collect())
    }

    /// Each key in the text of a config file, with all of its values, one to a line.
    async fn parse_config(&self, config: &[u8]) -> Result<BTreeMap<String, String>> {
        let list = self.git().args(["config", "--file", "-", "--list", "-z"]);
        let mut settings = BTreeMap::<String, String>::new();
        for record in list.input(config).records().await? {
            let (key, value) = record.split_once('\n').unwrap_or((&record, ""));
            let values = settings.entry(key.to_owned()).or_default();
            values.push_str(value);
            values.push('\n');
        }
        Ok(settings)
    }
}

fn describe_change(name: &str, new_text: &str, worktrees: &str) -> String {
    if new_text.contains(worktrees) {
        format!("{name}, which names one of flow's worktrees and will break when that is removed")
    } else {
        name.to_owned()
    }
}

/// A file's contents. A link reads as the path that it leads to, and a missing file as empty.
fn contents(path: &Path) -> io::Result<Vec<u8>> {
    if let Ok(target) = fs::read_link(path) {
        return Ok(target.into_os_string().into_encoded_bytes());
    }
    match fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => {
            Ok(Vec::new())
        }
        read => read,
    }
}
