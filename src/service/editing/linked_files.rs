//! The files that a workflow, a test or a prompt names.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::OpenFiles;
use super::cursor::{Cursor, Reading};
use crate::language::compile::{CURSOR_WORD, Name, NameKind};
use crate::loading::address::is_address;
use crate::loading::built_in;
use crate::loading::files::Files;
use crate::loading::source::{Place, Source, Span};
use crate::service::testing::find_tested_workflow;

impl OpenFiles {
    /// The file whose name has the cursor, if it can be read.
    pub(super) async fn linked_file(&self, path: &Path, cursor: &Cursor) -> Option<Name> {
        let mut library = self.library_with(path, &cursor.text);
        let folder = path.parent()?;
        let target: PathBuf = match included_file(cursor) {
            Some(name) => folder.join(name),
            None => {
                self.open[path].kind?;
                let reading = cursor.readings(path).pop().filter(|it| !it.is_at_key)?;
                let written = reading.scalar.replace(CURSOR_WORD, cursor.word());
                match reading.parent_key() {
                    "uses" if is_address(&written) => {
                        library.locate(&written, folder).await.ok()?
                    }
                    "uses" | "prompt_file" | "persona" => folder.join(written),
                    "workflow" => {
                        let project = self.project_of(path);
                        let source = &reading.source;
                        let found =
                            find_tested_workflow(&project, source, Some(&written), &mut library);
                        found.await.ok()?
                    }
                    _ => return None,
                }
            }
        };
        let source = library.new_files().read(&target).ok()?;
        Some(name_of_file(&source.name, &source))
    }
}

/// The name in the `{{> ./file.md}}` that has the cursor.
fn included_file(cursor: &Cursor) -> Option<String> {
    let (_, before) = cursor.line_before().rsplit_once("{{")?;
    let (after, _) = cursor.line_after().split_once("}}")?;
    let inside = format!("{before}{}{after}", cursor.word());
    let name = inside.trim_start_matches(['~', ' ']).strip_prefix('>')?;
    Some(name.trim_matches(['~', ' ']).to_owned())
}

/// The built-in workflows, if the cursor is where one may be named.
pub fn built_ins(reading: &Reading) -> Vec<Name> {
    let is_at_name = reading.scalar.trim_start_matches(built_in::PREFIX) == CURSOR_WORD;
    if reading.parent_key() != "uses" || reading.is_at_key || !is_at_name {
        return Vec::new();
    }
    let with_text = |name| {
        let source = Files::default().read(&built_in::path(name)).ok()?;
        Some(name_of_file(name, &source))
    };
    built_in::names().filter_map(with_text).collect()
}

fn name_of_file(label: &str, source: &Rc<Source>) -> Name {
    Name {
        declared: Some(Place::new(source, Span::default())),
        ..Name::new(label, NameKind::File)
    }
}
