//! What a runner needs of a workflow: its harnesses, its setup, and the files beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::write_with_folder;
use crate::base::error::{Error, OnPath, Result};
use crate::base::paths::tidy;
use crate::base::text;
use crate::exec::{Local, Setup};
use crate::git::Repo;
use crate::harness::{Harness, Registry};
use crate::language::workflow::config::Config;
use crate::loading::diagnostic::Diagnostics;
use crate::loading::document::Document;
use crate::loading::source::Source;
use crate::model::{Range, SandboxSettings, SecretSources, TreeId, Treeish};

/// The limit on the files that are sent for one workflow folder.
const MAX_FOLDER_BYTES: u64 = 64 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct WorkflowBundle {
    /// One for each of the plan's workflow folders.
    folders: Vec<Folder>,
    /// The harnesses that a workflow defines or changes. The user's config is never sent.
    harnesses: Vec<BundledHarness>,
    pub setup: Option<Setup>,
    /// The value of `workspace.path`.
    #[serde(default)]
    pub path: Vec<String>,
    /// The names of the secrets, whose values a runner finds in its own environment.
    #[serde(default)]
    pub secrets: SecretSources,
    /// The names of the files of `workspace.copy`, without their contents. A runner that creates
    /// such a file does not commit it either.
    #[serde(rename = "private")]
    pub copied_files: BTreeSet<String>,
    /// The run's sandbox.
    pub sandbox: Option<SandboxSettings>,
    /// The contents of the repository's file of excludes.
    excludes: String,
}

/// A workflow's folder.
#[derive(Clone, Serialize, Deserialize)]
struct Folder {
    /// A tree that holds the files which the workflow needs.
    tree: TreeId,
    /// The folder's path within the tree.
    path: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
struct BundledHarness {
    /// Its name in the plan's models, and its name in its own workflow.
    names: (String, String),
    /// The `harnesses` of each workflow that it depends on, after the index of that one's folder.
    layers: Vec<(usize, Value)>,
}

impl WorkflowBundle {
    /// `named_files` are those that the workflows name, each with its workflow's folder.
    /// `copied_paths` is `workspace.copy`.
    pub async fn gather(
        local: &Local,
        repo: &Repo,
        named_files: &[(PathBuf, String)],
        copied_paths: &[String],
    ) -> Result<Self> {
        let settings = &local.settings;
        let registry = &settings.harnesses;
        let mut harnesses = Vec::new();
        let mut programs = Vec::new();
        for (name, harness) in registry.names().zip(registry.all()) {
            if !harness.layers.is_empty() {
                harnesses.push(BundledHarness::new(name, harness, &settings.workflow_dirs));
                programs.push(&harness.program);
            }
        }
        let mut folders = Vec::new();
        for dir in &settings.workflow_dirs {
            let mut names = Vec::new();
            for program in &programs {
                names.extend(program.strip_prefix(dir).ok());
            }
            for (workflow_dir, name) in named_files {
                if workflow_dir == dir {
                    names.push(Path::new(name));
                }
            }
            folders.push(Folder::gather(local, repo, dir, &names).await?);
        }
        let mut excludes = std::fs::read_to_string(repo.excludes()).unwrap_or_default();
        for path in copied_paths {
            excludes += &format!("\n/{path}");
        }
        excludes.push('\n');
        Ok(Self {
            folders,
            harnesses,
            setup: settings.setup.clone(),
            path: settings.search_paths.programs.clone(),
            secrets: SecretSources {
                env_files: Vec::new(),
                ..settings.secrets.clone()
            },
            copied_files: settings.copied_files.clone(),
            sandbox: settings.sandbox.settings.clone(),
            excludes,
        })
    }

    /// Drops all that the workflows say about the sandbox, in favour of a runner's own.
    pub fn replace_sandbox(&mut self, required: SandboxSettings) {
        self.sandbox = Some(required);
        let layers = self.harnesses.iter_mut().flat_map(|it| &mut it.layers);
        for definitions in layers.filter_map(|(_, written)| written.as_object_mut()) {
            for definition in definitions.values_mut().filter_map(Value::as_object_mut) {
                definition.remove("sandbox");
            }
        }
    }

    /// Writes the bundle's files below `dir`, and returns the path of each workflow folder.
    pub async fn unpack(&self, repo: &Repo, dir: &Path) -> Result<Vec<PathBuf>> {
        let excludes = repo.excludes();
        write_with_folder(&excludes, self.excludes.as_bytes(), false).on("write", &excludes)?;
        let mut workflow_dirs = Vec::new();
        for Folder { tree, path } in &self.folders {
            let root = dir.join(tree.revision());
            if !root.exists() {
                repo.unpack(tree, &root).await?;
            }
            let workflow_dir = root.join(path);
            // The folder must exist even with no files, as a script may go through it to `../`.
            let _ = std::fs::create_dir_all(&workflow_dir);
            workflow_dirs.push(workflow_dir.components().collect());
        }
        Ok(workflow_dirs)
    }

    /// The runner's own harnesses, with those of the workflows laid over them.
    pub fn harnesses(&self, own: &Registry, workflow_dirs: &[PathBuf]) -> Registry {
        let mut registry = own.clone();
        for bundled in &self.harnesses {
            let (name_in_plan, name_in_workflow) = &bundled.names;
            let layered = bundled.apply_layers(own, workflow_dirs);
            if let Some(harness) = layered.get(name_in_workflow) {
                registry.insert(name_in_plan, harness.clone());
            }
        }
        registry
    }

    /// The trees of the bundle's files, by their names in a request's commit.
    pub fn trees(&self) -> BTreeMap<String, TreeId> {
        self.folders
            .iter()
            .map(|folder| (format!("files-{}", folder.tree), folder.tree.clone()))
            .collect()
    }
}

impl BundledHarness {
    fn new(name_in_plan: &str, harness: &Harness, workflow_dirs: &[PathBuf]) -> Self {
        let mut layers = Vec::new();
        for layer in &harness.layers {
            let index = workflow_dirs.iter().position(|dir| *dir == layer.dir);
            layers.push((index.unwrap_or_default(), layer.written.clone()));
        }
        Self {
            names: (name_in_plan.to_owned(), harness.name.clone()),
            layers,
        }
    }

    fn apply_layers(&self, own: &Registry, workflow_dirs: &[PathBuf]) -> Registry {
        let mut registry = own.clone();
        // Problems are ignored. A layer may extend a harness that only the engine's config has, and
        // the layer's harness then simply counts as not installed.
        let ignored = &mut Diagnostics::default();
        for (index, written) in &self.layers {
            let Some(dir) = workflow_dirs.get(*index) else {
                continue;
            };
            let source = Rc::new(Source {
                name: String::new(),
                path: dir.join("flow.json"),
                text: json!({ "harnesses": written }).to_string(),
            });
            if let Some(layer) = Document::<Config>::load(source, ignored) {
                let at = layer.at().key("harnesses");
                registry.add_workflows_layer(&layer.value.harnesses, at, ignored);
            }
        }
        registry
    }
}

impl Folder {
    /// Makes the tree for a workflow's folder. What it holds depends on where the workflow is:
    ///
    /// - In the project: the run's base, with the named files as they now are on disk.
    /// - In a repository that flow fetched: that whole repository.
    /// - Anywhere else: the named files alone.
    async fn gather(local: &Local, repo: &Repo, dir: &Path, names: &[&Path]) -> Result<Self> {
        let settings = &local.settings;
        let dir = dir.canonicalize().unwrap_or_else(|_| tidy(dir));
        let source = Source {
            name: String::new(),
            path: dir.join("flow.yaml"),
            text: String::new(),
        };
        let fetched_root = source.repository();
        let (root, base) = match fetched_root {
            Some(root) => (root, None),
            None if dir.starts_with(&repo.root) => (repo.root.as_path(), settings.base.as_ref()),
            None => (Path::new("/"), None),
        };
        let mut paths = BTreeSet::new();
        if let Some(root) = fetched_root {
            paths.extend(files_below(root, Hidden::Include));
        } else {
            for name in names {
                paths.extend(sendable_files(&dir, name).await?);
            }
        }
        let is_private = |path: &Path| {
            path.strip_prefix(&repo.root)
                .is_ok_and(|path| settings.copied_files.contains(&*path.to_string_lossy()))
        };
        paths.retain(|path| !is_private(path));
        let files = relative_to(root, &paths);
        check_size(&dir, root, &files)?;
        let tree = repo.tree_with(base, root, &files).await?;
        let uncommitted = match base {
            Some(base) => repo.changed(&Range::between(base, &tree)).await?,
            None if fetched_root.is_some() => Vec::new(),
            None => files
                .iter()
                .map(|file| root.join(file).display().to_string())
                .collect(),
        };
        if !uncommitted.is_empty() {
            let list = text::list(uncommitted, 8);
            local.queue_notice(format!("runners get these as they are on disk: {list}"));
        }
        Ok(Self {
            tree,
            path: dir.strip_prefix(root).unwrap_or(&dir).to_owned(),
        })
    }
}

/// Fails if the files that the workflow in `dir` needs are too large. They are relative to `root`.
fn check_size(dir: &Path, root: &Path, files: &[PathBuf]) -> Result<()> {
    let bytes: u64 = files
        .iter()
        .filter_map(|file| root.join(file).symlink_metadata().ok())
        .map(|metadata| metadata.len())
        .sum();
    if bytes <= MAX_FOLDER_BYTES {
        return Ok(());
    }
    let dir = dir.display();
    let message = format!("the files that {dir} needs are over the limit of 64 MiB");
    Err(Error::new(message)
        .help("name fewer after $FLOW_WORKFLOW_DIR, or fetch them in `workspace.setup`"))
}

/// Those of the paths that are below `root`, relative to it.
fn relative_to<'a>(root: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    paths
        .into_iter()
        .filter_map(|path| path.strip_prefix(root).ok())
        .map(Path::to_owned)
        .collect()
}

/// What to do with files and folders whose names begin with a dot.
#[derive(PartialEq)]
enum Hidden {
    Include,
    Skip,
}

fn files_below(path: &Path, hidden: Hidden) -> Vec<PathBuf> {
    ignore::WalkBuilder::new(path)
        .standard_filters(false)
        .hidden(hidden == Hidden::Skip)
        .build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .map(|entry| entry.into_path())
        .collect()
}

/// The files at or below a name in `dir`. Those that are hidden, ignored by git, or reached through
/// a linked folder are left out, since that is where secrets are kept.
async fn sendable_files(dir: &Path, name: &Path) -> Result<Vec<PathBuf>> {
    let path = tidy(&dir.join(name));
    let is_hidden = name
        .iter()
        .any(|part| part != "." && part != ".." && part.as_encoded_bytes().starts_with(b"."));
    let folder = if path.is_dir() && !path.is_symlink() {
        &path
    } else {
        path.parent().unwrap_or(&path)
    };
    let is_real_folder = folder.canonicalize().is_ok_and(|real| real == folder);
    if is_hidden || !is_real_folder {
        return Ok(Vec::new());
    }
    let files = if folder == path {
        files_below(&path, Hidden::Skip)
    } else if path.is_file() {
        vec![path.clone()]
    } else {
        Vec::new()
    };
    let Some(repo) = Repo::discover(folder).await? else {
        return Ok(files);
    };
    let unignored = repo.unignored(relative_to(&repo.root, &files)).await?;
    Ok(unignored.iter().map(|file| repo.root.join(file)).collect())
}
