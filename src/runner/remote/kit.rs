//! What a runner needs of a workflow: its harnesses, its setup, and the files beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::git::{CommitId, Repo};
use crate::harness::Registry;
use crate::runner::{LocalSettings, Setup};
use crate::workflow::config::Config;
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::document::Document;
use crate::workflow::source::{Source, tidy};

const MOST_BYTES: u64 = 64 << 20;

static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"FLOW_WORKFLOW_DIR\}?\\?"?/([^\s"'`;|&<>()$,*\]}\\]+)"#).expect("the pattern is valid")
});

#[derive(Clone, Serialize, Deserialize)]
pub struct Kit {
    /// One for each of the plan's workflow folders.
    pub folders: Vec<Folder>,
    /// Only those that a workflow defines or changes. The user's config never travels.
    harnesses: Vec<Definition>,
    pub setup: Option<Setup>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Folder {
    pub tree: CommitId,
    /// Within the tree.
    path: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
struct Definition {
    /// As the plan's models name it, and as its workflow does.
    names: (String, String),
    /// Each with its folder's place in the list.
    layers: Vec<(usize, Value)>,
}

/// The files that are named after `$FLOW_WORKFLOW_DIR` in a workflow's texts.
pub fn named_in<'a>(texts: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    texts
        .flat_map(|text| NAMED.captures_iter(text))
        .map(|found| found[1].trim_end_matches(['.', ':']).to_owned())
        .collect()
}

/// Hidden files are left out, since that is where keys are kept.
fn files_at(dir: &Path, name: &Path) -> Vec<PathBuf> {
    let path = tidy(&dir.join(name));
    let is_hidden = name.iter().any(|part| part != "." && part != ".." && part.as_encoded_bytes().starts_with(b"."));
    let walk = ignore::WalkBuilder::new(path).standard_filters(false).hidden(true).build().flatten();
    walk.filter(|entry| !is_hidden && entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .map(|entry| entry.into_path())
        .collect()
}

impl Kit {
    pub async fn gather(settings: &LocalSettings, repo: &Repo, named: &BTreeSet<String>) -> Result<Self> {
        let own = || {
            settings.harnesses.names().zip(settings.harnesses.all()).filter(|(_, harness)| !harness.layers.is_empty())
        };
        let mut folders = Vec::new();
        for dir in &settings.workflow_dirs {
            let programs = own().filter_map(|(_, harness)| harness.program.strip_prefix(dir).ok());
            folders.push(Folder::gather(settings, repo, dir, programs.chain(named.iter().map(Path::new))).await?);
        }
        let place = |dir: &PathBuf| settings.workflow_dirs.iter().position(|known| known == dir).unwrap_or_default();
        let harnesses = own().map(|(name, harness)| Definition {
            names: (name.to_owned(), harness.name.clone()),
            layers: harness.layers.iter().map(|layer| (place(&layer.dir), layer.written.clone())).collect(),
        });
        Ok(Self { folders, harnesses: harnesses.collect(), setup: settings.setup.clone() })
    }

    /// Puts its files below `dir`, and gives the workflow folders.
    pub async fn unpack(&self, repo: &Repo, dir: &Path) -> Result<Vec<PathBuf>> {
        let mut dirs = Vec::new();
        for Folder { tree, path } in &self.folders {
            let root = dir.join(tree.as_str());
            if !root.exists() {
                repo.unpack(tree, &root).await?;
            }
            dirs.push(root.join(path).components().collect());
            // A script may go through it to `../`.
            let _ = std::fs::create_dir_all(root.join(path));
        }
        Ok(dirs)
    }

    /// The runner's own harnesses, with the workflow's over them.
    pub fn harnesses(&self, own: &Registry, dirs: &[PathBuf]) -> Registry {
        let mut all = own.clone();
        for Definition { names: (in_plan, name), layers } in &self.harnesses {
            // What a layer extends may be in the engine's config alone. Its harness is then simply not installed.
            let (mut seen, diagnostics) = (own.clone(), &mut Diagnostics::default());
            for (dir, written) in layers.iter().filter_map(|(place, written)| Some((dirs.get(*place)?, written))) {
                let text = json!({ "harnesses": written }).to_string();
                let source = Rc::new(Source { name: String::new(), path: dir.join("flow.json"), text });
                if let Some(layer) = Document::<Config>::load(source, diagnostics) {
                    seen.add_layer(&layer.value.harnesses, layer.at().key("harnesses"), diagnostics);
                }
            }
            seen.get(name).into_iter().for_each(|harness| all.insert(in_plan, harness.clone()));
        }
        all
    }

    pub fn trees(&self) -> BTreeMap<String, CommitId> {
        self.folders.iter().map(|folder| (format!("files-{}", folder.tree), folder.tree.clone())).collect()
    }
}

impl Folder {
    /// In the project: the run's base, with the named files as they now are. Fetched: its whole repository.
    /// Anywhere else: the named files alone.
    async fn gather(
        settings: &LocalSettings,
        repo: &Repo,
        dir: &Path,
        named: impl Iterator<Item = &Path>,
    ) -> Result<Self> {
        let dir = dir.canonicalize().unwrap_or_else(|_| tidy(dir));
        let source = Source { name: String::new(), path: dir.join("flow.yaml"), text: String::new() };
        let is_in_project = dir.starts_with(&repo.root) && source.repository().is_none();
        let (root, files): (&Path, BTreeSet<_>) = match source.repository() {
            Some(root) => (root, files_at(root, "".as_ref()).into_iter().chain(files_at(&dir, "".as_ref())).collect()),
            None if is_in_project => (&repo.root, named.flat_map(|name| files_at(&dir, name)).collect()),
            None => ("/".as_ref(), named.flat_map(|name| files_at(&dir, name)).collect()),
        };
        // A name must not lead to the project's private files from outside, or through a link to a folder.
        let is_direct =
            |file: &PathBuf| file.parent().is_some_and(|dir| dir.canonicalize().is_ok_and(|real| real == dir));
        let files = files.into_iter().filter(|file| {
            is_direct(file) && (is_in_project || source.repository().is_some() || !file.starts_with(&repo.root))
        });
        let mut files: Vec<_> = files.filter_map(|file| Some(file.strip_prefix(root).ok()?.to_owned())).collect();
        if is_in_project {
            files.retain(|file| !settings.private.contains(&*file.to_string_lossy()));
            files = repo.unignored(files).await?;
        }
        let bytes: u64 =
            files.iter().filter_map(|file| root.join(file).symlink_metadata().ok()).map(|file| file.len()).sum();
        if bytes > MOST_BYTES {
            return Err(Error::new(format!("the files that {} needs are over the limit of 64 MiB", dir.display()))
                .help("name fewer after $FLOW_WORKFLOW_DIR, or fetch them in `workspace.setup`"));
        }
        let tree = repo.tree_with(settings.base.as_ref().filter(|_| is_in_project), root, &files).await?;
        Ok(Self { tree, path: dir.strip_prefix(root).unwrap_or(&dir).to_owned() })
    }
}
