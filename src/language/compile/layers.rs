//! Chooses between the workflow and the project file, where both can give a setting.
//!
//! The choice is made key by key. A user's workflow takes precedence over the project file, and
//! that takes precedence over a built-in workflow.

use crate::language::workflow::agent::Agent;
use crate::language::workflow::guard::Guard;
use crate::language::workflow::land::Land;
use crate::language::workflow::project::ProjectFile;
use crate::language::workflow::root::{Budget, Concurrency, Isolation, Workflow, Workspace};
use crate::loading::built_in;
use crate::loading::document::Document;
use crate::loading::forms::{Env, Named, Strings};
use crate::loading::node::At;

/// The settings that one file gives.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    /// The cursor at the root of the file.
    pub root: At<'a>,
    pub is_project_file: bool,
    pub workspace: &'a Workspace,
    pub guard: Option<&'a Guard>,
    pub secrets: &'a Strings,
    pub land: Option<&'a Land>,
    pub env: Option<&'a Env>,
    pub agents: &'a Named<Agent>,
    pub budget: &'a Budget,
    pub concurrency: &'a Concurrency,
}

impl<'a> Layer<'a> {
    fn of_workflow(document: &'a Document<Workflow>) -> Self {
        let workflow = &document.value;
        Self {
            root: document.at(),
            is_project_file: false,
            workspace: &workflow.workspace,
            guard: workflow.guard.as_ref(),
            secrets: &workflow.secrets,
            land: workflow.land.as_ref(),
            env: workflow.env.as_ref(),
            agents: &workflow.agents,
            budget: &workflow.budget,
            concurrency: &workflow.concurrency,
        }
    }

    fn of_project_file(document: &'a Document<ProjectFile>) -> Self {
        let project = &document.value;
        Self {
            root: document.at(),
            is_project_file: true,
            workspace: &project.workspace,
            guard: project.guard.as_ref(),
            secrets: &project.secrets,
            land: project.land.as_ref(),
            env: project.env.as_ref(),
            agents: &project.agents,
            budget: &project.budget,
            concurrency: &project.concurrency,
        }
    }

    /// The keys that the file gives under a top-level key, each with the cursor at its value.
    pub fn entries(self, section: &str) -> Vec<(&'a str, At<'a>)> {
        let Some(at) = self.root.get(section) else {
            return Vec::new();
        };
        if section == "land" && matches!(self.land, Some(Land::Via(_))) {
            return vec![("via", at)];
        }
        at.keys().map(|key| (key, at.key(key))).collect()
    }
}

/// The files that give settings, with the one that takes precedence first.
#[derive(Clone)]
pub struct Layers<'a>(Vec<Layer<'a>>);

impl<'a> Layers<'a> {
    pub fn new(
        workflow: &'a Document<Workflow>,
        project_file: Option<&'a Document<ProjectFile>>,
    ) -> Self {
        let mut layers = vec![Layer::of_workflow(workflow)];
        layers.extend(project_file.map(Layer::of_project_file));
        if built_in::text(&workflow.at().source.path).is_some() {
            layers.reverse();
        }
        Self(layers)
    }

    pub fn without_project_file(mut self) -> Self {
        self.0.retain(|layer| !layer.is_project_file);
        self
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Layer<'a>> {
        self.0.iter().copied()
    }

    /// The file whose `<section>.<key>` counts, and the cursor at that value. None if no file has
    /// the key.
    pub fn find(&self, section: &str, key: &str) -> Option<(Layer<'a>, At<'a>)> {
        self.iter().find_map(|layer| {
            let mut entries = layer.entries(section).into_iter();
            let (_, at) = entries.find(|(written, _)| *written == key)?;
            Some((layer, at))
        })
    }

    /// Without isolation there are no worktrees to keep.
    pub fn keep_warm(&self) -> u32 {
        match self.find("workspace", "keep_warm") {
            Some((layer, _)) if self.isolation() == Isolation::Worktree => {
                layer.workspace.keep_warm
            }
            _ => 0,
        }
    }

    pub fn isolation(&self) -> Isolation {
        match self.find("workspace", "isolation") {
            Some((layer, _)) => layer.workspace.isolation,
            None => Isolation::default(),
        }
    }
}
