//! What a runner needs of a workflow: its harnesses, its setup, and the files beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, OnPath, Result};
use crate::git::{CommitId, Range, Repo};
use crate::harness::Registry;
use crate::runner::{Local, Setup};
use crate::workflow::config::Config;
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::document::Document;
use crate::workflow::paths::tidy;
use crate::workflow::source::Source;

const MOST_BYTES: u64 = 64 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Kit {
    /// One for each of the plan's workflow folders.
    pub folders: Vec<Folder>,
    /// Only those that a workflow defines or changes. The user's config never travels.
    harnesses: Vec<Definition>,
    pub setup: Option<Setup>,
    /// Only the names of the files of `workspace.copy`, so that those which a runner makes are not committed either.
    pub private: BTreeSet<String>,
    excludes: String,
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

fn files_below(path: &Path, skips_hidden: bool) -> Vec<PathBuf> {
    let walk = ignore::WalkBuilder::new(path)
        .standard_filters(false)
        .hidden(skips_hidden)
        .build()
        .flatten();
    walk.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .map(|entry| entry.into_path())
        .collect()
}

/// The files at a name, less those that are hidden, ignored, or reached through a link: that is where keys are kept.
async fn named_files(dir: &Path, name: &Path) -> Result<Vec<PathBuf>> {
    let path = tidy(&dir.join(name));
    let is_hidden = name
        .iter()
        .any(|part| part != "." && part != ".." && part.as_encoded_bytes().starts_with(b"."));
    let around = if path.is_dir() && !path.is_symlink() {
        &path
    } else {
        path.parent().unwrap_or(&path)
    };
    if is_hidden || !around.canonicalize().is_ok_and(|real| real == around) {
        return Ok(Vec::new());
    }
    let files = if around == path {
        files_below(&path, true)
    } else {
        Vec::from_iter(path.is_file().then(|| path.clone()))
    };
    let Some(repo) = Repo::discover(around).await? else {
        return Ok(files);
    };
    let files = files
        .iter()
        .filter_map(|file| Some(file.strip_prefix(&repo.root).ok()?.to_owned()))
        .collect();
    Ok(repo
        .unignored(files)
        .await?
        .iter()
        .map(|file| repo.root.join(file))
        .collect())
}

impl Kit {
    /// `named` are files, each with its workflow's folder, and `copied` is `workspace.copy`.
    pub async fn gather(
        local: &Local,
        repo: &Repo,
        named: &[(PathBuf, String)],
        copied: &[String],
    ) -> Result<Self> {
        let settings = &local.settings;
        let own = || {
            settings
                .harnesses
                .names()
                .zip(settings.harnesses.all())
                .filter(|(_, harness)| !harness.layers.is_empty())
        };
        let mut folders = Vec::new();
        for dir in &settings.workflow_dirs {
            let programs = own().filter_map(|(_, harness)| harness.program.strip_prefix(dir).ok());
            let named = named
                .iter()
                .filter(|(of, _)| of == dir)
                .map(|(_, name)| Path::new(name));
            folders.push(Folder::gather(local, repo, dir, programs.chain(named)).await?);
        }
        let place = |dir: &PathBuf| {
            settings
                .workflow_dirs
                .iter()
                .position(|known| known == dir)
                .unwrap_or_default()
        };
        let harnesses = own().map(|(name, harness)| Definition {
            names: (name.to_owned(), harness.name.clone()),
            layers: harness
                .layers
                .iter()
                .map(|layer| (place(&layer.dir), layer.written.clone()))
                .collect(),
        });
        let of_copied: String = copied.iter().map(|path| format!("\n/{path}")).collect();
        Ok(Self {
            folders,
            harnesses: harnesses.collect(),
            setup: settings.setup.clone(),
            private: settings.private.clone(),
            excludes: std::fs::read_to_string(repo.excludes()).unwrap_or_default()
                + &of_copied
                + "\n",
        })
    }

    /// Puts its files below `dir`, and gives the workflow folders.
    pub async fn unpack(&self, repo: &Repo, dir: &Path) -> Result<Vec<PathBuf>> {
        let (mut dirs, excludes) = (Vec::new(), repo.excludes());
        let made = excludes.parent().map_or(Ok(()), std::fs::create_dir_all);
        made.and_then(|()| {
            crate::machine::replace_file(&excludes, self.excludes.as_bytes(), false)
        })
        .on("write", &excludes)?;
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
        for Definition {
            names: (in_plan, name),
            layers,
        } in &self.harnesses
        {
            // What a layer extends may be in the engine's config alone. Its harness is then simply not installed.
            let (mut seen, diagnostics) = (own.clone(), &mut Diagnostics::default());
            for (dir, written) in layers
                .iter()
                .filter_map(|(place, written)| Some((dirs.get(*place)?, written)))
            {
                let text = json!({ "harnesses": written }).to_string();
                let source = Rc::new(Source {
                    name: String::new(),
                    path: dir.join("flow.json"),
                    text,
                });
                if let Some(layer) = Document::<Config>::load(source, diagnostics) {
                    seen.add_layer(
                        &layer.value.harnesses,
                        layer.at().key("harnesses"),
                        diagnostics,
                    );
                }
            }
            seen.get(name)
                .into_iter()
                .for_each(|harness| all.insert(in_plan, harness.clone()));
        }
        all
    }

    pub fn trees(&self) -> BTreeMap<String, CommitId> {
        self.folders
            .iter()
            .map(|folder| (format!("files-{}", folder.tree), folder.tree.clone()))
            .collect()
    }
}

impl Folder {
    /// In the project: the run's base, with the named files as they now are. Fetched: its whole repository.
    /// Anywhere else: the named files alone.
    async fn gather(
        local: &Local,
        repo: &Repo,
        dir: &Path,
        named: impl Iterator<Item = &Path>,
    ) -> Result<Self> {
        let settings = &local.settings;
        let dir = dir.canonicalize().unwrap_or_else(|_| tidy(dir));
        let source = Source {
            name: String::new(),
            path: dir.join("flow.yaml"),
            text: String::new(),
        };
        let is_in_project = dir.starts_with(&repo.root) && source.repository().is_none();
        let root = source.repository().unwrap_or(if is_in_project {
            &repo.root
        } else {
            "/".as_ref()
        });
        let mut files = BTreeSet::from_iter(
            source
                .repository()
                .into_iter()
                .flat_map(|root| files_below(root, false)),
        );
        for name in named.filter(|_| source.repository().is_none()) {
            files.extend(named_files(&dir, name).await?);
        }
        files.retain(|file| {
            !file
                .strip_prefix(&repo.root)
                .is_ok_and(|file| settings.private.contains(&*file.to_string_lossy()))
        });
        let files: Vec<_> = files
            .iter()
            .filter_map(|file| Some(file.strip_prefix(root).ok()?.to_owned()))
            .collect();
        let bytes: u64 = files
            .iter()
            .filter_map(|file| root.join(file).symlink_metadata().ok())
            .map(|file| file.len())
            .sum();
        if bytes > MOST_BYTES {
            return Err(Error::new(format!(
                "the files that {} needs are over the limit of 64 MiB",
                dir.display()
            ))
            .help("name fewer after $FLOW_WORKFLOW_DIR, or fetch them in `workspace.setup`"));
        }
        let base = settings.base.as_ref().filter(|_| is_in_project);
        let tree = repo.tree_with(base, root, &files).await?;
        let uncommitted = match base {
            Some(base) => {
                repo.changed(&Range {
                    from: base.clone(),
                    to: tree.clone(),
                })
                .await?
            }
            None => files
                .iter()
                .filter(|_| source.repository().is_none())
                .map(|file| root.join(file).display().to_string())
                .collect(),
        };
        if !uncommitted.is_empty() {
            let notice = format!(
                "runners get these as they are on disk: {}",
                crate::text::list(uncommitted, 8)
            );
            local.notices.borrow_mut().push(notice);
        }
        Ok(Self {
            tree,
            path: dir.strip_prefix(root).unwrap_or(&dir).to_owned(),
        })
    }
}
