//! Runs `workspace.setup` before a call, in a worktree where it has not run or is out of date.

mod in_worktree;
mod sources;

use std::path::Path;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};

use super::Call;
use super::keeper::CallDir;
use super::local::Local;
use super::program::ProgramOptions;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::text;
use crate::git::Worktree;
use crate::model::{
    Access, CallLocation, Failure, FailureKind, Limits, Program, Request, Role, Work,
};
pub(super) use in_worktree::has_succeeded_in;

/// The files that are watched unless the workflow names others: package managers' manifests,
/// settings and lock files.
const DEFAULT_WATCH_GLOB: &str = "**/{\
    package.json,package-lock.json,npm-shrinkwrap.json,yarn.lock,pnpm-lock.yaml,bun.lock,bun.lockb,\
    .npmrc,.yarnrc.yml,patches/*.patch,\
    Cargo.toml,Cargo.lock,go.mod,go.sum,\
    pyproject.toml,poetry.lock,uv.lock,Pipfile,Pipfile.lock,requirements*.txt,setup.py,\
    Gemfile,Gemfile.lock,composer.json,composer.lock,pom.xml,build.gradle,build.gradle.kts,\
    mix.exs,mix.lock,deps.edn}";

/// How much of the end of a failed setup's output goes into the failure.
const FAILURE_OUTPUT_LENGTH: usize = 2000;

/// A workflow's `workspace.setup`, with its templates rendered. It is also sent to runners.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    program: Program,
    env: Vec<(String, String)>,
    limits: Limits,
    /// Globs of the files after whose change setup must run again.
    watch: Vec<String>,
}

impl Setup {
    /// `watch` is the workflow's list of files and folders, if it has one.
    pub fn new(
        program: Program,
        watch: Option<&[String]>,
        env: Vec<(String, String)>,
        limits: Limits,
    ) -> Self {
        let watch = match watch {
            Some(paths) => paths.iter().flat_map(|path| globs_for(path)).collect(),
            None => vec![DEFAULT_WATCH_GLOB.to_owned()],
        };
        Self {
            program,
            env,
            limits,
            watch,
        }
    }

    pub(super) fn command_digest(&self) -> Digest {
        Digest::of(&(&self.program, &self.env))
    }

    fn watched_paths(&self) -> GlobSet {
        // Validation has refused bad globs.
        let globs = self.watch.iter().filter_map(|glob| Glob::new(glob).ok());
        GlobSet::new(globs).unwrap_or_default()
    }

    fn has_default_watch_list(&self) -> bool {
        self.watch == [DEFAULT_WATCH_GLOB]
    }
}

/// The globs that match a watched path, whether it is a file or a folder.
fn globs_for(path: &str) -> [String; 2] {
    let path = path.trim_start_matches("./").trim_end_matches('/');
    [path.to_owned(), format!("{path}/**")]
}

fn needs_setup(request: &Request) -> bool {
    let only_reads = match request.work {
        Work::Agent { access, .. } => access == Access::Read,
        Work::Command { .. } => false,
    };
    !only_reads && request.location != CallLocation::Project
}

impl Local {
    /// Runs setup for a call if that is due, and gives its failure if it fails. Its keeper gets the
    /// folder `dir`.
    pub(super) async fn set_up(
        &self,
        call: Call<'_>,
        worktree: Option<&Worktree<'_>>,
        dir: CallDir,
    ) -> Result<Option<Failure>> {
        let Some(setup) = &self.settings.setup else {
            return Ok(None);
        };
        if !needs_setup(call.request) {
            return Ok(None);
        }
        if let Some(worktree) = worktree
            && let Some(repo) = &self.settings.repo
            && let Some(start) = &call.request.start
        {
            let files = repo.files(start).await?;
            return self
                .set_up_worktree(call, setup, worktree, files, dir)
                .await;
        }
        self.set_up_project(call, setup, dir).await
    }

    /// Without isolation, setup runs until it has succeeded once, and other calls wait meanwhile.
    async fn set_up_project(
        &self,
        call: Call<'_>,
        setup: &Setup,
        dir: CallDir,
    ) -> Result<Option<Failure>> {
        let mut is_set_up = self.project_is_set_up.lock().await;
        if *is_set_up {
            return Ok(None);
        }
        let failure = self
            .run_setup(call, setup, &self.settings.project, dir)
            .await?;
        *is_set_up = failure.is_none();
        Ok(failure)
    }

    /// Runs the setup command in a keeper of its own.
    async fn run_setup(
        &self,
        call: Call<'_>,
        setup: &Setup,
        working_dir: &Path,
        setup_dir: CallDir,
    ) -> Result<Option<Failure>> {
        // Setup runs what agents wrote, so no phase can take it out of the run's sandbox.
        let has_run_sandbox = self.settings.sandbox.settings.is_some();
        let request = Request {
            role: Role::Setup,
            sandbox: call.request.sandbox.clone().filter(|_| !has_run_sandbox),
            work: Work::Command {
                program: setup.program.clone(),
                stdin: None,
            },
            env: setup.env.clone(),
            limits: setup.limits,
            ..call.request.clone()
        };
        let setup_call = Call {
            request: &request,
            ..call
        };
        setup_dir.create()?;
        let options = ProgramOptions::new(setup_dir, working_dir);
        let report = self.run_in_keeper(setup_call, &options).await?;
        let Some(failure) = report.failure else {
            return Ok(None);
        };
        let was_ended_from_outside = matches!(
            failure.kind,
            FailureKind::Interrupted | FailureKind::Killed | FailureKind::Cancelled
        );
        if was_ended_from_outside {
            return Ok(Some(failure));
        }
        let output = text::tail(&report.output, FAILURE_OUTPUT_LENGTH);
        let message = format!("`workspace.setup` failed: {failure}\n{output}");
        let failure = Failure::new(FailureKind::WorkspaceSetup, message.trim_end());
        Ok(Some(failure))
    }
}
