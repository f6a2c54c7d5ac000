//! Checks one workflow, file of tests or project file. Every front end that validates calls this.

use std::path::{Path, PathBuf};

use super::library::Library;
use super::project::is_project_file;
use super::{Project, testing};
use crate::base::text;
use crate::loading::built_in;
use crate::loading::diagnostic::Diagnostic;

pub struct CheckedFile {
    /// What a valid file holds, such as `3 phases` or `1 test`. None if it has errors.
    pub contents: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
}

pub async fn check_file(project: &Project, path: &Path, library: &mut Library) -> CheckedFile {
    if testing::subject_of(path).is_some() {
        let (loaded, diagnostics) = testing::load_suite(project, path, library).await;
        return CheckedFile {
            contents: loaded.map(|loaded| text::count(loaded.suite.tests.len(), "test")),
            diagnostics,
        };
    }
    if is_project_file(path) {
        let (plan, diagnostics) = library
            .compile_with_project_file(&workflow_for_project_file(), Some(path))
            .await;
        return CheckedFile {
            contents: plan.map(|_| "the project's settings".to_owned()),
            diagnostics,
        };
    }
    let (plan, diagnostics) = library.compile_without_inputs(path).await;
    CheckedFile {
        contents: plan.map(|plan| text::count(plan.graph.all_phases().len(), "phase")),
        diagnostics,
    }
}

/// The workflow with which a project file is checked, since its templates and agents have a meaning
/// only in one.
pub(super) fn workflow_for_project_file() -> PathBuf {
    built_in::path("task")
}
