//! The names that may stand at the cursor. Completion lists them, and hover and "go to definition"
//! pick the one that is written there.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use super::cursor::{Cursor, Reading};
use super::{OpenFiles, linked_files, schema_names};
use crate::language::compile::{Bindings, CURSOR_WORD, Inspection, Name};
use crate::loading::source::{Place, Source, Span};
use crate::loading::unsaved::{Unsaved, real_path};
use crate::service::library::Library;
use crate::service::project::{FileKind, find_project_file};
use crate::service::testing::find_tested_workflow;
use crate::service::validation::workflow_for_project_file;
use crate::template::half_typed::finish_template;

#[derive(Default)]
pub(super) struct Candidates {
    pub names: Vec<Name>,
    pub is_in_expression: bool,
}

impl OpenFiles {
    /// What the word at the cursor names, and where that word is.
    pub async fn meaning(&self, path: &Path, offset: usize) -> Option<(Name, Span)> {
        let cursor = Cursor::new(self.text(path)?, offset);
        let names = self.candidates(path, &cursor).await.names;
        let mut name = match names.into_iter().find(|name| name.label == cursor.word()) {
            Some(name) => name,
            None => self.linked_file(path, &cursor).await?,
        };
        if let Some(place) = &mut name.declared
            && real_path(&place.source.path) == path
        {
            *place = in_original_text(place, &cursor);
        }
        Some((name, cursor.word))
    }

    pub(super) async fn candidates(&self, path: &Path, cursor: &Cursor) -> Candidates {
        let mut candidates = Candidates::default();
        let mut inspections = Vec::new();
        match self.open[path].kind {
            None => inspections = self.inspect_prompt(path, cursor).await,
            Some(kind) => {
                for reading in cursor.readings(path) {
                    let from_schema = schema_names::names(kind, &reading);
                    if from_schema.is_empty() {
                        inspections.extend(self.inspect_reading(kind, &reading).await);
                    }
                    candidates.names.extend(from_schema);
                    candidates.names.extend(linked_files::built_ins(&reading));
                }
            }
        }
        for inspection in inspections {
            candidates.names.extend(inspection.names);
            candidates.is_in_expression |= inspection.is_in_expression;
        }
        // Of two names with the same label, the first is the one that the compiler would find.
        let mut seen = HashSet::from([CURSOR_WORD.to_owned()]);
        candidates.names.retain(|it| seen.insert(it.label.clone()));
        candidates
    }

    /// A prompt has a meaning only in a workflow, so this compiles each one that reads it.
    async fn inspect_prompt(&self, path: &Path, cursor: &Cursor) -> Vec<Inspection> {
        let Some(text) = finish_template(&format!("{}{CURSOR_WORD}", cursor.before())) else {
            return Vec::new();
        };
        let mut inspections = Vec::new();
        for (reader, check) in &self.checks {
            let kind = self.open.get(reader).and_then(|file| file.kind);
            if check.files_read.contains(path) && kind != Some(FileKind::Tests) {
                let workflow = match kind {
                    Some(FileKind::ProjectFile) => &workflow_for_project_file(),
                    _ => reader,
                };
                inspections.push(inspect(workflow, &mut self.library_with(path, &text)).await);
            }
        }
        inspections
    }

    async fn inspect_reading(&self, kind: FileKind, reading: &Reading) -> Option<Inspection> {
        let Source { path, text, .. } = &*reading.source;
        let mut library = self.library_with(path, text);
        match kind {
            FileKind::Workflow => Some(inspect(path, &mut library).await),
            FileKind::ProjectFile => {
                Some(inspect(&workflow_for_project_file(), &mut library).await)
            }
            FileKind::Tests => {
                let project = self.project_of(path);
                let written = reading.root().get("workflow").map(|at| at.spelling());
                let workflow = find_tested_workflow(
                    &project,
                    &reading.source,
                    written.as_deref(),
                    &mut library,
                );
                let inspection = inspect(&workflow.await.ok()?, &mut library).await;
                let mut of_test = Inspection::default();
                of_test.names = names_in_test(reading, inspection);
                Some(of_test)
            }
        }
    }

    /// A library that reads the open files, with another text for one of them.
    pub(super) fn library_with(&self, path: &Path, text: &str) -> Library {
        let mut texts = self.texts();
        texts.insert(path.to_owned(), Ok(text.into()));
        let project = self.project_of(path);
        Library::without_fetching(&self.home, &project.root, Rc::new(Unsaved::new(texts)))
    }
}

async fn inspect(workflow: &Path, library: &mut Library) -> Inspection {
    let inspection = RefCell::default();
    let project_file = find_project_file(library.project());
    let bindings = Bindings {
        project_file: project_file.as_deref(),
        inspection: Some(&inspection),
        ..Bindings::default()
    };
    let mut files = library.new_files();
    library.compile(workflow, bindings, &mut files).await;
    inspection.into_inner()
}

/// The inputs or the phases of the tested workflow, where a test names one.
fn names_in_test(reading: &Reading, workflow: Inspection) -> Vec<Name> {
    match (reading.is_at_key, reading.parent_key()) {
        (true, "inputs") => return workflow.inputs,
        (true, "phases" | "answers") | (false, "phase" | "during") => {}
        _ => return Vec::new(),
    }
    let before_cursor = reading.scalar.split(CURSOR_WORD).next().unwrap_or_default();
    // A part such as `each[2]` is an item or a pass, and no phase.
    let is_phase = |part: &&str| !part.is_empty() && !part.contains('[');
    let enclosing_ids: Vec<&str> = before_cursor.split('/').filter(is_phase).collect();
    let phases = workflow.phases.into_iter();
    let inside = phases.filter(|(enclosing, _)| *enclosing == enclosing_ids);
    inside.map(|(_, name)| name).collect()
}

/// The place in the editor's text, for a place in the text that was mended around the cursor.
fn in_original_text(place: &Place, cursor: &Cursor) -> Place {
    let original = Rc::new(Source {
        name: place.source.name.clone(),
        path: place.source.path.clone(),
        text: cursor.text.to_string(),
    });
    let start = cursor.original_offset(&place.source.text, place.span.start);
    Place::new(
        &original,
        Span {
            start,
            ..place.span
        },
    )
}
