//! Finds the project, and a workflow by its path, its name or its address.

use std::path::{Path, PathBuf};

use crate::compile::{Bindings, Plan};
use crate::error::{Error, OnPath, Result};
use crate::library::{Fetching, Library};
use crate::machine::Home;
use crate::workflow::address::is_address;
use crate::workflow::built_in;
use crate::workflow::files::{Files, read_text};
use crate::workflow::paths::{EXTENSIONS, with_extension};
use crate::{testing, text, ui};

const FOLDERS: [&str; 2] = ["workflows", ".flow/workflows"];

fn here() -> Result<PathBuf> {
    std::env::current_dir().on("read", Path::new("the current folder"))
}

/// The repository's root, or the current folder outside one. It runs no git, so that listing runs is quick.
pub fn project() -> Result<PathBuf> {
    let here = here()?;
    let is_root = |dir: &&Path| dir.join(".git").is_file() || dir.join(".git/HEAD").exists();
    Ok(here.ancestors().find(is_root).unwrap_or(&here).to_owned())
}

fn has_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known))
}

/// The project's own workflow of that name.
fn in_project(name: &Path) -> Option<PathBuf> {
    let project = project()
        .ok()
        .filter(|_| !name.to_string_lossy().contains('/'))?;
    FOLDERS
        .iter()
        .map(|folder| project.join(folder).join(name))
        .find_map(|stem| with_extension(&stem))
        .or_else(|| with_extension(name).filter(|file| may_go_by(file, name)))
}

/// A stray file, such as that of `flow run review --json > review.json`, does not hide a built-in.
fn may_go_by(file: &Path, name: &Path) -> bool {
    let is_a_runs_report = || read_text(file).is_ok_and(|text| text.contains("\"unpriced_calls\""));
    built_in::find(&name.to_string_lossy()).is_none() || (is_workflow(file) && !is_a_runs_report())
}

pub fn by_name(name: &str) -> Option<PathBuf> {
    in_project(name.as_ref()).or_else(|| built_in::find(name))
}

/// As [`workflow`], but a folder stands for the workflows and tests in it.
pub async fn workflows(written: Option<&str>, library: &mut Library) -> Result<Vec<PathBuf>> {
    // A name goes before a folder that happens to be called the same.
    let Some(dir) = written
        .map(Path::new)
        .filter(|path| path.is_dir() && in_project(path).is_none())
    else {
        return Ok(vec![workflow(written, library).await?]);
    };
    let mut files = files_below(dir);
    files.retain(|file| testing::subject_of(file).is_some() || is_workflow(file));
    if files.is_empty() {
        return Err(
            Error::usage(format!("there is no workflow in {}", dir.display()))
                .help("a workflow is a YAML or JSON file with `phases`"),
        );
    }
    Ok(files)
}

pub fn default_workflow() -> Option<PathBuf> {
    with_extension("flow".as_ref()).or_else(|| with_extension(&project().ok()?.join("flow")))
}

/// flow.yaml, and those in the project's folders of workflows.
pub fn project_workflows(project: &Path) -> Vec<PathBuf> {
    let named = FOLDERS
        .iter()
        .flat_map(|folder| files_below(&project.join(folder)))
        .filter(|file| is_workflow(file));
    let nearest = default_workflow().filter(|_| here().is_ok_and(|here| here != project));
    with_extension(&project.join("flow"))
        .into_iter()
        .chain(nearest)
        .chain(named)
        .collect()
}

pub async fn workflow(written: Option<&str>, library: &mut Library) -> Result<PathBuf> {
    let Some(written) = written else {
        return default_workflow().ok_or_else(|| {
            Error::usage("there is no flow.yaml here")
                .help("name a workflow, or write one with `flow init`; `flow demo` shows a small one at work")
        });
    };
    let path = Path::new(written);
    if is_address(written) && !path.exists() {
        return library.locate(written, &here()?).await;
    }
    if written.contains('/')
        || has_extension(path)
        || (path.exists() && !path.is_dir() && may_go_by(path, path))
    {
        return Ok(path.to_owned());
    }
    let own = project_workflows(&project()?);
    by_name(written).ok_or_else(|| {
        let names = own
            .iter()
            .filter_map(|file| file.file_stem()?.to_str())
            .chain(built_in::names().map(|name| name as &str));
        Error::usage(format!("there is no workflow called `{written}`"))
            .help(text::suggest(written, names))
    })
}

/// For a command that only describes a workflow. None, after showing them, if it has mistakes.
pub async fn plan(written: Option<&str>, fetching: Fetching) -> Result<Option<Plan>> {
    let mut library = Library::new(&Home::locate_or_scratch(), &project()?, fetching);
    let path = workflow(written, &mut library).await?;
    let (plan, diagnostics) = library
        .compile(&path, Bindings::default(), &mut Files::default())
        .await;
    ui::diagnostics::show(&diagnostics);
    Ok(plan)
}

/// The YAML and JSON files in and below a folder, by name, less those that git ignores or that are hidden.
pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    let is_shown = |entry: &ignore::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        name == ".flow" || !(name.starts_with('.') || name == "node_modules")
    };
    let walk = ignore::WalkBuilder::new(dir)
        .hidden(false)
        .parents(false)
        .filter_entry(is_shown)
        .sort_by_file_name(Ord::cmp)
        .build();
    walk.flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| has_extension(path) && path.is_file())
        .collect()
}

/// A guess that lets in a broken workflow, and leaves out the other files that projects have.
fn is_workflow(file: &Path) -> bool {
    let has_key = |text: &str, key: &str| {
        text.lines().any(|line| {
            line.trim_start_matches(['{', '\u{feff}'])
                .trim_start_matches([' ', '\t'])
                .trim_start_matches('"')
                .strip_prefix(key)
                .is_some_and(|rest| rest.trim_start_matches(['"', ' ']).starts_with(':'))
        })
    };
    let is_placed = file.file_stem().is_some_and(|stem| stem == "flow")
        || file.parent().is_some_and(|dir| dir.ends_with("workflows"));
    let text = read_text(file).unwrap_or_default();
    let is_other =
        testing::subject_of(file).is_some() || file.to_string_lossy().ends_with(".schema.json");
    !is_other
        && (has_key(&text, "phases")
            || text.contains(",\"phases\":")
            || (is_placed && !has_key(&text, "replies")))
}
