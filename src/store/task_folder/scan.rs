//! Reads `pending/` over and over, and parses only the files that have changed.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;

use super::file::{self, Contents};
use super::folder::{Folder, Stamp, StatusFolder};
use crate::base::paths::short_name;
use crate::base::text;
use crate::model::task::Task;

/// Scans `pending/`, and remembers what it found for the next scan.
#[derive(Default)]
pub struct Scanner {
    /// The files of the last scan, by name.
    files: HashMap<String, ParsedFile>,
}

struct ParsedFile {
    stamp: Option<Stamp>,
    /// The tasks in the file, or what is wrong with the file.
    contents: Result<Contents, String>,
}

/// What `pending/` holds.
#[derive(Default)]
pub struct Scan {
    /// The tasks by id, each with the name of its file. A task of a list does not have that yet.
    pub tasks: IndexMap<String, (Rc<Task>, String)>,
    /// Why each of the other files is skipped.
    pub skipped_files: Vec<String>,
}

impl Scanner {
    /// `objection` is given each task and the name of its file, and may return a reason to skip it.
    pub fn scan(
        &mut self,
        folder: &Folder,
        objection: impl Fn(&Task, &str) -> Option<String>,
    ) -> Scan {
        let mut last_scan = std::mem::take(&mut self.files);
        let mut scan = Scan::default();
        for (name, stamp) in folder.files(StatusFolder::Pending) {
            let path = folder.path(StatusFolder::Pending, &name);
            let parsed = match last_scan.remove(&name) {
                Some(unchanged) if unchanged.stamp == stamp => unchanged,
                _ => ParsedFile {
                    stamp,
                    contents: parse(&path),
                },
            };
            let mut tasks = Vec::new();
            match &parsed.contents {
                Ok(Contents::One(task)) => tasks.push((task.clone(), name.clone())),
                Ok(Contents::List(listed)) => {
                    let untaken = listed
                        .iter()
                        .filter(|(_, file)| !folder.holds_anywhere(file));
                    tasks.extend(untaken.cloned());
                }
                Err(mistakes) => scan.skipped_files.push(mistakes.clone()),
            }
            for (task, file) in tasks {
                let why_skipped = if scan.tasks.contains_key(&task.id) {
                    Some(id_is_taken(&task))
                } else {
                    objection(&task, &file)
                };
                if let Some(why) = why_skipped {
                    scan.skipped_files
                        .push(format!("{}: {why}", short_name(&path)));
                } else {
                    scan.tasks.insert(task.id.clone(), (task, file));
                }
            }
            self.files.insert(name, parsed);
        }
        if self.files.is_empty() && folder.are_subfolders_empty() {
            for path in folder.files_outside_subfolders() {
                let name = short_name(&path);
                scan.skipped_files
                    .push(format!("{name}: task files go in pending/"));
            }
        }
        scan
    }

    /// Whether the last scan found a list with a task that is to get this file.
    pub fn has_listed(&self, file: &str) -> bool {
        self.files.values().any(|parsed| match &parsed.contents {
            Ok(Contents::List(tasks)) => tasks.iter().any(|(_, name)| name == file),
            _ => false,
        })
    }
}

fn parse(path: &Path) -> Result<Contents, String> {
    file::read(path).map_err(|mistakes| text::list(mistakes.iter().map(ToString::to_string), 3))
}

/// The message for a task that is refused because another has its id.
pub fn id_is_taken(task: &Task) -> String {
    format!("another task has the id `{}`; rename one", task.id)
}
