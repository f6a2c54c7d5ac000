//! Finds ignored links: symbolic links that stand in the place of an ignored folder.
//!
//! With `node_modules/` in `.gitignore`, git does not ignore a link called `node_modules`, since a
//! link is no folder. Merging that link would replace the user's real folder, so flow ignores it.

use std::collections::BTreeSet;
use std::fs;

use super::Worktree;
use crate::base::error::{OnPath, Result};
use crate::git::command::nul_terminated;
use crate::git::index::ScratchIndex;

/// A file in the git folder that lists the ignored links, each with a NUL after it.
const IGNORED_LINKS_FILE: &str = "flow-ignored-links";
/// What is added to a link's path to ask whether a file in a folder there would be ignored.
const FILE_INSIDE: &str = "/any-file";

impl Worktree<'_> {
    /// Those of `paths` that are ignored links. They are remembered, so that a reset keeps them.
    pub(super) async fn find_ignored_links(&self, paths: &[String]) -> Result<BTreeSet<String>> {
        let links: Vec<&String> = paths.iter().filter(|path| self.is_link(path)).collect();
        if links.is_empty() {
            return Ok(BTreeSet::new());
        }
        let mut found = self.ignored_if_folders(&links).await?;
        // Where a pattern names the link itself, git has already decided, or the agent has with
        // `git add --force`.
        for path in self.named_by_a_pattern(&found).await? {
            found.remove(&path);
        }
        let mut known = self.known_ignored_links();
        if !found.is_subset(&known) {
            known.extend(found.iter().cloned());
            fs::write(self.admin.join(IGNORED_LINKS_FILE), nul_terminated(&known))
                .on("write in", &self.admin)?;
        }
        Ok(found)
    }

    /// The ignored links that have been found here so far, and are still links.
    pub(super) fn known_ignored_links(&self) -> BTreeSet<String> {
        let listed = fs::read_to_string(self.admin.join(IGNORED_LINKS_FILE)).unwrap_or_default();
        listed
            .split_terminator('\0')
            .filter(|path| self.is_link(path))
            .map(str::to_owned)
            .collect()
    }

    fn is_link(&self, path: &str) -> bool {
        self.path.join(path).is_symlink()
    }

    /// Those of `links` whose files git would ignore if they were folders.
    async fn ignored_if_folders(&self, links: &[&String]) -> Result<BTreeSet<String>> {
        // git will not match a path beyond a link on disk, but it does match an entry of an index.
        let any_id = self.repo.empty_tree().await?;
        let entries = links
            .iter()
            .map(|path| format!("100644 {any_id}\t{path}{FILE_INSIDE}"));
        let index = ScratchIndex::empty()?;
        let git = || self.git().with_scratch_index(&index.file());
        git()
            .args(["update-index", "-z", "--index-info"])
            .input(nul_terminated(entries))
            .run()
            .await?;
        let ignored_files = git()
            .args(["ls-files", "--cached", "--ignored"])
            .args(["--exclude-standard", "-z"])
            .records()
            .await?;
        let ignored_links = ignored_files
            .iter()
            .filter_map(|file| file.strip_suffix(FILE_INSIDE));
        Ok(ignored_links.map(str::to_owned).collect())
    }

    /// Those of `paths` that a pattern matches, whether to ignore them or, with `!`, not to.
    async fn named_by_a_pattern(&self, paths: &BTreeSet<String>) -> Result<Vec<String>> {
        let output = self
            .git()
            .args(["check-ignore", "--verbose", "--no-index", "-z", "--stdin"])
            .input(nul_terminated(paths.iter().map(|path| format!("./{path}"))))
            .run_allowing(&[0, 1])
            .await?;
        let records: Vec<String> = output.records().collect();
        let (matches, _) = records.as_chunks();
        Ok(matches
            .iter()
            .map(|[_source, _line, _pattern, path]| path.trim_start_matches("./").to_owned())
            .collect())
    }
}
