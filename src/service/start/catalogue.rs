//! The workflows that a front end may start by name: the project's own, and the built-in ones.

use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexMap;

use super::WorkflowChoice;
use crate::base::error::{Error, Result};
use crate::base::paths::is_inside;
use crate::base::text;
use crate::loading::address::is_address;
use crate::loading::built_in;
use crate::service::library::{Fetching, Library};
use crate::service::{RunError, Service};
use crate::view::pages::{StartForm, start_form};

impl Service {
    /// A workflow of the project is named by its path from the project's root.
    pub fn catalogue(&self) -> IndexMap<String, WorkflowChoice> {
        let mut workflows = IndexMap::new();
        for file in self.project.all_workflows() {
            let file = self.project.working_dir.join(file);
            let name = file.strip_prefix(&self.project.root).unwrap_or(&file);
            let choice = WorkflowChoice::Written(file.to_string_lossy().into_owned());
            workflows.insert(name.to_string_lossy().into_owned(), choice);
        }
        for name in built_in::names() {
            let choice = WorkflowChoice::BuiltIn(name);
            workflows.insert(format!("{}{name}", built_in::PREFIX), choice);
        }
        workflows
    }

    /// Refuses any other path, and any git address.
    pub fn choose_from_catalogue(&self, name: &str) -> Result<WorkflowChoice> {
        let workflows = self.catalogue();
        workflows.get(name).cloned().ok_or_else(|| {
            let help = text::suggest(name, workflows.keys().map(String::as_str));
            Error::usage(format!("this project has no workflow `{name}`")).help(help)
        })
    }

    /// The workflow that another agent means by a name or a path. It must be a built-in one, or a
    /// file inside the project.
    pub async fn find_own_workflow(&self, written: &str) -> Result<PathBuf> {
        let project = &self.project;
        let refusal = || {
            let message =
                format!("`{written}` is not a built-in workflow or a file inside the project");
            Error::usage(message).help(format!("the project is {}", project.root.display()))
        };
        if is_address(written) {
            return Err(refusal());
        }
        let mut library = self.library_without_fetching();
        let path = project.find_workflow(Some(written), &mut library).await?;
        let is_built_in = built_in::text(&path).is_some();
        if !is_built_in && !is_inside(&path, &project.root) {
            return Err(refusal());
        }
        Ok(path)
    }

    pub fn library_without_fetching(&self) -> Library {
        Library::without_fetching(&self.home, &self.project.root, Rc::default())
    }

    pub async fn start_form(&self, name: &str) -> Result<StartForm, RunError> {
        let mut library = Library::new(&self.home, &self.project.root, Fetching::default());
        let path = self
            .path_of(&self.choose_from_catalogue(name)?, &mut library)
            .await?;
        match library.compile_without_inputs(&path).await {
            (Some(plan), _) => Ok(start_form(&plan)),
            (None, diagnostics) => Err(RunError::Mistakes(diagnostics)),
        }
    }
}
