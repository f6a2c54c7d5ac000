//! Completes the policy of one call, with its worktree, its harness and the project's caches.

use std::path::{Path, PathBuf};

use super::{Sandbox, git_config, harness_needs, machine};
use crate::base::error::Result;
use crate::base::text;
use crate::exec::keeper::CallDir;
use crate::exec::launch::{CallLaunch, LaunchInput};
use crate::exec::local::Local;
use crate::harness::Harness;
use crate::model::keeper::Report;
use crate::model::{
    CallLocation, PathRule, PhaseSandbox, Request, SandboxPolicy, SandboxSettings, WorktreeKind,
};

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

/// A launch whose policy is being made.
struct PolicyBuilder<'a> {
    sandbox: &'a Sandbox,
    call: &'a mut CallLaunch,
    call_dir: &'a CallDir,
    policy: SandboxPolicy,
}

impl PolicyBuilder<'_> {
    /// A workflow's folder is often the checkout, so only the files that it names are readable.
    fn add_paths_of_launch(&mut self, workflow_dir: Option<&PathBuf>) {
        let (paths, rules) = (&self.call.paths, &mut self.policy.paths);
        let readable = paths.read.iter().filter(|path| Some(*path) != workflow_dir);
        rules.extend(readable.map(|path| (path.clone(), PathRule::Read)));
        rules.extend(
            paths
                .write
                .iter()
                .map(|path| (path.clone(), PathRule::Write)),
        );
        rules.insert(self.call.launch.dir.join(".git"), PathRule::Read);
    }

    fn add_git_config(&mut self) -> Result<()> {
        let system_config = self.add_file("git-system-config", git_config::SYSTEM_CONFIG.into());
        self.set_default_variable("GIT_CONFIG_SYSTEM", &system_config);
        self.policy.paths.insert(system_config, PathRule::Read);
        if let Some(config) = &self.sandbox.git_config
            && let Some(text) = git_config::without_logins(config)?
        {
            let rule = PathRule::Replace(self.add_file("git-config", text));
            self.policy.paths.insert(config.clone(), rule);
        }
        Ok(())
    }

    fn add_harness(&mut self, harness: &Harness) {
        let program = harness.locate();
        for path in program.iter().flat_map(|it| machine::paths_of_program(it)) {
            self.sandbox.hidden.add_toolchain(&mut self.policy, path);
        }
        harness_needs::add(harness, &self.call_dir.scratch(), &mut self.policy);
    }

    /// Each kind of worktree has its own, so that a clean check builds with no package that an
    /// agent has edited.
    fn add_caches(&mut self, worktree_kind: WorktreeKind) {
        let caches = &self.sandbox.caches.join(match worktree_kind {
            WorktreeKind::Working => "working",
            WorktreeKind::Clean => "clean",
            WorktreeKind::Review => "review",
        });
        self.call.inputs.push(LaunchInput::Folder(caches.clone()));
        self.policy.paths.insert(caches.clone(), PathRule::Write);
        for (name, folder) in CACHES {
            self.set_default_variable(name, &caches.join(folder));
        }
    }

    /// Has a file written in the call's folder, and gives its path.
    fn add_file(&mut self, name: &str, text: String) -> PathBuf {
        let path = self.call_dir.0.join(name);
        self.call.inputs.push(LaunchInput::File {
            path: path.clone(),
            text,
        });
        path
    }

    /// The variable goes first, so that the workflow's own `env` overrides it.
    fn set_default_variable(&mut self, name: &str, path: &Path) {
        let variable = (name.to_owned(), path.display().to_string());
        self.call.launch.env.insert(0, variable);
    }
}

impl Local {
    /// The keys of the sandbox that confines a request. None if there is none, and for flow's own
    /// `gh` and its client for an HTTP API.
    pub(in crate::exec) fn sandbox_for<'a>(
        &'a self,
        request: &'a Request,
    ) -> Option<&'a SandboxSettings> {
        let has_tools = self.harness_of(request).is_none_or(Harness::has_tools);
        if !has_tools || request.location == CallLocation::Project {
            return None;
        }
        let of_run = self.settings.sandbox.settings.as_ref();
        PhaseSandbox::in_effect(request.sandbox.as_ref(), of_run)
    }

    /// Gives the launch of a request its policy, if it has a sandbox.
    pub(in crate::exec) fn confine(
        &self,
        request: &Request,
        call: &mut CallLaunch,
        call_dir: &CallDir,
    ) -> Result<()> {
        let Some(settings) = self.sandbox_for(request) else {
            return Ok(());
        };
        let is_writer = call.paths.write.contains(&call.launch.dir);
        let mut builder = PolicyBuilder {
            sandbox: self.sandbox(),
            call,
            call_dir,
            policy: self.sandbox().policy_with(settings),
        };
        builder.add_paths_of_launch(self.settings.workflow_dirs.get(request.workflow));
        builder.add_git_config()?;
        builder.set_default_variable("TMPDIR", "/tmp".as_ref());
        if let Some(harness) = self.harness_of(request) {
            builder.add_harness(harness);
        }
        if is_writer {
            builder.add_caches(request.worktree_kind());
        }
        call.launch.sandbox = Some(builder.policy);
        Ok(())
    }

    pub(in crate::exec) fn tell_of_disabled_repositories(&self, report: &Report) {
        let folders = &report.disabled_repositories;
        if !folders.is_empty() && !self.has_warned_of_repositories.replace(true) {
            self.warn(&format!(
                "the sandbox disabled the repository in {}, since flow's own git would obey its config. \
                 Its files stay, but git no longer works there, and its history is not kept. \
                 Work that needs it must run without the sandbox",
                text::list(folders, 5)
            ));
        }
    }
}
