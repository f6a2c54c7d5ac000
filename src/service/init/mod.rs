//! Writes a project's first files: the project file, and a workflow. It overwrites nothing.

mod project_file;
mod sandbox;
mod workflow_file;

use std::path::{Path, PathBuf};

use super::ecosystem::{Ecosystem, RootFiles};
use super::project::{PROJECT_FILE, find_project_file};
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::create_file;
use crate::base::paths::short_name;
use crate::base::text_file::read_text;
use crate::git::Repo;
use crate::language::workflow::actions;
use crate::language::workflow::project::ProjectFile;
use crate::loading::address::with_extension;
use crate::loading::schema;

/// Which workflow to write beside the project file.
pub enum FirstWorkflow<'a> {
    None,
    /// A small one, whose agents are these models, best first.
    Starter {
        models: &'a [String],
    },
    CopyOfBuiltIn(&'a str),
}

/// What was written.
pub struct InitReport {
    pub workflow: Option<PathBuf>,
    pub project_file: ProjectFileOutcome,
    /// The copies of schemas that were already there, and differ from this version's.
    pub outdated_schemas: Vec<SchemaCopy>,
}

pub enum ProjectFileOutcome {
    Written {
        file: PathBuf,
        /// What it was fitted to, if anything.
        ecosystem: Option<Ecosystem>,
        /// Why some of the project's manifests could not be used for that.
        manifest_errors: Vec<String>,
        /// The files under its `workspace.copy`.
        copied: Vec<&'static str>,
        /// Why it leaves the sandbox off. None if it turns it on.
        why_no_sandbox: Option<Box<Error>>,
    },
    AlreadyThere(PathBuf),
}

/// A copy of a schema, at which the first line of a file points editors.
#[derive(Clone, Copy)]
pub struct SchemaCopy {
    /// Its path below the project's root.
    pub file: &'static str,
    /// The word after `flow schema` that prints it.
    pub kind: &'static str,
    build: fn() -> serde_json::Value,
}

const WORKFLOW_SCHEMA: SchemaCopy = SchemaCopy {
    file: ".flow/workflow.schema.json",
    kind: "workflow",
    build: actions::schema_for_editors,
};

const PROJECT_SCHEMA: SchemaCopy = SchemaCopy {
    file: ".flow/project.schema.json",
    kind: "project",
    build: schema::of::<ProjectFile>,
};

pub async fn init(root: &Path, workflow: FirstWorkflow<'_>) -> Result<InitReport> {
    let existing_project_file = find_project_file(root);
    let workflow_text = match workflow {
        FirstWorkflow::None => None,
        FirstWorkflow::Starter { models } => Some(workflow_file::starter(models)),
        FirstWorkflow::CopyOfBuiltIn(name) => Some(workflow_file::copy_of_built_in(name)?),
    };
    let mut schemas = Vec::new();
    let mut workflow = None;
    if let Some(text) = workflow_text {
        refuse_second_workflow(root, existing_project_file.is_some())?;
        workflow = Some(write_new(root.join("flow.yaml"), &text)?);
        schemas.push(WORKFLOW_SCHEMA);
    }
    let project_file = match existing_project_file {
        Some(file) if workflow.is_none() => return Err(already_there(&file)),
        Some(file) => ProjectFileOutcome::AlreadyThere(file),
        None => {
            schemas.push(PROJECT_SCHEMA);
            write_project_file(root).await?
        }
    };
    let mut outdated_schemas = Vec::new();
    for schema in schemas {
        if !write_schema(root, schema)? {
            outdated_schemas.push(schema);
        }
    }
    Ok(InitReport {
        workflow,
        project_file,
        outdated_schemas,
    })
}

fn refuse_second_workflow(root: &Path, has_project_file: bool) -> Result<()> {
    let Some(existing) = with_extension(&root.join("flow")) else {
        return Ok(());
    };
    let error = already_there(&existing);
    if has_project_file {
        return Err(error);
    }
    Err(error.help(format!(
        "flow overwrites nothing; `flow init --project` writes only {PROJECT_FILE}"
    )))
}

async fn write_project_file(root: &Path) -> Result<ProjectFileOutcome> {
    let repo = Repo::discover(root).await?;
    let files = RootFiles::of_project(root, repo.as_ref()).await?;
    let ecosystem = Ecosystem::of_project(&files);
    let fits_sandbox = sandbox::check_fits(ecosystem.as_ref(), repo.as_ref()).await;
    let text = project_file::text(ecosystem.as_ref(), &files, fits_sandbox.is_ok())?;
    Ok(ProjectFileOutcome::Written {
        file: write_new(root.join(PROJECT_FILE), &text)?,
        ecosystem,
        manifest_errors: files.manifest_errors(),
        copied: project_file::files_to_copy(&files),
        why_no_sandbox: fits_sandbox.err().map(Box::new),
    })
}

fn write_new(path: PathBuf, text: &str) -> Result<PathBuf> {
    if !create_file(&path, text.as_bytes()).on("write", &path)? {
        return Err(already_there(&path));
    }
    Ok(path)
}

/// Returns whether the file now holds this version's schema.
fn write_schema(root: &Path, schema: SchemaCopy) -> Result<bool> {
    let path = root.join(schema.file);
    let text = format!("{:#}\n", (schema.build)());
    let is_new = create_file(&path, text.as_bytes()).on("write", &path)?;
    Ok(is_new || read_text(&path).ok() == Some(text))
}

fn already_there(file: &Path) -> Error {
    Error::usage(format!("{} is already there", short_name(file)))
        .help("flow overwrites nothing: rename or remove it first")
}

/// A list on one line of YAML, such as `[a, "*b"]`.
fn yaml_list(items: &[impl AsRef<str>]) -> String {
    let items: Vec<_> = items.iter().map(|item| yaml_word(item.as_ref())).collect();
    format!("[{}]", items.join(", "))
}

/// Puts a word in quotes if YAML would otherwise not read it as text inside a list.
fn yaml_word(word: &str) -> String {
    if word.starts_with('*') || word.contains([',', '[', ']', '{', '}', ' ', '#', '?']) {
        serde_json::Value::from(word).to_string()
    } else {
        word.to_owned()
    }
}
