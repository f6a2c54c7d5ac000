//! A project, and how its workflows are found by path, by name or by git address.

use std::path::{Path, PathBuf};

use super::editing::parse_without_bad_lines;
use super::library::Library;
use super::testing;
use crate::base::error::{Error, OnPath, Result};
use crate::base::text;
use crate::base::text_file::read_text;
use crate::loading::address::{EXTENSIONS, is_address, with_extension};
use crate::loading::built_in;
use crate::loading::node::At;

/// The folders, below the project's root, whose workflows can be run by name.
const WORKFLOW_FOLDERS: [&str; 2] = ["workflows", ".flow/workflows"];

/// The project file that `flow init` writes. It may also be saved as `.yml` or as JSON.
pub const PROJECT_FILE: &str = ".flow/project.yaml";

/// The kinds of file that `flow validate` checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Workflow,
    Tests,
    ProjectFile,
}

#[derive(Clone, Debug)]
pub struct Project {
    /// The root of the git repository, or the working folder if that is in no repository.
    pub root: PathBuf,
    /// The absolute path of the folder in which the user works.
    pub working_dir: PathBuf,
    /// The working folder as the caller gave it. Paths that the user wrote are joined to this.
    given_dir: PathBuf,
}

impl Project {
    /// The project that a folder is in. This runs no git, so that listing runs is quick.
    ///
    /// The empty path means this process's current folder. With it, messages repeat paths as the
    /// user wrote them.
    pub fn containing(dir: &Path) -> Result<Self> {
        let absolute = std::path::absolute(Path::new(".").join(dir));
        let absolute = absolute.on("read", Path::new("the current folder"))?;
        let working_dir: PathBuf = absolute.components().collect();
        let root = Self::repository_around(&working_dir);
        Ok(Self {
            root: root.unwrap_or(&working_dir).to_owned(),
            working_dir,
            given_dir: dir.to_owned(),
        })
    }

    /// The project at an absolute path, for a user who works in that very folder.
    pub fn at_root(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            working_dir: root.to_owned(),
            given_dir: root.to_owned(),
        }
    }

    /// The root of the git repository that a folder is in.
    pub fn repository_around(dir: &Path) -> Option<&Path> {
        let is_root = |dir: &&Path| dir.join(".git").is_file() || dir.join(".git/HEAD").exists();
        dir.ancestors().find(is_root)
    }

    /// The file or folder that the user means by a path.
    pub fn resolve(&self, written: impl AsRef<Path>) -> PathBuf {
        self.given_dir.join(written)
    }

    /// The flow.yaml in the working folder, or else the one at the root.
    pub fn default_workflow(&self) -> Option<PathBuf> {
        with_extension(&self.resolve("flow")).or_else(|| with_extension(&self.root.join("flow")))
    }

    /// The flow.yaml files of the root and the working folder, and all in the folders of workflows.
    pub fn all_workflows(&self) -> Vec<PathBuf> {
        let mut workflows = Vec::from_iter(with_extension(&self.root.join("flow")));
        if self.working_dir != self.root {
            workflows.extend(self.default_workflow());
        }
        for folder in WORKFLOW_FOLDERS {
            let files = files_below(&self.root.join(folder));
            workflows.extend(files.into_iter().filter(|file| looks_like_workflow(file)));
        }
        workflows
    }

    /// What a file with this text is. None for any other file, such as a prompt or another tool's
    /// YAML.
    pub fn kind_of(&self, file: &Path, text: &str) -> Option<FileKind> {
        if !has_workflow_extension(file) {
            return None;
        }
        if is_project_file(file) {
            return Some(FileKind::ProjectFile);
        }
        if let Some(subject) = testing::subject_of(file) {
            let has_workflow = with_extension(&subject).is_some_and(|it| looks_like_workflow(&it));
            let names_workflow = ["workflow", "tests"].map(|key| has_line_with_key(text, key));
            return (has_workflow || names_workflow == [true; 2]).then_some(FileKind::Tests);
        }
        let is_folder = |folder: &&str| file.parent() == Some(&self.root.join(folder));
        let is_in_workflow_folder = WORKFLOW_FOLDERS.iter().any(is_folder);
        let is_where_workflows_go =
            is_in_workflow_folder || file.file_stem() == Some("flow".as_ref());
        let is_workflow = is_text_of_workflow(file, text, is_in_workflow_folder)
            && (is_where_workflows_go || has_phase_with_action(file, text));
        is_workflow.then_some(FileKind::Workflow)
    }

    /// The workflow that the user means by a path, a name or a git address. With none, it is the
    /// default workflow.
    pub async fn find_workflow(
        &self,
        written: Option<&str>,
        library: &mut Library,
    ) -> Result<PathBuf> {
        let Some(written) = written else {
            let help = "name a workflow, or write one with `flow init`; \
                        `flow demo` shows a small one at work";
            let missing = || Error::usage("there is no flow.yaml here").help(help);
            return self.default_workflow().ok_or_else(missing);
        };
        if let Some(name) = written.strip_prefix(built_in::PREFIX) {
            return built_in::find(name).ok_or_else(|| unknown_built_in(name));
        }
        let path = self.resolve(written);
        if is_address(written) && !path.exists() {
            return library.locate(written, &self.working_dir).await;
        }
        let is_written_as_path = written.contains('/') || has_workflow_extension(&path);
        let is_file = path.exists() && !path.is_dir();
        if is_written_as_path || (is_file && may_take_name(&path, written)) {
            return Ok(path);
        }
        let named = self.own_workflow_named(written);
        named
            .or_else(|| built_in::find(written))
            .ok_or_else(|| self.unknown_name(written))
    }

    /// Like [`find_workflow`](Self::find_workflow), but a folder gives all the workflows and test
    /// files in it.
    pub async fn find_workflows(
        &self,
        written: Option<&str>,
        library: &mut Library,
    ) -> Result<Vec<PathBuf>> {
        // A workflow's name goes before a folder that happens to be called the same.
        let folder = written.filter(|written| {
            self.resolve(written).is_dir() && self.own_workflow_named(written).is_none()
        });
        let Some(folder) = folder else {
            return Ok(vec![self.find_workflow(written, library).await?]);
        };
        let mut files = files_below(&self.resolve(folder));
        files.retain(|file| {
            testing::subject_of(file).is_some()
                || is_project_file(file)
                || looks_like_workflow(file)
        });
        if files.is_empty() {
            return Err(Error::usage(format!("there is no workflow in {folder}"))
                .help("a workflow is a YAML or JSON file with `phases`"));
        }
        Ok(files)
    }

    /// Looks in the folders of workflows, and then in the working folder.
    fn own_workflow_named(&self, name: &str) -> Option<PathBuf> {
        if name.contains('/') {
            return None;
        }
        let in_workflow_folder = WORKFLOW_FOLDERS
            .iter()
            .find_map(|folder| with_extension(&self.root.join(folder).join(name)));
        in_workflow_folder.or_else(|| {
            with_extension(&self.resolve(name)).filter(|file| may_take_name(file, name))
        })
    }

    fn unknown_name(&self, written: &str) -> Error {
        let own_workflows = self.all_workflows();
        let own_names = own_workflows
            .iter()
            .filter_map(|file| file.file_stem()?.to_str());
        let names = own_names.chain(built_in::names().map(|name| name as &str));
        Error::usage(format!("there is no workflow called `{written}`"))
            .help(text::suggest(written, names))
    }
}

/// The project file of the project at `root`, if it has one.
pub fn find_project_file(root: &Path) -> Option<PathBuf> {
    with_extension(&root.join(PROJECT_FILE).with_extension(""))
}

/// Whether the file has the name and the folder of a project file.
pub fn is_project_file(file: &Path) -> bool {
    let absolute = std::path::absolute(file).unwrap_or_default();
    let without_extension = Path::new(PROJECT_FILE).with_extension("");
    absolute.with_extension("").ends_with(without_extension)
}

pub fn unknown_built_in(name: &str) -> Error {
    Error::usage(format!("there is no built-in workflow `{name}`"))
        .help(text::suggest(name, built_in::names()))
}

fn has_workflow_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known))
}

/// Whether `name` may mean this file. Only a real workflow can take a built-in's name.
///
/// Otherwise the file left by `flow run review --json > review.json` would hide the built-in
/// `review`.
fn may_take_name(file: &Path, name: &str) -> bool {
    if built_in::find(name).is_none() {
        return true;
    }
    let is_json_of_a_run = || read_text(file).is_ok_and(|text| text.contains("\"unpriced_calls\""));
    looks_like_workflow(file) && !is_json_of_a_run()
}

/// The YAML and JSON files in and below a folder, sorted by name. Hidden and git-ignored files are
/// left out.
pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    let is_searched = |entry: &ignore::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        name == ".flow" || !(name.starts_with('.') || name == "node_modules")
    };
    let walk = ignore::WalkBuilder::new(dir)
        .hidden(false)
        .parents(false)
        .filter_entry(is_searched)
        .sort_by_file_name(Ord::cmp)
        .build();
    walk.flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| has_workflow_extension(path) && path.is_file())
        .collect()
}

/// Tells workflows from a project's other YAML and JSON files.
///
/// It does not parse the file, because a workflow with a syntax error must be found so that the
/// error is reported.
fn looks_like_workflow(file: &Path) -> bool {
    let is_in_workflow_folder = file.parent().is_some_and(|dir| dir.ends_with("workflows"));
    let text = read_text(file).unwrap_or_default();
    is_text_of_workflow(file, &text, is_in_workflow_folder)
}

fn is_text_of_workflow(file: &Path, text: &str, is_in_workflow_folder: bool) -> bool {
    if testing::subject_of(file).is_some() || file.to_string_lossy().ends_with(".schema.json") {
        return false;
    }
    if has_line_with_key(text, "phases") || text.contains(",\"phases\":") {
        return true;
    }
    let is_where_workflows_go =
        is_in_workflow_folder || file.file_stem().is_some_and(|stem| stem == "flow");
    let is_mock_file = has_line_with_key(text, "replies");
    is_where_workflows_go && !is_mock_file
}

/// Other tools have a key `phases` too, but their phases have none of flow's actions.
fn has_phase_with_action(file: &Path, text: &str) -> bool {
    const ACTIONS: [&str; 8] = [
        "prompt",
        "prompt_file",
        "run",
        "review",
        "ask",
        "workers",
        "uses",
        "phases",
    ];
    let Some((source, root)) = parse_without_bad_lines(file, text.to_owned()) else {
        return false;
    };
    let has_action = |phase: At| phase.keys().any(|key| ACTIONS.contains(&key));
    let phases = At::root(&source, &root).get("phases");
    phases.is_some_and(|phases| phases.keys().any(|id| has_action(phases.key(id))))
}

/// Whether some line of YAML or JSON begins with `key:`.
fn has_line_with_key(text: &str, key: &str) -> bool {
    text.lines().any(|line| {
        let from_key = line
            .trim_start_matches(['{', '\u{feff}'])
            .trim_start_matches([' ', '\t'])
            .trim_start_matches('"');
        from_key
            .strip_prefix(key)
            .is_some_and(|rest| rest.trim_start_matches(['"', ' ']).starts_with(':'))
    })
}
