//! The workflows that a front end may start by name: the project's own, and the built-in ones.

use indexmap::IndexMap;

use super::WorkflowChoice;
use crate::base::error::{Error, Result};
use crate::base::text;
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
