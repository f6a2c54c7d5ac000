//! Finds the files that a commit's instructions and settings bring in: through links, `@` imports
//! and lists of files.

use std::collections::{BTreeSet, VecDeque};
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use regex::Regex;

use super::agent_files::{self, fold_case};
use super::cli_settings;
use super::tree::{EntryKind, TreeListing};
use crate::base::error::{Error, Result};
use crate::base::paths::{below, tidy};

/// How many links are followed in one path. Linux has the same limit.
const MAX_LINKS: usize = 40;

/// Captures the word after an `@`, in which a backslash may escape a space.
static IMPORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\B@((?:\\ |[^\s\\`*#)\]])+)").expect("the pattern is valid"));

/// The paths that a CLI would load because other files lead to them. They need not exist in the
/// commit, since a change could add them. `files` and `folders` have their case folded.
#[derive(Default)]
pub struct ReferencedFiles {
    files: BTreeSet<String>,
    folders: BTreeSet<String>,
    globs: GlobSet,
}

/// A path that a CLI opens.
struct OpenedPath {
    path: String,
    /// Whether the CLI comes to it through an `@` import.
    is_imported: bool,
}

impl ReferencedFiles {
    pub async fn find(tree: &TreeListing<'_>) -> Result<Self> {
        let mut found = Self::default();
        found.globs = found.read_globs(tree).await?;
        let mut pending = Vec::new();
        for path in tree.paths() {
            if agent_files::configures_agent(path) || found.globs.is_match(path) {
                pending.push(OpenedPath {
                    path: path.to_owned(),
                    is_imported: false,
                });
            }
        }
        let mut scanned = BTreeSet::new();
        while let Some(opened) = pending.pop() {
            pending.extend(found.visit(tree, opened, &mut scanned).await?);
        }
        Ok(found)
    }

    /// Records where an opened path leads, and gives the paths that a CLI opens because of it.
    /// `scanned` holds the files that have been searched for imports.
    async fn visit(
        &mut self,
        tree: &TreeListing<'_>,
        opened: OpenedPath,
        scanned: &mut BTreeSet<String>,
    ) -> Result<Vec<OpenedPath>> {
        let OpenedPath { path, is_imported } = opened;
        let mut next = Vec::new();
        let Some(real_path) = self.follow_links(tree, &path).await? else {
            return Ok(next);
        };
        let can_import =
            is_imported || agent_files::can_import(&path) || self.globs.is_match(&path);
        match tree.kind(&real_path) {
            Some(EntryKind::File) if can_import && scanned.insert(real_path.clone()) => {
                let text = tree.read_text(&real_path).await?;
                // The CLIs differ on whether an import is relative to a link or to its target.
                for importer in [&path, &real_path] {
                    next.extend(imports(&text, importer));
                }
            }
            // A link to a folder brings in all that it holds. An import of one brings in nothing.
            None if !is_imported && self.folders.insert(fold_case(&real_path)) => {
                for file in tree.paths() {
                    if let Some(inner_path) = path_inside(file, &real_path) {
                        next.push(OpenedPath {
                            path: format!("{path}/{inner_path}"),
                            is_imported: false,
                        });
                    }
                }
            }
            _ => {}
        }
        Ok(next)
    }

    /// Whether a change at this path could change what is brought in.
    pub fn are_affected_by(&self, path: &str) -> bool {
        let folded = fold_case(path);
        let holds_path = |folder: &String| path_inside(&folded, folder).is_some();
        // A link or a submodule can take the place of a folder on the way to a file.
        let is_at_or_below_path =
            |file: &String| *file == folded || path_inside(file, &folded).is_some();
        self.globs.is_match(path)
            || self.folders.iter().any(holds_path)
            || self.files.iter().any(is_at_or_below_path)
    }

    /// The globs of the files that the commit's settings name as instructions.
    async fn read_globs(&mut self, tree: &TreeListing<'_>) -> Result<GlobSet> {
        let mut globs = Vec::new();
        for (path, kind) in cli_settings::FILES {
            let Some(real_path) = self.follow_links(tree, path).await? else {
                continue;
            };
            if tree.kind(&real_path) != Some(EntryKind::File) {
                continue;
            }
            let settings = tree.read_text(&real_path).await?;
            for written in cli_settings::instruction_globs(path, kind, &settings) {
                let Some(pattern) = below(&tidy(written.as_ref())) else {
                    continue;
                };
                let pattern = pattern.to_string_lossy();
                // A pattern may be a plain path, with links on the way that must be recorded.
                self.follow_links(tree, &pattern).await?;
                let glob = GlobBuilder::new(&pattern)
                    .literal_separator(true)
                    .case_insensitive(true)
                    .build();
                globs.extend(glob);
            }
        }
        GlobSet::new(globs)
            .map_err(|error| Error::caused_by("cannot match the files of instructions", error))
    }

    /// Finds where a path leads, and records that and each link on the way. Gives None if it leads
    /// to the root or out of the project.
    async fn follow_links(&mut self, tree: &TreeListing<'_>, path: &str) -> Result<Option<String>> {
        let mut remaining: VecDeque<String> = path.split('/').map(str::to_owned).collect();
        let mut resolved: Vec<String> = Vec::new();
        let mut links_followed = 0;
        while let Some(name) = remaining.pop_front() {
            match name.as_str() {
                "" | "." => continue,
                ".." => match resolved.pop() {
                    Some(_) => continue,
                    None => return Ok(None),
                },
                _ => resolved.push(name),
            }
            let path_so_far = resolved.join("/");
            if tree.kind(&path_so_far) != Some(EntryKind::Link) {
                continue;
            }
            self.files.insert(fold_case(&path_so_far));
            let target = tree.read_text(&path_so_far).await?;
            links_followed += 1;
            if target.starts_with('/') || links_followed > MAX_LINKS {
                return Ok(None);
            }
            resolved.pop();
            for name in target.rsplit('/') {
                remaining.push_front(name.to_owned());
            }
        }
        if resolved.is_empty() {
            return Ok(None);
        }
        let real_path = resolved.join("/");
        self.files.insert(fold_case(&real_path));
        Ok(Some(real_path))
    }
}

/// The part of `path` that is below `folder`. None if it is not in that folder.
fn path_inside<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder)?.strip_prefix('/')
}

/// The paths that the file at `importer` may mean by the words after its `@` signs.
fn imports(text: &str, importer: &str) -> Vec<OpenedPath> {
    let folder = importer.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let mut paths = Vec::new();
    for found in IMPORT.captures_iter(text) {
        let word = found[1].replace("\\ ", " ");
        // An absolute path, or one in the home folder, is not part of the change.
        if word.starts_with(['/', '~']) {
            continue;
        }
        let without_punctuation = word.trim_end_matches(['.', ',', ';', ':', '!', '?', '"', '\'']);
        for file in [word.as_str(), without_punctuation] {
            paths.push(OpenedPath {
                path: format!("{folder}/{file}"),
                is_imported: true,
            });
        }
    }
    paths
}
