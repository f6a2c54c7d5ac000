//! Makes the policy of each sandboxed call, from its launch, its harness and the user's keys.
//!
//! `keeper/sandbox/` enforces a policy. docs/sandbox.md says what is kept in, and what is not.

mod harness_needs;
mod machine;
pub mod probe;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::keeper::CallDir;
use super::launch::{CallLaunch, LaunchInput};
use super::local::Local;
use crate::base::paths::tidy;
use crate::base::text;
use crate::harness::Harness;
use crate::machine::Home;
use crate::model::keeper::Report;
use crate::model::{PathRule, SandboxPolicy, SandboxSettings};

/// Each variable that moves a package cache, with that cache's folder among the project's.
const CACHES: [(&str, &str); 10] = [
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("CARGO_HOME", "cargo"),
    ("COREPACK_HOME", "corepack"),
    ("GOCACHE", "go-build"),
    ("GOMODCACHE", "go-modules"),
    ("PIP_CACHE_DIR", "pip"),
    ("POETRY_CACHE_DIR", "poetry"),
    ("UV_CACHE_DIR", "uv"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("npm_config_cache", "npm"),
];

/// A line of git's config that may hold a login, as CI services put there.
static GIT_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)https?://[^/@\s]*@|^\s*(extraheader|helper|password|token)\s*=")
        .expect("this is a pattern")
});

/// The sandbox of one run.
pub struct Sandbox {
    /// What holds for every call.
    shared_policy: SandboxPolicy,
    /// The folder of the package caches for this project.
    caches: PathBuf,
    /// The folders that no toolchain or workflow may bring in with it.
    hidden_folders: Vec<PathBuf>,
    git_dir: Option<PathBuf>,
}

/// Where a run's files are.
pub struct SandboxPlaces<'a> {
    pub home: &'a Home,
    pub project: &'a Path,
    /// The git folder that all of the repository's worktrees share.
    pub git_dir: Option<&'a Path>,
    /// The files below `$FLOW_WORKFLOW_DIR` that the workflows name.
    pub workflow_files: Vec<PathBuf>,
}

impl Sandbox {
    pub fn new(settings: &SandboxSettings, places: SandboxPlaces<'_>) -> Self {
        let users_home = std::env::home_dir().filter(|home| home.parent().is_some());
        let flows_folders = [places.project, &places.home.dir, &places.home.worktrees()];
        let mut hidden_folders = Vec::from_iter(flows_folders.map(Path::to_owned));
        hidden_folders.extend(users_home.clone());
        // A folder must be hidden under its real name too, which may lie in a system folder.
        let real_names = hidden_folders
            .iter()
            .filter_map(|it| it.canonicalize().ok());
        hidden_folders.extend(Vec::from_iter(real_names));

        let mut sandbox = Self {
            shared_policy: SandboxPolicy {
                hosts: settings.hosts.clone(),
                inherited_variables: settings.variables.clone(),
                ..SandboxPolicy::default()
            },
            caches: places.home.sandbox_caches(places.project),
            hidden_folders,
            git_dir: places.git_dir.map(Path::to_owned),
        };
        let mut policy = sandbox.shared_policy.clone();
        let mut set = |path: &Path, rule| policy.paths.insert(path.to_owned(), rule);
        for folder in machine::SYSTEM_FOLDERS {
            set(folder.as_ref(), PathRule::Read);
        }
        let credentials = machine::SYSTEM_CREDENTIALS.iter().map(Path::new);
        for path in credentials.chain(sandbox.hidden_folders.iter().map(PathBuf::as_path)) {
            set(path, PathRule::Hide);
        }
        for folder in users_home
            .iter()
            .map(PathBuf::as_path)
            .chain(["/tmp", "/var/tmp"].map(Path::new))
        {
            set(folder, PathRule::Scratch);
        }
        for path in machine::toolchain_paths(users_home.as_deref()) {
            sandbox.add_toolchain(&mut policy, path);
        }
        for path in places.workflow_files {
            sandbox.add_readable(&mut policy, path);
        }
        policy.paths.extend(
            settings
                .read
                .iter()
                .map(|path| (tidy(path), PathRule::Read)),
        );
        policy.paths.extend(
            settings
                .write
                .iter()
                .map(|path| (tidy(path), PathRule::Write)),
        );
        let variables = [machine::PLAIN_VARIABLES, machine::LOCATION_VARIABLES].concat();
        policy
            .inherited_variables
            .extend(variables.into_iter().map(str::to_owned));
        sandbox.shared_policy = policy;
        sandbox
    }

    /// What holds for every call, before its worktree and its harness's needs are added.
    pub fn into_shared_policy(self) -> SandboxPolicy {
        self.shared_policy
    }

    /// Makes a path readable, unless that would show the whole of a hidden folder.
    fn add_readable(&self, policy: &mut SandboxPolicy, path: PathBuf) {
        let path = tidy(&path);
        let Ok(real) = path.canonicalize() else {
            return;
        };
        if !self
            .hidden_folders
            .iter()
            .any(|hidden| hidden.starts_with(&real))
        {
            policy.paths.entry(path).or_insert(PathRule::Read);
        }
    }

    fn add_toolchain(&self, policy: &mut SandboxPolicy, path: PathBuf) {
        let credentials = machine::TOOLCHAIN_CREDENTIALS
            .iter()
            .map(|file| path.join(file));
        for file in credentials.filter(|file| file.is_file()) {
            policy.paths.insert(file, PathRule::Hide);
        }
        self.add_readable(policy, path);
    }

    /// Gives a launch its policy. `harness` is None for a command.
    pub(super) fn confine(
        &self,
        call: &mut CallLaunch,
        harness: Option<&Harness>,
        call_dir: &CallDir,
        workflow_dir: Option<&Path>,
    ) {
        let mut policy = self.shared_policy.clone();
        let worktree = call.launch.dir.clone();
        // A workflow's folder is often the checkout, so only the files that it names are readable.
        for path in call
            .paths
            .read
            .iter()
            .filter(|path| Some(path.as_path()) != workflow_dir)
        {
            policy.paths.insert(path.clone(), PathRule::Read);
        }
        policy.paths.extend(
            call.paths
                .write
                .iter()
                .map(|path| (path.clone(), PathRule::Write)),
        );
        policy.paths.insert(worktree.join(".git"), PathRule::Read);
        self.hide_logins_in_git_config(call, call_dir, &mut policy);

        if let Some(harness) = harness {
            for path in harness
                .locate()
                .iter()
                .flat_map(|it| machine::paths_of_program(it))
            {
                self.add_toolchain(&mut policy, path);
            }
            harness_needs::add(harness, &mut policy);
        }
        // These go first, so that the workflow's own `env` overrides them.
        let mut variables = vec![("TMPDIR".to_owned(), "/tmp".to_owned())];
        if call.paths.write.contains(&worktree) {
            call.inputs.push(LaunchInput::Folder(self.caches.clone()));
            policy.paths.insert(self.caches.clone(), PathRule::Write);
            for (name, folder) in CACHES {
                variables.push((
                    name.to_owned(),
                    self.caches.join(folder).display().to_string(),
                ));
            }
        }
        call.launch.env.splice(..0, variables);
        call.launch.sandbox = Some(policy);
    }

    fn hide_logins_in_git_config(
        &self,
        call: &mut CallLaunch,
        call_dir: &CallDir,
        policy: &mut SandboxPolicy,
    ) {
        let Some(config) = self.git_dir.as_ref().map(|dir| dir.join("config")) else {
            return;
        };
        let bytes = fs::read(&config).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let kept: String = text
            .split_inclusive('\n')
            .filter(|line| !GIT_CREDENTIAL.is_match(line))
            .collect();
        if kept != text {
            let path = call_dir.0.join("git-config");
            policy.paths.insert(config, PathRule::Replace(path.clone()));
            call.inputs.push(LaunchInput::File { path, text: kept });
        }
    }
}

impl Local {
    pub(super) fn tell_of_disabled_repositories(&self, report: &Report) {
        if !report.disabled_repositories.is_empty() {
            let folders = text::list(&report.disabled_repositories, 5);
            self.queue_notice(format!(
                "the sandbox disabled the repository in {folders}, since flow's own git would obey its config"
            ));
        }
    }
}
