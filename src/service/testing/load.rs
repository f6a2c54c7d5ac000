//! Finds files of tests, and reads each together with the workflow that it tests.

use std::path::{Path, PathBuf};

use super::{Suite, subject_of};
use crate::base::error::{Error, Result};
use crate::language::compile;
use crate::loading::address::{is_address, with_extension};
use crate::loading::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::loading::document::Document;
use crate::loading::files::Files;
use crate::loading::source::Source;
use crate::loading::syntax;
use crate::service::compiled_run::{has_errors, mockable_phases};
use crate::service::library::Library;
use crate::service::{Project, files_below};

/// A file of tests, in which there is no error, and none in its workflow.
pub struct LoadedSuite {
    pub suite: Suite,
    pub workflow: PathBuf,
}

/// The test files among `paths`, and below those that are folders. With no paths, it searches the
/// whole project.
pub fn find_test_files(project: &Project, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = paths.iter().map(|path| project.resolve(path)).collect();
    if paths.is_empty() {
        paths.push(project.root.clone());
    }
    let is_named_as_tests = |file: &PathBuf| subject_of(file).is_some();
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            files.extend(files_below(&path).into_iter().filter(is_named_as_tests));
        } else if !is_named_as_tests(&path) && has_phases(&path) {
            let message = format!("{} is a workflow, not a file of tests", path.display());
            return Err(Error::usage(message).help(format!(
                "its tests go in {}: `flow docs testing` shows one",
                path.with_extension("test.yaml").display()
            )));
        } else {
            files.push(path);
        }
    }
    Ok(files)
}

fn has_phases(file: &Path) -> bool {
    let Ok(source) = Files::default().read(file) else {
        return false;
    };
    let root = syntax::parse(&source, &mut Diagnostics::default());
    root.is_some_and(|root| root.to_json().get("phases").is_some())
}

/// Gives the diagnostics of the file and of its workflow. It gives the tests too, unless one of
/// those is an error.
pub async fn load_suite(
    project: &Project,
    file: &Path,
    library: &mut Library,
) -> (Option<LoadedSuite>, Vec<Diagnostic>) {
    let mut own_diagnostics = Diagnostics::default();
    let source = compile::read(file, &mut library.new_files(), &mut own_diagnostics);
    let document = source.and_then(|source| Document::<Suite>::load(source, &mut own_diagnostics));
    let Some(document) = document else {
        return (None, own_diagnostics.into_sorted());
    };
    let at = document.at();
    let written = document.value.workflow.as_deref();
    let workflow = match find_tested_workflow(project, at.source, written, library).await {
        Ok(workflow) => Some(workflow),
        Err(error) => {
            let place = at.get("workflow").unwrap_or(at.key("tests")).place();
            let diagnostic = own_diagnostics.error(Code::UnreadableFile, place, error.message);
            diagnostic.help = error.help;
            None
        }
    };
    let mut diagnostics = Vec::new();
    let mut phases = Vec::new();
    if let Some(workflow) = &workflow {
        let (plan, found) = library.compile_with_project_file(workflow, None).await;
        diagnostics = found;
        phases = plan.as_ref().map(mockable_phases).unwrap_or_default();
    }
    for (index, case) in document.value.tests.iter().enumerate() {
        case.check(at.key("tests").item(index), &phases, &mut own_diagnostics);
    }
    diagnostics.extend(own_diagnostics.into_sorted());
    let Some(workflow) = workflow.filter(|_| !has_errors(&diagnostics)) else {
        return (None, diagnostics);
    };
    let suite = document.value;
    (Some(LoadedSuite { suite, workflow }), diagnostics)
}

/// The workflow that the file's `workflow` key names, or else the one that is named like the file.
pub async fn find_tested_workflow(
    project: &Project,
    source: &Source,
    written: Option<&str>,
    library: &mut Library,
) -> Result<PathBuf> {
    match written {
        Some(address) if is_address(address) => library.locate(address, source.dir()).await,
        Some(path) if path.contains(['/', '.']) => Ok(source.dir().join(path)),
        Some(name) => project.find_workflow(Some(name), library).await,
        None => {
            let workflow = subject_of(&source.path).and_then(|stem| with_extension(&stem));
            workflow.ok_or_else(|| {
                Error::usage("there is no workflow named like this file")
                    .help("name one with `workflow`")
            })
        }
    }
}
