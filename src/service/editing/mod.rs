//! What an editor asks about the files that it has open: their mistakes, the names that may stand
//! at the cursor, and their outlines. Nothing here fetches or runs anything.
//!
//! Paths are those of [`real_path`](crate::loading::unsaved::real_path). Offsets count the bytes of
//! a text as flow reads it, with no byte order mark and with `\n` at the end of each line.

mod completion;
mod cursor;
mod linked_files;
mod names;
mod outline;
mod schema_names;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;

use super::Project;
use super::library::Library;
use super::project::FileKind;
use super::validation::check_file;
use crate::base::text_file::read_text_from;
use crate::loading::address::with_extension;
use crate::loading::diagnostic::Diagnostic;
use crate::loading::unsaved::{OpenText, Unsaved, real_path};
use crate::machine::Home;
pub use completion::Completion;
pub(super) use cursor::parse_without_bad_lines;
pub use outline::{Symbol, SymbolKind};

pub struct OpenFiles {
    home: Home,
    /// The folder in which the editor works. It is the project of files that are in no repository.
    working_dir: PathBuf,
    open: BTreeMap<PathBuf, OpenFile>,
    /// The last check of each open file of flow's, and of each workflow of their projects.
    checks: BTreeMap<PathBuf, Check>,
    /// The files that have changed since those checks.
    changed: BTreeSet<PathBuf>,
    /// Whether files may have come or gone since, so that all must be checked again.
    needs_every_check: bool,
}

struct OpenFile {
    text: OpenText,
    /// None for a prompt, and for a file that has nothing to do with flow.
    kind: Option<FileKind>,
}

struct Check {
    files_read: BTreeSet<PathBuf>,
    diagnostics: Vec<Diagnostic>,
}

pub struct Finding<'a> {
    /// The file whose check found the mistake.
    pub checked_file: &'a Path,
    pub diagnostic: &'a Diagnostic,
    /// Whether another workflow reads the same file and finds no such mistake. A fix for one may
    /// then break the other.
    pub is_only_for_some_readers: bool,
}

impl OpenFiles {
    pub fn new(home: Home, working_dir: &Path) -> Self {
        Self {
            home,
            working_dir: real_path(working_dir),
            open: BTreeMap::new(),
            checks: BTreeMap::new(),
            changed: BTreeSet::new(),
            needs_every_check: false,
        }
    }

    /// Opens a file, or gives an open one its new text.
    pub fn set_text(&mut self, path: &Path, text: &str) {
        let known_kind = self.open.get(path).map(|file| file.kind);
        // A file keeps its kind while it is open, since half-typed text may not show that.
        let kind = known_kind.flatten().or_else(|| {
            let project = self.project_of(path);
            project.kind_of(path, text)
        });
        self.needs_every_check |= known_kind != Some(kind);
        self.changed.insert(path.to_owned());
        let text = read_text_from(text.as_bytes()).map(Rc::from);
        self.open.insert(path.to_owned(), OpenFile { text, kind });
    }

    pub fn close(&mut self, path: &Path) {
        self.open.remove(path);
        self.needs_every_check = true;
    }

    /// Takes note that files were made, changed or removed on disk.
    pub fn note_change_on_disk(&mut self) {
        self.needs_every_check = true;
    }

    /// None for a file that is not open, or that flow would refuse to read.
    pub fn text(&self, path: &Path) -> Option<Rc<str>> {
        self.open.get(path)?.text.clone().ok()
    }

    /// Checks again each file that a change may have affected.
    pub async fn check(&mut self) {
        let changed = std::mem::take(&mut self.changed);
        let mut outdated = BTreeSet::new();
        if std::mem::take(&mut self.needs_every_check) {
            self.checks.clear();
            outdated = self.files_to_check();
        }
        for (path, check) in &self.checks {
            if !check.files_read.is_disjoint(&changed) {
                outdated.insert(path.clone());
            }
        }
        for path in outdated {
            let project = self.project_of(&path);
            let unsaved = Rc::new(Unsaved::new(self.texts()));
            let mut library = Library::without_fetching(&self.home, &project.root, unsaved.clone());
            let check = Check {
                diagnostics: check_file(&project, &path, &mut library).await.diagnostics,
                files_read: unsaved.take_asked_for(),
            };
            self.checks.insert(path, check);
        }
    }

    /// The diagnostics of the open files, and of the workflows that use one. A mistake that several
    /// checks have found is given once.
    pub fn diagnostics(&self) -> Vec<Finding<'_>> {
        let is_shown = |check: &Check| self.open.keys().any(|open| check.files_read.contains(open));
        let shown: Vec<_> = self
            .checks
            .iter()
            .filter(|(_, check)| is_shown(check))
            .collect();
        let mut by_mistake: IndexMap<_, Vec<(&Path, &Diagnostic)>> = IndexMap::new();
        for (path, check) in &shown {
            for diagnostic in &check.diagnostics {
                let place = diagnostic.place.as_ref();
                let file =
                    place.map_or_else(|| path.to_path_buf(), |it| real_path(&it.source.path));
                let mistake = (file, place.map(|it| it.span), &diagnostic.message);
                by_mistake
                    .entry(mistake)
                    .or_default()
                    .push((path, diagnostic));
            }
        }
        let mut findings = Vec::new();
        for ((file, ..), found) in by_mistake {
            let readers = shown
                .iter()
                .filter(|(_, check)| check.files_read.contains(&file));
            let (checked_file, diagnostic) = found[0];
            let is_found_in_its_own_check = found.iter().any(|(checked, _)| *checked == file);
            findings.push(Finding {
                checked_file,
                diagnostic,
                is_only_for_some_readers: !is_found_in_its_own_check
                    && found.len() < readers.count(),
            });
        }
        findings
    }

    /// The open files of flow's, and the workflows that may use any open file.
    fn files_to_check(&self) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::new();
        let mut searched_projects = HashSet::new();
        for (path, file) in &self.open {
            if file.kind.is_some() {
                files.insert(path.clone());
            }
            let project = self.project_of(path);
            if searched_projects.insert(project.root.clone()) {
                files.extend(project.all_workflows().iter().map(|it| real_path(it)));
            }
            let folders = path.ancestors().skip(1);
            for folder in folders.take_while(|folder| folder.starts_with(&project.root)) {
                files.extend(with_extension(&folder.join("flow")).map(|it| real_path(&it)));
            }
        }
        files
    }

    fn texts(&self) -> BTreeMap<PathBuf, OpenText> {
        let with_text = |(path, file): (&PathBuf, &OpenFile)| (path.clone(), file.text.clone());
        self.open.iter().map(with_text).collect()
    }

    fn project_of(&self, file: &Path) -> Project {
        let folder = file.parent().unwrap_or(file);
        let root = match Project::repository_around(folder) {
            Some(repository) => repository,
            None if folder.starts_with(&self.working_dir) => &self.working_dir,
            None => folder,
        };
        Project::at_root(root)
    }
}
