//! Finds out whether Python, run in a worktree, would import the user's checkout instead.
//!
//! It would where a virtualenv has an editable install of the checkout, or where PYTHONPATH names a
//! folder of it. A check would then test the user's files, and pass whatever an agent broke.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

/// The file that marks the root of a virtualenv.
const VIRTUALENV_MARKER: &str = "pyvenv.cfg";

/// An entry of the table in which setuptools lists a flat project's packages: `'name': '/path'`.
static MAPPED_PACKAGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"'(\w+)': '(/[^']*)'").expect("the pattern is valid"));

/// The ways by which Python reaches the user's checkout from anywhere.
#[derive(Default)]
pub struct CheckoutImports {
    /// The folders that it imports from, relative to the checkout. With the same folders of a
    /// worktree on PYTHONPATH, it finds the worktree's modules first.
    pub folders: BTreeSet<PathBuf>,
    /// An environment that has an editable install of the checkout.
    pub environment: Option<PathBuf>,
    /// Whether one of those installs uses an import hook, which PYTHONPATH may not override.
    pub has_import_hook: bool,
}

/// What an installer records of a package that it took from a folder, in `direct_url.json`.
#[derive(Deserialize)]
struct InstalledFrom {
    url: String,
    dir_info: FolderInfo,
}

#[derive(Deserialize)]
struct FolderInfo {
    #[serde(default)]
    editable: bool,
}

impl CheckoutImports {
    /// Looks at PYTHONPATH, at the environments on PATH, and at those among `copied_files`.
    pub fn find(checkout: &Path, copied_files: &BTreeSet<String>) -> Self {
        let checkout = &checkout.canonicalize().unwrap_or(checkout.to_owned());
        let mut imports = Self::default();
        let python_path = folders_in_variable("PYTHONPATH").into_iter();
        let in_checkout = python_path.filter_map(|dir| relative_to(checkout, &dir));
        imports.folders.extend(in_checkout);

        let mut environments = copied_virtualenvs(checkout, copied_files);
        let path = folders_in_variable("PATH");
        environments.extend(path.iter().filter_map(|bin| Some(bin.parent()?.to_owned())));
        for environment in environments {
            for site in site_packages(&environment) {
                imports.add_installs(checkout, &environment, &site);
            }
        }
        imports
    }

    fn add_installs(&mut self, checkout: &Path, environment: &Path, site: &Path) {
        let entries = entries_of(site);
        let folders: Vec<PathBuf> = entries
            .iter()
            .flat_map(|entry| import_folders(entry))
            // A virtualenv that lies in the checkout may also name folders of its own.
            .filter(|folder| !folder.starts_with(site))
            .filter_map(|folder| relative_to(checkout, &folder))
            .collect();
        let projects = entries.iter().filter_map(|entry| editable_project(entry));
        for project in projects.filter_map(|project| relative_to(checkout, &project)) {
            self.has_import_hook |= !folders.iter().any(|folder| folder.starts_with(&project));
            self.environment.get_or_insert(environment.to_owned());
        }
        if !folders.is_empty() {
            self.environment.get_or_insert(environment.to_owned());
        }
        self.folders.extend(folders);
    }
}

/// The roots of the virtualenvs that `workspace.copy` brings into worktrees.
pub fn copied_virtualenvs(checkout: &Path, copied_files: &BTreeSet<String>) -> BTreeSet<PathBuf> {
    let files = copied_files.iter().map(Path::new);
    let markers = files.filter(|file| file.ends_with(VIRTUALENV_MARKER));
    markers
        .filter_map(|marker| Some(checkout.join(marker.parent()?)))
        .collect()
}

/// The absolute folders in a variable such as PATH. A relative one follows the working folder.
fn folders_in_variable(name: &str) -> Vec<PathBuf> {
    let value = env::var_os(name).unwrap_or_default();
    let folders = env::split_paths(&value);
    folders.filter(|folder| folder.is_absolute()).collect()
}

/// None if `path` is not in the checkout.
fn relative_to(checkout: &Path, path: &Path) -> Option<PathBuf> {
    let path = path.canonicalize().ok()?;
    Some(path.strip_prefix(checkout).ok()?.to_owned())
}

fn entries_of(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

/// The folders that hold an environment's packages, such as `lib/python3.12/site-packages`.
fn site_packages(environment: &Path) -> Vec<PathBuf> {
    let mut versions = entries_of(&environment.join("lib"));
    versions.retain(|dir| file_name(dir).starts_with("python3"));
    let sites = |dir: PathBuf| ["site-packages", "dist-packages"].map(|name| dir.join(name));
    versions.into_iter().flat_map(sites).collect()
}

fn file_name(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str());
    name.unwrap_or_default()
}

/// The folders from which one file in `site-packages` makes Python import.
fn import_folders(file: &Path) -> Vec<PathBuf> {
    let name = file_name(file);
    let text = || fs::read_to_string(file).unwrap_or_default();
    if name.ends_with(".pth") {
        let text = text();
        let paths = text.lines().filter(|line| line.starts_with('/'));
        return paths.map(|line| line.trim_end().into()).collect();
    }
    if !(name.starts_with("__editable__") && name.ends_with("_finder.py")) {
        return Vec::new();
    }
    // Python asks this finder only after it has searched PYTHONPATH.
    let parent_of_package = |entry: regex::Captures| {
        let path = Path::new(&entry[2]);
        let parent = path.parent()?.to_owned();
        (file_name(path) == &entry[1]).then_some(parent)
    };
    let text = text();
    let entries = MAPPED_PACKAGE.captures_iter(&text);
    entries.filter_map(parent_of_package).collect()
}

/// The folder of the project, if this entry of `site-packages` describes an editable install.
fn editable_project(entry: &Path) -> Option<PathBuf> {
    if !file_name(entry).ends_with(".dist-info") {
        return None;
    }
    let json = fs::read(entry.join("direct_url.json")).ok()?;
    let installed: InstalledFrom = serde_json::from_slice(&json).ok()?;
    let folder = reqwest::Url::parse(&installed.url).ok()?.to_file_path();
    folder.ok().filter(|_| installed.dir_info.editable)
}
