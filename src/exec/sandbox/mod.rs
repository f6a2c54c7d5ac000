//! Makes the policy of each sandboxed call, from its launch, its harness and the user's keys.
//!
//! `keeper/sandbox/` enforces a policy. docs/sandbox.md says what is kept in, and what is not.

mod call_policy;
mod git_config;
mod harness_needs;
mod machine;
pub mod probe;

use std::path::{Path, PathBuf};

use super::local::Local;
use crate::base::paths::{expand_home, tidy};
use crate::git::Repo;
use crate::machine::Home;
use crate::model::{PathRule, SandboxPolicy, SandboxSettings};

/// What a run says about its sandbox.
#[derive(Default)]
pub struct RunSandbox {
    /// The keys for each call whose phase has none of its own. None if those are not confined.
    pub settings: Option<SandboxSettings>,
    /// The files below `$FLOW_WORKFLOW_DIR` that calls may read.
    pub workflow_files: Vec<PathBuf>,
}

/// What all sandboxed calls of a project have in common on this machine.
pub struct Sandbox {
    /// The policy before any of the user's keys are added.
    base_policy: SandboxPolicy,
    hidden: HiddenFolders,
    /// The folder of the package caches for this project.
    caches: PathBuf,
    /// The repository's file of settings. None outside a repository.
    git_config: Option<PathBuf>,
}

impl Sandbox {
    pub fn new(
        home: &Home,
        project: &Path,
        repo: Option<&Repo>,
        workflow_files: &[PathBuf],
    ) -> Self {
        let users_home = std::env::home_dir().filter(|home| home.parent().is_some());
        let hidden = HiddenFolders::new(home, project, users_home.as_deref());
        let mut policy = machine::system_policy();
        let hide = |path: &PathBuf| (path.clone(), PathRule::Hide);
        policy.paths.extend(hidden.0.iter().map(hide));
        let temporary = ["/tmp", "/var/tmp"].map(PathBuf::from);
        for folder in temporary.into_iter().chain(users_home.clone()) {
            policy.paths.insert(folder, PathRule::Scratch);
        }
        for path in machine::toolchain_paths(users_home.as_deref()) {
            hidden.add_toolchain(&mut policy, path);
        }
        for path in workflow_files {
            hidden.add_readable(&mut policy, path);
        }
        Self {
            base_policy: policy,
            hidden,
            caches: home.sandbox_caches(project),
            git_config: repo.map(|repo| repo.shared_git_dir().join("config")),
        }
    }

    /// What holds for every call with these keys, before its worktree and its harness are added.
    pub fn policy_with(&self, settings: &SandboxSettings) -> SandboxPolicy {
        let mut policy = self.base_policy.clone();
        policy.hosts.extend_from_slice(&settings.hosts);
        policy
            .inherited_variables
            .extend_from_slice(&settings.variables);
        for (paths, rule) in [
            (&settings.read, PathRule::Read),
            (&settings.write, PathRule::Write),
        ] {
            for path in paths {
                policy.paths.insert(tidy(&expand_home(path)), rule.clone());
            }
        }
        policy
    }
}

/// The user's and flow's own folders, which no toolchain or workflow may bring in with it.
struct HiddenFolders(Vec<PathBuf>);

impl HiddenFolders {
    fn new(home: &Home, project: &Path, users_home: Option<&Path>) -> Self {
        let mut folders = vec![project.to_owned(), home.dir.clone(), home.worktrees()];
        folders.extend(home.shared.clone());
        folders.extend(users_home.map(Path::to_owned));
        // A folder must be hidden under its real name too, which may lie in a system folder.
        let real_names = folders.iter().filter_map(|it| it.canonicalize().ok());
        folders.extend(Vec::from_iter(real_names));
        Self(folders)
    }

    /// Makes a path readable, unless that would show the whole of a hidden folder.
    fn add_readable(&self, policy: &mut SandboxPolicy, path: &Path) {
        let path = tidy(path);
        let Ok(real) = path.canonicalize() else {
            return;
        };
        if !self.0.iter().any(|hidden| hidden.starts_with(&real)) {
            policy.paths.entry(path).or_insert(PathRule::Read);
        }
    }

    fn add_toolchain(&self, policy: &mut SandboxPolicy, path: PathBuf) {
        let credentials = machine::TOOLCHAIN_CREDENTIALS.iter();
        for file in credentials.map(|file| path.join(file)) {
            if file.is_file() {
                policy.paths.insert(file, PathRule::Hide);
            }
        }
        self.add_readable(policy, &path);
    }
}

impl Local {
    /// The machine is searched for toolchains only once some call needs the sandbox.
    pub(super) fn sandbox(&self) -> &Sandbox {
        let settings = &self.settings;
        self.sandbox.get_or_init(|| {
            let repo = settings.repo.as_deref();
            let workflow_files = &settings.sandbox.workflow_files;
            Sandbox::new(&settings.home, &settings.project, repo, workflow_files)
        })
    }
}
